"""The results that wait for review: their pictures were kept, and nobody has reviewed them."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from pickglass.history.database import ENTRY_COLUMNS, Entry, entry
from pickglass.history.recorder import URGENCY

Urgencies = tuple[int, int]  # the least and the most
PASSED: Urgencies = URGENCY["pass"], URGENCY["pass"]
NOT_PASSED: Urgencies = URGENCY["pass"] + 1, max(URGENCY.values())
ALL: Urgencies = PASSED[0], NOT_PASSED[1]

_WAITING = "results INDEXED BY to_review WHERE urgency > 0 AND run = ? AND urgency BETWEEN ? AND ?"


class Run(NamedTuple):
    """One journal of one station."""

    number: int
    station: str
    journal: str


class Waiting(NamedTuple):
    """A result in the queue. Of one station's, the greatest is offered first."""

    urgency: int
    run: int
    seq: int
    id: str

    @property
    def key(self) -> str:
        """Its `Entry.key`."""
        return f"{self.run}-{self.seq}"


def runs(connection: sqlite3.Connection, station: str | None = None) -> list[Run]:
    """Those of one station or of all, oldest first."""
    query = "SELECT run, station, journal FROM runs WHERE station = coalesce(?, station) ORDER BY run"
    return [Run(*row) for row in connection.execute(query, (station,))]


def in_order(connection: sqlite3.Connection, run: int, urgencies: Urgencies) -> Iterator[Waiting]:
    """The most urgent first, and of those the newest. Rows are read as they are asked for."""
    query = f"SELECT urgency, run, seq, id FROM {_WAITING} ORDER BY urgency DESC, seq DESC"
    return map(Waiting._make, connection.execute(query, (run, *urgencies)))


def count(connection: sqlite3.Connection, run: int, urgencies: Urgencies) -> int:
    """How many of a run wait."""
    return int(connection.execute(f"SELECT count(*) FROM {_WAITING}", (run, *urgencies)).fetchone()[0])


def latest_not_passed(connection: sqlite3.Connection, station: str, most: int) -> list[Entry]:
    """Of the station's present journal, the newest of each verdict."""
    query = f"SELECT {ENTRY_COLUMNS} FROM {_WAITING} ORDER BY urgency DESC, seq DESC LIMIT ?"
    return [
        entry(row)
        for run in runs(connection, station)[-1:]
        for urgency in range(NOT_PASSED[0], NOT_PASSED[1] + 1)
        for row in connection.execute(query, (run.number, urgency, urgency, most))
    ]
