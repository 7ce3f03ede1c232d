"""The addresses of the overview and of a station's page."""

import asyncio
from typing import Annotated

import msgspec
from aiohttp import web

from pickglass.dashboard.services import Services
from pickglass.dashboard.web import detail
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.mqtt.messages import Text


class StationQuery(msgspec.Struct):
    """A station, and how many of its latest results to cover."""

    station: Text
    last: Annotated[int, msgspec.Meta(ge=1, le=detail.MAX_WINDOW)] = 200


class SnapshotQuery(msgspec.Struct):
    """A station's snapshot: the newest, or the one that its tile names."""

    station: Text
    n: int | None = None


def add_routes(app: web.Application, services: Services) -> None:
    """Every screen reads /api/fleet."""
    monitor, path, routes = services.monitor, services.history.path, web.RouteTableDef()

    @routes.get("/api/fleet")
    async def overview(request: web.Request) -> web.Response:
        local = services.local and services.local.state()
        state = {
            "connected": monitor.connected,
            "problems": [*monitor.problems.values(), *([local.problem] if local and local.problem else [])],
            "skipped": monitor.skipped,
            "setup": local and local.stage,
        }
        return json_response(state | {"login": services.has_login, "stations": monitor.tiles()})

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

    app.add_routes(routes)
