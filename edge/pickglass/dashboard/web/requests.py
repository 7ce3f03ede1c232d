"""Reading a request's parameters or its file, and answering in JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from aiohttp import web

from pickglass.errors import PickglassError
from pickglass.mqtt.messages import MALFORMED

Parameters = TypeVar("Parameters", bound=msgspec.Struct)


async def read_parameters(request: web.Request, kind: type[Parameters]) -> Parameters:
    """From the query or, for a POST, from JSON, which no other site's form can send."""
    if request.method != "POST":
        return read_query(request, kind)
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="Send application/json")
    with refusing_malformed():
        return msgspec.json.decode(await request.read(), type=kind)


def read_query(request: web.Request, kind: type[Parameters]) -> Parameters:
    """From the query, whatever the method."""
    with refusing_malformed():
        return msgspec.convert(dict(request.query), kind, strict=False)


async def read_file(request: web.Request, most_bytes: int, too_large: PickglassError) -> bytes:
    """The body. One that is too large is refused before it is read."""
    if request.content_type != "application/octet-stream":  # which no other site's form can send
        raise web.HTTPUnsupportedMediaType(text="Send application/octet-stream")
    if (request.content_length or 0) > most_bytes:
        raise too_large
    return await request.clone(client_max_size=most_bytes + 1).read()


@contextmanager
def refusing_malformed() -> Iterator[None]:
    """Answers 400 for what cannot be decoded."""
    try:
        yield
    except MALFORMED as error:
        raise web.HTTPBadRequest(text=f"The request is malformed: {error}") from None


def json_response(value: object) -> web.Response:
    """Anything that msgspec encodes."""
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
