"""The addresses that the page uses. Whatever waits for a disk or a station runs in a thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pickglass.dashboard import validation
from pickglass.dashboard.history import database
from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_cache import PictureCache
from pickglass.dashboard.review import ReviewQueue
from pickglass.dashboard.web import detail, export
from pickglass.errors import PickglassError
from pickglass.io.spreadsheets import csv_lines
from pickglass.mqtt.messages import MALFORMED, Text

PAGE = Path(__file__).with_name("page")
MAX_BODY_BYTES = 256 << 10

Parameters = TypeVar("Parameters", bound=msgspec.Struct)


class StationQuery(msgspec.Struct):
    """A station, and how many of its latest results to cover."""

    station: Text
    last: Annotated[int, msgspec.Meta(ge=1, le=detail.MAX_WINDOW)] = 200


class ResultQuery(msgspec.Struct):
    """A result by its key; `original` asks for the lossless picture."""

    id: Text
    original: bool = False


class NextItemQuery(msgspec.Struct):
    """Which results to offer for review."""

    station: Text | None = None
    passes: bool = False
    skipped: list[Text] = []


class ReviewBody(msgspec.Struct):
    """A reviewer's label; None says that the picture cannot be judged."""

    id: Text
    label: Text | None


class ExportQuery(msgspec.Struct):
    """Which results to export. The times are ISO 8601."""

    station: Text | None = None
    since: Text | None = None
    until: Text | None = None


def application(
    monitor: StationMonitor, path: Path, pictures: PictureCache, reviews: ReviewQueue, has_login: bool
) -> web.Application:
    """`path` is the history file."""
    routes = web.RouteTableDef()
    routes.static("/page", PAGE, name="page")
    station_pool = ThreadPoolExecutor(8)  # its own pool, so that a station that does not answer holds up no page

    @routes.get("/")
    @routes.get("/login")
    async def page(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(PAGE / ("login.html" if has_login and request.path == "/login" else "index.html"))

    @routes.get("/api/fleet")
    async def overview(request: web.Request) -> web.Response:
        state = {
            "connected": monitor.connected,
            "problems": list(monitor.problems.values()),
            "skipped": monitor.skipped,
        }
        return _json(state | {"login": has_login, "stations": monitor.tiles()})

    @routes.get("/api/station")
    async def station(request: web.Request) -> web.Response:
        parameters = await _read(request, StationQuery)
        return _json(await asyncio.to_thread(detail.detail, path, monitor.station(parameters.station), parameters.last))

    @routes.post("/api/hide")
    async def hide(request: web.Request) -> web.Response:
        await asyncio.to_thread(monitor.hide, (await _read(request, StationQuery)).station)
        return _json(None)

    @routes.get("/api/snapshot")
    async def snapshot(request: web.Request) -> web.Response:
        content = monitor.station((await _read(request, StationQuery)).station).snapshot
        return web.Response(body=content, content_type="image/jpeg") if content else web.Response(status=404)

    @routes.get("/api/picture")
    async def picture(request: web.Request) -> web.Response:
        parameters = await _read(request, ResultQuery)
        result = (await asyncio.to_thread(reviews.find_item, parameters.id)).result
        content = await asyncio.wrap_future(station_pool.submit(pictures.read, result, preview=not parameters.original))
        return web.Response(body=content, content_type="image/png" if parameters.original else "image/jpeg")

    @routes.get("/api/case")
    async def review_item(request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(reviews.find_item, (await _read(request, ResultQuery)).id))

    @routes.post("/api/next")
    async def next_item(request: web.Request) -> web.Response:
        parameters = await _read(request, NextItemQuery)
        work = station_pool.submit(reviews.next_item, parameters.station, parameters.passes, parameters.skipped)
        return _json(await asyncio.wrap_future(work))

    @routes.post("/api/reviews")
    async def decide(request: web.Request) -> web.Response:
        parameters = await _read(request, ReviewBody)
        return _json(await asyncio.wrap_future(station_pool.submit(reviews.decide, parameters.id, parameters.label)))

    @routes.get("/api/results.csv")
    async def results(request: web.Request) -> web.StreamResponse:
        parameters = await _read(request, ExportQuery)
        try:
            since, until = (text and validation.utc(text) for text in (parameters.since, parameters.until))
        except MALFORMED:
            raise web.HTTPBadRequest(text="A time is malformed; write it as 2026-03-01T06:00:00Z") from None
        lines = csv_lines(export.rows(database.read_entries(path, parameters.station or None, since, until)))
        response = web.StreamResponse(headers={"Content-Disposition": 'attachment; filename="pickglass-results.csv"'})
        response.content_type, response.charset = "text/csv", "utf-8"
        await response.prepare(request)
        with suppress(ConnectionError):  # The download was cancelled.
            while block := await asyncio.to_thread(lambda: b"".join(islice(lines, 1000))):
                await response.write(block)
        return response

    async def stop(app: web.Application) -> None:
        station_pool.shutdown(wait=False, cancel_futures=True)

    app = web.Application(middlewares=[_errors_as_text], client_max_size=MAX_BODY_BYTES)
    app.add_routes(routes)
    app.on_cleanup.append(stop)
    return app


@web.middleware
async def _errors_as_text(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PickglassError as error:
        if request.writer.output_size:  # Break the download off, so that half a file is not taken for a whole one.
            raise
        return web.Response(status=409, text=str(error))


async def _read(request: web.Request, kind: type[Parameters]) -> Parameters:
    """From the query or, for a POST, from JSON, which no other site's form can send."""
    try:
        if request.method != "POST":
            return msgspec.convert(dict(request.query), kind, strict=False)
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send application/json")
        return msgspec.json.decode(await request.read(), type=kind)
    except MALFORMED as error:
        raise web.HTTPBadRequest(text=f"The request is malformed: {error}") from None


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
