"""The journal: every result, the change log and the station's durable facts, in one SQLite file.

docs/journal.md describes the format, and what becomes of a damaged file.
"""

import errno
import logging
import math
import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.io import sqlite, sqlite_salvage
from pickglass.io.sqlite_salvage import Damaged, is_damage
from pickglass.mqtt.messages import Change, Result, timestamp
from pickglass.station.storage import journal_repair as repair
from pickglass.station.storage.disk import identity
from pickglass.station.storage.journal_head import FACTS, Head, read_head, write_head
from pickglass.station.storage.journal_repair import Loss, Ranges

log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT = 1
FILE_NAME = "journal.sqlite"
LAST_SEQ = 2**62

_SCHEMA = """
BEGIN;
CREATE TABLE results (seq INTEGER PRIMARY KEY, time TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE events (number INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL);
INSERT INTO facts VALUES ('id', '{id}'), ('sent', 0);
PRAGMA user_version = {format};
COMMIT;
"""
_PAGE_ROWS = 1000
_HEAD_SYNC_S = 1.0  # a second sync for every commit would double the wait for a trigger's answer


class Event(NamedTuple):
    time: str
    kind: str  # start, stop, change, review, damage
    json: bytes = b"{}"


class Journal:
    """Any thread may use it. A reader may open it while the station runs.

    Whoever meets damage gets what survives: a writer replaces the file, and a reader goes on in a temporary copy.
    """

    def __init__(
        self, state_dir: Path, *, writable: bool = False, make_room: Callable[[int], object] = lambda size: None
    ) -> None:
        """Raises PickglassError; but sqlite3.Error or OSError if a writer finds the disk at fault.

        `make_room` is asked to free so many bytes, if a repair lacks them.
        """
        self.path = state_dir / FILE_NAME
        self.id = ""
        self.oldest, self.last = 1, 0  # these count lost results too
        self.lost: Ranges = []  # the results that damage has cost, as far as it has been met
        self.losses: list[Loss] = []  # one for each repair
        self.damaged = False  # and not yet repaired
        self._writable, self._make_room = writable, make_room
        self._lock = threading.RLock()
        self._failed = False
        self._head: Head | None = None  # as a writer last knew it
        self._head_synced = -math.inf
        self._files: list[object] | None = None
        if not writable and not self.path.is_file():
            raise PickglassError(f"{state_dir} holds no journal", "give the `state_dir` of a station that has run")
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            if writable:
                sqlite_salvage.finish_replacing(self.path)
            self._surviving(self._open, then=lambda: None)
        except BaseException:
            self._db.close()
            raise

    def write(
        self, results: Sequence[Result] = (), events: Sequence[Event] = (), facts: Mapping[str, object] | None = None
    ) -> None:
        """All of it is on the disk when this returns, or none of it, and sqlite3.Error or OSError is raised."""
        rows = [(result.seq, result.time, msgspec.json.encode(result)) for result in results]

        def insert() -> None:
            self._db.executemany("INSERT INTO results VALUES (?, ?, CAST(? AS TEXT))", rows)
            self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, CAST(? AS TEXT))", events)
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", (facts or {}).items())

        with self._lock:
            self._surviving(lambda: self._commit(insert))
            if results:
                self.last = results[-1].seq
            self._save_head(facts or {}, len(events))

    def payloads(self, first: int, last: int = LAST_SEQ, limit: int = _PAGE_ROWS) -> list[tuple[int, bytes]]:
        """`seq` and JSON of the first results in a range."""
        return self._surviving(lambda: self._payloads(first, last, limit))

    def payloads_at_once(self, first: int, last: int, limit: int) -> list[tuple[int, bytes]] | None:
        """As `payloads`, for a thread that cannot wait for a repair. None: ask again once another has made it."""
        if self.damaged:
            return None
        with self._lock:
            try:
                return self._payloads(first, last, limit)
            except Exception as error:
                if not is_damage(error):
                    raise
                self.damaged = True
                return None

    def result(self, seq: int) -> Result | None:
        """None if it was dropped or lost, or is yet to come."""
        return next((repair.checked_result(*row) for row in self.payloads(seq, seq)), None)

    def results(self, since: str = "", until: str = "~") -> Iterator[Result]:
        """In order of `seq`, those with `since <= time < until`. Short reads let the writer's log stay small."""
        query = "SELECT seq, CAST(json AS BLOB) FROM results WHERE seq BETWEEN ? AND ? AND time >= ? AND time < ?"
        first, end = self.oldest, self.last

        def page() -> list[Result]:
            rows = self._db.execute(f"{query} ORDER BY seq", (first, first + _PAGE_ROWS - 1, since, until)).fetchall()
            return [repair.checked_result(*row) for row in rows]

        while first <= end:
            yield from self._surviving(page)
            first += _PAGE_ROWS

    def events(self) -> list[Event]:
        """Oldest first."""
        return self._surviving(self._events)

    def changes(self, latest: int = -1) -> list[Change]:
        """The change log, oldest first."""
        query = "SELECT CAST(json AS BLOB) FROM events WHERE kind = 'change' ORDER BY number DESC LIMIT ?"

        def read() -> list[Change]:
            rows = self._db.execute(query, (latest,)).fetchall()
            return [msgspec.json.decode(payload or b"", type=Change) for (payload,) in reversed(rows)]

        return self._surviving(read)

    def fact(self, name: str) -> Any:
        """None if it was never written."""
        return self._surviving(lambda: self._value("SELECT max(value) FROM facts WHERE name = ?", name))

    def used_bytes(self) -> int:
        """Of the file, without its free pages."""
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        return self._surviving(lambda: self._value(query + "pragma_page_size"))

    def forget(self, before: int) -> None:
        """Drops the results before a `seq`. The last one always stays, because it carries the count."""

        def delete() -> None:
            self._db.execute("DELETE FROM results WHERE seq < ?", (before,))
            if self.lost:
                self._db.execute("REPLACE INTO facts VALUES ('lost', ?)", (still_lost(),))

        def still_lost() -> str:
            return msgspec.json.encode([(max(a, before), b) for a, b in self.lost if b >= before]).decode()

        with self._lock:
            before = min(before, self.last)
            self._surviving(lambda: self._commit(delete))
            facts = {"lost": still_lost()} if self.lost else {}
            self.oldest, self.lost = max(self.oldest, before), repair.lost_ranges(still_lost())
            self._save_head(facts)

    def check(self) -> None:
        """Reads the whole file, so that `lost` and `losses` tell of any damage."""

        def structure() -> None:
            held = (seq for (seq,) in self._db.execute("SELECT seq FROM results ORDER BY seq"))
            gaps = repair.missing(held, self.oldest, self.last, self.lost)
            oldest = self._value("SELECT coalesce(min(seq), 0) FROM results")  # the station may be dropping some
            if self._value("PRAGMA quick_check(1)") != "ok" or any(last > oldest for _, last in gaps):
                raise Damaged

        self._surviving(structure, then=lambda: None)
        for _ in self.results():
            pass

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
        files = self._files
        return files is not None and files != self._identities() and files is self._files

    def restore(self) -> None:
        """Writes a displaced journal, which is still open, back to its path. Any other file there is moved aside."""
        with self._lock:
            draft = sqlite_salvage.draft_of(self.path)
            with closing(sqlite3.connect(draft)) as copy:
                self._db.backup(copy)
            self._replace(draft, sqlite_salvage.spare_folder(self.path, "replaced"))

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> None:
        head = self._head or read_head(self.path)  # first, so that a running station is never behind it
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
            self._db.executescript(f"PRAGMA wal_autocheckpoint=256; PRAGMA journal_size_limit={4 << 20};")
            if self._value("PRAGMA user_version") == 0:
                self._db.executescript(_SCHEMA.format(id=secrets.token_hex(8), format=FORMAT))
            self._head = self._load(head)
            self._files = self._identities()
            self._save_head({})

    def _connect(self, mode: str) -> None:
        self._db.close()
        self._db = sqlite.connect(self.path, mode)
        sqlite.check_version(self._db, self.path, FORMAT)

    def _load(self, earlier: Head | None) -> Head:
        """Checks all but the results, and that nothing is missing that `earlier` knew of."""
        facts = {name: self._value("SELECT max(value) FROM facts WHERE name = ?", name) for name in FACTS}
        facts = {name: value for name, value in facts.items() if value is not None or name in ("id", "sent")}
        for name, value in facts.items():
            repair.check_fact(name, value)
        lost = repair.lost_ranges(facts.get("lost"))
        ends = [self._value(f"SELECT {end}(seq) FROM results") for end in ("min", "max")]
        numbers = [seq for seq in ends if seq is not None] + [seq for span in lost for seq in span]
        events = self._value("SELECT coalesce(max(number), 0) FROM events")
        head = Head(oldest=min(numbers, default=1), last=max(numbers, default=0), events=events, facts=facts)
        for seq in set(ends) - {None} if self._writable else ():
            repair.checked_result(seq, self._value("SELECT CAST(json AS BLOB) FROM results WHERE seq = ?", seq))
        if earlier and earlier.facts["id"] == facts["id"] and head.lacks_part_of(earlier):
            raise Damaged
        self.losses = [msgspec.json.decode(event.json, type=Loss) for event in self._events() if event.kind == "damage"]
        self.id, self.oldest, self.last, self.lost = facts["id"], head.oldest, head.last, lost
        return head

    def _events(self) -> list[Event]:
        rows = self._db.execute("SELECT time, kind, CAST(json AS BLOB) FROM events ORDER BY number").fetchall()
        for _, kind, payload in rows:
            repair.check_event(kind, payload)
        return [Event(*row) for row in rows]

    def _payloads(self, first: int, last: int, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT seq, CAST(json AS BLOB) FROM results WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (first, last, limit)).fetchall()
        for row in rows:
            repair.checked_result(*row)
        end = rows[-1][0] if len(rows) == limit else min(last, self.last)
        if self._writable and repair.missing((seq for seq, _ in rows), max(first, self.oldest), end, self.lost):
            raise Damaged
        return rows

    def _commit(self, change: Callable[[], None]) -> None:
        if self.is_displaced():
            raise OSError(errno.ENOENT, "it was deleted or replaced")
        if self._failed:
            # On a full disk, space goes ten times as far in the file as in the log, which is then used again.
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._failed = True
        with self._db:
            change()
        self._failed = False

    def _save_head(self, facts: Mapping[str, Any], events: int = 0) -> None:
        assert self._head
        vital = {name: value for name, value in facts.items() if name in FACTS}
        self._head = Head(
            oldest=self.oldest, last=self.last, events=self._head.events + events, facts=self._head.facts | vital
        )
        if sync := "models" in vital or time.monotonic() > self._head_synced + _HEAD_SYNC_S:
            self._head_synced = time.monotonic()
        with suppress(OSError):  # the commit stands without its copy
            write_head(self.path, self._head, sync=sync)

    def _surviving(self, action: Callable[[], T], then: Callable[[], T] | None = None) -> T:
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

    def _rebuild(self, new: sqlite3.Connection, folder: str) -> Loss:
        head = self._head or read_head(self.path)
        last = head.last if head else None
        if last is None:
            with suppress(sqlite3.Error, UnicodeDecodeError):
                last = self._value("SELECT max(seq) FROM results")
        new.executescript("PRAGMA journal_mode=OFF;" + _SCHEMA.format(id="", format=FORMAT))
        with new:
            loss = structs.replace(repair.rebuild(self.path, head, last, new), folder=folder)
            number = max(head.events if head else 0, new.execute("SELECT max(number) FROM events").fetchone()[0] or 0)
            event = number + 1, timestamp(), msgspec.json.encode(loss).decode()
            new.execute("INSERT INTO events VALUES (?, ?, 'damage', ?)", event)
        return loss

    def _replace(self, draft: Path, folder: Path) -> None:
        files, self._files = self._files, None
        try:
            sqlite_salvage.replace(self.path, draft, folder)
            self._open()
        finally:
            self._files = self._files or files

    @property
    def _log_path(self) -> Path:
        return self.path.with_name(f"{FILE_NAME}-wal")

    def _identities(self) -> list[object]:
        return [identity(os.fspath(self.path) + suffix) for suffix in ("", "-wal")]

    def _value(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchall()
        return row[0][0] if row else None
