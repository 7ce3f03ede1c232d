"""Holds each stop until it is acknowledged. Both are events of the journal, so a stop outlives a restart or a kill."""

import logging
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from pickglass.mqtt.messages import Acknowledgement, Result, Stop, timestamp
from pickglass.station.stops.records import Cause
from pickglass.station.storage.decisions import ACKNOWLEDGE, read_acknowledgements
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.journal_format import Event
from pickglass.station.storage.recorder import ResultRecorder
from pickglass.station.worker import Worker

log = logging.getLogger(__name__)

HOLD = "hold"  # the kind of a stop's event; `stop` is that of the station itself
MOST_HELD = 32  # so that the status stays small. The machine is held already, and the sheet has every defect
MOST_UNSAVED = 1000  # events that wait for a faulty disk
LAST_RESULTS = 200  # searched at a start, for a stop whose result reached the disk before its event
MOST_MESSAGE = 1000  # characters, as `Stop` allows


def read_stops(journal: Journal) -> tuple[list[Stop], int]:
    """The stops that hold, and the last number that was given."""
    raised = (msgspec.json.decode(event.json, type=Stop) for _, event in journal.numbered_events((HOLD,)))
    stops = {stop.number: stop for stop in raised}
    released = max((number for each in read_acknowledgements(journal) for number in each.numbers), default=0)
    for _, payload in journal.payloads(max(journal.last - LAST_RESULTS, journal.oldest)):
        stops |= {stop.number: stop for stop in msgspec.json.decode(payload, type=Result).stops}
    return [stops[number] for number in sorted(stops) if number > released], max([released, *stops])


class StopLatch:
    """Thread-safe. The output changes first, and waits for no disk."""

    def __init__(self, recorder: ResultRecorder, show: Callable[[Sequence[Stop]], None]) -> None:
        """`show` is given the stops that hold, now and at each change."""
        self._recorder, self._show = recorder, show
        self.held, self._last = read_stops(recorder.journal)  # `held` is replaced whole, so any thread may read it
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._unsaved: deque[Event] = deque()
        self._writer = Worker("recording stops", 2)
        show(self.held)

    @property
    def released(self) -> int:
        """Every stop up to this number is acknowledged."""
        with self._lock:
            return self.held[0].number - 1 if self.held else self._last

    def hold(self, cause: Cause, roll: str | None) -> Stop | None:
        """Raises a stop, unless `MOST_HELD` hold already."""
        with self._lock:
            if len(self.held) >= MOST_HELD:
                return None
            self._last += 1
            stop = Stop(
                number=self._last,
                rule=cause.rule,
                message=cause.message[:MOST_MESSAGE],
                time=timestamp(),
                roll=roll,
                place=cause.place,
                pitch_mm=cause.pitch_mm,
            )
            self._change([*self.held, stop], Event(stop.time, HOLD, msgspec.json.encode(stop)))
        log.warning("stop %d: %s", stop.number, stop.message)
        return stop

    def acknowledge(self, by: str, number: int | None = None) -> None:
        """Releases the stops up to `number`, or all."""
        with self._lock:
            numbers = [stop.number for stop in self.held if number is None or stop.number <= number]
            if numbers:
                record = Acknowledgement(time=timestamp(), numbers=numbers, by=by)
                self._change(self.held[len(numbers) :], Event(record.time, ACKNOWLEDGE, msgspec.json.encode(record)))

    def retry(self) -> None:
        """Has the events written that a faulty disk refused. Never waits."""
        if self._unsaved:
            self._writer.offer(self.save)

    def save(self) -> None:
        """Writes the events that wait. The recorder raises the alarm for a disk that is at fault."""
        with self._saving:
            with self._lock:
                events = list(self._unsaved)
            try:
                if events:
                    self._recorder.with_room(lambda: self._recorder.journal.write(events=events))
            except (sqlite3.Error, OSError):
                return
            for _ in events:
                self._unsaved.popleft()

    def close(self) -> None:
        """Waits for the events to be written."""
        self.retry()
        self._writer.close()

    def _change(self, held: list[Stop], event: Event) -> None:
        self.held = held
        self._show(held)
        if len(self._unsaved) < MOST_UNSAVED:
            self._unsaved.append(event)
        self.retry()
