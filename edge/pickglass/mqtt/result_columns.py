"""A result as cells of a spreadsheet, for the dashboard's export and the lot report."""

from collections.abc import Iterable

import msgspec

from pickglass.mqtt.messages import Result

CONTEXT_COLUMNS = ("lot", "roll", "article", "specimen", "rubs")
BAND_COLUMNS = ("band_low", "band_high")
JSON_COLUMNS = ("regions", "measures", "context")


def result_row(result: Result, columns: Iterable[str], **extra: object) -> list[object]:
    """A cell for each column, which is one of those above, a field of the result, or a key of `extra`."""
    return [extra[column] if column in extra else _cell(result, column) for column in columns]


def _cell(result: Result, column: str) -> object:
    if column in CONTEXT_COLUMNS:
        return result.context.get(column)
    if column in BAND_COLUMNS:
        return result.band[BAND_COLUMNS.index(column)] if result.band else None
    value = getattr(result, column)
    if column in JSON_COLUMNS:
        return msgspec.json.encode(value).decode() if value else None
    return value
