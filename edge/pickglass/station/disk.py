"""The state folder: one station at a time, and space set aside for the day that the disk fills."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path

from pickglass.errors import PickglassError

SLICE_BYTES = 256 << 10  # given up at a time, so that whatever fills the disk does not take it all


class Disk:
    """Holds the folder's lock, and a file of ballast."""

    def __init__(self, state_dir: Path, reserve_bytes: int) -> None:
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            self._ballast = os.open(state_dir / "reserve", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise PickglassError(
                f"cannot use the state folder {state_dir}: {error.strerror}", "set `state_dir` to a writable folder"
            ) from error
        try:
            fcntl.flock(self._ballast, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            raise PickglassError(
                f"another station is running on {state_dir}", "stop it, or give this one its own `state_dir`"
            ) from error
        self._reserve = min(reserve_bytes, shutil.disk_usage(state_dir).total // 8)

    def is_low(self) -> bool:
        return self._free() < max(self._reserve, SLICE_BYTES)

    def refill(self) -> None:
        """Restores the reserve, if there is room for it."""
        lacking = self._reserve - os.fstat(self._ballast).st_size
        if lacking > 0 and self._free() > lacking + self._reserve:
            with suppress(OSError):
                os.posix_fallocate(self._ballast, 0, self._reserve)

    def release(self) -> bool:
        """Gives up a slice of the reserve. False once it is spent."""
        size = os.fstat(self._ballast).st_size
        os.ftruncate(self._ballast, max(0, size - SLICE_BYTES))
        return size > 0

    def close(self) -> None:
        os.close(self._ballast)

    def _free(self) -> int:
        space = os.fstatvfs(self._ballast)
        return space.f_bavail * space.f_frsize if space.f_favail or not space.f_files else 0
