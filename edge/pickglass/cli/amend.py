"""`pickglass amend`."""

import getpass
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from pickglass.cli.options.broker import broker_options, broker_was_named
from pickglass.cli.options.roll import roll_arguments, sources_and_name
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.history import database
from pickglass.history.decisions import AddressedAmendment, DecisionStore
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import Response
from pickglass.reports.amendments import Action, amendments_for
from pickglass.reports.roll import find_roll, roll_summary
from pickglass.reports.roll_map import RollOptions
from pickglass.reports.roll_outcome import places_text
from pickglass.reports.sources import is_history, open_roll
from pickglass.station.config.settings import read_station_file
from pickglass.wording import mistaken_for

log = logging.getLogger(__name__)


@click.command()
@roll_arguments
@click.option("--dismiss", type=int, multiple=True, metavar="N", help="It is no defect, and scores nothing.")
@click.option("--rename", type=(int, str), multiple=True, metavar="N KIND", help="It is a defect of this kind.")
@click.option("--restore", type=int, multiple=True, metavar="N", help="It counts as the station found it.")
@click.option("--by", metavar="NAME", help="Who decided, for the sheet; else your login name.")
@click.option("--station", metavar="ID", help="Which of a dashboard's stations.")
@broker_options
def amend(
    arguments: Sequence[str],
    inspection: int | None,
    dismiss: Sequence[int],
    rename: Sequence[tuple[int, str]],
    restore: Sequence[int],
    by: str | None,
    station: str | None,
    broker: BrokerSettings,
) -> None:
    """Dismiss, rename or restore defects of a roll, by their numbers N on its sheet. Each option may be repeated.

    SOURCE and NAME are as for `pickglass report roll`. A journal's station must be running, and is told through
    --broker or its file's. A dashboard's folder takes the change at once, and the dashboard hands it on.
    """
    wishes: list[tuple[int, Action, str | None]] = [(number, "rename", label) for number, label in rename]
    wishes += [(number, "dismiss", None) for number in dismiss]
    wishes += [(number, "restore", None) for number in restore]
    if not wishes:
        raise click.UsageError("give --dismiss, --rename or --restore")
    if len({number for number, *_ in wishes}) < len(wishes):
        raise click.UsageError("a defect is named twice; give each one change")
    sources, name = sources_and_name(arguments)
    amendments, lines = [], []
    with open_roll(sources, name, station, None) as records:
        found = find_roll(records, name, inspection)
        roll = found.roll_map()
    for number, action, label in wishes:
        if not 0 < number <= len(roll.defects):
            raise PickglassError(f"the roll has no defect {number}", "take its number from `pickglass report roll`")
        defect, *_, detections, _ = roll.defects[number - 1]
        if label and (meant := mistaken_for(label.casefold(), [hole.casefold() for hole in roll.terms.holes])):
            log.warning("%r scores by its size alone; if you meant %r, rename it again", label, meant)
        amendments += amendments_for(found.name, detections, action, label, by or _login_name(), roll.changes)
        deed = {"dismiss": "dismissed", "rename": f"renamed to {label}", "restore": "restored"}[action]
        lines.append(
            f"defect {number} ({defect.label}, {defect.size_mm:.0f} mm, at {places_text([defect.along_mm])}): {deed}"
        )
    files = [path for path in sources if path.suffix.lower() == ".toml"]
    if files and not (broker_was_named() or broker.username):
        broker = read_station_file(files[0]).mqtt
    _store(amendments, sources, broker)
    amended = found.amended(amendments)
    for line in (*lines, roll_summary(amended, amended.roll_map(), RollOptions())):
        click.echo(plain(line))


def _login_name() -> str:
    with suppress(KeyError, OSError):  # the user has no entry in the password file
        return getpass.getuser()
    return ""


def _store(amendments: list[AddressedAmendment], sources: Sequence[Path], broker: BrokerSettings) -> None:
    """Journals come first: their stations may refuse, and a history cannot."""
    stores = {
        name: DecisionStore(path) for path in filter(is_history, sources) for name in database.read_stations(path)
    }
    _deliver([each for each in amendments if each.station not in stores], broker)
    held = [each for each in amendments if each.station in stores]
    for each in held:
        stores[each.station].add_amendments([each], sent=False)
    if held and broker_was_named():
        try:
            _deliver(held, broker)
        except PickglassError as error:
            log.warning("It is in the history, and the dashboard will hand it to the station: %s", error.cause)


def _deliver(amendments: list[AddressedAmendment], broker: BrokerSettings) -> None:
    if not amendments:
        return
    taken = 0
    try:
        with StationClient(broker) as client:
            for station, _, request in amendments:
                client.call(station, "amend", request, Response)
                taken += 1
    except PickglassError as error:
        so_far = f"{taken} of {len(amendments)} changes were taken, then: " if taken else ""
        remedy = error.remedy and f"{error.remedy}. While a station is off, amend the dashboard's folder"
        raise type(error)(so_far + error.cause, remedy) from error
