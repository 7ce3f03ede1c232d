"""`pickglass dashboard`."""

import signal
import threading
from pathlib import Path
from typing import Any

import click

from pickglass.cli.options.broker import broker_options
from pickglass.dashboard import picture_store
from pickglass.dashboard.server import QUOTA_MB, ServerSettings, serving
from pickglass.history.database import default_folder
from pickglass.mqtt.connection import BrokerSettings, read_password
from pickglass.mqtt.signing import read_secret_key

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True})
@broker_options
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="0 takes any free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. Off loopback it needs a login.")
@click.option("--login-file", type=_FILE, help="A file that holds the password for the pages.")
@click.option("--key", type=_FILE, help="A .key file from `pickglass keygen`: the pages may then change models.")
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this certificate.")
@click.option("--tls-key", type=_FILE, help="The key of that certificate.")
@click.option("--allow-http", is_flag=True, help="Serve other machines without TLS.")
@click.option("--server-name", "server_names", multiple=True, help="A DNS name under which it is reached.")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the history and the reviewed pictures.  [default: ~/.local/share/pickglass/HOST-PORT]",
)
@click.option(
    "--history-mb", type=click.IntRange(1, 10**9), default=QUOTA_MB, help="The oldest results go beyond this."
)
@click.option(
    "--pictures-mb",
    type=click.IntRange(0, 10**9),
    default=picture_store.QUOTA_MB,
    help="For copies of the pictures that wait for review. 0: none.",
)
def dashboard(
    broker: BrokerSettings,
    login_file: Path | None,
    key: Path | None,
    state_dir: Path | None,
    history_mb: int,
    **settings: Any,
) -> None:
    """Watch a broker's stations in a browser, review their verdicts, teach them, and export their results."""
    folder = state_dir or default_folder(broker)
    password = read_password(login_file) if login_file else None
    secret_key = read_secret_key(key) if key else None
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())
    with serving(
        broker, folder, ServerSettings(password=password, secret_key=secret_key, **settings), history_mb
    ) as url:
        click.echo(url)
        click.echo(f"History and reviewed pictures are in {folder}. Ctrl-C stops the dashboard.", err=True)
        stop.wait()
