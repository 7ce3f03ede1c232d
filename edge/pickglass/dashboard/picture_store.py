"""The dashboard's own copies of pictures that wait for review, so that they outlast their station's absence.

Each result has a folder, `waiting/STATION/URGENCY-RUN-SEQ-DIGEST/`, with a PNG file for each view.
"""

import bisect
import hashlib
import re
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.mqtt.messages import Result

FOLDER_NAME = "waiting"
QUOTA_MB = 1000
MOST_RESULTS = 10_000  # however small their pictures, since the copier looks through them all
SPARE_BYTES = 500_000_000  # of the disk, left for the history
_DRAFT = ".draft"
_NAME = re.compile(r"(\d)-(\d+)-(\d+)-([0-9a-f]{24})")

Rank = tuple[int, int, int]  # urgency, run and seq. A station's lowest gives way first


class _Copy(NamedTuple):
    rank: Rank
    digest: str
    station: str
    size: int


def _digest(result_id: str) -> str:
    return hashlib.sha256(result_id.encode(errors="replace")).hexdigest()[:24]


class PictureStore:
    """Stays within a quota, which the stations share evenly when it is full. Thread-safe."""

    def __init__(self, state_dir: Path, quota_mb: float = QUOTA_MB) -> None:
        self.quota = round(quota_mb * 1e6)  # bytes
        self._folder = state_dir / FOLDER_NAME
        self._copies: defaultdict[str, dict[str, _Copy]] = defaultdict(dict)  # by station, then by digest
        self._lowest_first: defaultdict[str, list[_Copy]] = defaultdict(list)  # the same, by station
        self._used = Counter[str]()  # bytes, by station
        self._lock = threading.Lock()
        for path in self._folder.glob("*/*"):
            if match := _NAME.fullmatch(path.name):
                with suppress(OSError):
                    size = self._charged(sum(file.stat().st_size for file in path.iterdir()))
                    self._note(_Copy((int(match[1]), int(match[2]), int(match[3])), match[4], path.parent.name, size))
        while self._used.total() > self.quota:  # The quota has been lowered.
            self._remove(self._lowest_first[max(self._used, key=self._used.__getitem__)][0])

    def holds(self, station: str, result_id: str) -> bool:
        """Whether it has every view of that result."""
        return _digest(result_id) in self._copies[station]

    def count(self, station: str) -> int:
        """The results of that station that it holds."""
        return len(self._copies[station])

    def read(self, result: Result, view: int) -> bytes | None:
        """The PNG file, if it is held."""
        with self._lock:
            if copy := self._copies[result.station].get(_digest(result.id)):
                with suppress(OSError):
                    return (self._path(copy) / f"{view}.png").read_bytes()
                if view < result.views:  # Someone has deleted it, so it is to be copied again.
                    self._remove(copy)
        return None

    def would_take(self, station: str, rank: Rank, size: int) -> bool:
        """Whether there is room for so many bytes, or can be made."""
        with self._lock:
            return self._displaced(station, rank, self._charged(size)) is not None

    def add(self, result: Result, rank: Rank, views: Sequence[bytes]) -> bool:
        """Copies all the views of a result, or none. True if others had to give way, or there was no room."""
        copy = _Copy(rank, _digest(result.id), result.station, self._charged(sum(map(len, views))))
        with self._lock:
            if (displaced := self._displaced(copy.station, rank, copy.size)) is None:
                return True
            for each in displaced:
                self._remove(each)
        draft = self._folder / _DRAFT
        try:
            shutil.rmtree(draft, ignore_errors=True)
            for folder in self._folder, draft, self._path(copy).parent:
                folder.mkdir(exist_ok=True)
            if shutil.disk_usage(draft).free < SPARE_BYTES + copy.size:
                raise PickglassError(f"the disk of {self._folder} is nearly full", "free some space")
            for view, content in enumerate(views):
                write_whole(draft / f"{view}.png", content)
            shutil.rmtree(self._path(copy), ignore_errors=True)
            draft.rename(self._path(copy))
        except OSError as error:
            raise PickglassError(f"cannot write in {self._folder}: {error.strerror}", "check its disk") from error
        with self._lock:
            self._note(copy)
        return bool(displaced)

    def set_urgency(self, result: Result, urgency: int) -> None:
        """0 for one that has been reviewed: it stays until its room is needed, in case the review is changed."""
        with self._lock, suppress(OSError):
            if copy := self._copies[result.station].get(_digest(result.id)):
                moved = copy._replace(rank=(urgency, *copy.rank[1:]))
                self._path(copy).rename(self._path(moved))
                self._forget(copy)
                self._note(moved)

    def _displaced(self, station: str, rank: Rank, size: int) -> list[_Copy] | None:
        """What must go to make room; None if the newcomer has the weaker claim.

        Reviewed pictures go first. Then a station gives way to one that would still hold less, so that a busy one
        cannot push out the pictures of one that is off. Otherwise the newcomer's own station gives up its lowest.
        """
        excess = self._used.total() + size - self.quota
        if excess <= 0:
            return []
        used, displaced, taken = self._used.copy(), [], Counter[str]()
        while excess > 0:
            lowest = [copies[taken[name]] for name, copies in self._lowest_first.items() if taken[name] < len(copies)]
            allowed = (
                [each for each in lowest if each.rank[0] == 0]
                or [each for each in lowest if used[each.station] - each.size >= used[station] + size]
                or [each for each in lowest if each.station == station and each.rank < rank]
            )
            if not allowed:
                return None
            gone = max(allowed, key=lambda each: used[each.station])
            taken[gone.station] += 1
            displaced.append(gone)
            used[gone.station] -= gone.size
            excess -= gone.size
        return displaced

    def _charged(self, size: int) -> int:
        return max(size, self.quota // MOST_RESULTS)

    def _path(self, copy: _Copy) -> Path:
        return self._folder / copy.station / "-".join(map(str, (*copy.rank, copy.digest)))

    def _note(self, copy: _Copy) -> None:
        self._copies[copy.station][copy.digest] = copy
        bisect.insort(self._lowest_first[copy.station], copy)
        self._used[copy.station] += copy.size

    def _forget(self, copy: _Copy) -> None:
        del self._copies[copy.station][copy.digest]
        self._lowest_first[copy.station].remove(copy)
        self._used[copy.station] -= copy.size

    def _remove(self, copy: _Copy) -> None:
        shutil.rmtree(self._path(copy), ignore_errors=True)
        self._forget(copy)
