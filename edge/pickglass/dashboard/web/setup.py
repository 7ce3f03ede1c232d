"""The addresses of the first set-up screen."""

from aiohttp import web

from pickglass.dashboard.services import Services


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/setup."""
