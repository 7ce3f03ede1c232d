"""Holds each stop until it is acknowledged. Both are events of the journal, so a stop outlives a restart or a kill."""

import logging
import os
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from pickglass.mqtt.messages import MALFORMED, Acknowledgement, Stop, timestamp
from pickglass.station.stops.records import Cause
from pickglass.station.storage.decisions import ACKNOWLEDGE, read_acknowledgements
from pickglass.station.storage.journal_format import Event
from pickglass.station.storage.recorder import ResultRecorder
from pickglass.station.worker import Worker

log = logging.getLogger(__name__)

HOLD = "hold"  # the kind of a stop's event; `stop` is that of the station itself
MOST_HELD = 32  # so that the status stays small. The machine is held already, and the sheet has every defect
MOST_UNSAVED = 1000  # events that wait for a faulty disk
NOTE_FILE = "held-stops"  # in the state folder, for a kill that comes before the journal has a stop
MOST_MESSAGE = 1000  # characters, as `Stop` allows


class _Note(msgspec.Struct):
    format: Literal[1]
    stops: list[Stop]


def _read_note(path: Path) -> list[Stop]:
    """Empty if it is missing or was torn by a power cut: the journal has the stops too."""
    try:
        return msgspec.json.decode(path.read_bytes().partition(b"\n")[0], type=_Note).stops
    except (OSError, *MALFORMED):
        return []


def _write_note(path: Path, stops: list[Stop]) -> None:
    """In place and without a sync, which takes microseconds and outlives a kill."""
    with suppress(OSError), os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb", 0) as file:
        file.write(msgspec.json.encode(_Note(1, stops)) + b"\n")


def _event_of(stop: Stop) -> Event:
    return Event(stop.time, HOLD, msgspec.json.encode(stop))


class StopLatch:
    """Thread-safe. The output changes first, and waits for no disk."""

    def __init__(self, recorder: ResultRecorder, state_dir: Path, show: Callable[[Sequence[Stop]], None]) -> None:
        """`show` is given the stops that hold, now and at each change."""
        self._recorder, self._note, self._show = recorder, state_dir / NOTE_FILE, show
        self.on_change: Callable[[], None] = lambda: None  # of `held`; it must not block
        journal = recorder.journal
        recorded = (msgspec.json.decode(event.json, type=Stop) for _, event in journal.numbered_events((HOLD,)))
        stops = {stop.number: stop for stop in recorded}
        released = max((number for each in read_acknowledgements(journal) for number in each.numbers), default=0)
        unrecorded = [stop for stop in _read_note(self._note) if stop.number not in stops]
        stops |= {stop.number: stop for stop in unrecorded}
        self._last = max([released, *stops])
        self.held = [stops[number] for number in sorted(stops) if number > released]  # replaced whole, for any thread
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._unsaved = deque(map(_event_of, unrecorded))
        self._writer = Worker("recording stops", 2)
        show(self.held)
        self.retry()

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
            self._change([*self.held, stop], _event_of(stop))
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
        self._show(held)
        _write_note(self._note, held)
        self.held = held
        self.on_change()
        if len(self._unsaved) < MOST_UNSAVED:
            self._unsaved.append(event)
        self.retry()
