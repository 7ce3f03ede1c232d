"""The history file: its format, and reading it. Any process may read while the dashboard writes."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from pickglass.errors import PickglassError
from pickglass.io import sqlite
from pickglass.io.checksums import verified
from pickglass.io.sqlite_salvage import Damaged, is_damage
from pickglass.mqtt.connection import BrokerSettings, endpoint
from pickglass.mqtt.messages import Change, Result

FILE_NAME = "history.sqlite"
APPLICATION_ID = int.from_bytes(b"PGdh")
VERSION = 2
WAIT_S = 30  # for a writer that is pruning the file
# Turns format 1 into format 2. Some files of format 1 have `statuses`, and mark an unsent review by `urgency`.
UPGRADE = f"""
CREATE TABLE IF NOT EXISTS statuses (
    station TEXT PRIMARY KEY, journal TEXT NOT NULL, seq INTEGER NOT NULL, stopped INTEGER NOT NULL,
    heard_at REAL NOT NULL, context BLOB NOT NULL);
ALTER TABLE results ADD reviewed_by TEXT NOT NULL DEFAULT '';
-- The station has yet to take the review, or its withdrawal.
ALTER TABLE results ADD unsent INTEGER NOT NULL DEFAULT 0;
-- How the names of its pictures in the reviewed folder begin, with spaces between.
ALTER TABLE results ADD filed TEXT NOT NULL DEFAULT '';
UPDATE results SET urgency = 0, unsent = 1 WHERE urgency < 0;
DROP INDEX IF EXISTS unsent_reviews;
DROP INDEX to_review;
CREATE INDEX unsent_reviews ON results (run) WHERE unsent;
CREATE INDEX to_review ON results (run, urgency, seq, id) WHERE urgency > 0;
PRAGMA user_version = {VERSION};
"""
# A reader may not upgrade a file, so it sees format 1 through this.
_AS_FORMAT_2 = "CREATE TEMP VIEW results AS SELECT *, '' AS reviewed_by, 0 AS unsent, '' AS filed FROM main.results"
SCHEMA = f"""
CREATE TABLE stations (station TEXT PRIMARY KEY, hidden INTEGER NOT NULL DEFAULT 0);
-- A run is one journal of one station. Every seq up to `high` is held, in a gap, lost, or dropped for the quota.
CREATE TABLE runs (
    run INTEGER PRIMARY KEY, station TEXT NOT NULL, journal TEXT NOT NULL,
    high INTEGER NOT NULL DEFAULT 0, lost INTEGER NOT NULL DEFAULT 0, UNIQUE (station, journal));
CREATE TABLE gaps (run INTEGER, first INTEGER, last INTEGER, PRIMARY KEY (run, last)) WITHOUT ROWID;
CREATE TABLE results (
    arrival INTEGER PRIMARY KEY, run INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL, time TEXT NOT NULL,
    verdict TEXT NOT NULL, urgency INTEGER NOT NULL, reviewed_at TEXT, reviewed_as TEXT, body BLOB NOT NULL,
    UNIQUE (run, seq, id));
CREATE INDEX not_passed ON results (run, seq) WHERE verdict != 'pass';
CREATE INDEX to_review ON results (urgency) WHERE urgency > 0;
CREATE TABLE changes (entry INTEGER PRIMARY KEY, station TEXT NOT NULL, body BLOB NOT NULL, UNIQUE (station, body));
CREATE TABLE models (model TEXT PRIMARY KEY, body BLOB NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
{UPGRADE}
"""
ENTRY_COLUMNS = "run, body, reviewed_at, reviewed_as, reviewed_by, filed"
_PAGE = 200  # rows in one read: a long read would keep the write-ahead log from being reused

_results = msgspec.json.Decoder(Result)


class Entry(NamedTuple):
    """A result as the history holds it."""

    run: int
    result: Result
    reviewed_at: str | None  # None: it has no review, or that was withdrawn
    reviewed_as: str | None  # None once reviewed: the person found that it cannot be judged
    reviewed_by: str = ""  # or who withdrew the review
    filed: tuple[str, ...] = ()  # how the names of its pictures in the reviewed folder begin

    @property
    def key(self) -> str:
        """The name by which the page and `find` know the result."""
        return f"{self.run}-{self.result.seq}"


def decode_result(body: bytes) -> Result:
    """Raises an exception that `is_damage` recognises, unless the result is as it was written."""
    return _results.decode(verified(body))


def entry(row: tuple[int, bytes, str | None, str | None, str, str]) -> Entry:
    """From ENTRY_COLUMNS."""
    return Entry(row[0], decode_result(row[1]), row[2], row[3], row[4], tuple(row[5].split()))


def default_folder(broker: BrokerSettings) -> Path:
    """Each broker has its own, since two plants may both have a `line-1`."""
    where = endpoint(broker)
    home = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(home, "pickglass", f"{quote(where.host, safe='')}-{where.port}")


def check_format(connection: sqlite3.Connection, path: Path) -> None:
    """Raises PickglassError unless it is a history that this version can read."""
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise PickglassError(f"{path} is not a dashboard's history", "name the dashboard's --state-dir")
    sqlite.check_version(connection, path, VERSION)


def is_format_1(connection: sqlite3.Connection) -> bool:
    """Whether the file has yet to be upgraded."""
    return bool(connection.execute("PRAGMA user_version").fetchone()[0] == 1)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """`path` is the history file, or the dashboard's folder."""
    path = path / FILE_NAME if path.is_dir() else path
    try:
        with closing(sqlite.connect(path, "ro", WAIT_S)) as connection:
            check_format(connection, path)
            if is_format_1(connection):
                connection.execute(_AS_FORMAT_2)
            yield connection
    except (sqlite3.Error, Damaged, msgspec.MsgspecError) as error:
        remedy = "run the dashboard, which repairs it" if is_damage(error) else "name the dashboard's --state-dir"
        raise PickglassError(f"cannot read the history {path}: {error}", remedy) from error


def read_stations(path: Path) -> list[str]:
    """The names of all stations, in order."""
    with reading(path) as connection:
        return [name for (name,) in connection.execute("SELECT station FROM stations ORDER BY station")]


def read_changes(path: Path, station: str) -> list[Change]:
    """Oldest first."""
    with reading(path) as connection:
        rows = connection.execute("SELECT body FROM changes WHERE station = ? ORDER BY entry", (station,))
        return [msgspec.json.decode(body, type=Change) for (body,) in rows]


def read_last_seqs(path: Path, station: str) -> dict[str, int]:
    """The highest `seq` known of each of a station's journals, oldest first. That result may be missing."""
    with reading(path) as connection:
        return dict(connection.execute("SELECT journal, high FROM runs WHERE station = ? ORDER BY run", (station,)))


def read_names(path: Path, station: str, key: str) -> list[str | float]:
    """Each value that a station's results have under a context key."""
    with reading(path) as connection:
        query = (
            "SELECT DISTINCT json_extract(CAST(body AS TEXT), ?) AS name FROM results JOIN runs USING (run)"
            " WHERE station = ? AND name IS NOT NULL"
        )
        return [name for (name,) in connection.execute(query, (f"$.context.{key}", station))]


def read_results(
    path: Path, station: str | None = None, since: str | None = None, until: str | None = None
) -> Iterator[Result]:
    """By station, then in order of seq, from `since` up to but without `until` (both `messages.timestamp`s)."""
    return (each.result for each in read_entries(path, station, since, until))


def read_entries(
    path: Path, station: str | None = None, since: str | None = None, until: str | None = None
) -> Iterator[Entry]:
    """As `read_results`, with each result's review."""
    with reading(path) as connection:
        query = "SELECT run, high FROM runs WHERE station = coalesce(?, station) ORDER BY station, run"
        for run, high in connection.execute(query, (station,)).fetchall():
            after = (0, "")
            while rows := connection.execute(
                f"SELECT {ENTRY_COLUMNS} FROM results WHERE run = ? AND (seq, id) > (?, ?) AND seq <= ?"
                " AND time >= ? AND time < ? ORDER BY seq, id LIMIT ?",
                (run, *after, high, since or "", until or "~", _PAGE),
            ).fetchall():
                page = [entry(row) for row in rows]
                after = page[-1].result.seq, page[-1].result.id
                yield from page


def read_newest_first(path: Path, station: str) -> Iterator[Result]:
    """A station's results, in the reverse order of `read_results`."""
    query = "SELECT body FROM results WHERE run = ? ORDER BY seq DESC, id DESC"
    with reading(path) as connection:
        for run in _runs_newest_first(connection, station):
            yield from (decode_result(body) for (body,) in connection.execute(query, (run,)))


def _runs_newest_first(connection: sqlite3.Connection, station: str) -> list[int]:
    return [
        run for (run,) in connection.execute("SELECT run FROM runs WHERE station = ? ORDER BY run DESC", (station,))
    ]


def latest(connection: sqlite3.Connection, station: str, count: int, *, not_passed: bool = False) -> list[Entry]:
    """Newest first."""
    source = "INDEXED BY not_passed WHERE verdict != 'pass' AND" if not_passed else "WHERE"
    query = f"SELECT {ENTRY_COLUMNS} FROM results {source} run = ? ORDER BY seq DESC LIMIT ?"
    found: list[Entry] = []
    for run in _runs_newest_first(connection, station):
        found += map(entry, connection.execute(query, (run, count - len(found))))
    return found


def unsent_reviews(connection: sqlite3.Connection) -> list[Entry]:
    """The results whose review, or its withdrawal, their station has yet to take."""
    query = f"SELECT {ENTRY_COLUMNS} FROM results INDEXED BY unsent_reviews WHERE unsent"
    return list(map(entry, connection.execute(query)))


def find(connection: sqlite3.Connection, key: str) -> Entry:
    """The result with that `Entry.key`, or PickglassError."""
    run, _, seq = key.partition("-")
    query = f"SELECT {ENTRY_COLUMNS} FROM results WHERE run = ? AND seq = ? ORDER BY arrival DESC"
    if (row := connection.execute(query, (run, seq)).fetchone()) is None:
        raise PickglassError("the history does not hold that result", "choose a later one")
    return entry(row)


def find_result(connection: sqlite3.Connection, result: Result) -> Entry:
    """The entry of that very result, or PickglassError."""
    query = f"SELECT {ENTRY_COLUMNS} FROM results JOIN runs USING (run) WHERE (station, journal, seq, id) = (?,?,?,?)"
    if (row := connection.execute(query, (result.station, result.journal, result.seq, result.id)).fetchone()) is None:
        raise PickglassError("the history does not hold that result yet", "try again in a moment")
    return entry(row)
