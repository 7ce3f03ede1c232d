"""A second copy of the journal's counts and vital facts, in a small file beside it.

SQLite drops a damaged write-ahead log without a word. Only this copy then shows which numbers were used.
"""

import os
import zlib
from pathlib import Path

import msgspec

FACTS = ("id", "sent", "models", "lost")
_BLOCK_BYTES = 4096  # the file is padded to whole blocks, so that rewriting it needs no space on a full disk


class Head(msgspec.Struct, frozen=True, kw_only=True):
    oldest: int
    last: int
    events: int  # the number of the last event
    facts: dict[str, str | int]

    def lacks_part_of(self, earlier: "Head") -> bool:
        """Whether results, events or facts have gone missing since."""
        return self.last < earlier.last or self.events < earlier.events or not earlier.facts.keys() <= self.facts.keys()


def read_head(journal: Path) -> Head | None:
    """None if it is missing or damaged."""
    try:
        checksum, _, content = _path(journal).read_bytes().partition(b"\n")[0].partition(b" ")
        return msgspec.json.decode(content, type=Head) if int(checksum, 16) == zlib.crc32(content) else None
    except (OSError, ValueError, msgspec.MsgspecError):
        return None


def write_head(journal: Path, head: Head, *, sync: bool) -> None:
    """Overwrites it in place. Raises OSError."""
    content = msgspec.json.encode(head)
    line = b"%08x %s\n" % (zlib.crc32(content), content)
    descriptor = os.open(_path(journal), os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, line + b" " * (-len(line) % _BLOCK_BYTES))
        if sync:
            os.fdatasync(descriptor)
    finally:
        os.close(descriptor)


def _path(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}-head")
