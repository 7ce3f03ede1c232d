"""The commands that list and change the models of stations."""

import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from pickglass.cli.options.broker import broker_options
from pickglass.cli.remote.stations import MultiStationCommand, on_each_station
from pickglass.cli.terminal import plain
from pickglass.mqtt import signing
from pickglass.mqtt.client import NoAnswer, Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.deploy import ModelDeployer, fetch_models, held_model

_FILE = click.Path(dir_okay=False, path_type=Path, readable=False)
_ALLOW_LOOSER = click.option(
    "--allow-looser", is_flag=True, help="Accept it although its pass rule lets more pass than the live model's."
)

log = logging.getLogger(__name__)

Command = Callable[..., None]
Action = Callable[[ModelDeployer], str]


def station_options(command: Command) -> Command:
    """Adds --station, --timeout and the broker's options."""
    command = click.option(
        "--timeout", type=click.FloatRange(0.1, 3600), default=10.0, help="Seconds for each answer."
    )(command)
    command = click.option(
        "--station", "stations", metavar="ID...", multiple=True, required=True, help="Names, or patterns as 'line-*'."
    )(command)
    return broker_options(command)


def signed_command(plan: Callable[..., Action]) -> Command:
    """Makes a command of a function that returns what to do to each station."""

    @functools.wraps(plan)
    def command(key: Path, broker: BrokerSettings, stations: Sequence[str], timeout: float, **own: Any) -> None:
        allow_looser = own.pop("allow_looser", False)
        secret_key, action = signing.read_secret_key(key), plan(**own)

        def change(client: StationClient, station: str) -> list[str]:
            before = fetch_models(client, station).live
            model = action(ModelDeployer(client, secret_key, station, allow_looser))
            with suppress(Refused, NoAnswer):  # the change has been made
                _tell_rule_changes(client, station, before, model)
            return [f"accepted, model {model[:12]}"]

        on_each_station(broker, stations, timeout, change)

    key_option = click.option("--key", type=_FILE, required=True, help="The .key file from `pickglass keygen`.")
    return click.command(cls=MultiStationCommand)(station_options(key_option(command)))


def _tell_rule_changes(client: StationClient, station: str, before: str, after: str) -> None:
    from pickglass.inspection.pass_rule import label_changes

    old, new = (held_model(client, station, model) for model in (before, after))
    if old and new and old.labels and new.labels:
        for change in label_changes(old.labels, new.labels):
            way = "looser" if change.is_looser else "stricter"
            log.warning("%s: the rule of %s is %s: %s.", station, plain(new.name), way, plain(change.text))


@click.command()
@click.option("-o", "--output", metavar="NAME", required=True, help="Writes NAME.key and NAME.pub.")
def keygen(output: str) -> None:
    """Make a key pair. Stations trust NAME.pub; NAME.key signs their updates, so keep it off them."""
    output = output.removesuffix(".key").removesuffix(".pub")
    public_key = signing.write_keys(Path(f"{output}.key"), Path(f"{output}.pub"))
    click.echo(f"Wrote {output}.key and {output}.pub (key {signing.fingerprint(public_key)}).")


@signed_command
@click.argument("model_file", metavar="MODEL", type=_FILE)
@click.option("--shadow", is_flag=True, help="Run it beside the live model; `pickglass models` shows how they differ.")
@_ALLOW_LOOSER
def deploy(model_file: Path, shadow: bool) -> Action:
    """Send a model to stations. Each checks it, then switches between two frames."""
    from pickglass.inspection.model_file import read_bytes

    content, name = read_bytes(model_file), plain(model_file.name)[-100:]
    return lambda changer: changer.upload("shadow" if shadow else "deploy", content, name)


@signed_command
def rollback() -> Action:
    """Return stations to their previous model. Each rollback goes one further back."""
    return ModelDeployer.rollback


@signed_command
@click.argument("model", metavar="NAME|ARTICLE|HASH")
@_ALLOW_LOOSER
def use(model: str) -> Action:
    """Switch stations to a model that they hold, as at a change of article."""
    if not 0 < len(model) <= 256:
        raise click.BadParameter("give a model's name, its article or the start of its hash")
    return lambda changer: changer.use(model)


@signed_command
@_ALLOW_LOOSER
def promote() -> Action:
    """Make the candidate of `deploy --shadow` the live model."""
    return lambda changer: changer.settle("promote")


@signed_command
def drop() -> Action:
    """Stop running the candidate of `deploy --shadow`."""
    return lambda changer: changer.settle("drop")


@click.command(cls=MultiStationCommand)
@station_options
def models(broker: BrokerSettings, stations: Sequence[str], timeout: float) -> None:
    """List the models that stations hold, and where a candidate differs from the live one."""
    on_each_station(broker, stations, timeout, _described)


def _described(client: StationClient, station: str) -> list[str]:
    from pickglass.inspection.pass_rule import rule_in_words

    state = fetch_models(client, station, "")
    shadow = state.shadow
    roles = {state.previous: "previous", shadow and shadow.model: "candidate", state.live: "live"}
    lines = [f"holds {len(state.held)}"]
    for held in reversed(state.held):
        article = f"  article {held.article}" if held.article else ""
        rule = f"  {rule_in_words(held.labels)}" if held.labels else ""
        lines.append(f"{roles.get(held.model, ''):9}  {held.model[:12]}  {held.task:7}  {held.name}{article}{rule}")
    if shadow:
        lines.append(
            f"The candidate differs on {shadow.differed} of {shadow.compared} results"
            f" ({shadow.differed / max(shadow.compared, 1):.1%}), {shadow.verdicts_differed} of them in the verdict."
            + (f" It had no time for {shadow.skipped} more." if shadow.skipped else "")
        )
        lines += [
            f"seq {d.seq}: live {d.live}, candidate {d.candidate}  {d.source or ''}".rstrip()
            for d in shadow.differences
        ]
    return lines
