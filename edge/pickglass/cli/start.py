"""`pickglass start`. The dashboard is imported late, so that the station's process does without it."""

import logging
import signal
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import click
from msgspec import structs

from pickglass.cli.browser import open_in_browser
from pickglass.cli.local.run import run_station
from pickglass.errors import PickglassError
from pickglass.mqtt.connection import BrokerSettings, endpoint
from pickglass.standalone.home import Home, default_home, public_key_file
from pickglass.standalone.supervisor import Supervisor, end_with_parent
from pickglass.station.config.settings import StationFile, read_station_file

PAGE_PORT, BROKER_PORT = 8080, 1883
POLL_S = 0.1

log = logging.getLogger(__name__)

_PORT = click.IntRange(0, 65535)


@click.command()
@click.argument("station_file", metavar="[STATION.toml]", required=False, type=click.Path(path_type=Path))
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the key, the history and the pictures.  [default: ~/.local/share/pickglass/start]",
)
@click.option("--port", type=_PORT, help=f"The dashboard's.  [default: {PAGE_PORT}, or else any free one]")
@click.option("--broker-port", type=_PORT, help=f"[default: {BROKER_PORT}, or else any free one]")
@click.option("--no-browser", is_flag=True, help="Do not open the dashboard.")
@click.option("--station-on", metavar="URL", hidden=True, help="Be the station's process, on that broker.")
def start(
    station_file: Path | None,
    state_dir: Path | None,
    port: int | None,
    broker_port: int | None,
    no_browser: bool,
    station_on: str | None,
) -> None:
    """Run a broker, a station and the dashboard on this machine, until SIGTERM or Ctrl-C.

    Without a station file, the dashboard offers the cameras that it finds, or takes photographs.
    """
    if station_on and station_file and state_dir:
        _be_the_station(station_file, state_dir, station_on)
        return
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
            signal.signal(number, lambda *_: stop.set())
    settings = read_station_file(station_file) if station_file else None
    folder = (state_dir or default_home(settings.station if settings else None)).absolute()
    with ExitStack() as running:
        home = running.enter_context(closing(Home(folder)))
        url, broker, supervisor = _start_all(running, home, station_file and station_file.absolute(), port, broker_port)
        if settings and settings.mqtt.url not in (broker.url, f"mqtt://127.0.0.1:{BROKER_PORT}"):
            log.info("The station reports to this broker, and not to %s as under `run`.", endpoint(settings.mqtt))
        while settings and not (supervisor.has_run or stop.wait(POLL_S)):
            supervisor.poll()
            if supervisor.problem:
                cause, _, remedy = supervisor.problem.partition("; ")
                raise PickglassError(cause, remedy or "see `pickglass doctor`")
        home.announce(url)
        click.echo(url)
        log.info("Open that address. Broker: %s   State: %s   Ctrl-C stops it.", broker.url, folder)
        if not no_browser:
            open_in_browser(url)
        while not stop.wait(POLL_S):
            supervisor.poll()


def _start_all(
    running: ExitStack, home: Home, own_file: Path | None, port: int | None, broker_port: int | None
) -> tuple[str, BrokerSettings, Supervisor]:
    """The station is the first to stop, so that its last results reach the history."""
    from pickglass.dashboard.server import ServerSettings, serving
    from pickglass.standalone.choice import STATION_FILE, ChosenStation
    from pickglass.standalone.embedded_broker import embedded_broker

    key = home.secret_key()
    broker = running.enter_context(embedded_broker(_port(broker_port, BROKER_PORT)))
    command = [sys.executable, "-m", "pickglass", "start", str(own_file or home.folder / STATION_FILE)]
    supervisor = Supervisor([*command, "--state-dir", str(home.folder), "--station-on", broker.url])
    local = ChosenStation(home.folder, own_file, supervisor)
    server = ServerSettings(port=_port(port, PAGE_PORT), secret_key=key)
    url = running.enter_context(serving(broker, home.folder / "dashboard", server, local=local))
    running.enter_context(closing(supervisor))
    return url, broker, supervisor


def _port(given: int | None, usual: int) -> int:
    from pickglass.standalone.embedded_broker import free_port

    try:
        return free_port(usual) if given is None else given
    except OSError:
        log.info("Port %d is in use, so another is taken.", usual)
        return 0


def _be_the_station(station_file: Path, home: Path, url: str) -> None:
    def adjust(settings: StationFile) -> StationFile:
        keys = (*settings.updates.trusted_keys, public_key_file(home))
        updates = structs.replace(settings.updates, trusted_keys=keys)
        return structs.replace(settings, mqtt=BrokerSettings(url=url, version="3.1.1"), updates=updates)

    end_with_parent()
    run_station(station_file, adjust)
