"""Reading a request's parameters, and answering in JSON."""

from typing import TypeVar

import msgspec
from aiohttp import web

from pickglass.mqtt.messages import MALFORMED

Parameters = TypeVar("Parameters", bound=msgspec.Struct)


async def read_parameters(request: web.Request, kind: type[Parameters]) -> Parameters:
    """From the query or, for a POST, from JSON, which no other site's form can send."""
    try:
        if request.method != "POST":
            return msgspec.convert(dict(request.query), kind, strict=False)
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send application/json")
        return msgspec.json.decode(await request.read(), type=kind)
    except MALFORMED as error:
        raise web.HTTPBadRequest(text=f"The request is malformed: {error}") from None


def json_response(value: object) -> web.Response:
    """Anything that msgspec encodes."""
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
