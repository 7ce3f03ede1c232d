"""`pickglass status`."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

import click
import msgspec
from paho.mqtt.client import MQTTMessage

from pickglass.cli.options.broker import broker_options
from pickglass.cli.remote.stations import MultiStationCommand
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.finding import SEVERITY
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import MALFORMED, Status, Totals
from pickglass.wording import count

log = logging.getLogger(__name__)


class StationSummary(msgspec.Struct):
    """What was heard of one station, under the keys of --json."""

    station: str
    available: str = "unknown"
    heard: bool = False  # it spoke while we listened; a retained `online` may outlive its station
    status: Status | None = None


@click.command(cls=MultiStationCommand)
@broker_options
@click.option("--station", "wanted", metavar="ID...", multiple=True, help="Only these names, or patterns as 'line-*'.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a station.")
@click.option("--wait", type=click.FloatRange(1, 3600), default=5.0, help="Seconds until a station counts as silent.")
def status(broker: BrokerSettings, wanted: Sequence[str], as_json: bool, wait: float) -> None:
    """List a broker's stations, with their state, model, backlog, stops and alarms."""
    stations = _listen(broker, wanted or ["*"], wait)
    if absent := [word for word in wanted if not topics.matching(word, stations)]:
        raise PickglassError(f"no station matches {absent[0][:80]!r}", "leave out --station to list them all")
    if not stations:
        log.info("No station has reported to this broker, or this account may not read their topics.")
    for _, summary in sorted(stations.items()):
        if summary.available == "online" and not summary.heard:
            summary.available = "silent"
        click.echo(msgspec.json.encode(summary) if as_json else "\n  ".join(map(plain, _lines(summary))))


def _listen(broker: BrokerSettings, wanted: Sequence[str], wait: float) -> dict[str, StationSummary]:
    stations: dict[str, StationSummary] = {}
    inbox = SimpleQueue[MQTTMessage]()
    with StationClient(broker) as client:
        for leaf in topics.AVAILABLE, topics.STATUS:
            client.subscribe(topics.topic(topics.ANY, leaf), inbox.put)
        start = time.monotonic()

        def is_settled() -> bool:
            awaited = any(summary.available == "online" and not summary.heard for summary in stations.values())
            return time.monotonic() > start + (wait if awaited else 1)

        while not is_settled():
            with suppress(Empty, *MALFORMED):
                message = inbox.get(timeout=0.05)
                address = topics.parse(message.topic)
                if address and message.payload and any(topics.matching(word, [address.station]) for word in wanted):
                    summary = stations.setdefault(address.station, StationSummary(address.station))
                    summary.heard |= not message.retain
                    if address.leaf == topics.AVAILABLE:
                        summary.available = message.payload[:20].decode()
                    else:
                        summary.status = msgspec.json.decode(message.payload, type=Status)
    return stations


def _lines(summary: StationSummary) -> list[str]:
    last = summary.status
    if last is None:
        return [f"{summary.station}  {summary.available}"]
    state = f"{last.state}  {last.rate:g}/s" if summary.available == "online" else f"last heard {last.time}"
    model = f"{last.task} {last.model_name} {last.model[:12]}"
    line = f"{summary.station}  {summary.available}  {state}  seq {last.seq}  backlog {last.backlog}  {model}"
    totals = [_in_words(each) for each in (last.totals, last.lot_totals) if each]
    stops = [f"STOP {stop.number} since {stop.time}: {stop.message}" for stop in last.stops]
    if stops:
        stops.append(f"to release the machine: pickglass acknowledge --station {summary.station}")
    return [line, *stops, *totals, *(f"alarm {alarm.name}: {alarm.message}" for alarm in last.alarms)]


def _in_words(totals: Totals) -> str:
    verdicts = ", ".join(
        f"{totals.verdicts[verdict]:,} {verdict}" for verdict in SEVERITY if verdict in totals.verdicts
    )
    lot = "" if totals.lot is None else f"lot {totals.lot}: "
    return f"{lot}{count(totals.parts, 'part')} since {totals.since} ({verdicts})"
