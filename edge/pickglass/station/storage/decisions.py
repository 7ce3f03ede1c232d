"""People's decisions on a roll, in the journal's event log: amendments of defects, and acknowledgements of stops."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.labels import GOOD
from pickglass.mqtt.messages import (
    MALFORMED,
    Acknowledgement,
    AmendRequest,
    DecisionsRequest,
    DecisionsResponse,
    Response,
    timestamp,
)
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.journal_format import Event
from pickglass.station.storage.recorder import ResultRecorder

AMEND, ACKNOWLEDGE = "amend", "acknowledge"  # the kinds of the journal's events
_PAGE = 200  # decisions in one response
_LATER_S = 0.01  # more than a time loses by its rounding


def amend(recorder: ResultRecorder, request: AmendRequest) -> Iterator[Response]:
    """Answers once the amendment is on the disk."""
    journal = recorder.journal
    seen = None if request.seq is None else journal.result(request.seq)
    if (request.seq or 0) > journal.last or (seen and not (seen.cloth and seen.cloth.began == request.began)):
        raise PickglassError(f"result {request.seq} is not of that roll", "check `seq` and `began`")
    earlier = read_amendments(journal)
    amendment = completed(request, earlier, journal.last)
    if all(each.id != amendment.id for each in earlier):
        event = Event(timestamp(), AMEND, msgspec.json.encode(amendment))
        try:
            recorder.with_room(lambda: journal.write(events=[event]))
        except (sqlite3.Error, OSError) as error:
            raise PickglassError(f"the journal cannot be written ({error})", "check the station's disk") from error
    return iter([Response(transaction=request.transaction, ok=True)])


def completed(request: AmendRequest, earlier: Iterable[AmendRequest], last_seq: int) -> AmendRequest:
    """The amendment as it is stored, with its id, time and `seq`. Raises PickglassError for one that makes no sense."""
    label = " ".join((request.label or "").split()) if request.action == "rename" else None
    if label == "":
        raise PickglassError("the defect's new name is empty", "give one, such as hole")
    if label and label.casefold() == GOOD:
        raise PickglassError(f"a defect cannot be named {label!r}", "dismiss it")
    return structs.replace(
        request,
        transaction=None,
        label=label,
        id=request.id or secrets.token_hex(8),
        time=_utc(request.time) if request.time else next_time(earlier),
        seq=last_seq if request.seq is None else request.seq,
    )


def next_time(earlier: Iterable[AmendRequest]) -> str:
    """Now, or else just after the latest of these: a clock that is behind must not undo a person's last word."""
    latest = max((each.time for each in earlier), default="")
    return max(timestamp(), timestamp(datetime.fromisoformat(latest).timestamp() + _LATER_S) if latest else "")


def serve(journal: Journal, request: DecisionsRequest) -> Iterator[DecisionsResponse]:
    """A page of decisions, then shorter ones for a small packet limit."""
    page = journal.numbered_events((AMEND, ACKNOWLEDGE), request.after, _PAGE)
    while True:
        yield DecisionsResponse(
            transaction=request.transaction,
            ok=True,
            journal=journal.id,
            amendments=_amendments(page),
            acknowledgements=_acknowledgements(page),
            last=page[-1][0] if page else request.after,
        )
        if len(page) < 2:
            return
        page = page[: len(page) // 2]


def read_amendments(journal: Journal) -> list[AmendRequest]:
    """In the order of their arrival."""
    return _amendments(journal.numbered_events((AMEND,)))


def read_acknowledgements(journal: Journal) -> list[Acknowledgement]:
    """Oldest first."""
    return _acknowledgements(journal.numbered_events((ACKNOWLEDGE,)))


def _amendments(events: Sequence[tuple[int, Event]]) -> list[AmendRequest]:
    return [msgspec.json.decode(event.json, type=AmendRequest) for _, event in events if event.kind == AMEND]


def _acknowledgements(events: Sequence[tuple[int, Event]]) -> list[Acknowledgement]:
    return [msgspec.json.decode(event.json, type=Acknowledgement) for _, event in events if event.kind == ACKNOWLEDGE]


def _utc(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None or not 1970 <= moment.year < 9999:
            raise ValueError(text)
        return timestamp(moment.timestamp())
    except MALFORMED:
        raise PickglassError(f"{text!r} is no time with a zone", "write it as 2026-03-01T06:00:00Z") from None
