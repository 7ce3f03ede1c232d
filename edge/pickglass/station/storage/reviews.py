"""People's reviews of results. They are kept in the journal, so that the sheets made from it count them."""

import sqlite3
from collections.abc import Iterator

import msgspec

from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Response, ReviewRequest, timestamp
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.journal_format import Event, JournalLoss
from pickglass.station.storage.recorder import ResultRecorder

KIND = "review"  # of the journal's event


def serve(recorder: ResultRecorder, request: ReviewRequest) -> Iterator[Response]:
    """Answers once the review is on the disk."""
    result = recorder.journal.result(request.seq)
    if result is None or result.id != request.id:
        raise PickglassError(f"the journal holds no result {request.seq} with that id", "check its `seq` and `id`")
    review = {name: getattr(request, name) for name in ("id", "seq", "label", "withdrawn", "by")}
    event = Event(timestamp(), KIND, msgspec.json.encode(review))
    try:
        recorder.with_room(lambda: recorder.journal.write(events=[event]))
    except (sqlite3.Error, OSError) as error:
        raise PickglassError(f"the journal cannot be written ({error})", "check the station's disk") from error
    return iter([Response(transaction=request.transaction, ok=True)])


def reviews_lost_at(journal: Journal) -> str:
    """The time at which damage last cost events, which may have been reviews; "" if it never has."""
    repairs = [event for event in journal.events() if event.kind == "damage"]
    if any(loss.events and not loss.folder for loss in journal.losses):  # not yet repaired
        return timestamp()
    return max(
        (event.time for event in repairs if msgspec.json.decode(event.json, type=JournalLoss).events), default=""
    )


def read_reviews(journal: Journal) -> dict[str, str | None]:
    """The latest label that a person gave each result, by the result's id, unless it was withdrawn."""
    stored = (msgspec.json.decode(event.json, type=ReviewRequest) for event in journal.events() if event.kind == KIND)
    latest = {review.id: review for review in stored}
    return {review.id: review.label for review in latest.values() if not review.withdrawn}
