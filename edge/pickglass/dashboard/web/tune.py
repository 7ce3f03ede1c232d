"""The addresses of the tuning screen."""

from aiohttp import web

from pickglass.dashboard.services import Services


def add_routes(app: web.Application, services: Services) -> None:
    """All are under /api/tune."""
