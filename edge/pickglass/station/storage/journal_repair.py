"""Fills a new journal with what survives of a damaged one, and accounts for the rest."""

import secrets
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from pickglass.io.sqlite_salvage import Damaged, DatabasePages
from pickglass.mqtt.messages import MALFORMED, Result, timestamp
from pickglass.station.storage.journal_format import (
    JournalLoss,
    check_fact,
    checked_event,
    checked_result,
    create_tables,
    lost_ranges,
    missing,
)
from pickglass.station.storage.journal_head import Head

_SMALLEST_RESULT_BYTES = 256  # the names of a result's fields alone take more


def rebuild(path: Path, head: Head | None, last: int | None, new: sqlite3.Connection, folder: str) -> JournalLoss:
    """Fills the empty database `new` from the damaged file at `path`, and logs the loss in it as a `damage` event.

    `last` is the highest `seq` that was used, if that is known. `folder` is where the damaged file will be put.
    """
    new.execute("PRAGMA journal_mode=OFF")
    create_tables(new, "")
    with new:
        loss = msgspec.structs.replace(_salvage(path, head, last, new), folder=folder)
        number = max(head.events if head else 0, new.execute("SELECT max(number) FROM events").fetchone()[0] or 0)
        event = number + 1, timestamp(), msgspec.json.encode(loss).decode()
        new.execute("INSERT INTO events VALUES (?, ?, 'damage', ?)", event)
    return loss


def _salvage(path: Path, head: Head | None, last: int | None, new: sqlite3.Connection) -> JournalLoss:
    pages, facts = DatabasePages(path), dict[str, Any]()
    for rowid, values in pages.rows():
        with suppress(Damaged, *MALFORMED):
            match values:
                case [None, str(), str(payload)] if not head or rowid >= head.oldest:  # older ones were dropped
                    result = checked_result(rowid, payload)
                    new.execute("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", (rowid, result.time, payload))
                case [None, str(time), str(kind), str(payload)]:
                    checked_event(time, kind, payload)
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
        facts["id"] = msgspec.json.decode(newest[0], type=Result).journal if newest else secrets.token_hex(8)
    facts = {"sent": 0} | facts | {"lost": msgspec.json.encode(sorted(known + lost)).decode()}
    new.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    held, highest = new.execute("SELECT count(*), coalesce(max(number), 0) FROM events").fetchone()
    earlier = new.execute("SELECT json FROM events WHERE kind = 'damage'").fetchall()
    counted = sum(msgspec.json.decode(text, type=JournalLoss).events for (text,) in earlier)
    events = max(0, max(highest, head.events if head else 0) - held - counted)
    return JournalLoss(results=lost, events=events, models="models" not in facts and head is None)
