import logging
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

import click
import msgspec
from paho.mqtt.client import MQTTMessage

from pickglass.cli.options.broker import broker_options
from pickglass.cli.terminal import plain
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import MALFORMED, Status

log = logging.getLogger(__name__)


class Seen(msgspec.Struct):
    station: str
    available: str = "unknown"
    heard: bool = False  # it spoke while we listened; a retained `online` may outlive its station
    status: Status | None = None


@click.command()
@broker_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a station.")
@click.option("--wait", type=click.FloatRange(1, 3600), default=5.0, help="Seconds until a station counts as silent.")
def status(broker: BrokerSettings, as_json: bool, wait: float) -> None:
    """List a broker's stations, with their state, model, backlog and alarms."""
    stations = _listen(broker, wait)
    if not stations:
        log.info("No station has reported to this broker, or this account may not read their topics.")
    for _, seen in sorted(stations.items()):
        if seen.available == "online" and not seen.heard:
            seen.available = "silent"
        click.echo(msgspec.json.encode(seen) if as_json else "\n  ".join(map(plain, _lines(seen))))


def _listen(broker: BrokerSettings, wait: float) -> dict[str, Seen]:
    stations: dict[str, Seen] = {}
    inbox = SimpleQueue[MQTTMessage]()
    with StationClient(broker) as caller:
        for leaf in topics.AVAILABLE, topics.STATUS:
            caller.subscribe(topics.topic(topics.ANY, leaf), inbox.put)
        start = time.monotonic()

        def is_settled() -> bool:
            awaited = any(seen.available == "online" and not seen.heard for seen in stations.values())
            return time.monotonic() > start + (wait if awaited else 1)

        while not is_settled():
            with suppress(Empty, *MALFORMED):
                message = inbox.get(timeout=0.05)
                if (address := topics.parse(message.topic)) and message.payload:
                    seen = stations.setdefault(address.station, Seen(address.station))
                    seen.heard |= not message.retain
                    if address.leaf == topics.AVAILABLE:
                        seen.available = message.payload[:20].decode()
                    else:
                        seen.status = msgspec.json.decode(message.payload, type=Status)
    return stations


def _lines(seen: Seen) -> list[str]:
    last = seen.status
    if last is None:
        return [f"{seen.station}  {seen.available}"]
    state = f"{last.state}  {last.rate:g}/s" if seen.available == "online" else f"last heard {last.time}"
    model = f"{last.task} {last.model_name} {last.model[:12]}"
    line = f"{seen.station}  {seen.available}  {state}  seq {last.seq}  backlog {last.backlog}  {model}"
    return [line, *(f"alarm {alarm.name}: {alarm.message}" for alarm in last.alarms)]
