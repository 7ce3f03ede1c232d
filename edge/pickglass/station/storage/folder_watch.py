"""Notices a state folder that is missing, replaced or read-only, and restores it from the files that are still open."""

import logging
import time
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.station.storage.disk import Disk
from pickglass.station.storage.journal import Journal

log = logging.getLogger(__name__)

_QUIET_S = 2.0  # a replaced folder is left alone until it has been unchanged this long: a copy may be under way


class FolderWatch:
    """Any thread may call `find_fault`; the rest is for the journal's thread."""

    def __init__(self, state_dir: Path, disk: Disk, journal: Journal) -> None:
        self._state_dir, self._disk, self._journal = state_dir, disk, journal
        self._contents: dict[Path, int] | None = None  # of a displaced folder: each entry's time of change
        self._unchanged_since = 0.0

    def find_fault(self) -> PickglassError | None:
        """What is wrong with the folder now. It reads only cached metadata, so it can be asked for each frame."""
        if (fault := self._disk.fault()) or not self.is_displaced():
            return fault
        return PickglassError(
            f"the state folder {self._state_dir} was emptied or replaced, so nothing passes",
            "leave it alone, and the station will restore its journal",
        )

    def is_displaced(self) -> bool:
        """Whether the lock file or the journal is no longer at its path."""
        return self._disk.is_displaced() or self._journal.is_displaced()

    def can_restore(self) -> bool:
        """Whether a writable folder is at the path, and has stopped changing. Ask until it is."""
        if self._disk.fault():
            return False
        contents = {path: path.lstat().st_ctime_ns for path in self._state_dir.iterdir()}
        if contents != self._contents:
            self._contents, self._unchanged_since = contents, time.monotonic()
        return time.monotonic() > self._unchanged_since + _QUIET_S

    def restore(self) -> None:
        """Writes the journal, models and context back, and makes the folder if it is missing."""
        self._disk.restore()
        if self._journal.is_displaced():
            self._journal.restore()
        log.warning("restored the journal and the models in %s; pictures that were deleted are lost", self._state_dir)

    def reset(self) -> None:
        """Forgets the displaced folder's contents, once all is well."""
        self._contents = None
