"""`pickglass acknowledge`."""

import getpass
from contextlib import suppress
from queue import Empty, SimpleQueue

import click
import msgspec
from paho.mqtt.client import MQTTMessage

from pickglass.cli.options.broker import broker_options
from pickglass.cli.terminal import plain
from pickglass.io.pictures import shown
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import MALFORMED, AcknowledgeRequest, Response, Status, Stop

STATUS_WAIT_S = 2.0  # for the retained status
MOST_NAME = 256  # characters


@click.command()
@click.option("--station", required=True, metavar="ID", envvar="PICKGLASS_STATION")
@click.option("--number", type=click.IntRange(1, 2**53), help="Release the stops up to this one.  [default: all]")
@click.option("--by", metavar="NAME", help="Who acknowledges, for the journal.  [default: your login name]")
@broker_options
def acknowledge(broker: BrokerSettings, station: str, number: int | None, by: str | None) -> None:
    """Release the stops that hold a machine, and print them."""
    if topics.is_pattern(station):
        raise click.BadParameter("machines are released one at a time; give a station's name", param_hint="--station")
    by = shown(_login_name() if by is None else by)
    if len(by) > MOST_NAME:
        raise click.BadParameter(f"give at most {MOST_NAME} characters", param_hint="--by")
    with StationClient(broker) as client:
        held = _held(client, topics.checked_name(station))
        if number is None and held is not None:  # a stop that comes meanwhile is not released unseen
            number = held[-1].number if held else 0
        client.call(station, "acknowledge", AcknowledgeRequest(number=number, by=by), Response)
    if not held:
        click.echo("Acknowledged." if held is None else f"No stop holds {station}.")
    for stop in held or ():
        state = "released" if stop.number <= (number or 0) else "still held by"
        click.echo(plain(f"{state} stop {stop.number}: {stop.message}"))


def _login_name() -> str:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return ""


def _held(client: StationClient, station: str) -> list[Stop] | None:
    """None if this account may not read the status."""
    inbox = SimpleQueue[MQTTMessage]()
    client.subscribe(topics.topic(station, topics.STATUS), inbox.put)
    with suppress(Empty, *MALFORMED):
        return msgspec.json.decode(inbox.get(timeout=STATUS_WAIT_S).payload, type=Status).stops
    return None
