"""The journal: every result, the event log and the station's durable facts, in one SQLite file.

This module reads and writes it. journal_format.py has its tables, and journal_file.py keeps the file sound.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from pickglass.errors import PickglassError
from pickglass.io.checksums import sealed, unsealed
from pickglass.io.sqlite_salvage import Damaged, is_damage
from pickglass.mqtt.messages import Change, Result
from pickglass.station.storage.journal_file import JournalFile
from pickglass.station.storage.journal_format import Event, checked_event, checked_result, lost_ranges, missing

FILE_NAME = "journal.sqlite"
LAST_SEQ = 2**62

_PAGE_ROWS = 1000
_SCAN_ROWS = 100  # decoded at a time. They stay in the processor's cache, which made a scan 30% quicker than 1000


class Journal(JournalFile):
    """Any thread may use it. A reader may open it while the station runs. Damage is repaired as it is met."""

    def __init__(
        self, state_dir: Path, *, writable: bool = False, make_room: Callable[[int], object] = lambda size: None
    ) -> None:
        """Raises PickglassError; but sqlite3.Error or OSError if a writer finds the disk at fault.

        `make_room` is asked to free so many bytes, if a repair lacks them.
        """
        if not writable and not (state_dir / FILE_NAME).is_file():
            raise PickglassError(f"{state_dir} holds no journal", "give the `state_dir` of a station that has run")
        super().__init__(state_dir / FILE_NAME, writable, make_room)

    def write(
        self, results: Sequence[Result] = (), events: Sequence[Event] = (), facts: Mapping[str, object] | None = None
    ) -> None:
        """All of it is on the disk when this returns, or none of it, and sqlite3.Error or OSError is raised."""
        rows = [(result.seq, result.time, sealed(msgspec.json.encode(result))) for result in results]

        def insert() -> None:
            self._db.executemany("INSERT INTO results VALUES (?, ?, CAST(? AS TEXT))", rows)
            self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, CAST(? AS TEXT))", map(Event.row, events))
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", (facts or {}).items())

        with self._lock:
            self._repairing(lambda: self._commit(insert))
            if results:
                self.last = results[-1].seq
            self._head_file.update(self.oldest, self.last, facts or {}, len(events))

    def amend(self, results: Sequence[Result]) -> None:
        """Writes these in place of the results of the same `seq`."""
        rows = [(sealed(msgspec.json.encode(result)), result.seq) for result in results]

        def update() -> None:
            self._db.executemany("UPDATE results SET json = CAST(? AS TEXT) WHERE seq = ?", rows)

        self._repairing(lambda: self._commit(update))

    def payloads(self, first: int, last: int = LAST_SEQ, limit: int = _PAGE_ROWS) -> list[tuple[int, bytes]]:
        """`seq` and JSON of the first results in a range."""
        return self._repairing(lambda: self._payloads(first, last, limit))

    def payloads_without_repair(self, first: int, last: int, limit: int) -> list[tuple[int, bytes]] | None:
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
        return next((checked_result(*row) for row in self.payloads(seq, seq)), None)

    def results(self, since: str = "", until: str = "~") -> Iterator[Result]:
        """In order of `seq`, those with `since <= time < until`. Short reads let the writer's log stay small."""
        query = "SELECT time, seq, CAST(json AS BLOB) FROM results WHERE seq BETWEEN ? AND ? AND time >= ? AND time < ?"
        first, end = self.oldest, self.last

        def page() -> list[Result]:
            rows = self._db.execute(f"{query} ORDER BY seq", (first, first + _SCAN_ROWS - 1, since, until)).fetchall()
            found = [checked_result(seq, payload) for _, seq, payload in rows]
            if [result.time for result in found] != [time for time, _, _ in rows]:
                raise Damaged  # the column would put the result into another shift
            return found

        while first <= end:
            yield from self._repairing(page)
            first += _SCAN_ROWS

    def newest_first(self) -> Iterator[Result]:
        """All the results, in the reverse order of `seq`."""
        for last in range(self.last, self.oldest - 1, -_SCAN_ROWS):
            yield from (checked_result(*row) for row in reversed(self.payloads(last - _SCAN_ROWS + 1, last)))

    def events(self) -> list[Event]:
        """Oldest first."""
        return self._repairing(self._events)

    def numbered_events(self, kinds: Sequence[str], after: int = 0, limit: int = -1) -> list[tuple[int, Event]]:
        """The first events of these kinds whose numbers are above `after`, each with its number."""
        query = (
            "SELECT number, time, kind, CAST(json AS BLOB) FROM events"
            " WHERE number > ? AND kind IN (SELECT value FROM json_each(?)) ORDER BY number LIMIT ?"
        )

        def read() -> list[tuple[int, Event]]:
            rows = self._db.execute(query, (after, msgspec.json.encode(kinds).decode(), limit)).fetchall()
            return [(number, checked_event(*row)) for number, *row in rows]

        return self._repairing(read)

    def changes(self, latest: int = -1) -> list[Change]:
        """The change log, oldest first."""
        query = "SELECT time, kind, CAST(json AS BLOB) FROM events WHERE kind = 'change' ORDER BY number DESC LIMIT ?"

        def read() -> list[Change]:
            rows = self._db.execute(query, (latest,)).fetchall()
            return [msgspec.json.decode(checked_event(*row).json, type=Change) for row in reversed(rows)]

        return self._repairing(read)

    def fact(self, name: str) -> Any:
        """None if it was never written."""
        return self._repairing(lambda: self._value("SELECT max(value) FROM facts WHERE name = ?", name))

    def used_bytes(self) -> int:
        """Of the file, without its free pages."""
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        return self._repairing(lambda: self._value(query + "pragma_page_size"))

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
            self._repairing(lambda: self._commit(delete))
            facts = {"lost": still_lost()} if self.lost else {}
            self.oldest, self.lost = max(self.oldest, before), lost_ranges(still_lost())
            self._head_file.update(self.oldest, self.last, facts)

    def check(self) -> None:
        """Reads the whole file, so that `lost` and `losses` tell of any damage."""

        def structure() -> None:
            held = (seq for (seq,) in self._db.execute("SELECT seq FROM results ORDER BY seq"))
            gaps = missing(held, self.oldest, self.last, self.lost)
            oldest = self._value("SELECT coalesce(min(seq), 0) FROM results")  # the station may be dropping some
            if self._value("PRAGMA quick_check(1)") != "ok" or any(last > oldest for _, last in gaps):
                raise Damaged

        self._repairing(structure, then=lambda: None)
        for _ in self.results():
            pass

    def _payloads(self, first: int, last: int, limit: int) -> list[tuple[int, bytes]]:
        query = "SELECT seq, CAST(json AS BLOB) FROM results WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?"
        rows = self._db.execute(query, (first, last, limit)).fetchall()
        for row in rows:
            checked_result(*row)
        end = rows[-1][0] if len(rows) == limit else min(last, self.last)
        if self._writable and missing((seq for seq, _ in rows), max(first, self.oldest), end, self.lost):
            raise Damaged
        return [(seq, unsealed(payload)) for seq, payload in rows]
