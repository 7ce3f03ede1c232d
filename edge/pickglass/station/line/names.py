"""Where the latest lots began and the latest rolls were left. It outlives a restart, and old results."""

import logging
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from pickglass.io.files import write_whole
from pickglass.station.worker import Worker

log = logging.getLogger(__name__)

FILE_NAME = "names.json"
MOST_NAMES = 1000  # of lots, and of rolls; chosen to keep the file near 100 kB

T = TypeVar("T")


class FirstResult(msgspec.Struct, frozen=True):
    """The result with which a lot began."""

    journal: str
    seq: int


class Bookmark(msgspec.Struct, frozen=True):
    """Where the inspection of a roll was left."""

    inspection: str
    began: str
    from_mm: float


class Names(msgspec.Struct):
    """By `labels.name_key`, the latest last."""

    format: Literal[1] = 1
    lots: dict[str, FirstResult] = {}
    rolls: dict[str, Bookmark] = {}


def read_names(state_dir: Path) -> Names:
    """Empty if the file is missing or damaged: the sheets then go by the results alone."""
    path = state_dir / FILE_NAME
    try:
        return msgspec.json.decode(path.read_bytes(), type=Names)
    except FileNotFoundError:
        return Names()
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        log.warning("%s is left unread: %s", path, error)
        return Names()


class NameRegister:
    """For the inspection thread. The file is written in the background."""

    def __init__(self, state_dir: Path) -> None:
        self._path, self.names = state_dir / FILE_NAME, read_names(state_dir)
        self._writer = Worker("saving the names of lots and rolls", 2)

    def begin_lot(self, key: str, first: FirstResult) -> None:
        """Notes a lot that is not among `names.lots`."""
        self.names.lots = _with(self.names.lots, key, first)
        self._writer.offer(self._save)

    def bookmark(self, key: str, bookmark: Bookmark) -> None:
        """Notes where a roll is now."""
        self.names.rolls = _with(self.names.rolls, key, bookmark)
        self._writer.offer(self._save)

    def close(self) -> None:
        """Waits for the file to be written."""
        self._writer.close()

    def _save(self) -> None:
        # The worker refuses a job only while another waits, which will then write this change too.
        write_whole(self._path, msgspec.json.encode(self.names))


def _with(entries: dict[str, T], key: str, entry: T) -> dict[str, T]:
    """A new table, since the writer may be reading the old one."""
    others = [pair for pair in entries.items() if pair[0] != key]
    return dict([*others[1 - MOST_NAMES :], (key, entry)])
