"""Fetching the results that the dashboard missed from the stations' journals."""

import logging
import threading
import time
from contextlib import suppress

from pickglass.dashboard import validation
from pickglass.dashboard.monitor import StationMonitor
from pickglass.errors import PickglassError
from pickglass.history.recorder import HistoryWriter, MissingRange
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import MALFORMED, MAX_RESULTS, Result, ResultsRequest, ResultsResponse

log = logging.getLogger(__name__)

GRACE_S = 1.0  # for results that are only late
RETRY_S = 10.0  # after a station did not answer
AT_ONCE = 4  # stations


def backfill(
    monitor: StationMonitor, recorder: HistoryWriter, client: StationClient, stopping: threading.Event
) -> None:
    """Runs until `stopping` is set. Stations take turns, a page each, and each is filled from its newest gap back."""
    due: dict[str, float] = {}
    fetching: dict[str, threading.Thread] = {}

    def ask(gap: MissingRange) -> None:
        due[gap.station] = time.monotonic() + RETRY_S
        with suppress(PickglassError):
            _fetch(monitor, recorder, client, gap)
            due[gap.station] = time.monotonic()

    while not stopping.wait(0.1 if due else GRACE_S):
        fetching = {name: thread for name, thread in fetching.items() if thread.is_alive()}
        gaps = {}
        try:
            with suppress(PickglassError):  # The fleet reports a history that cannot be written.
                gaps = {gap.station: gap for gap in _fetchable_gaps(monitor, recorder)}
        except Exception:  # if this thread ended, no gap would ever be filled
            log.exception("The gaps could not be listed")
            stopping.wait(RETRY_S)
        now = time.monotonic()
        for name in list(due):
            if name not in gaps and name not in fetching:
                del due[name]
        for name in sorted(gaps, key=lambda name: due.setdefault(name, now + GRACE_S)):
            if name not in fetching and due[name] <= now and len(fetching) < AT_ONCE:
                fetching[name] = threading.Thread(target=ask, args=(gaps[name],), name="refill", daemon=True)
                fetching[name].start()


def _fetchable_gaps(monitor: StationMonitor, recorder: HistoryWriter) -> list[MissingRange]:
    statuses, gaps = monitor.live_statuses(), []
    for gap in recorder.gaps():
        status = statuses.get(gap.station)
        if status and status.journal == gap.journal and gap.first <= status.seq:
            gaps.append(gap._replace(last=min(gap.last, status.seq)))
    return gaps


def _fetch(monitor: StationMonitor, recorder: HistoryWriter, client: StationClient, gap: MissingRange) -> None:
    settled = gap._replace(first=max(gap.first, gap.last - MAX_RESULTS + 1))
    first: int | None = settled.first
    while first is not None:
        page = client.call(gap.station, "results", ResultsRequest(first=first, last=gap.last), ResultsResponse)
        monitor.add_backfill(gap.station, _checked(monitor, gap.station, page.results))
        if page.oldest >= settled.first:  # nothing earlier is left to ask for
            settled = gap
        first = page.next if page.next is not None and first < page.next <= gap.last else None
    recorder.give_up(settled)


def _checked(monitor: StationMonitor, station: str, results: list[Result]) -> list[Result]:
    checked = []
    for result in results:
        try:
            checked.append(validation.checked_result(station, result))
        except MALFORMED as fault:
            monitor.skip(station, fault)
    return checked
