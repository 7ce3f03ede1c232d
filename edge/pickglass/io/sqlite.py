"""Opening the SQLite files that users keep: a station's journal and a dashboard's history."""

import sqlite3
from pathlib import Path

from pickglass.errors import PickglassError


def connect(path: Path, mode: str, timeout: float = 5.0) -> sqlite3.Connection:
    """For any thread. `mode` is SQLite's: ro, rw or rwc. `timeout` is the seconds to wait for another writer."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", timeout, uri=True, check_same_thread=False)


def check_version(connection: sqlite3.Connection, path: Path, newest: int) -> None:
    """Raises PickglassError if a later Pickglass wrote the file."""
    if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > newest:
        raise PickglassError(f"{path} has format version {version}, not {newest}", "upgrade Pickglass")
