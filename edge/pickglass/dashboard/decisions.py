"""Keeps people's decisions on rolls the same here and at the stations, whichever of the two was told first."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from msgspec import structs

from pickglass.dashboard import validation
from pickglass.dashboard.monitor import StationMonitor
from pickglass.errors import PickglassError
from pickglass.history.decisions import AddressedAmendment, DecisionStore
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import MALFORMED, DecisionsRequest, DecisionsResponse, Response
from pickglass.station.storage.decisions import completed

log = logging.getLogger(__name__)

# These are choices. A round rests for a multiple of its own time, so that many stations do not keep the broker busy.
SHORTEST_REST_S, LONGEST_REST_S, REST_FACTOR = 2.0, 10.0, 10
RETRY_S = 30.0  # for a station that did not answer, or refused
TIMEOUT_S = 3.0
MOST_PAGES = 50  # fetched from one station in one round


class DecisionExchange:
    """Sends each station the amendments that it lacks, and fetches what its journal holds. Thread-safe."""

    def __init__(self, monitor: StationMonitor, client: StationClient, store: DecisionStore) -> None:
        self._monitor, self._client, self._store = monitor, client, store
        self._fetched: dict[tuple[str, str], int] = {}  # the `last` of each station's journal
        self._retry_at: dict[str, float] = defaultdict(float)
        self._sending: dict[str, threading.Lock] = {}  # by station, so that two threads do not both send one amendment
        self.problems: dict[str, str] = {}  # by station: why the last exchange failed

    def run_until(self, stopping: threading.Event) -> None:
        """Goes round the stations that inspect rolls, again and again."""
        rest = SHORTEST_REST_S
        while not stopping.wait(rest):
            began = time.monotonic()
            with suppress(PickglassError):  # the screen reports a file that cannot be read
                waiting = {each.station for each in self._store.unsent()}
                for name in self._monitor.live_statuses():
                    last = self._monitor.station(name).last
                    is_due = time.monotonic() >= self._retry_at[name] and not stopping.is_set()
                    if is_due and (name in waiting or (last and last.cloth)):
                        self.exchange([name])
            rest = min(max(SHORTEST_REST_S, REST_FACTOR * (time.monotonic() - began)), LONGEST_REST_S)

    def exchange(self, stations: Iterable[str]) -> None:
        """With those of them that are live, now. A failure is noted in `problems`."""
        live = self._monitor.live_statuses()
        for name in (name for name in stations if name in live):
            try:
                with self._sending.setdefault(name, threading.Lock()):
                    self._send(name, live[name].journal)
                self._fetch(name, live[name].journal)
            except PickglassError as error:
                if name not in self.problems:
                    log.warning("Amendments cannot be exchanged with %s: %s", name, error)
                self.problems[name], self._retry_at[name] = str(error), time.monotonic() + RETRY_S
            else:
                self.problems.pop(name, None)

    def _send(self, station: str, journal: str) -> None:
        for each in self._store.unsent():
            if (each.station, each.journal) == (station, journal):
                with suppress(Refused):  # it stays unsent, and must not hold up the rest
                    self._client.call(station, "amend", each.request, Response, TIMEOUT_S)
                    self._store.add_amendments([each], sent=True)

    def _fetch(self, station: str, journal: str) -> None:
        for _ in range(MOST_PAGES):
            after = self._fetched.get((station, journal), 0)
            page = self._client.call(station, "decisions", DecisionsRequest(after=after), DecisionsResponse, TIMEOUT_S)
            if page.journal != journal or page.last <= after:
                return
            try:
                released = [structs.replace(each, time=validation.utc(each.time)) for each in page.acknowledgements]
            except MALFORMED as fault:
                raise PickglassError(f"{station} sent a malformed time: {fault}", "see its log") from None
            amendments = [AddressedAmendment(station, journal, completed(each, (), 0)) for each in page.amendments]
            self._store.add_amendments(amendments, sent=True)
            self._store.add_acknowledgements(station, journal, released)
            self._fetched[station, journal] = page.last
