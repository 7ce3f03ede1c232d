"""Fills a new journal with what survives of a damaged one, and accounts for the rest."""

import secrets
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from pickglass.io.sqlite_salvage import Damaged, Pages
from pickglass.mqtt.messages import MALFORMED, Change, Result
from pickglass.station.storage.journal_head import Head

Ranges = list[tuple[int, int]]  # of `seq`, each inclusive

_SMALLEST_RESULT_BYTES = 256  # the names of a result's fields alone take more
_LISTED_RANGES = 5
_decode = msgspec.json.Decoder(Result).decode


class Loss(msgspec.Struct, frozen=True, kw_only=True):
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


def checked_result(seq: int, payload: bytes | str | None) -> Result:
    """Raises what `salvage.is_damage` knows."""
    result = _decode(payload or b"")
    if result.seq != seq:
        raise Damaged
    return result


def check_event(kind: str, payload: bytes | str | None) -> None:
    """Raises what `salvage.is_damage` knows."""
    msgspec.json.decode(payload or b"", type={"change": Change, "damage": Loss}.get(kind, object))


def check_fact(name: str, value: Any) -> None:
    """Raises what `salvage.is_damage` knows."""
    if name in ("id", "sent"):
        msgspec.convert(value, str if name == "id" else int)
    elif name in ("models", "lost"):
        msgspec.json.decode(msgspec.convert(value, str), type=Ranges if name == "lost" else dict)


def lost_ranges(fact: Any) -> Ranges:
    """Of the journal's fact `lost`."""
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


def rebuild(path: Path, head: Head | None, last: int | None, new: sqlite3.Connection) -> Loss:
    """Fills `new`, whose tables are empty. `last` is the highest `seq` that was used, if that is known."""
    pages, facts = Pages(path), dict[str, Any]()
    for rowid, values in pages.rows():
        with suppress(Damaged, *MALFORMED):
            match values:
                case [None, str(), str(payload)] if not head or rowid >= head.oldest:  # older ones were dropped
                    result = checked_result(rowid, payload)
                    new.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", (rowid, result.time, payload))
                case [None, str(time), str(kind), str(payload)]:
                    check_event(kind, payload)
                    new.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", (rowid, time, kind, payload))
                case [str(name), value] if value is not None:
                    check_fact(name, value)
                    facts.setdefault(name, value)
    facts |= head.facts if head else {}
    known = lost_ranges(facts.get("lost"))

    lowest, highest = new.execute("SELECT min(seq), max(seq) FROM results").fetchone()
    if last is None:  # skip as many numbers as the unreadable pages can have held
        last = (highest or 0) + pages.unread * (pages.page_bytes // _SMALLEST_RESULT_BYTES)
    last = max(last, highest or 0, facts.get("sent", 0))
    # A result that the broker lacks is never dropped for the quota.
    oldest = head.oldest if head else min(lowest or 1, facts.get("sent", last) + 1)
    lost = missing((seq for (seq,) in new.execute("SELECT seq FROM results ORDER BY seq")), oldest, last, known)

    if "id" not in facts:
        newest = new.execute("SELECT json FROM results ORDER BY seq DESC").fetchone()
        facts["id"] = _decode(newest[0]).journal if newest else secrets.token_hex(8)
    facts = {"sent": 0} | facts | {"lost": msgspec.json.encode(sorted(known + lost)).decode()}
    new.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    held, highest = new.execute("SELECT count(*), coalesce(max(number), 0) FROM events").fetchone()
    earlier = new.execute("SELECT json FROM events WHERE kind = 'damage'").fetchall()
    counted = sum(msgspec.json.decode(text, type=Loss).events for (text,) in earlier)
    events = max(0, max(highest, head.events if head else 0) - held - counted)
    return Loss(results=lost, events=events, models="models" not in facts and head is None)
