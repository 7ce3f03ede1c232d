"""The state folder's lock, and its reserve: a file of allocated space that is given up when the disk fills."""

import fcntl
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole

SLICE_BYTES = 256 << 10  # given up at a time, so that whatever fills the disk does not take it all
_VITAL = ("context.json", "names.json")  # besides the journal and the models, what it needs to start as it was
MOST_HELD_MODELS = 500  # a process may have 1,024 files open


def identity(file: str | Path | int) -> tuple[int, int] | None:
    """The device and inode of a path or an open file. None if it cannot be reached."""
    try:
        found = os.stat(file)  # noqa: PTH116 (it takes a descriptor too)
    except OSError:
        return None
    return found.st_dev, found.st_ino


class Disk:
    """Locks the reserve file, so that one station uses the folder. Holds its vital files open, to survive deletion."""

    def __init__(self, state_dir: Path, reserve_bytes: int) -> None:
        self._state_dir, self._reserve_path = state_dir, state_dir / "reserve"
        self._reserve_fd = self._lock_folder()
        self._reserve_bytes = min(reserve_bytes, shutil.disk_usage(state_dir).total // 8)
        self._held: dict[Path, BinaryIO] = {}
        self.models: Sequence[Path] = ()  # the station's, the most needed last. Any thread may replace it

    def fault(self) -> PickglassError | None:
        """Why the folder cannot be written now, if it is missing or read-only."""
        if os.access(self._state_dir, os.W_OK | os.X_OK):
            return None
        if identity(self._state_dir):
            cause, remedy = "is read-only", "give the station's user the right to write in it, or check the disk"
        else:
            cause, remedy = "is missing", "put it back, or make an empty one, and the station will restore its journal"
        return PickglassError(f"the state folder {self._state_dir} {cause}, so nothing passes", remedy)

    def is_displaced(self) -> bool:
        """Whether the folder at its path is no longer the one that was locked."""
        return identity(self._reserve_path) != identity(self._reserve_fd)

    def hold_files(self) -> None:
        """Keeps the vital files open, for `restore`. Call it now and then.

        One that has vanished stays open: deleting a large folder takes a while, and the lock may be the last to go.
        """
        vital = [*(self._state_dir / name for name in _VITAL), *self.models[-MOST_HELD_MODELS:]]
        present = {path: identity(path) for path in vital}
        if self.is_displaced():
            return
        for path, file in list(self._held.items()):
            if path not in present or present[path] not in (None, identity(file.fileno())):
                self._held.pop(path).close()
        for path in present.keys() - self._held.keys():
            with suppress(OSError):
                self._held[path] = path.open("rb")

    def restore(self) -> None:
        """Takes over a folder that was emptied or replaced, and puts the vital files back. Raises PickglassError."""
        if not self.is_displaced():
            return
        descriptor = self._lock_folder()
        try:
            for path, file in self._held.items():
                path.parent.mkdir(exist_ok=True)
                file.seek(0)
                write_whole(path, file.read())
            os.dup2(descriptor, self._reserve_fd, inheritable=False)  # other threads go on using the same descriptor
        finally:
            os.close(descriptor)

    def is_low(self) -> bool:
        """Whether less space is free than the reserve's full size."""
        return self._free() < max(self._reserve_bytes, SLICE_BYTES)

    def refill(self) -> None:
        """Restores the reserve, if there is room for it."""
        lacking = self._reserve_bytes - os.fstat(self._reserve_fd).st_size
        if lacking > 0 and self._free() > lacking + self._reserve_bytes:
            with suppress(OSError):
                os.posix_fallocate(self._reserve_fd, 0, self._reserve_bytes)

    def release(self) -> bool:
        """Gives up a slice of the reserve. False once it is spent."""
        size = os.fstat(self._reserve_fd).st_size
        os.ftruncate(self._reserve_fd, max(0, size - SLICE_BYTES))
        return size > 0

    def close(self) -> None:
        """Releases the lock."""
        for file in self._held.values():
            file.close()
        os.close(self._reserve_fd)

    def _lock_folder(self) -> int:
        try:
            self._state_dir.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self._reserve_path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise PickglassError(
                f"cannot use the state folder {self._state_dir}: {error.strerror}",
                "set `state_dir` to a writable folder",
            ) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            raise PickglassError(
                f"another station is running on {self._state_dir}", "stop it, or give this one its own `state_dir`"
            ) from error
        return descriptor

    def _free(self) -> int:
        space = os.fstatvfs(self._reserve_fd)
        return space.f_bavail * space.f_frsize if space.f_favail or not space.f_files else 0
