"""The rolls that people are looking at. Each is read from the history once, and then only its new results."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

from pickglass.dashboard.roll_view import roll_view
from pickglass.errors import PickglassError
from pickglass.history.last_status import PATIENCE_S, await_results, read_last_status
from pickglass.history.name_index import END, START, Extent, NameIndex, Position, StationRange, Tally
from pickglass.labels import name_key
from pickglass.reports.common import Records, not_found
from pickglass.reports.inspections import RollInspection
from pickglass.reports.losses import CAMERA_LAG, Span, overlapping
from pickglass.reports.roll_log import RollLog
from pickglass.reports.sources import PictureReader, as_reviewed, station_history

MOST_HELD = 8  # rolls
MOST_VIEWS = 8  # of one roll: the stretches and pages that people have open
REST_FACTOR = 4  # a map is made again only after so many times as long as the last took
LEAD_IN = 64  # results before a roll's, which name a camera that gave none on it
_RUN = 2**54  # more than any `seq`


class Snapshot:
    """A roll at one moment."""

    def __init__(self, logs: list[RollLog], number: int | None, state: object) -> None:
        began = time.monotonic()
        self.inspection = RollInspection(logs, number)
        self.roll = self.inspection.roll_map()
        self.due = time.monotonic() + REST_FACTOR * (time.monotonic() - began)  # when the history is read again
        self.state = state  # of all that it was made from
        self.view = lru_cache(MOST_VIEWS)(partial(roll_view, self.inspection, self.roll))


class _Follower:
    """One station's log of a roll, and how far into the history it has read."""

    def __init__(self, path: Path, station: str, key: str) -> None:
        self._range, self._key = StationRange(path, station), key
        self._log: RollLog | None = None
        self._first, self._last, self._tally = START, START, Tally()
        self.state: object = None  # it changes with whatever changes the roll's map

    def read_on(self, records: Records, extents: dict[str, Extent]) -> RollLog:
        """`extents` are those of all the station's rolls."""
        first, last = self._window(extents)
        log, self._log = self._log, None  # after an error, it starts again
        is_same = log and first == self._first and list(log.records.last_seqs) == list(records.last_seqs)
        if not (log and is_same and self._range.tally(first, self._last) == self._tally):
            log, self._first, self._last, self._tally = RollLog(records, self._key), first, START, Tally()
        log.records = records
        for entry in self._range.entries(max(first, (self._last[0], self._last[1] + 1)), last):
            if entry.result.seq > records.last_seqs.get(
                entry.result.journal, 0
            ):  # it came after the records were opened
                break
            log.add(as_reviewed(entry, records.labels))
            self._last, self._tally = (entry.run, entry.result.seq), self._tally.plus(entry)
        self._log = log
        known = records.last_seqs, records.unheard, len(records.amendments), len(records.acknowledgements)
        self.state = first, self._tally, known
        return log

    def _window(self, extents: dict[str, Extent]) -> tuple[Position, Position]:
        """All that bears on the roll: the rolls that interleave with it, and results on either side of those."""
        spans = {
            key: Span(_number(extent.first), _number(extent.last) + 1)
            for key, extent in extents.items()
            if key or key == self._key
        }
        slack = CAMERA_LAG if any(extent.has_cameras for extent in extents.values()) else 0
        start, stop = overlapping(spans[self._key], spans.values(), slack)
        first, last = divmod(start, _RUN), divmod(stop - 1, _RUN)
        # Results may have come since the index was read, so the end is open until another name follows.
        is_followed = any(extent.last > last for extent in extents.values())
        end = self._range.neighbour(last, slack + 1) if is_followed else END
        return self._range.neighbour(first, -slack - LEAD_IN), end


def _number(position: Position) -> int:
    return position[0] * _RUN + position[1]


class _HeldRoll:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.followers: dict[str, _Follower] = {}
        self.snapshots: dict[tuple[str, int | None], Snapshot] = {}  # by the station and the inspection


class LiveRolls:
    """Thread-safe. `png` fetches a result's picture."""

    def __init__(self, path: Path, png: PictureReader) -> None:
        self.index = NameIndex(path)
        self._path, self._png = path, png
        self._held: OrderedDict[str, _HeldRoll] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def looking_at(
        self, station: str, name: str | None, number: int | None, *, fresh: bool = False
    ) -> Iterator[Snapshot]:
        """A roll's inspection with that number, or its latest. Nobody else reads or amends that roll meanwhile."""
        name = self._latest(station) if name is None else name
        with self._lock:
            held = self._held[name_key(name)] = self._held.pop(name_key(name), _HeldRoll())
            for key in [key for key, each in self._held.items() if not each.lock.locked()][:-MOST_HELD]:
                del self._held[key]
        with held.lock:
            snapshot = held.snapshots.get((station, number))
            if snapshot is None or fresh or time.monotonic() >= snapshot.due:
                logs = self._logs(station, name, held.followers, None)
                state = [follower.state for follower in held.followers.values()]
                if snapshot is None or snapshot.state != state:
                    snapshot = held.snapshots[station, number] = Snapshot(logs, number, state)
            yield snapshot
            for each in held.snapshots.values() if fresh else ():  # the caller may have amended it
                each.due = 0

    def for_sheet(self, station: str, name: str | None, number: int | None) -> RollInspection:
        """As `pickglass report` reads it, which waits until the history has all that the stations have announced."""
        name = self._latest(station) if name is None else name
        return RollInspection(self._logs(station, name, {}, time.time()), number)

    def _latest(self, station: str) -> str:
        self.index.refresh()
        placed = [each for each in self.index.extents("roll").get(station, {}).values() if each.is_placed]
        if not placed:
            raise PickglassError(
                f"no result of {station} has a place on a roll", "give its station file a [roll] table"
            )
        return max(placed, key=lambda each: each.last).name

    def _logs(self, station: str, name: str, followers: dict[str, _Follower], since: float | None) -> list[RollLog]:
        self.index.refresh()
        key, extents = name_key(name), self.index.extents("roll")
        if not (key in extents.get(station, {}) and extents[station][key].is_placed):
            raise not_found("roll", name, (each.name for each in extents.get(station, {}).values()))
        logs = []
        for each in (
            station,
            *sorted(other for other in extents if key and other != station and key in extents[other]),
        ):
            follower = followers.setdefault(each, _Follower(self._path, each, key))
            logs.append(follower.read_on(self._records(each, since), extents[each]))
        if not logs[0].passes:  # they have just been dropped for the quota
            raise not_found("roll", name, ())
        return logs

    def _records(self, station: str, since: float | None) -> Records:
        if since is not None:
            return station_history(self._path, station, *await_results(self._path, station, since), self._png)
        status = read_last_status(self._path, station)
        is_current = status.stopped or time.time() - status.heard_at < PATIENCE_S
        return station_history(self._path, station, status, is_current, self._png)
