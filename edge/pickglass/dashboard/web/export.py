"""The history as rows of a spreadsheet."""

import asyncio
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path

import msgspec
from aiohttp import web

from pickglass.dashboard import validation
from pickglass.dashboard.services import Services
from pickglass.dashboard.web.requests import read_parameters
from pickglass.history import database
from pickglass.history.recorder import model_facts
from pickglass.io.spreadsheets import csv_lines
from pickglass.labels import Labels
from pickglass.mqtt.messages import MALFORMED, Text, timestamp
from pickglass.mqtt.result_columns import BAND_COLUMNS, CONTEXT_COLUMNS, JSON_COLUMNS, result_row
from pickglass.reports import lot
from pickglass.reports.corrections import apply_review, review_cells

COLUMNS = (
    *("station", "seq", "time", "verdict", "grade", "label", "score", "reason", *BAND_COLUMNS, *CONTEXT_COLUMNS),
    *("reviewed_as", "reviewed_at", "task", "model", "trigger", "source", "clock_synced", "id", *JSON_COLUMNS, "code"),
    *("reviewed_by", "camera"),
)
# A lot sheet's, but for those that judge the whole lot; then the rest.
SHEET_COLUMNS = tuple(name for name in dict.fromkeys((*lot.COLUMNS, *COLUMNS)) if name not in ("outcome", "why"))


class ExportQuery(msgspec.Struct):
    """Which results to export. The times are ISO 8601."""

    station: Text | None = None
    since: Text | None = None
    until: Text | None = None
    corrected: bool = False


def rows(entries: Iterable[database.Entry]) -> Iterator[Sequence[object]]:
    """The header, then each result as the station gave it, with its review beside it."""
    yield COLUMNS
    for entry in entries:
        yield result_row(entry.result, COLUMNS, **_review(entry))


def corrected_rows(
    entries: Iterable[database.Entry], labels: Callable[[str], Labels | None]
) -> Iterator[Sequence[object]]:
    """As on the sheets: a review takes the place of the station's verdict, which stands beside it."""
    yield SHEET_COLUMNS
    for entry in entries:
        result = entry.result
        if entry.reviewed_at:
            result = apply_review(result, entry.reviewed_as, labels(result.model))
        yield result_row(result, SHEET_COLUMNS, **review_cells(result), **_review(entry))


def file_name(station: str | None, since: str | None, until: str | None) -> str:
    """Such as `pickglass-line-1-from-2026-03-02T060000Z-until-2026-03-02T140000Z.csv`."""
    start, end = (time and f"{time[:19].replace(':', '')}Z" for time in (since, until or timestamp()))
    words = "pickglass", re.sub(r"[^\w.-]", "_", station or "all", flags=re.ASCII), start and f"from-{start}"
    return "-".join(filter(None, (*words, f"until-{end}"))) + ".csv"


def add_routes(app: web.Application, services: Services) -> None:
    """/api/results.csv."""
    path = services.history.path

    async def results(request: web.Request) -> web.StreamResponse:
        query = await read_parameters(request, ExportQuery)
        try:
            since, until = (text and validation.utc(text) for text in (query.since, query.until))
        except MALFORMED:
            raise web.HTTPBadRequest(text="A time is malformed; write it as 2026-03-01T06:00:00Z") from None
        if since and until and since > until:
            raise web.HTTPBadRequest(text="`since` is after `until`; swap them")
        entries = database.read_entries(path, query.station or None, since, until)
        lines = csv_lines(corrected_rows(entries, cache(partial(_labels, path))) if query.corrected else rows(entries))
        name = file_name(query.station, since, until)
        response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}"'})
        response.content_type, response.charset = "text/csv", "utf-8"
        await response.prepare(request)
        with suppress(ConnectionError):  # The download was cancelled.
            while block := await asyncio.to_thread(lambda: b"".join(islice(lines, 1000))):
                await response.write(block)
        return response

    app.router.add_get("/api/results.csv", results)


def _review(entry: database.Entry) -> dict[str, object]:
    by = entry.reviewed_by if entry.reviewed_at else None
    return {"reviewed_as": entry.reviewed_as, "reviewed_at": entry.reviewed_at, "reviewed_by": by}


def _labels(path: Path, model: str) -> Labels | None:
    with database.reading(path) as connection:
        return model_facts(connection, model).labels
