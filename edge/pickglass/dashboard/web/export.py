"""The history as rows of a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence

from pickglass.history.database import Entry
from pickglass.mqtt.result_columns import BAND_COLUMNS, CONTEXT_COLUMNS, JSON_COLUMNS, result_row

COLUMNS = (
    *("station", "seq", "time", "verdict", "grade", "label", "score", "reason", *BAND_COLUMNS, *CONTEXT_COLUMNS),
    *("reviewed_as", "reviewed_at", "task", "model", "trigger", "source", "clock_synced", "id", *JSON_COLUMNS, "code"),
)


def rows(entries: Iterable[Entry]) -> Iterator[Sequence[object]]:
    """The header, then each result as the station gave it, with its review beside it."""
    yield COLUMNS
    for entry in entries:
        yield result_row(entry.result, COLUMNS, reviewed_as=entry.reviewed_as, reviewed_at=entry.reviewed_at)
