"""The history as rows of a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from pickglass.dashboard.history.database import Entry

_FIELDS = ("station", "seq", "time", "verdict", "grade", "label", "score", "reason")
_CONTEXT = ("lot", "roll", "article", "specimen", "rubs")
_ORIGIN = ("task", "model", "trigger", "source", "clock_synced", "id")
_NESTED = ("regions", "measures", "context")  # as JSON
COLUMNS = (*_FIELDS, "band_low", "band_high", *_CONTEXT, "reviewed_as", "reviewed_at", *_ORIGIN, *_NESTED)


def rows(entries: Iterable[Entry]) -> Iterator[Sequence[object]]:
    yield COLUMNS
    for _, result, reviewed_at, reviewed_as in entries:
        yield (
            *(getattr(result, name) for name in _FIELDS),
            *(result.band or (None, None)),
            *map(result.context.get, _CONTEXT),
            reviewed_as,
            reviewed_at,
            *(getattr(result, name) for name in _ORIGIN),
            *(msgspec.json.encode(value).decode() if (value := getattr(result, name)) else None for name in _NESTED),
        )
