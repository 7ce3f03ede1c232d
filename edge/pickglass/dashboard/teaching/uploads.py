"""Files that a browser sends one by one, kept together until they can be read as a folder."""

import shutil
import threading
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from pickglass.dashboard.teaching.data_set import MAX_PICTURES, DataSet, check_disk, disk_errors
from pickglass.dashboard.teaching.importing import Import, ImportState, import_reviewed, import_upload
from pickglass.errors import PickglassError
from pickglass.io.data_folders import MAX_NAME_BYTES

# These are choices.
MAX_FILE_BYTES = 100_000_000
MAX_FILES = MAX_PICTURES
MAX_DEPTH = 10
_ABANDONED_S = 86400
_REMEMBERED = 20  # imports, so that a request that is repeated gets the same answer


class Uploads:
    """Thread-safe. A batch is named by the page, with letters and digits alone."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._imports: OrderedDict[tuple[Path, str], Import] = OrderedDict()
        self._files: dict[str, int] = {}
        self._saving, self._importing = threading.Lock(), threading.Lock()

    def save(self, batch: str, name: str, content: bytes) -> None:
        """`name` is the file's path from the folder that was dropped."""
        parts = name.split("/")
        if len(parts) > MAX_DEPTH or not all(map(_is_plain, parts)):
            raise PickglassError(f"{name[:100]!r} is not a name that a file can have here", "rename it")
        with self._saving, disk_errors(self._folder):
            if batch not in self._files:
                self._remove_abandoned()
            if self._files.get(batch, 0) >= MAX_FILES:
                raise PickglassError(f"there are more than {MAX_FILES:,} files", "add fewer at a time")
            path = self._folder.joinpath(batch, *parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            check_disk(self._folder)
            self._files[batch] = self._files.get(batch, 0) + (not path.exists())
            path.write_bytes(content)

    def step(self, data_set: DataSet, batch: str, label: str, group: str, reviewed: Path | None = None) -> ImportState:
        """Goes on importing that batch, or with `reviewed` that folder."""
        key, folder = (data_set.folder, batch), self._folder / batch
        with self._importing, disk_errors(data_set.data):
            if key not in self._imports:
                if not (reviewed or folder.is_dir()):
                    raise PickglassError("these files did not arrive", "add them again")
                try:
                    self._imports[key] = (
                        import_reviewed(data_set, reviewed)
                        if reviewed
                        else import_upload(data_set, folder, data_set.spelt(label), group)
                    )
                except PickglassError:
                    self._remove(batch)
                    raise
                if len(self._imports) > _REMEMBERED:
                    self._imports.popitem(last=False)
            self._imports.move_to_end(key)
            state = self._imports[key].step()
            if not state.left:
                self._remove(batch)
            return state

    def _remove(self, batch: str) -> None:
        shutil.rmtree(self._folder / batch, ignore_errors=True)
        self._files.pop(batch, None)

    def _remove_abandoned(self) -> None:
        for folder in self._folder.glob("*"):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > _ABANDONED_S:
                    self._remove(folder.name)


def _is_plain(name: str) -> bool:
    return name not in ("", ".", "..") and "\0" not in name and len(name.encode(errors="replace")) <= MAX_NAME_BYTES
