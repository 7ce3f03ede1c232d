"""The addresses of the part of a page that changes a station's model."""

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from pickglass.dashboard.deployment import Order
from pickglass.dashboard.services import Services
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.mqtt.messages import Count, Text

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")


class _StationQuery(msgspec.Struct):
    station: Text


class _DifferenceQuery(_StationQuery):
    seq: Count


def add_routes(app: web.Application, services: Services) -> None:
    """A screen that offers a model of its own has an address for that, which calls `answer_order`."""

    async def models(request: web.Request) -> web.Response:
        station = (await read_parameters(request, _StationQuery)).station
        return json_response(await services.asking(services.deployment.models, station))

    async def change(request: web.Request) -> web.Response:
        return await answer_order(services, await read_parameters(request, Order))

    async def picture(request: web.Request) -> web.Response:
        query = await read_parameters(request, _DifferenceQuery)
        station = services.monitor.station(query.station).name
        return web.Response(
            body=await services.asking(services.client.picture, station, query.seq, preview=True),
            content_type="image/jpeg",
        )

    app.router.add_get("/api/deployment", models)
    app.router.add_post("/api/deployment", change)
    app.router.add_get("/api/deployment/picture", picture)
    if services.secret_key and not services.has_login:
        app.middlewares.append(_from_this_machine)


async def answer_order(services: Services, order: Order, content: bytes = b"", name: str = "") -> web.Response:
    """Carries out an order, with the model file and its name if the verb takes one."""
    return json_response(await services.asking(services.deployment.carry_out, order, content, name))


@web.middleware
async def _from_this_machine(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Without a login the dashboard listens on loopback alone, but a proxy could still bring others to its key."""
    if request.method == "POST" and any(header in request.headers for header in _PROXY_HEADERS):
        raise web.HTTPForbidden(text="Behind a proxy, a dashboard with a key needs a login; start it with --login-file")
    return await handler(request)
