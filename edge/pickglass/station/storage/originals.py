"""The pictures that the model saw, kept losslessly under a quota. The oldest go first."""

import errno
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, png_bytes
from pickglass.mqtt.messages import Counters, Result
from pickglass.station.storage.disk import Disk
from pickglass.station.worker import Worker

_FOLDER = "pictures"
_SEQS_PER_FOLDER = 1000
# For which a result waits for its pictures: the default of `commit_ms`. A longer wait would let a kill cost results.
_WRITE_WAIT_S = 0.2
# A picture that follows another so soon is not compressed. Compressing then takes at most 5% of a core at 1920x1080.
_HURRY_S = 1.0

IsKept = Callable[[], bool]  # waits a little for a result's pictures. False if they were skipped


def original_path(state_dir: Path, result: Result, view: int = 0) -> Path:
    """Where a result's picture is, if it was kept.

    The name holds the `id`: a kill can leave the picture of a result that never reached the journal, whose `seq`
    then goes to another.
    """
    return state_dir / _FOLDER / f"{result.seq // _SEQS_PER_FOLDER:09}" / f"{result.seq:012}-{view}-{result.id}.png"


class _Queued(NamedTuple):
    """A picture that waits to be written."""

    image: Image
    compressed: bool  # settled beforehand, so that a file that is fetched in pieces stays the same

    def png(self) -> bytes:
        return png_bytes(self.image, compressed=self.compressed)


class OriginalsStore:
    """Writes PNG files on a worker's thread. A picture that still waits for it can be read from memory."""

    def __init__(self, state_dir: Path, quota_bytes: int, disk: Disk, counters: Counters, worker: Worker) -> None:
        self._state_dir, self._quota, self._disk, self._counters = state_dir, quota_bytes, disk, counters
        self._queued: dict[Path, _Queued] = {}
        self._last_kept_at = -math.inf
        self._eviction_queue: deque[Path] = deque()  # the files of the oldest folder
        self._used: int | None = None  # bytes; counted at the first need, away from start-up
        self._lock = threading.RLock()  # held to change the files or their count
        self._worker = worker
        self._unwritten: deque[Path] = deque()  # these wait in memory for their folder to be mended
        self._disk_low = False
        self.fault: PickglassError | None = None  # why pictures cannot be written, other than for lack of space

    def keep(self, result: Result, views: Sequence[Image]) -> IsKept | None:
        """Queues a result's pictures; never waits. None, and counted, if the disk is behind, full or at fault."""
        if not self._quota:
            return None
        weight = sum(image.nbytes for image in views)
        room = (self._used or 0) if self._disk_low else self._quota  # on a full disk, only old pictures give room
        if self.fault or weight > room:
            self._counters.pictures_skipped += len(views)
            return None
        now = time.monotonic()
        has_time, self._last_kept_at = now > self._last_kept_at + _HURRY_S, now
        pictures = {
            original_path(self._state_dir, result, view): _Queued(image, has_time) for view, image in enumerate(views)
        }
        self._queued.update(pictures)
        paths, tried, deadline = list(pictures), threading.Event(), now + _WRITE_WAIT_S
        skipped = threading.Event()

        def write() -> None:
            if not self._write_all(paths):
                skipped.set()
            tried.set()

        if self._worker.offer(write, weight):
            return lambda: not (tried.wait(deadline - time.monotonic()) and skipped.is_set())
        for path in paths:
            del self._queued[path]
        self._counters.pictures_skipped += len(paths)
        return None

    def read(self, result: Result, view: int) -> bytes:
        """The PNG file."""
        path = original_path(self._state_dir, result, view)
        if queued := self._queued.get(path):
            return queued.png()
        try:
            return path.read_bytes()
        except OSError as error:
            raise PickglassError(
                f"the picture of result {result.seq} was not kept, or has made way for newer ones",
                "to keep more, see `pictures_mb` and `keep_pass_every` under [journal]",
            ) from error

    def has(self, result: Result) -> bool:
        """Whether the picture of a result's last view is on the disk."""
        return original_path(self._state_dir, result, max(result.views - 1, 0)).exists()

    def evict(self, wanted: int) -> int:
        """Deletes the oldest pictures until `wanted` bytes are free or none is left. Returns the bytes freed."""
        freed = 0
        with self._lock:
            with suppress(OSError):
                while freed < wanted and (path := self._oldest()):
                    with suppress(FileNotFoundError):
                        size = path.stat().st_size
                        path.unlink()
                        freed += size
            if self._used is not None:
                self._used -= freed
        return freed

    def retry(self, disk_low: bool) -> None:
        """Call it now and then: it tries again to write what it could not."""
        self._disk_low = disk_low
        if self._unwritten or (disk_low and self._used is None):
            self._worker.offer(self._write_unwritten, weight=0)

    def recount(self) -> None:
        """For a folder that was emptied or replaced."""
        with self._lock:
            self._used = None
            self._eviction_queue.clear()

    def _write_unwritten(self) -> None:
        self._count()
        self._write_all([self._unwritten.popleft() for _ in range(len(self._unwritten))])
        if not self._unwritten:
            self.fault = None

    def _count(self) -> int:
        with self._lock:
            if self._used is None:
                self._used = sum(file.stat().st_size for file in (self._state_dir / _FOLDER).glob("*/*"))
            return self._used

    def _write_all(self, paths: list[Path]) -> bool:
        """False if any is given up."""
        are_written = True
        for path in paths:
            try:
                written = self._write(path, self._queued[path].png())
            except (OSError, PickglassError) as error:
                cause = error if isinstance(error, OSError) else error.__cause__
                if isinstance(cause, OSError) and cause.errno not in (errno.ENOSPC, errno.EDQUOT):
                    self._unwritten.append(path)
                    self.fault = PickglassError(
                        f"cannot keep pictures in {path.parent}: {cause.strerror}, so nothing passes",
                        "give the station's user the right to write there, or check the disk",
                    )
                    continue
                written = False
            del self._queued[path]
            self._counters.pictures_kept += written
            self._counters.pictures_skipped += not written
            are_written &= written
        return are_written

    def _write(self, path: Path, content: bytes) -> bool:
        with self._lock:
            # On a disk that is nearly full, a new picture may only take the place of old ones.
            excess = max(self._count() + len(content) - self._quota, len(content) if self._disk.is_low() else 0)
            if len(content) > self._quota:
                return False
            if self.evict(excess) < min(excess, len(content)):
                self.recount()  # someone may have deleted pictures
                if self._disk.is_low():
                    return False
                if self._count() + len(content) > self._quota:
                    raise PermissionError(errno.EACCES, "the oldest cannot be deleted")
            for folder in path.parent.parent, path.parent:  # never the state folder, whose loss is a fault
                folder.mkdir(exist_ok=True)
            used = self._count()
            write_whole(path, content)
            self._used = used + len(content)
        return True

    def _oldest(self) -> Path | None:
        if not self._eviction_queue:
            for folder in sorted((self._state_dir / _FOLDER).glob("*/")):
                self._eviction_queue.extend(sorted(folder.iterdir()))
                if self._eviction_queue:
                    break
                folder.rmdir()
        return self._eviction_queue.popleft() if self._eviction_queue else None
