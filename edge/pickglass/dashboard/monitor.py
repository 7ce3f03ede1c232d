"""Listening to every station of a broker: messages go to the history and to the stations' tiles."""

import logging
import re
import secrets
import sys
import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from queue import Queue
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from pickglass.dashboard import validation
from pickglass.dashboard.station_state import RECENT, StationState, Tile
from pickglass.errors import PickglassError
from pickglass.history import database
from pickglass.history.recorder import HistoryWriter
from pickglass.mqtt import topics
from pickglass.mqtt.connection import BrokerSettings, make_client, unreachable
from pickglass.mqtt.messages import MALFORMED, Result, Status

log = logging.getLogger(__name__)

MAX_STATIONS = 2000
COMMIT_S = 0.15  # between writes to the history
_CHECK_S = 3600.0  # between checks of the whole history for damage
_RETRY_S = 2.0
_MAX_QUEUED = 5000  # messages; beyond these the broker has to wait
_QOS = {topics.RESULT: 1, topics.STATUS: 1, topics.AVAILABLE: 1, topics.SNAPSHOT: 0}
_AVAILABILITY = {topics.ONLINE: None, topics.STOPPED: "stopped", topics.OFFLINE: "offline"}


class ReceivedMessage(NamedTuple):
    """A checked message, waiting for the thread that records it."""

    station: StationState
    content: Result | Status | bytes  # bytes: the payload of `available`
    retained: bool
    at: float  # `time.monotonic`


@lru_cache(MAX_STATIONS)
def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


class StationMonitor:
    """Subscribes to every station, and keeps the history and each StationState up to date.

    The network thread checks each message and queues it. A second thread records them in batches.
    """

    def __init__(self, broker: BrokerSettings, recorder: HistoryWriter) -> None:
        self.skipped = 0  # malformed messages
        self.problems: dict[str, str] = {}  # the dashboard's own, by subject
        self.folder = recorder.path.parent  # the dashboard's state
        self._broker = broker
        self._recorder = recorder
        self._connected_at: float | None = None
        self._stations: dict[str, StationState] = {}
        self._lock = threading.Lock()  # held to read or change a StationState
        self._inbox: Queue[ReceivedMessage] = Queue(_MAX_QUEUED)
        self._stopping = threading.Event()
        self._writer = threading.Thread(target=self._record_messages, name="history", daemon=True)
        # No session is kept at the broker: the stations' journals hold more, and drop nothing.
        self._client = make_client(broker, f"pickglass-dashboard-{secrets.token_hex(6)}")
        self._client.on_connect = self._on_connect
        self._client.on_connect_fail = lambda *_: self._report_disconnection(sys.exception())
        self._client.on_disconnect = self._on_disconnect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        try:
            self._restore()
        except (PickglassError, *MALFORMED):
            recorder.check_and_repair()
            self._restore()

    def start(self) -> None:
        """Starts the threads. It connects in the background, and reconnects for ever."""
        self._writer.start()
        threading.Thread(target=self._check_history, name="history check", daemon=True).start()
        self._client.loop_start()

    def stop(self) -> None:
        """Disconnects, and records what is still queued."""
        self._stopping.set()
        self._client.disconnect()
        self._writer.join()

    @property
    def connected(self) -> bool:
        """Whether the broker has granted the subscriptions, and is still there."""
        return self._connected_at is not None

    def tiles(self) -> list[Tile]:
        """The stations that are not hidden, in natural order: line-2 before line-10."""
        now = time.monotonic()
        with self._lock:
            tiles = [each.tile(now, self._connected_at) for each in list(self._stations.values()) if not each.hidden]
        return sorted(tiles, key=lambda tile: _natural_order(tile.name))

    def tile(self, name: str) -> Tile:
        """Of one station, hidden or not."""
        with self._lock:
            return self.station(name).tile(time.monotonic(), self._connected_at)

    def names(self) -> list[str]:
        """Of all stations, hidden or not, in natural order."""
        return sorted(self._stations.copy(), key=_natural_order)

    def station(self, name: str) -> StationState:
        """Raises PickglassError for a name that has never been heard."""
        if name not in self._stations:
            raise PickglassError(f"no station is called {name[:80]}", "choose one from the overview")
        return self._stations[name]

    def live_statuses(self) -> dict[str, Status]:
        """Of the stations that can be asked for something now."""
        now, stations = time.monotonic(), list(self._stations.values()) if self.connected else []
        return {each.name: each.status for each in stations if each.status and each.is_live(now)}

    def hide(self, name: str) -> None:
        """Takes a station's tile away until it is heard again. Its results stay."""
        station = self.station(name)
        self._recorder.set_hidden(name, True)
        station.hidden = True

    def add_backfill(self, name: str, results: Sequence[Result]) -> None:
        """Records results that were fetched to fill a gap, and updates the tile if they are recent."""
        station = self.station(name)
        new = self._recorder.add(results)
        if new and (station.last is None or max(result.seq for result in new) > station.last.seq - RECENT):
            with self._lock, database.reading(self._recorder.path) as connection:
                station.restore([each.result for each in database.latest(connection, name, RECENT)])

    def skip(self, source: str, fault: object) -> None:
        """Counts a malformed message."""
        self.skipped += 1
        if self.skipped.bit_count() == 1:  # at each power of two, so that a flood does not fill the log
            log.warning("Skipped malformed message no. %d, from %.100r: %.200s", self.skipped, source, fault)

    def _restore(self) -> None:
        with database.reading(self._recorder.path) as connection:
            for name, hidden in connection.execute("SELECT station, hidden FROM stations").fetchall():
                self._stations[name] = StationState(name, hidden=bool(hidden))
                self._stations[name].restore([each.result for each in database.latest(connection, name, RECENT)])

    def _check_history(self) -> None:
        due, failure = 0.0, None
        while not self._stopping.is_set():
            if time.monotonic() >= due or (self._recorder.damage_suspected.is_set() and not failure):
                due, failure = time.monotonic() + _CHECK_S, None
                try:
                    self._recorder.check_and_repair()
                except PickglassError as problem:
                    failure = problem
            if damage := failure or self._recorder.unacknowledged_damage():
                self.report("damage", damage)
            else:
                self.problems.pop("damage", None)
            self._stopping.wait(_RETRY_S)

    def report(self, subject: str, problem: PickglassError) -> None:
        """Logs a problem of the dashboard's own, and shows it until it is taken out of `problems`."""
        if self.problems.get(subject) != str(problem) and not self._stopping.is_set():
            log.warning("%s", problem)
            self.problems[subject] = str(problem)

    def _report_disconnection(self, fault: object) -> None:
        self._connected_at = None
        self.report("broker", unreachable(self._broker, fault))

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if reason.is_failure:
            self._report_disconnection(reason)
            return
        client.subscribe([(topics.topic(topics.ANY, leaf), qos) for leaf, qos in _QOS.items()])

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any) -> None:
        if refusal := next((reason for reason in reasons if reason.is_failure), None):
            self.report("broker", PickglassError(f"the broker refused a subscription: {refusal}", "check its ACL"))
            return
        self._connected_at = time.monotonic()
        if self.problems.pop("broker", None):
            log.info("Connected to the broker")

    def _on_disconnect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        if self.connected:
            self._report_disconnection(OSError("the connection was lost"))
        elif "broker" not in self.problems:  # A refusal that was reported is the better explanation.
            self._report_disconnection(reason)

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        try:
            self._receive(topics.parse(message.topic), bytes(message.payload), bool(message.retain))
        except MALFORMED as fault:
            self.skip(message.topic, fault)

    def _receive(self, address: topics.Address | None, payload: bytes, retained: bool) -> None:
        if address is None:
            raise ValueError("the topic names no station")
        name, leaf, _ = address
        content: Result | Status | bytes = payload
        if leaf == topics.SNAPSHOT:
            snapshot = validation.parse_snapshot(payload)
            self._find_or_add(name).add_snapshot(snapshot)
            return
        if leaf == topics.RESULT:
            content = validation.parse_result(name, payload)
        elif not payload:  # someone cleared the retained message
            return
        elif leaf == topics.STATUS:
            content = validation.parse_status(name, payload)
        elif payload not in _AVAILABILITY:
            raise ValueError("it is none of online, stopped and offline")
        self._inbox.put(ReceivedMessage(self._find_or_add(name), content, retained, time.monotonic()))

    def _find_or_add(self, name: str) -> StationState:
        if name not in self._stations:
            if len(self._stations) >= MAX_STATIONS:
                raise ValueError(f"there are more than {MAX_STATIONS} stations")
            self._stations[name] = StationState(name)
        return self._stations[name]

    def _record_messages(self) -> None:
        while not self._stopping.wait(COMMIT_S if self._inbox.qsize() < _MAX_QUEUED / 10 else 0):
            self._record_batch_safely()
        self._record_batch_safely()

    def _record_batch_safely(self) -> None:
        try:
            self._record_batch()
        except Exception as error:  # if this thread ended, every tile would go stale and the broker would be held up
            if "history" not in self.problems:
                log.exception("Messages could not be recorded")
            self.report("history", PickglassError(f"recording failed: {error!r}", "report it, with the log"))

    def _record_batch(self) -> None:
        batch = [self._inbox.get() for _ in range(self._inbox.qsize())]
        if not batch:
            return
        results = [each.content for each in batch if isinstance(each.content, Result)]
        statuses = [each.content for each in batch if isinstance(each.content, Status) and not each.retained]
        stored = [each.content for each in batch if isinstance(each.content, Status) and each.retained]
        try:
            results = self._recorder.add(results, statuses, stored)
            for each in batch:
                if each.station.hidden and not each.retained:
                    self._recorder.set_hidden(each.station.name, False)
                    each.station.hidden = False
            self.problems.pop("history", None)
        except PickglassError as problem:  # The tiles are updated all the same.
            self.report("history", problem)
        new = set(map(id, results))
        with self._lock:
            for station, content, retained, at in batch:
                if isinstance(content, Status):
                    station.update_status(content, at, retained=retained)
                elif isinstance(content, bytes):
                    station.absence = _AVAILABILITY[content]
                else:
                    if not retained:
                        station.mark_heard(at)
                    if id(content) in new and content != station.last:
                        station.add_result(content)
                        if not retained:
                            station.note_arrival(content, at)
