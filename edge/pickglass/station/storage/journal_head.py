"""A second copy of the journal's counts and vital facts, in a small file beside it.

SQLite drops a damaged write-ahead log silently. Only this copy then shows which numbers were used.
"""

import math
import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

FACTS = ("id", "sent", "models", "lost", "totals")
_SYNC_INTERVAL_S = 1.0  # syncing it at every commit would double the wait for a trigger's answer
_BLOCK_BYTES = 4096  # the file is padded to whole blocks, so that rewriting it needs no space on a full disk


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """The range of `seq` in the journal, its count of events, and the facts named in `FACTS`."""

    oldest: int
    last: int
    events: int  # the number of the last event
    facts: dict[str, str | int]

    def lacks_part_of(self, earlier: "Head") -> bool:
        """Whether results, events or facts have gone missing since."""
        return self.last < earlier.last or self.events < earlier.events or not earlier.facts.keys() <= self.facts.keys()


class HeadFile:
    """The head file of one journal. `head` is the copy that this process wrote last; None in a reader."""

    def __init__(self, journal: Path) -> None:
        self.head: Head | None = None
        self._path = journal.with_name(f"{journal.name}-head")
        self._synced_at = -math.inf

    def latest(self) -> Head | None:
        """The head in memory, or else the file's. None if that is missing or damaged."""
        if self.head:
            return self.head
        try:
            checksum, _, content = self._path.read_bytes().partition(b"\n")[0].partition(b" ")
            return msgspec.json.decode(content, type=Head) if int(checksum, 16) == zlib.crc32(content) else None
        except (OSError, ValueError, msgspec.MsgspecError):
            return None

    def update(self, oldest: int, last: int, facts: Mapping[str, Any], new_events: int = 0) -> None:
        """Overwrites the file in place after a commit. A failure is ignored: the commit stands without its copy."""
        assert self.head
        vital = {name: value for name, value in facts.items() if name in FACTS}
        self.head = Head(oldest=oldest, last=last, events=self.head.events + new_events, facts=self.head.facts | vital)
        if sync := "models" in vital or time.monotonic() > self._synced_at + _SYNC_INTERVAL_S:
            self._synced_at = time.monotonic()
        content = msgspec.json.encode(self.head)
        line = b"%08x %s\n" % (zlib.crc32(content), content)
        with suppress(OSError), os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666), "wb", 0) as file:
            file.write(line + b" " * (-len(line) % _BLOCK_BYTES))
            if sync:
                os.fdatasync(file)
