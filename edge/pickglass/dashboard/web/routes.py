"""Puts the page and every screen's addresses together. Whatever waits for a disk or a station runs in a thread."""

from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from pickglass.dashboard.page_words import in_page_words
from pickglass.dashboard.services import Services
from pickglass.dashboard.web import bench, deployment, export, metrics, review, rolls, setup, stations, teach, tune
from pickglass.errors import PickglassError

PAGE = Path(__file__).with_name("page")
MAX_BODY_BYTES = 256 << 10
SCREENS = (bench, deployment, export, metrics, review, rolls, setup, stations, teach, tune)


def application(services: Services) -> web.Application:
    """It is not yet guarded."""

    async def page(request: web.Request) -> web.StreamResponse:
        is_login = services.has_login and request.path == "/login"
        return web.FileResponse(PAGE / ("login.html" if is_login else "index.html"))

    app = web.Application(middlewares=[_errors_as_text], client_max_size=MAX_BODY_BYTES)
    app.add_routes([web.static("/page", PAGE, name="page"), web.get("/", page), web.get("/login", page)])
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
        return web.Response(status=409, text=in_page_words(str(error)))
