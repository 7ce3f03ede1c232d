"""Finds damage in a history, and fills a new file with what survives. The rest becomes gaps, to be fetched again."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from pickglass.history import database
from pickglass.io import sqlite
from pickglass.io.sqlite_salvage import Damaged, DatabasePages, is_damage
from pickglass.mqtt.messages import MALFORMED, Change, Context

_PAGE_ROWS = 2000
_GAPS = """
INSERT INTO gaps SELECT run, previous + 1, seq - 1 FROM (
    SELECT run, seq, lag(seq, 1, 0) OVER (PARTITION BY run ORDER BY seq) AS previous
    FROM (SELECT run, seq FROM results UNION SELECT run, high + 1 FROM runs)
) WHERE seq > previous + 1
"""


def is_damaged(path: Path) -> bool:
    """Reads the whole file, on a connection of its own."""
    try:
        with closing(sqlite.connect(path, "ro", database.WAIT_S)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise Damaged
            for (body,) in connection.execute("SELECT body FROM changes").fetchall():
                msgspec.json.decode(body, type=Change)
            for (body,) in connection.execute("SELECT body FROM models").fetchall():
                msgspec.json.decode(body)
            query, after = "SELECT arrival, CAST(body AS BLOB) FROM results WHERE arrival > ? ORDER BY 1 LIMIT ?", 0
            while rows := connection.execute(query, (after, _PAGE_ROWS)).fetchall():
                for _, body in rows:
                    database.decode_result(body)
                after = rows[-1][0]
    except (sqlite3.Error, Damaged, *MALFORMED) as error:
        return is_damage(error)
    return False


def rebuild(path: Path, draft: Path) -> int:
    """Writes what survives of `path` to `draft`. Returns the number of results."""
    with closing(sqlite3.connect(draft)) as new:
        new.executescript(f"PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = OFF; BEGIN; {database.SCHEMA} COMMIT;")
        with new:
            for rowid, values in DatabasePages(path).rows():
                with suppress(sqlite3.IntegrityError, Damaged, *MALFORMED):  # an older or a damaged row
                    _copy(new, rowid, values)
            # Each result names its run, so the runs outlive their own table.
            for run, high, body in new.execute("SELECT run, max(seq), body FROM results GROUP BY run").fetchall():
                result = database.decode_result(body)
                new.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, 0, 0)", (run, result.station, result.journal))
                new.execute("UPDATE runs SET high = max(high, ?) WHERE run = ?", (high, run))
            new.execute("INSERT OR IGNORE INTO stations (station) SELECT station FROM runs")
            new.execute(_GAPS)
        return new.execute("SELECT count(*) FROM results").fetchone()[0]


def _copy(new: sqlite3.Connection, rowid: int, values: list[object]) -> None:
    match values:
        case [None, int(), _, _, _, _, int(urgency), _, _, bytes()]:  # as format 1 wrote it
            _copy(new, rowid, [*values[:6], max(urgency, 0), *values[7:], "", int(urgency < 0), ""])
        case [None, int(run), _, _, _, _, int(), str() | None, str() | None, bytes(body), str(), 0 | 1, str()]:
            result = database.decode_result(body)
            row = rowid, run, result.seq, result.id, result.time, result.verdict, *values[6:]
            new.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        case [None, str(station), str(journal), int(high), int()]:  # what is lost for good is counted again
            new.execute("INSERT INTO runs VALUES (?, ?, ?, ?, 0)", (rowid, station, journal, high))
        case [None, str(station), bytes(body)]:
            msgspec.json.decode(body, type=Change)
            new.execute("INSERT INTO changes VALUES (?, ?, ?)", (rowid, station, body))
        case [str(), str(), int(), 0 | 1, int() | float(), bytes(context)]:
            msgspec.json.decode(context, type=Context)
            new.execute("INSERT INTO statuses VALUES (?, ?, ?, ?, ?, ?)", values)
        case [str(station), 0 | 1 as hidden]:
            new.execute("INSERT INTO stations VALUES (?, ?)", (station, hidden))
        case [str(model), bytes(body)]:
            msgspec.json.decode(body)
            new.execute("INSERT INTO models VALUES (?, ?)", (model, body))
