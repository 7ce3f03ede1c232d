"""The dashboard's data sets: a folder each, which holds an ordinary DATA folder."""

import secrets
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from pickglass.dashboard.teaching.data_set import DataSet, NewPicture, disk_errors
from pickglass.errors import PickglassError
from pickglass.io.data_folders import folder_name, label_of
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image
from pickglass.labels import name_key
from pickglass.mqtt.messages import MALFORMED
from pickglass.tasks import TASKS

MAX_SETS = 200
MAX_NAME_LENGTH = 60
_CARD = "set.json"
_DISCARDED = ".discarded"


class _Card(msgspec.Struct):
    task: str
    version: Literal[1] = 1


class DataSets:
    """Thread-safe. Names that differ only in letter case or spacing are one name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._open: dict[Path, DataSet] = {}
        self._lock = threading.RLock()

    def all(self) -> list[DataSet]:
        """In name order. A folder whose card cannot be read is left alone."""
        with self._lock:
            found = {}
            for path in sorted(self._folder.glob(f"*/{_CARD}")):
                if data_set := self._open.get(path.parent) or _read(path):
                    found[path.parent] = data_set
            self._open = found
            return list(found.values())

    def open(self, name: str) -> DataSet:
        """Raises PickglassError if there is none of that name."""
        if found := self._find(name):
            return found
        raise PickglassError(f"there is no set of pictures called {name[:MAX_NAME_LENGTH]!r}", "choose another")

    def create(self, name: str, task: str) -> DataSet:
        """The set of that name, which is made if there is none. Raises PickglassError if it is for another task."""
        name = name.strip()
        if task not in TASKS:
            raise PickglassError(f"{task[:40]!r} is not a task", f"choose {', '.join(TASKS)}")
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise PickglassError("the name cannot be used", f"give 1 to {MAX_NAME_LENGTH} printable letters")
        with self._lock:
            if not self._find(name):
                if len(self._open) >= MAX_SETS:
                    raise PickglassError(f"there are {MAX_SETS} sets of pictures", f"move some out of {self._folder}")
                folder = self._folder / folder_name(name)
                if (folder / _CARD).exists():
                    raise PickglassError(f"{folder / _CARD} is damaged, or of a later version", "choose another name")
                with disk_errors(folder):
                    (folder / "data").mkdir(parents=True, exist_ok=True)
                write_whole(folder / _CARD, msgspec.json.encode(_Card(task)))
            if (found := self.open(name)).task != task:
                raise PickglassError(f"{found.name!r} holds pictures for {found.task}", "choose another name")
            return found

    def add_picture(
        self,
        name: str,
        task: str,
        frames: Sequence[Image],
        label: str,
        *,
        group: str | None = None,
        article: str | None = None,
        reference: Sequence[Image] = (),
        mm_per_px: float | None = None,
        source: str = "",
    ) -> str:
        """Adds one view, as a frame under each lamp, to a set that is made if need be. Gives its key, for `remove`.

        Adding the same pixels again replaces their label, group, article and unrubbed piece.
        """
        picture = NewPicture(frames, label, group, article, reference, mm_per_px, source)
        return self.create(name, task).add(picture, replace=True).key

    def remove(self, name: str, key: str) -> None:
        """Takes a picture out again, if it is still there."""
        if found := self._find(name):
            found.remove(key)

    def discard(self, name: str) -> None:
        """Takes an empty set off the list. Its folder is only moved, since it may hold deleted pictures."""
        with self._lock, disk_errors(self._folder):
            if found := self._find(name):
                if found.pictures():
                    raise PickglassError(f"{found.name!r} holds pictures", "delete them first")
                (self._folder / _DISCARDED).mkdir(exist_ok=True)
                found.folder.rename(self._folder / _DISCARDED / secrets.token_hex(8))
                del self._open[found.folder]

    def _find(self, name: str) -> DataSet | None:
        return next((found for found in self.all() if name_key(found.name) == name_key(name)), None)


def _read(card: Path) -> DataSet | None:
    try:
        task = msgspec.json.decode(card.read_bytes(), type=_Card).task
    except (OSError, *MALFORMED):
        return None
    return DataSet(card.parent, label_of(card.parent.name), task) if task in TASKS else None
