"""Starting and stopping the whole dashboard."""

import asyncio
import ipaddress
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from aiohttp import web
from msgspec import Struct

from pickglass.dashboard import picture_store
from pickglass.dashboard.backfill import backfill
from pickglass.dashboard.deployment import Deployment
from pickglass.dashboard.local_station import LocalStation
from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_cache import PictureCache
from pickglass.dashboard.review import ReviewQueue
from pickglass.dashboard.services import Services
from pickglass.dashboard.teaching.data_sets import DataSets
from pickglass.dashboard.web.guard import protect
from pickglass.dashboard.web.login import SHORTEST_PASSWORD, Login
from pickglass.dashboard.web.routes import application
from pickglass.errors import PickglassError
from pickglass.history.recorder import HistoryWriter
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings

QUOTA_MB = 4000
STATION_CALLS = 8  # that may wait for an answer at once


class ServerSettings(Struct, frozen=True, kw_only=True):
    """Where the pages are served, and to whom."""

    host: str = "127.0.0.1"
    port: int = 0  # 0: any free one
    password: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allow_http: bool = False
    server_names: tuple[str, ...] = ()
    pictures_mb: float = picture_store.QUOTA_MB  # for copies of the pictures that wait for review
    secret_key: bytes | None = None  # with it, whoever may use the pages may change the stations' models


@contextmanager
def serving(
    broker: BrokerSettings,
    folder: Path,
    settings: ServerSettings | None = None,
    quota_mb: float = QUOTA_MB,
    local: LocalStation | None = None,
) -> Iterator[str]:
    """Runs the dashboard in the background, with its history in `folder`, and gives its URL.

    `with serving(BrokerSettings(url=...), folder) as url` listens on loopback, on a free port.
    """
    settings = settings or ServerSettings()
    with ExitStack() as running:
        tls = _tls(settings)
        listener = running.enter_context(_listen(settings))
        recorder = HistoryWriter(folder, round(quota_mb * 1e6))
        running.callback(recorder.close)
        monitor, client, stopping = (
            StationMonitor(broker, recorder),
            StationClient(broker, timeout=5),
            threading.Event(),
        )
        monitor.start()
        running.callback(monitor.stop)
        client.start()
        running.callback(client.close)
        threading.Thread(target=backfill, args=(monitor, recorder, client, stopping), name="gaps", daemon=True).start()
        running.callback(stopping.set)

        pictures = PictureCache(monitor, client, picture_store.PictureStore(folder, settings.pictures_mb))
        login = None if settings.password is None else Login(settings.password, folder / "sessions.json")
        reviews = ReviewQueue(monitor, recorder, pictures, client)
        threading.Thread(target=reviews.work_until, args=(stopping,), name="reviews", daemon=True).start()
        pool = ThreadPoolExecutor(STATION_CALLS)
        running.callback(pool.shutdown, wait=False, cancel_futures=True)
        services = Services(
            folder=folder,
            monitor=monitor,
            history=recorder,
            pictures=pictures,
            reviews=reviews,
            client=client,
            station_pool=pool,
            secret_key=settings.secret_key,
            has_login=login is not None,
            deployment=Deployment(monitor, client, settings.secret_key),
            data_sets=DataSets(folder / "datasets"),
            local=local,
        )
        app = application(services)
        protect(app, _names(settings), login)
        running.enter_context(_in_background(app, listener, tls))

        address, port = listener.getsockname()[:2]
        host = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        yield f"{'https' if tls else 'http'}://{host}:{port}/"


def _listen(settings: ServerSettings) -> socket.socket:
    try:
        family, *_, address = min(
            socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        )  # IPv4 first
    except (OSError, UnicodeError):
        raise PickglassError(f"{settings.host!r} is not an address", "give --host one of this machine's") from None
    _check_access(settings, exposed=not ipaddress.ip_address(address[0]).is_loopback)
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = f"cannot listen on {settings.host}:{settings.port}: {os.strerror(error.errno or 0)}"
        raise PickglassError(cause, "choose another --port or --host") from error


def _check_access(settings: ServerSettings, exposed: bool) -> None:
    if settings.password is None and (exposed or settings.server_names):
        cause = "other machines could reach the dashboard, so it needs a login"
        raise PickglassError(cause, "put a password in a file, and name that with --login-file")
    if settings.password is not None and len(settings.password) < SHORTEST_PASSWORD:
        raise PickglassError("the login password is too short", f"use at least {SHORTEST_PASSWORD} characters")
    if exposed and not (settings.tls_cert or settings.allow_http):
        cause = "the login password would cross the network in clear"
        raise PickglassError(cause, "give --tls-cert and --tls-key or, on a network that you trust, --allow-http")


def _names(settings: ServerSettings) -> set[str]:
    own = socket.gethostname()
    names = [settings.host, own, f"{own}.local", *settings.server_names] if settings.password else []
    return {"localhost", *(name.lower() for name in names)}


def _tls(settings: ServerSettings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        if settings.tls_key:
            raise PickglassError("there is a --tls-key, but no certificate", "give --tls-cert too")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")  # never prompt
    except OSError as error:
        cause = f"cannot load the certificate {settings.tls_cert}: {error.strerror}"
        raise PickglassError(cause, "give --tls-cert and --tls-key PEM files, without a passphrase") from error
    return context


@contextmanager
def _in_background(app: web.Application, listener: socket.socket, tls: ssl.SSLContext | None) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="web", daemon=True)
    thread.start()
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listener, ssl_context=tls).start(), loop).result()
        yield
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
