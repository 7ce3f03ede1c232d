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

from pickglass.dashboard import intake
from pickglass.dashboard.fleet import Fleet
from pickglass.dashboard.history import database
from pickglass.dashboard.originals import Originals
from pickglass.dashboard.review import Reviews
from pickglass.dashboard.web import detail, export
from pickglass.errors import PickglassError
from pickglass.io.spreadsheets import csv_lines
from pickglass.mqtt.messages import MALFORMED, Text

PAGE = Path(__file__).with_name("page")
MAX_BODY_BYTES = 256 << 10

Asked = TypeVar("Asked", bound=msgspec.Struct)


class OfStation(msgspec.Struct):
    station: Text
    last: Annotated[int, msgspec.Meta(ge=1, le=detail.MAX_WINDOW)] = 200


class OfResult(msgspec.Struct):
    id: Text
    original: bool = False


class Queue(msgspec.Struct):
    station: Text | None = None
    passes: bool = False
    skipped: list[Text] = []


class Decision(msgspec.Struct):
    id: Text
    label: Text | None


class Period(msgspec.Struct):
    station: Text | None = None
    since: Text | None = None
    until: Text | None = None


def application(fleet: Fleet, path: Path, originals: Originals, reviews: Reviews, has_login: bool) -> web.Application:
    """`path` is the history file."""
    routes = web.RouteTableDef()
    routes.static("/page", PAGE, name="page")
    for_stations = ThreadPoolExecutor(8)  # apart, so that a station that does not answer holds up no page

    @routes.get("/")
    @routes.get("/login")
    async def page(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(PAGE / ("login.html" if has_login and request.path == "/login" else "index.html"))

    @routes.get("/api/fleet")
    async def overview(request: web.Request) -> web.Response:
        state = {"connected": fleet.connected, "problems": list(fleet.problems.values()), "skipped": fleet.skipped}
        return _json(state | {"login": has_login, "stations": fleet.tiles()})

    @routes.get("/api/station")
    async def station(request: web.Request) -> web.Response:
        asked = await _read(request, OfStation)
        return _json(await asyncio.to_thread(detail.detail, path, fleet.station(asked.station), asked.last))

    @routes.post("/api/hide")
    async def hide(request: web.Request) -> web.Response:
        await asyncio.to_thread(fleet.hide, (await _read(request, OfStation)).station)
        return _json(None)

    @routes.get("/api/snapshot")
    async def snapshot(request: web.Request) -> web.Response:
        content = fleet.station((await _read(request, OfStation)).station).snapshot
        return web.Response(body=content, content_type="image/jpeg") if content else web.Response(status=404)

    @routes.get("/api/picture")
    async def picture(request: web.Request) -> web.Response:
        asked = await _read(request, OfResult)
        result = (await asyncio.to_thread(reviews.case, asked.id)).result
        content = await asyncio.wrap_future(for_stations.submit(originals.read, result, preview=not asked.original))
        return web.Response(body=content, content_type="image/png" if asked.original else "image/jpeg")

    @routes.get("/api/case")
    async def case(request: web.Request) -> web.Response:
        return _json(await asyncio.to_thread(reviews.case, (await _read(request, OfResult)).id))

    @routes.post("/api/next")
    async def next_case(request: web.Request) -> web.Response:
        asked = await _read(request, Queue)
        work = for_stations.submit(reviews.next_case, asked.station, asked.passes, asked.skipped)
        return _json(await asyncio.wrap_future(work))

    @routes.post("/api/reviews")
    async def decide(request: web.Request) -> web.Response:
        asked = await _read(request, Decision)
        return _json(await asyncio.wrap_future(for_stations.submit(reviews.decide, asked.id, asked.label)))

    @routes.get("/api/results.csv")
    async def results(request: web.Request) -> web.StreamResponse:
        asked = await _read(request, Period)
        try:
            since, until = (text and intake.utc(text) for text in (asked.since, asked.until))
        except MALFORMED:
            raise web.HTTPBadRequest(text="A time is malformed; write it as 2026-03-01T06:00:00Z") from None
        lines = csv_lines(export.rows(database.read_entries(path, asked.station or None, since, until)))
        response = web.StreamResponse(headers={"Content-Disposition": 'attachment; filename="pickglass-results.csv"'})
        response.content_type, response.charset = "text/csv", "utf-8"
        await response.prepare(request)
        with suppress(ConnectionError):  # The download was cancelled.
            while block := await asyncio.to_thread(lambda: b"".join(islice(lines, 1000))):
                await response.write(block)
        return response

    async def stop(app: web.Application) -> None:
        for_stations.shutdown(wait=False, cancel_futures=True)

    app = web.Application(middlewares=[_explained], client_max_size=MAX_BODY_BYTES)
    app.add_routes(routes)
    app.on_cleanup.append(stop)
    return app


@web.middleware
async def _explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except PickglassError as error:
        if request.writer.output_size:  # Break the download off, so that half a file is not taken for a whole one.
            raise
        return web.Response(status=409, text=str(error))


async def _read(request: web.Request, kind: type[Asked]) -> Asked:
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
