"""Plays a folder of pictures in name order, and never skips one. Pictures that are added or replaced are played too."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pickglass.devices.cameras.line_scan import LineScanSettings
from pickglass.devices.cameras.source import EndOfFrames, Frame, Rate, Source, SourceSettings
from pickglass.errors import PickglassError
from pickglass.io.pictures import SUFFIXES, list_folder, read_picture, shown

SETTLE_S = 0.1  # a new file counts as written once it can be read and has not changed for this long
ABANDONED_S = 5.0  # s for which a watched file may stay unreadable and unchanged before it is called damaged

Version = tuple[int, int] | None  # a file's size and time of change. None: it is gone


class FolderSettings(SourceSettings, frozen=True, kw_only=True, tag="folder"):
    """The [camera] table of kind "folder"."""

    path: str
    fps: Rate = 20
    loop: bool = True
    watch: bool = False  # take only pictures that arrive after the start
    line_scan: LineScanSettings | None = None

    def open(self, base: Path) -> Source:
        return FolderSource(base / self.path, self)


class FolderSource:
    """A `Source` that reads picture files, and waits for those that are still being written."""

    live = False
    fault = None

    def __init__(self, folder: Path, settings: FolderSettings) -> None:
        if not folder.is_dir():
            raise PickglassError(f"the camera's folder {folder} is not there", "correct `path` under [camera]")
        pictures, clutter, others = list_folder(folder)
        if not pictures and not settings.watch:
            raise PickglassError(f"{folder} holds no pictures", "put some there, or correct `path` under [camera]")
        self.fps = settings.fps
        self._folder, self._settings = folder, settings
        self._known = {file: _version(file) for file in pictures}
        self._other_files = {*clutter, *others}
        self._unplayed = deque([] if settings.watch else pictures)
        self._scanned_at = -math.inf
        self._replays: deque[Path] = deque()
        self._arrivals: dict[Path, float] = {}  # when each was first seen, until it is played
        self._unfinished: set[Path] = set()  # files that could not be read in their turn
        self._receives_pictures = settings.watch  # pictures arrive, so an old one would stand in for one that is late

    def frame(self, after: float, timeout: float) -> Frame | None:
        """The next unplayed picture, or a replay. Once pictures have begun to arrive, a trigger waits for a new one."""
        is_triggered, deadline = after > -math.inf, time.monotonic() + timeout
        if self._settings.watch and not is_triggered:
            return self._next_whole()
        if not self._unplayed and (is_triggered or not self._replays):
            self._scan()
        ends = not (self._settings.loop or self._settings.watch)
        if not self._unplayed and ends:
            raise EndOfFrames
        if self._settings.watch or (is_triggered and self._receives_pictures):
            self._await_arrival(deadline)
        frame = self._read_unplayed(self._unplayed.popleft(), deadline) if self._unplayed else self._replay()
        if ends and not self._unplayed:
            with suppress(PickglassError):  # the next call reports it, and this frame is not lost
                self._scan()
                return frame._replace(last=not self._unplayed)
        return frame

    def discard_backlog(self, expected: int) -> int:
        """Sets the waiting pictures aside if there are more than `expected`, and returns how many that were."""
        self._scan()
        if not self._receives_pictures or len(self._unplayed) <= expected:
            return 0
        discarded = len(self._unplayed)
        self._unplayed.clear()
        self._arrivals.clear()
        return discarded

    def resume(self, runs: Sequence[tuple[float, float]]) -> None:
        """If a picture arrived during one of these spans of Unix time, only those saved after the last are played."""
        saved = {file: version[1] / 1e9 for file, version in self._known.items() if version}
        if any(start < moment <= end for start, end in runs for moment in saved.values()):
            self._unplayed = deque(file for file in self._unplayed if saved.get(file, 0) > runs[-1][1])
            self._receives_pictures = True

    def files(self) -> list[str]:
        """The pictures that were there at the last look, in order."""
        return [shown(file) for file in self._known]

    def close(self) -> None:
        pass

    def _scan(self) -> None:
        pictures, clutter, others = list_folder(self._folder)
        self._scanned_at = time.monotonic()
        before, self._known = self._known, {file: _version(file) for file in pictures}
        arrived = [file for file, version in self._known.items() if file not in before or before[file] != version]
        # A file that was finished after its trigger has had its result. It must not take the next picture's place.
        arrived = [file for file in arrived if file not in self._unfinished] or arrived
        if arrived:
            self._unfinished.clear()
        self._unplayed += [file for file in arrived if file not in self._unplayed]
        self._arrivals |= dict.fromkeys(arrived, time.monotonic())
        self._receives_pictures |= bool(arrived) or any(
            _is_draft(file) for file in {*clutter, *others} - self._other_files
        )

    def _next_whole(self) -> Frame | None:
        """The first new file, once it is whole, however long that takes. One that is never finished has a `problem`."""
        if not self._unplayed or time.monotonic() > self._scanned_at + SETTLE_S:
            self._scan()
        if self._unplayed:
            file = self._unplayed[0]
            unchanged_for = time.monotonic() - self._arrivals.get(file, -math.inf)
            if file not in self._known:  # it was renamed, or taken back
                self._unplayed.popleft()
                self._arrivals.pop(file, None)
                return None
            if unchanged_for >= SETTLE_S:
                frame = _read(file)
                if _version(file) == self._known[file] and (not frame.problem or unchanged_for > ABANDONED_S):
                    self._unplayed.popleft()
                    self._arrivals.pop(file, None)
                    return frame
        time.sleep(SETTLE_S)
        return None

    def _await_arrival(self, deadline: float) -> None:
        while not self._unplayed:
            if time.monotonic() >= deadline:
                raise PickglassError(
                    f"no new picture has arrived in {shown(self._folder)}", "save the picture there first, then trigger"
                )
            time.sleep(SETTLE_S)
            self._scan()

    def _read_unplayed(self, file: Path, deadline: float) -> Frame:
        arrived_at = self._arrivals.pop(file, None)
        if arrived_at is None:
            self._known[file], frame = _version(file), _read(file)
        else:
            frame = self._once_written(file, arrived_at, deadline)
        if frame.problem:
            self._unfinished.add(file)
        return frame

    def _once_written(self, file: Path, looked_at: float, deadline: float) -> Frame:
        frame = None  # of the file as it was at the last look
        while True:
            time.sleep(max(0.0, looked_at + SETTLE_S - time.monotonic()))
            frame = frame or _read(file)
            if (version := _version(file)) != self._known[file]:
                self._known[file], frame = version, None
            looked_at = time.monotonic()
            if frame and (not frame.problem or looked_at >= deadline):
                return frame
            if looked_at >= deadline:
                problem = f"{shown(file)} is still being written; trigger once it is saved"
                return Frame(None, looked_at, shown(file), problem=problem)

    def _replay(self) -> Frame:
        self._replays = self._replays or deque(self._known)
        if not self._replays:
            raise PickglassError(f"{shown(self._folder)} holds no pictures", "put some there")
        return _read(self._replays.popleft())


def _read(file: Path) -> Frame:
    now = time.monotonic()
    try:
        return Frame(read_picture(file), now, shown(file))
    except PickglassError as error:
        return Frame(None, now, shown(file), problem=str(error))


def _version(file: Path) -> Version:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _is_draft(file: Path) -> bool:
    """Whether it is named as programs name a picture that they are still copying, such as `a.png.part`."""
    return any(suffix.lower() in SUFFIXES for suffix in file.suffixes[:-1])
