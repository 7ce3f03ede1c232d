"""The journal: every result, the change log and the station's durable facts, in one SQLite file.

docs/journal.md describes the format.
"""

import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from pickglass.errors import PickglassError
from pickglass.messages import Change, Result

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
_decode = msgspec.json.Decoder(Result).decode


class Event(NamedTuple):
    time: str
    kind: str  # start, stop, change
    json: bytes = b"{}"


class Journal:
    """Any thread may use it. A reader may open it while the station runs."""

    def __init__(self, state_dir: Path, *, writable: bool = False) -> None:
        """Raises PickglassError; but sqlite3.OperationalError if a writer finds the disk at fault."""
        self.path = state_dir / FILE_NAME
        self._lock = threading.Lock()
        self._failed = False
        if not writable and not self.path.is_file():
            raise PickglassError(f"{state_dir} holds no journal", "give the `state_dir` of a station that has run")
        try:
            self._open(writable)
        except sqlite3.OperationalError as error:
            if writable:
                raise
            raise PickglassError(f"cannot open {self.path}: {error}", "run this as the station's user") from error
        except sqlite3.DatabaseError as error:
            raise PickglassError(
                f"the journal {self.path} is damaged: {error}",
                "mend it with sqlite3's .recover, or move the state folder aside to begin a new journal",
            ) from error

    def _open(self, writable: bool) -> None:
        address = f"{self.path.resolve().as_uri()}?mode={'rwc' if writable else 'ro'}"
        self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
        try:
            version = self._value("PRAGMA user_version")
            if version > FORMAT:
                raise PickglassError(f"{self.path} has format version {version}, not {FORMAT}", "upgrade Pickglass")
            if writable:
                # FULL: with less, a power cut could take back a `seq` that has been published.
                self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-512;")
                self._db.executescript(f"PRAGMA wal_autocheckpoint=256; PRAGMA journal_size_limit={4 << 20};")
                if version == 0:
                    self._db.executescript(_SCHEMA.format(id=secrets.token_hex(8), format=FORMAT))
            self.id: str = self.fact("id")
            self.last: int = self._value("SELECT coalesce(max(seq), 0) FROM results")
            self.oldest: int = self._value("SELECT coalesce(min(seq), 1) FROM results")
        except BaseException:
            self._db.close()
            raise

    def write(
        self, results: Sequence[Result] = (), events: Sequence[Event] = (), facts: Mapping[str, object] | None = None
    ) -> None:
        """All of it is on the disk when this returns, or none of it, and sqlite3.Error is raised."""
        rows = [(result.seq, result.time, msgspec.json.encode(result)) for result in results]
        with self._transaction():
            self._db.executemany("INSERT INTO results VALUES (?, ?, CAST(? AS TEXT))", rows)
            self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, CAST(? AS TEXT))", events)
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", (facts or {}).items())
        if results:
            self.last = results[-1].seq

    def payloads(self, first: int, last: int = LAST_SEQ, limit: int = _PAGE_ROWS) -> list[tuple[int, bytes]]:
        """`seq` and JSON of the first results in a range."""
        query = "SELECT seq, CAST(json AS BLOB) FROM results WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
        return self._rows(query, first, last, limit)

    def result(self, seq: int) -> Result | None:
        return next((_decode(payload) for _, payload in self.payloads(seq, seq)), None)

    def results(self, since: str = "", until: str = "~") -> Iterator[Result]:
        """In order of `seq`, those with `since <= time < until`. Short reads let the writer's log stay small."""
        query = "SELECT json FROM results WHERE seq >= ? AND seq < ? AND time >= ? AND time < ? ORDER BY seq"
        for first in range(self.oldest, self.last + 1, _PAGE_ROWS):
            yield from (_decode(text) for (text,) in self._rows(query, first, first + _PAGE_ROWS, since, until))

    def events(self) -> list[Event]:
        return [Event(*row) for row in self._rows("SELECT time, kind, CAST(json AS BLOB) FROM events ORDER BY number")]

    def changes(self, latest: int = -1) -> list[Change]:
        """The change log, oldest first."""
        rows = self._rows("SELECT json FROM events WHERE kind = 'change' ORDER BY number DESC LIMIT ?", latest)
        return [msgspec.json.decode(text, type=Change) for (text,) in reversed(rows)]

    def fact(self, name: str) -> Any:
        return self._value("SELECT max(value) FROM facts WHERE name = ?", name)

    def used_bytes(self) -> int:
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        return self._value(query + "pragma_page_size")

    def forget(self, before: int) -> None:
        """Drops the results before a `seq`. The last one always stays, because it carries the count."""
        before = min(before, self.last)
        with self._transaction():
            self._db.execute("DELETE FROM results WHERE seq < ?", (before,))
        self.oldest = max(self.oldest, before)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock:
            if self._failed:
                # On a full disk, space goes ten times as far in the file as in the log, which is then used again.
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")
            self._failed = True
            with self._db:
                yield
            self._failed = False

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def _value(self, query: str, *values: object) -> Any:
        return self._rows(query, *values)[0][0]
