"""The addresses that the page uses. Whatever waits for a disk or a station runs in a thread."""

import asyncio
from pathlib import Path
from typing import Annotated

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pickglass.dashboard.services import Services
from pickglass.dashboard.web import bench, detail, export, rolls, setup, teach, tune
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import MAX_VIEWS, Text

PAGE = Path(__file__).with_name("page")
MAX_BODY_BYTES = 256 << 10
SCREENS = (bench, export, rolls, setup, teach, tune)


class StationQuery(msgspec.Struct):
    """A station, and how many of its latest results to cover."""

    station: Text
    last: Annotated[int, msgspec.Meta(ge=1, le=detail.MAX_WINDOW)] = 200


class SnapshotQuery(msgspec.Struct):
    """A station's snapshot: the newest, or the one that its tile names."""

    station: Text
    n: int | None = None


class ResultQuery(msgspec.Struct):
    """A result by its key; `original` asks for the lossless picture."""

    id: Text
    original: bool = False
    view: Annotated[int, msgspec.Meta(ge=0, lt=MAX_VIEWS)] = 0


class NextItemQuery(msgspec.Struct):
    """Which results to offer for review."""

    station: Text | None = None
    passes: bool = False
    skipped: list[Text] = []


class WithdrawalBody(msgspec.Struct, kw_only=True):
    """`replaces` is the time of the review that the person has seen on this result, if there is one."""

    id: Text
    by: Text = ""
    replaces: Text | None = None


class ReviewBody(WithdrawalBody, kw_only=True):
    """A reviewer's label; None says that the picture cannot be judged."""

    label: Text | None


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
        local = services.local and services.local.state()
        state = {
            "connected": monitor.connected,
            "problems": [*monitor.problems.values(), *([local.problem] if local and local.problem else [])],
            "skipped": monitor.skipped,
            "setup": local and local.stage,
        }
        return json_response(state | {"login": has_login, "stations": monitor.tiles()})

    @routes.get("/api/station")
    async def station(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, StationQuery)
        state = monitor.station(parameters.station)
        shown = await asyncio.to_thread(detail.detail, path, state, parameters.last)
        return json_response(shown | {"hidden": state.hidden, "tile": monitor.tile(state.name)})

    @routes.get("/api/stations")
    async def stations(request: web.Request) -> web.Response:
        return json_response(monitor.names())

    @routes.post("/api/hide")
    async def hide(request: web.Request) -> web.Response:
        await asyncio.to_thread(monitor.hide, (await read_parameters(request, StationQuery)).station)
        return json_response(None)

    @routes.get("/api/snapshot")
    async def snapshot(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, SnapshotQuery)
        content = monitor.station(parameters.station).snapshot(parameters.n)
        return web.Response(body=content, content_type="image/jpeg") if content else web.Response(status=404)

    @routes.get("/api/picture")
    async def picture(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, ResultQuery)
        result = (await asyncio.to_thread(reviews.find, parameters.id)).result
        work = station_pool.submit(pictures.read, result, parameters.view, preview=not parameters.original)
        content = await asyncio.wrap_future(work)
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

    @routes.get("/api/waiting")
    async def waiting(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, NextItemQuery)
        return json_response(await asyncio.to_thread(reviews.backlog, parameters.station, parameters.passes))

    @routes.post("/api/reviews")
    async def decide(request: web.Request) -> web.Response:
        body = await read_parameters(request, ReviewBody)
        work = station_pool.submit(reviews.decide, body.id, body.label, body.by, body.replaces)
        return json_response(await asyncio.wrap_future(work))

    @routes.post("/api/withdraw")
    async def withdraw(request: web.Request) -> web.Response:
        body = await read_parameters(request, WithdrawalBody)
        work = station_pool.submit(reviews.withdraw, body.id, body.by, body.replaces)
        return json_response(await asyncio.wrap_future(work))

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
