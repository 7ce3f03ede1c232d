"""`pickglass trigger`."""

import logging
from typing import Any

import click
import msgspec

from pickglass.cli.options.broker import broker_options
from pickglass.cli.remote.stations import on_each_station
from pickglass.cli.terminal import plain
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import (
    MAX_VIEWS,
    Context,
    ContextRequest,
    ContextResponse,
    Result,
    TriggerResponse,
)
from pickglass.mqtt.remote_station import trigger_request

log = logging.getLogger(__name__)


@click.command()
@click.option(
    "--station", required=True, metavar="ID", envvar="PICKGLASS_STATION", help="A name, or a pattern as 'line-*'."
)
@click.option("--lot")
@click.option("--roll")
@click.option("--article", help="Chooses its model. If the station holds none for it, the result is invalid.")
@click.option("--specimen")
@click.option("--rubs", type=click.IntRange(0, 10**9), help="The specimen's rub count.")
@click.option("--context", "pairs", multiple=True, metavar="KEY=VALUE", help="Any other particular; may be repeated.")
@click.option(
    "--set", "set_once", is_flag=True, help="Inspect nothing: set these for all later results. '' removes one."
)
@click.option("--views", type=click.IntRange(1, MAX_VIEWS), help="Frames to judge together.")
@click.option(
    "--picture",
    "pictures",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help='What to judge, for a camera of kind "push". Repeat it for several views.',
)
@click.option("--transaction", help="A name for this trigger: sent again, it acts once.")
@click.option(
    "--timeout", type=click.FloatRange(0, 3600, min_open=True), default=30, show_default=True, help="Seconds."
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole result.")
@broker_options
def trigger(
    broker: BrokerSettings,
    station: str,
    pairs: tuple[str, ...],
    set_once: bool,
    views: int | None,
    pictures: tuple[str, ...],
    transaction: str | None,
    timeout: float,
    as_json: bool,
    **named: Any,
) -> None:
    """Ask a station for one inspection, and print its result."""
    context: Context = dict(map(_pair, pairs)) | {key: value for key, value in named.items() if value is not None}
    try:
        msgspec.json.encode([context, transaction])
    except UnicodeError as error:
        raise click.UsageError("a name is not UTF-8 text; check the terminal's encoding") from error
    if set_once and pictures:
        raise click.UsageError("--set inspects nothing; leave out --set or --picture")

    def ask(client: StationClient, name: str) -> list[str]:
        if set_once:
            setting = ContextRequest(transaction=transaction, context=context)
            answer = client.call(name, "context", setting, ContextResponse)
            for warning in answer.warnings:
                log.warning("%s: %s", name, plain(warning))
            standing = answer.context
            if as_json:
                return [msgspec.json.encode({"station": name, "context": standing} if several else standing).decode()]
            return [plain(_particulars(standing)) or "nothing is set"]
        request = trigger_request(pictures, context, views, transaction, timeout)
        result = client.call(name, "trigger", request, TriggerResponse).result
        return [msgspec.json.encode(result).decode() if as_json else plain(_line(result))]

    if several := topics.is_pattern(station):
        on_each_station(broker, [station], timeout, ask, as_json=as_json)
    else:
        with StationClient(broker, timeout) as client:
            click.echo(ask(client, station)[0])


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise click.BadParameter(f"write {text!r} as KEY=VALUE", param_hint="--context")
    return key.strip(), value


def _particulars(context: Context) -> str:
    return "  ".join(f"{key}={value}" for key, value in context.items())


def _line(result: Result) -> str:
    grade = None if result.grade is None else f"grade {result.grade:g}"
    parts = (f"#{result.seq}", result.verdict, grade, result.label, _particulars(result.context), result.reason)
    return "  ".join(filter(None, parts))
