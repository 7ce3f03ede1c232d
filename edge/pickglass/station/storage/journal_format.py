"""The journal's tables, and the checks by which a damaged row is known. docs/journal.md describes the format.

Each check raises an exception that `sqlite_salvage.is_damage` recognises.
"""

import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from pickglass.io.checksums import sealed, unsealed, verified
from pickglass.io.sqlite_salvage import Damaged
from pickglass.mqtt.messages import Change, Result
from pickglass.station.storage.totals import Tally

Ranges = list[tuple[int, int]]  # of `seq`, each inclusive

FORMAT = 1
_SCHEMA = """
BEGIN;
CREATE TABLE results (seq INTEGER PRIMARY KEY, time TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE events (number INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL);
INSERT INTO facts VALUES ('id', '{id}'), ('sent', 0);
PRAGMA user_version = {format};
COMMIT;
"""
_LISTED_RANGES = 5  # in a message
_decode = msgspec.json.Decoder(Result).decode


class Event(NamedTuple):
    """An entry of the journal's event log."""

    time: str
    kind: str  # start, stop, change, review, damage
    json: bytes = b"{}"

    def row(self) -> tuple[str, str, bytes]:
        """As it is stored."""
        return self.time, self.kind, sealed(self.json, self.time + self.kind)


class JournalLoss(msgspec.Struct, frozen=True, kw_only=True):
    """What damage to the journal cost. It is the JSON of a `damage` event."""

    results: Ranges
    events: int  # how many starts, stops, changes of model and reviews
    models: bool = False  # the record of which model was deployed
    folder: str = ""  # in the state folder: where the damaged file was put

    def __str__(self) -> str:
        spans = [str(first) if first == last else f"{first} to {last}" for first, last in self.results]
        listed = ", ".join(spans[:_LISTED_RANGES]) + (" and more" if spans[_LISTED_RANGES:] else "")
        total = sum(last - first + 1 for first, last in self.results)
        parts = [f"lost results: {total} (seq {listed})" if total else "no result is lost"]
        if self.events:
            parts.append(f"lost entries of the event log: {self.events}")
        if self.models:
            parts.append("the record of deployments is lost, so the station file's model runs")
        return ", ".join(parts)


def create_tables(database: sqlite3.Connection, journal_id: str) -> None:
    """Makes an empty database a journal."""
    database.executescript(_SCHEMA.format(id=journal_id, format=FORMAT))


def checked_result(seq: int, payload: bytes | str | None) -> Result:
    """Decodes a row of `results`, and checks that it is the result of that number."""
    result = _decode(verified(payload))
    if result.seq != seq:
        raise Damaged
    return result


def checked_event(time: str, kind: str, payload: bytes | str | None) -> Event:
    """Checks that a row of `events` is as it was written, and holds the JSON of its kind."""
    content = unsealed(payload, f"{time}{kind}")
    msgspec.json.decode(content, type={"change": Change, "damage": JournalLoss}.get(kind, object))
    return Event(time, kind, content)


def check_fact(name: str, value: Any) -> None:
    """Checks that a row of `facts` holds a value of the right type."""
    if name in ("id", "sent"):
        msgspec.convert(value, str if name == "id" else int)
    elif kind := {"models": dict, "lost": Ranges, "totals": Tally}.get(name):
        msgspec.json.decode(msgspec.convert(value, str), type=kind)


def lost_ranges(fact: Any) -> Ranges:
    """Decodes the journal's fact `lost`, which may be None."""
    return msgspec.json.decode(fact or "[]", type=Ranges)


def missing(held: Iterable[int], first: int, last: int, known: Ranges) -> Ranges:
    """The numbers from `first` to `last` that are neither in `held`, which ascends, nor in `known`."""
    gaps = []
    for seq in held:
        if seq > first:
            gaps.append((first, seq - 1))
        first = seq + 1
    if first <= last:
        gaps.append((first, last))
    for start, end in known if gaps else ():
        gaps = [(a, b) for x, y in gaps for a, b in ((x, min(y, start - 1)), (max(x, end + 1), y)) if a <= b]
    return gaps
