"""People's decisions on rolls, beside the history: amendments of defects, and acknowledgements of stops.

They have a small file of their own, since no quota may drop them, and `pickglass amend` writes while a dashboard runs.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from pickglass.errors import PickglassError
from pickglass.io import sqlite
from pickglass.io.checksums import sealed, unsealed
from pickglass.io.sqlite_salvage import Damaged, is_damage
from pickglass.mqtt.messages import Acknowledgement, AmendRequest

FILE_NAME = "decisions.sqlite"
VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS amendments (
    station TEXT NOT NULL, id TEXT NOT NULL, journal TEXT NOT NULL, sent INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (station, id));
CREATE TABLE IF NOT EXISTS acknowledgements (
    station TEXT NOT NULL, journal TEXT NOT NULL, body BLOB NOT NULL, UNIQUE (station, journal, body));
PRAGMA user_version = {VERSION};
COMMIT;
"""


class AddressedAmendment(NamedTuple):
    """An amendment, with the station and the journal that hold its defect."""

    station: str
    journal: str
    request: AmendRequest


class DecisionStore:
    """Any thread or process may use it. `source` is the dashboard's folder, or its history file."""

    def __init__(self, source: Path) -> None:
        self.path = (source if source.is_dir() else source.parent) / FILE_NAME

    def add_amendments(self, amendments: Iterable[AddressedAmendment], *, sent: bool) -> None:
        """All or none. `sent` says that their stations have them. One that is held already is kept as it is."""
        rows = [
            (station, each.id, journal, sent, sealed(msgspec.json.encode(each)))
            for station, journal, each in amendments
        ]
        self._write(
            "INSERT INTO amendments VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET sent = sent OR excluded.sent", rows
        )

    def add_acknowledgements(self, station: str, journal: str, acknowledgements: Iterable[Acknowledgement]) -> None:
        """Each is kept once."""
        rows = [(station, journal, sealed(msgspec.json.encode(each))) for each in acknowledgements]
        self._write("INSERT OR IGNORE INTO acknowledgements VALUES (?, ?, ?)", rows)

    def amendments(self, station: str) -> list[AmendRequest]:
        """In the order of their arrival."""
        return [each.request for each in self._amendments("station = ?", station)]

    def unsent(self) -> list[AddressedAmendment]:
        """Those that their stations have yet to take, in the order of their arrival."""
        return self._amendments("NOT sent")

    def acknowledgements(self, station: str) -> list[tuple[str, Acknowledgement]]:
        """Each after the journal whose stops it numbers."""
        with self._reading("SELECT journal, body FROM acknowledgements WHERE station = ?", station) as rows:
            return [(journal, msgspec.json.decode(unsealed(body), type=Acknowledgement)) for journal, body in rows]

    def _amendments(self, condition: str, *values: str) -> list[AddressedAmendment]:
        query = f"SELECT station, journal, body FROM amendments WHERE {condition} ORDER BY rowid"
        with self._reading(query, *values) as rows:
            return [
                AddressedAmendment(station, journal, msgspec.json.decode(unsealed(body), type=AmendRequest))
                for station, journal, body in rows
            ]

    @contextmanager
    def _reading(self, query: str, *values: str) -> Iterator[Iterable[sqlite3.Row]]:
        if not self.path.exists():
            yield ()
            return
        # A reader that may write rolls back what a killed writer left. SQLite falls back to reading alone.
        with self._connected("rw") as connection:
            yield connection.execute(query, values) if _has_tables(connection) else ()

    def _write(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            with self._connected("rwc") as connection:
                if not _has_tables(connection):
                    connection.executescript(_SCHEMA)
                with connection:
                    connection.executemany(statement, rows)

    @contextmanager
    def _connected(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite.connect(self.path, mode)) as connection:
                sqlite.check_version(connection, self.path, VERSION)
                yield connection
        except (sqlite3.Error, Damaged, msgspec.MsgspecError) as error:
            damaged = "move it away and restart the dashboard, which fetches again what the stations hold"
            remedy = damaged if is_damage(error) else "check its disk, and run this as the dashboard's user"
            raise PickglassError(f"cannot use {self.path}: {error}", remedy) from error


def _has_tables(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA user_version").fetchone()[0])
