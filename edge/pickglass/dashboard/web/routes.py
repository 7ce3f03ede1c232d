"""The addresses that the page uses. Whatever waits for a disk or a station runs in a thread."""

import asyncio
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pickglass.dashboard import validation
from pickglass.dashboard.services import Services
from pickglass.dashboard.web import bench, detail, export, rolls, setup, teach, tune
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.errors import PickglassError
from pickglass.history import database
from pickglass.io.spreadsheets import csv_lines
from pickglass.mqtt.messages import MALFORMED, Text

PAGE = Path(__file__).with_name("page")
MAX_BODY_BYTES = 256 << 10
SCREENS = (bench, rolls, setup, teach, tune)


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


def application(services: Services) -> web.Application:
    """The page, and the addresses of every screen."""
    monitor, path, pictures, reviews = services.monitor, services.history.path, services.pictures, services.reviews
    station_pool, has_login = services.station_pool, services.has_login
    routes = web.RouteTableDef()
    routes.static("/page", PAGE, name="page")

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
        return json_response(state | {"login": has_login, "stations": monitor.tiles()})

    @routes.get("/api/station")
    async def station(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, StationQuery)
        return json_response(
            await asyncio.to_thread(detail.detail, path, monitor.station(parameters.station), parameters.last)
        )

    @routes.post("/api/hide")
    async def hide(request: web.Request) -> web.Response:
        await asyncio.to_thread(monitor.hide, (await read_parameters(request, StationQuery)).station)
        return json_response(None)

    @routes.get("/api/snapshot")
    async def snapshot(request: web.Request) -> web.Response:
        content = monitor.station((await read_parameters(request, StationQuery)).station).snapshot
        return web.Response(body=content, content_type="image/jpeg") if content else web.Response(status=404)

    @routes.get("/api/picture")
    async def picture(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, ResultQuery)
        result = (await asyncio.to_thread(reviews.find_item, parameters.id)).result
        content = await asyncio.wrap_future(station_pool.submit(pictures.read, result, preview=not parameters.original))
        return web.Response(body=content, content_type="image/png" if parameters.original else "image/jpeg")

    @routes.get("/api/case")
    async def review_item(request: web.Request) -> web.Response:
        return json_response(
            await asyncio.to_thread(reviews.find_item, (await read_parameters(request, ResultQuery)).id)
        )

    @routes.post("/api/next")
    async def next_item(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, NextItemQuery)
        work = station_pool.submit(reviews.next_item, parameters.station, parameters.passes, parameters.skipped)
        return json_response(await asyncio.wrap_future(work))

    @routes.post("/api/reviews")
    async def decide(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, ReviewBody)
        return json_response(
            await asyncio.wrap_future(station_pool.submit(reviews.decide, parameters.id, parameters.label))
        )

    @routes.get("/api/results.csv")
    async def results(request: web.Request) -> web.StreamResponse:
        parameters = await read_parameters(request, ExportQuery)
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

    app = web.Application(middlewares=[_errors_as_text], client_max_size=MAX_BODY_BYTES)
    app.add_routes(routes)
    for screen in SCREENS:
        screen.add_routes(app, services)
    return app


@web.middleware
async def _errors_as_text(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PickglassError as error:
        if request.writer.output_size:  # Break the download off, so that half a file is not taken for a whole one.
            raise
        return web.Response(status=409, text=str(error))
