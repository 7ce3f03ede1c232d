"""The addresses of the tuning screen."""

import asyncio
from pathlib import PurePosixPath
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from pickglass.dashboard.deployment import Order
from pickglass.dashboard.services import Services
from pickglass.dashboard.tuning import MAX_PICTURES, TuningPreviews
from pickglass.dashboard.web.deployment import answer_order
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.io.pictures import jpeg_bytes
from pickglass.mqtt.messages import Sha256, Text
from pickglass.tasks.tuning import Tuned, Tuning

MAX_BODY_BYTES = 4 << 20  # with a mask
_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY = 320, 80
_SUFFIX = "-tuned"


class _StationQuery(Struct):
    station: Text


class _PictureQuery(Struct):
    id: Text


class _TuningBody(_StationQuery):
    model: Sha256
    tuning: Tuning


class _PreviewBody(_TuningBody):
    pictures: Annotated[list[Text], Meta(max_length=MAX_PICTURES)]


class _FileBody(_TuningBody):
    name: Text  # of the model that it is made from


class _SendBody(_FileBody):
    order: Order


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/tune."""
    previews, routes, one_at_a_time = TuningPreviews(services), web.RouteTableDef(), asyncio.Lock()

    async def tuned(body: _TuningBody) -> Tuned:
        tuner = await services.asking(previews.tuner, body.station, body.model)
        return await asyncio.to_thread(tuner.tuned, body.tuning)

    @routes.get("/api/tune")
    async def subject(request: web.Request) -> web.Response:
        return json_response(
            await services.asking(previews.subject, (await read_parameters(request, _StationQuery)).station)
        )

    @routes.get("/api/tune/picture")
    async def thumbnail(request: web.Request) -> web.Response:
        kept = await services.asking(previews.picture, (await read_parameters(request, _PictureQuery)).id)
        if kept is None:
            raise web.HTTPNotFound(text="That picture has made way for newer ones")
        content = await asyncio.to_thread(jpeg_bytes, kept.frames[0], _THUMBNAIL_SIDE, _THUMBNAIL_QUALITY)
        return web.Response(body=content, content_type="image/jpeg")

    @routes.post("/api/tune/preview")
    async def preview(request: web.Request) -> web.Response:
        body = await read_parameters(_roomy(request), _PreviewBody)
        model, pictures = await tuned(body), await services.asking(previews.pictures, body.pictures)
        async with one_at_a_time:  # so that the other pages keep a core
            return json_response(await asyncio.to_thread(previews.preview, model, pictures))

    @routes.post("/api/tune/file")
    async def file(request: web.Request) -> web.Response:
        body = await read_parameters(_roomy(request), _FileBody)
        return json_response({"name": _file_name(body.name), "content": (await tuned(body)).content})

    @routes.post("/api/tune/send")
    async def send(request: web.Request) -> web.Response:
        body = await read_parameters(_roomy(request), _SendBody)
        return await answer_order(services, body.order, (await tuned(body)).content, _file_name(body.name))

    app.add_routes(routes)


def _roomy(request: web.Request) -> web.Request:
    return request.clone(client_max_size=MAX_BODY_BYTES)


def _file_name(old: str) -> str:
    return f"{PurePosixPath(old).name.removesuffix('.npz').removesuffix(_SUFFIX)[:80] or 'model'}{_SUFFIX}.npz"
