"""The addresses of the set-up screen: the choice of a camera, and a first picture with its verdict."""

import asyncio
from typing import Annotated

import msgspec
from aiohttp import web

from pickglass.dashboard.local_station import LocalStation, Pace
from pickglass.dashboard.services import Services
from pickglass.dashboard.web.requests import json_response, read_file, read_parameters, read_query
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import (
    MAX_PUSHED_BYTES,
    PUSHED_TOO_MUCH,
    Count,
    Result,
    Text,
    TriggerRequest,
    TriggerResponse,
)

JUDGING_S = 60.0  # for a large picture on a small computer
REMEMBERED = 100  # results whose pictures the screen may ask for


class SearchBody(msgspec.Struct):
    """Whether to ask the network for industrial cameras too."""

    industrial: bool = False


class ChoiceBody(msgspec.Struct):
    """An offer by its id, and the revision of the set-up that the person saw."""

    camera: Annotated[str, msgspec.Meta(max_length=1000)]
    revision: Count
    pace: Pace = "request"


class JudgeQuery(msgspec.Struct):
    """The station, and the file's name."""

    station: Text
    name: Text | None = None


class PreviewQuery(msgspec.Struct):
    """A result of this screen."""

    id: Text


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/setup."""
    routes, searching = web.RouteTableDef(), asyncio.Lock()
    results: dict[str, Result] = {}

    def local() -> LocalStation:
        if services.local is None:
            raise PickglassError("this dashboard runs no station of its own", "use `pickglass start` for that")
        return services.local

    @routes.get("/api/setup")
    async def state(request: web.Request) -> web.Response:
        return json_response({"local": services.local and services.local.state(), "most_bytes": MAX_PUSHED_BYTES})

    @routes.post("/api/setup/search")
    async def search(request: web.Request) -> web.Response:
        body = await read_parameters(request, SearchBody)
        async with searching:
            offers, problems = await asyncio.to_thread(local().search, body.industrial)
        return json_response({"offers": offers, "problems": problems})

    @routes.post("/api/setup/choose")
    async def choose(request: web.Request) -> web.Response:
        body = await read_parameters(request, ChoiceBody)
        await asyncio.to_thread(local().choose, body.camera, body.pace, body.revision)
        return json_response(local().state())

    @routes.post("/api/setup/judge")
    async def judge(request: web.Request) -> web.Response:
        """The body is a picture's file, or empty for a station that has a camera."""
        query = read_query(request, JudgeQuery)
        trigger = TriggerRequest(
            timeout_ms=1000 * JUDGING_S,
            picture=await read_file(request, MAX_PUSHED_BYTES, PickglassError(*PUSHED_TOO_MUCH)) or None,
            picture_name=query.name,
            keep=True,
        )
        if query.station not in services.monitor.live_statuses():
            raise PickglassError(f"{query.station} is not running", "wait until it is, and try again")
        call = services.asking(services.client.call, query.station, "trigger", trigger, TriggerResponse, JUDGING_S)
        result = (await call).result
        results[result.id] = result
        if len(results) > REMEMBERED:
            del results[next(iter(results))]
        return json_response(result)

    @routes.get("/api/setup/preview")
    async def preview(request: web.Request) -> web.Response:
        if (result := results.get((await read_parameters(request, PreviewQuery)).id)) is None:
            raise web.HTTPNotFound(text="That picture is no longer on this screen; see the station's page")
        content = await services.asking(services.pictures.read, result, preview=True)
        return web.Response(body=content, content_type="image/jpeg")

    app.add_routes(routes)
