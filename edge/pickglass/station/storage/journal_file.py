"""Keeps the journal's SQLite file sound: verifies it on opening, repairs damage, and restores it if it is deleted."""

import errno
import logging
import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from pickglass.errors import PickglassError
from pickglass.io import sqlite, sqlite_salvage
from pickglass.io.sqlite_salvage import Damaged, is_damage
from pickglass.station.storage.disk import identity
from pickglass.station.storage.journal_format import (
    FORMAT,
    Event,
    JournalLoss,
    Ranges,
    check_fact,
    checked_event,
    checked_result,
    create_tables,
    lost_ranges,
)
from pickglass.station.storage.journal_head import FACTS, Head, HeadFile
from pickglass.station.storage.journal_repair import rebuild

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOG_LIMIT_BYTES = 4 << 20  # the write-ahead log is cut back to this after a checkpoint


class JournalFile:
    """The base of `Journal`, which makes each query through `_repairing` and each change through `_commit`.

    After damage, a writer replaces the file with what survives, and a reader goes on in a temporary copy of that.
    """

    def __init__(self, path: Path, writable: bool, make_room: Callable[[int], object]) -> None:
        self.path = path
        self.id = ""
        self.oldest, self.last = 1, 0  # these count lost results too
        self.lost: Ranges = []  # the results that damage has cost, as far as it has been met
        self.losses: list[JournalLoss] = []  # one for each repair
        self.damaged = False  # and not yet repaired
        self._writable, self._make_room = writable, make_room
        self._lock = threading.RLock()
        self._commit_failed = False
        self._head_file = HeadFile(path)
        self._inodes: list[object] | None = None  # the inodes that a writer has open; None while it replaces them
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            if writable:
                sqlite_salvage.finish_replacing(self.path)
            self._repairing(self._open, then=lambda: None)
        except BaseException:
            self._db.close()
            raise

    def unacknowledged_damage(self) -> PickglassError | None:
        """The damage that a reader has met, or else the repairs whose damaged file is still in the state folder."""
        if unrepaired := next((loss for loss in self.losses if not loss.folder), None):
            return PickglassError(
                f"the journal {self.path} is damaged: {unrepaired}",
                "check the disk or the SD card, and run the station, which keeps the rest and goes on",
            )
        losses = [loss for loss in self.losses if (self.path.parent / loss.folder).exists()]
        if not losses:
            return None
        return PickglassError(
            f"the journal {self.path} was damaged and has been repaired: {', and '.join(map(str, losses[-3:]))}",
            f"check the disk or the SD card, then move {self.path.parent / losses[-1].folder} away to clear this",
        )

    def is_displaced(self) -> bool:
        """Whether the file that a writer has open was deleted, moved or replaced."""
        inodes = self._inodes
        # The last test discards a difference that another thread's repair caused meanwhile.
        return inodes is not None and inodes != self._inodes_at_path() and inodes is self._inodes

    def restore(self) -> None:
        """Writes a displaced journal, which is still open, back to its path. Any other file there is moved aside."""
        with self._lock:
            draft = sqlite_salvage.draft_of(self.path)
            with closing(sqlite3.connect(draft)) as copy:
                self._db.backup(copy)
            self._replace(draft, sqlite_salvage.spare_folder(self.path, "replaced"))

    def close(self) -> None:
        """Waits for any query in progress, and closes the file."""
        with self._lock:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> None:
        head = self._head_file.latest()  # read first, so that a running station's file is never behind it
        has_log = self._log_path.exists()
        if head and not (self.path.exists() and self.path.stat().st_size):
            raise Damaged  # SQLite would take it for a new file, and delete its log
        if not self._writable or (head and has_log):  # a reader leaves a damaged log as it is
            self._connect("ro")
            self._load(head)
        if self._writable:
            self._connect("rwc")
            # FULL: with less, a power cut could take back a `seq` that has been published.
            self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-512;")
            self._db.executescript(f"PRAGMA wal_autocheckpoint=256; PRAGMA journal_size_limit={_LOG_LIMIT_BYTES};")
            if self._value("PRAGMA user_version") == 0:
                create_tables(self._db, secrets.token_hex(8))
            self._head_file.head = self._load(head)
            self._inodes = self._inodes_at_path()
            self._head_file.update(self.oldest, self.last, {})

    def _connect(self, mode: str) -> None:
        self._db.close()
        self._db = sqlite.connect(self.path, mode)
        sqlite.check_version(self._db, self.path, FORMAT)

    def _load(self, earlier: Head | None) -> Head:
        """Checks all but the results, and that nothing is missing that `earlier` knew of."""
        facts = {name: self._value("SELECT max(value) FROM facts WHERE name = ?", name) for name in FACTS}
        facts = {name: value for name, value in facts.items() if value is not None or name in ("id", "sent")}
        for name, value in facts.items():
            check_fact(name, value)
        lost = lost_ranges(facts.get("lost"))
        ends = [self._value(f"SELECT {end}(seq) FROM results") for end in ("min", "max")]
        numbers = [seq for seq in ends if seq is not None] + [seq for span in lost for seq in span]
        events = self._value("SELECT coalesce(max(number), 0) FROM events")
        head = Head(oldest=min(numbers, default=1), last=max(numbers, default=0), events=events, facts=facts)
        for seq in set(ends) - {None} if self._writable else ():
            checked_result(seq, self._value("SELECT CAST(json AS BLOB) FROM results WHERE seq = ?", seq))
        if earlier and earlier.facts["id"] == facts["id"] and head.lacks_part_of(earlier):
            raise Damaged
        self.losses = [
            msgspec.json.decode(event.json, type=JournalLoss) for event in self._events() if event.kind == "damage"
        ]
        self.id, self.oldest, self.last, self.lost = facts["id"], head.oldest, head.last, lost
        return head

    def _events(self) -> list[Event]:
        rows = self._db.execute("SELECT time, kind, CAST(json AS BLOB) FROM events ORDER BY number").fetchall()
        return [checked_event(*row) for row in rows]

    def _commit(self, change: Callable[[], None]) -> None:
        if self.is_displaced():
            raise OSError(errno.ENOENT, "it was deleted or replaced")
        if self._commit_failed:
            # The disk may be full. Rows take a tenth of the space in the file, and the log's space is then reused.
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._commit_failed = True
        with self._db:
            change()
        self._commit_failed = False

    def _repairing(self, action: Callable[[], T], then: Callable[[], T] | None = None) -> T:
        """Does `action`. If that meets damage, it repairs the journal and does `then`, or else `action` again."""
        with self._lock:
            try:
                try:
                    if not self.damaged:
                        return action()
                except Exception as error:
                    if not is_damage(error):
                        raise
                self.damaged = True
                self._repair()
                self.damaged = False
                return (then or action)()
            except (sqlite3.Error, OSError) as error:
                if self._writable:
                    raise
                raise PickglassError(f"cannot read {self.path}: {error}", "run this as the station's user") from error

    def _repair(self) -> None:
        if not self._writable:
            copy = sqlite3.connect("", check_same_thread=False)
            loss = self._rebuild(copy, "")
            self._db.close()
            self._db = copy
            self._load(None)
            log.warning("The journal %s is damaged: %s", self.path, loss)
            return
        if self.is_displaced():
            raise OSError(errno.ENOENT, "it was deleted or replaced")
        draft, folder = sqlite_salvage.draft_of(self.path), sqlite_salvage.spare_folder(self.path, "damaged")
        needed = sum(path.stat().st_size for path in (self.path, self._log_path) if path.exists())
        self._make_room(needed - shutil.disk_usage(self.path.parent).free)
        if shutil.disk_usage(self.path.parent).free < needed:
            raise OSError(errno.ENOSPC, f"it is damaged, and its repair needs {needed / 1e6:.1f} MB of free space")
        with closing(sqlite3.connect(draft)) as new:
            self._rebuild(new, folder.name)
        self._replace(draft, folder)
        folder.mkdir(exist_ok=True)  # even if nothing was left to keep, since the alarm stands while it is there

    def _rebuild(self, new: sqlite3.Connection, folder: str) -> JournalLoss:
        head = self._head_file.latest()
        last = head.last if head else None
        if last is None:
            with suppress(sqlite3.Error, UnicodeDecodeError):
                last = self._value("SELECT max(seq) FROM results")
        return rebuild(self.path, head, last, new, folder)

    def _replace(self, draft: Path, folder: Path) -> None:
        inodes, self._inodes = self._inodes, None
        try:
            sqlite_salvage.replace(self.path, draft, folder)
            self._open()
        finally:
            self._inodes = self._inodes or inodes

    @property
    def _log_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}-wal")

    def _inodes_at_path(self) -> list[object]:
        return [identity(os.fspath(self.path) + suffix) for suffix in ("", "-wal")]

    def _value(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchall()
        return row[0][0] if row else None
