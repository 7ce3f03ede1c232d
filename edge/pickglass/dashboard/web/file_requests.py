"""Reading a request whose body is a file, and whose parameters are in its address."""

import msgspec
from aiohttp import web

from pickglass.dashboard.web.requests import Parameters
from pickglass.errors import PickglassError


def read_query(request: web.Request, kind: type[Parameters]) -> Parameters:
    """From the query, whatever the method."""
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=f"The request is malformed: {error}") from None


async def read_file(request: web.Request, most_bytes: int, too_large: PickglassError) -> bytes:
    """The body. One that is too large is refused before it is read."""
    if request.content_type != "application/octet-stream":  # which no other site's form can send
        raise web.HTTPUnsupportedMediaType(text="Send application/octet-stream")
    if (request.content_length or 0) > most_bytes:
        raise too_large
    return await request.clone(client_max_size=most_bytes + 1).read()
