"""The addresses of the review screen."""

import asyncio
from typing import Annotated

import msgspec
from aiohttp import web

from pickglass.dashboard.services import Services
from pickglass.dashboard.web.requests import json_response, read_parameters
from pickglass.mqtt.messages import MAX_VIEWS, Text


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


def add_routes(app: web.Application, services: Services) -> None:
    """Other screens show kept pictures from /api/picture too."""
    pictures, reviews, routes = services.pictures, services.reviews, web.RouteTableDef()

    @routes.get("/api/picture")
    async def picture(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, ResultQuery)
        result = (await asyncio.to_thread(reviews.find, parameters.id)).result
        content = await services.asking(pictures.read, result, parameters.view, preview=not parameters.original)
        return web.Response(body=content, content_type="image/png" if parameters.original else "image/jpeg")

    @routes.get("/api/case")
    async def review_item(request: web.Request) -> web.Response:
        return json_response(
            await asyncio.to_thread(reviews.find_item, (await read_parameters(request, ResultQuery)).id)
        )

    @routes.post("/api/next")
    async def next_item(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, NextItemQuery)
        return json_response(
            await services.asking(reviews.next_item, parameters.station, parameters.passes, parameters.skipped)
        )

    @routes.get("/api/waiting")
    async def waiting(request: web.Request) -> web.Response:
        parameters = await read_parameters(request, NextItemQuery)
        return json_response(await asyncio.to_thread(reviews.backlog, parameters.station, parameters.passes))

    @routes.post("/api/reviews")
    async def decide(request: web.Request) -> web.Response:
        body = await read_parameters(request, ReviewBody)
        return json_response(await services.asking(reviews.decide, body.id, body.label, body.by, body.replaces))

    @routes.post("/api/withdraw")
    async def withdraw(request: web.Request) -> web.Response:
        body = await read_parameters(request, WithdrawalBody)
        return json_response(await services.asking(reviews.withdraw, body.id, body.by, body.replaces))

    app.add_routes(routes)
