"""Where each roll and lot lies in a history, so that a screen need not read millions of results to show one."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from pickglass.history import database
from pickglass.labels import name_key

_ARRIVALS = 20_000  # indexed in one query
_PAGE = 2000  # rows in one read: a long read would keep the write-ahead log from being reused
_ENDS = "SELECT (SELECT coalesce(min(arrival), 1) FROM results), (SELECT coalesce(max(arrival), 0) FROM results)"
_NAMES = """
SELECT station, run, names, min(seq), max(seq), max(time), max(arrival) FROM (
    SELECT run, seq, time, arrival,
        json_extract(CAST(body AS TEXT), '$.context.roll', '$.context.lot', '$.cloth.began', '$.camera') AS names
    FROM results WHERE arrival > ? AND arrival <= ?
) JOIN runs USING (run) GROUP BY run, names ORDER BY min(arrival)
"""

Position = tuple[int, int]  # of a result among its station's: the run, and the `seq`
START: Position = (0, 0)
END: Position = (2**62, 0)


class Extent(NamedTuple):
    """A station's results under one name."""

    name: str
    first: Position
    last: Position
    until: str  # the time of the latest
    is_placed: bool  # some have a place on a roll
    has_cameras: bool  # some name their camera
    arrival: int  # of the latest


class NameIndex:
    """It lives in memory, and reads only what has arrived since it last looked. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._extents: dict[tuple[str, str], dict[str, Extent]] = {}  # by the station and the kind, then by the key
        self._arrival = self._inode = 0

    def refresh(self, seconds: float = float("inf")) -> float:
        """Reads on for about so long at most. Returns the share of the history that is indexed, up to 1."""
        deadline = time.monotonic() + seconds
        with self._lock, database.reading(self._path) as connection:
            oldest, newest = connection.execute(_ENDS).fetchone()
            if (inode := self._path.stat().st_ino) != self._inode or newest < self._arrival:  # it was repaired
                self._extents, self._arrival, self._inode = {}, 0, inode
            self._arrival = max(self._arrival, oldest - 1)
            while self._arrival < newest and time.monotonic() < deadline:
                until = min(self._arrival + _ARRIVALS, newest)
                for station, run, names, first, last, until_time, arrival in connection.execute(
                    _NAMES, (self._arrival, until)
                ):
                    roll, lot, began, camera = msgspec.json.decode(names)
                    for kind, name in ("roll", roll), ("lot", lot):
                        text = "" if name is None else str(name)
                        facts = began is not None, camera is not None, arrival
                        extent = Extent(text, (run, first), (run, last), until_time, *facts)
                        self._add(self._extents.setdefault((station, kind), {}), extent)
                self._arrival = until
            for extents in self._extents.values():
                for key in [key for key, extent in extents.items() if extent.arrival < oldest]:  # dropped for the quota
                    del extents[key]
            return (self._arrival - oldest + 1) / (newest - oldest + 1) if self._arrival < newest else 1.0

    def extents(self, kind: str) -> dict[str, dict[str, Extent]]:
        """Of "roll" or "lot", by the station and then the name's key, which is empty for results without one."""
        with self._lock:
            return {station: dict(each) for (station, its), each in self._extents.items() if its == kind}

    @staticmethod
    def _add(extents: dict[str, Extent], new: Extent) -> None:
        old = extents.get(key := name_key(new.name), new)
        extents[key] = Extent(
            new.name if new.first < old.first else old.name,
            min(old.first, new.first),
            max(old.last, new.last),
            max(old.until, new.until),
            old.is_placed or new.is_placed,
            old.has_cameras or new.has_cameras,
            max(old.arrival, new.arrival),
        )


class Tally(NamedTuple):
    """What a range of results holds. It changes when one arrives late, is dropped, or is reviewed."""

    results: int = 0
    reviews: int = 0
    reviewed_at: str = ""  # the latest

    def plus(self, entry: database.Entry) -> "Tally":
        """With one more result."""
        at = entry.reviewed_at
        return Tally(self.results + 1, self.reviews + (at is not None), max(self.reviewed_at, at or ""))


class StationRange:
    """Reads one station's results by position. All ranges include both their ends."""

    def __init__(self, path: Path, station: str) -> None:
        self._path, self._station = path, station

    def entries(self, first: Position, last: Position) -> Iterator[database.Entry]:
        """In order."""
        query = (
            f"SELECT {database.ENTRY_COLUMNS} FROM results WHERE run = ? AND (seq, id) > (?, ?) AND seq <= ?"
            " ORDER BY seq, id LIMIT ?"
        )
        with database.reading(self._path) as connection:
            for run, low, high in self._runs(first, last):
                after = (low, "")
                while page := list(map(database.entry, connection.execute(query, (run, *after, high, _PAGE)))):
                    after = page[-1].result.seq, page[-1].result.id
                    yield from page

    def tally(self, first: Position, last: Position) -> Tally:
        """Without decoding any result."""
        query = (
            "SELECT count(*), count(reviewed_at), coalesce(max(reviewed_at), '') FROM results"
            " WHERE run = ? AND seq BETWEEN ? AND ?"
        )
        with database.reading(self._path) as connection:
            rows = [Tally(), *(connection.execute(query, each).fetchone() for each in self._runs(first, last))]
        results, reviews, times = zip(*rows, strict=True)
        return Tally(sum(results), sum(reviews), max(times))

    def neighbour(self, of: Position, steps: int) -> Position:
        """The position of a held result so many after it, or before it if negative; END or START if there is none."""
        first, last, order = (of, END, "ASC") if steps > 0 else (START, of, "DESC")
        query = f"SELECT seq FROM results WHERE run = ? AND seq BETWEEN ? AND ? ORDER BY seq {order} LIMIT ?"
        found: list[Position] = []
        with database.reading(self._path) as connection:
            for run, low, high in self._runs(first, last)[:: 1 if steps > 0 else -1]:
                seqs = connection.execute(query, (run, low, high, abs(steps) + 1))
                found += [(run, seq) for (seq,) in seqs if (run, seq) != of]
                if len(found) >= abs(steps):
                    return found[abs(steps) - 1]
        return END if steps > 0 else START

    def _runs(self, first: Position, last: Position) -> list[tuple[int, int, int]]:
        """Each run in the range, with its part of it."""
        query = "SELECT run, high FROM runs WHERE station = ? AND run BETWEEN ? AND ? ORDER BY run"
        with database.reading(self._path) as connection:
            runs = connection.execute(query, (self._station, first[0], last[0])).fetchall()
        return [(run, first[1] if run == first[0] else 0, last[1] if run == last[0] else high) for run, high in runs]
