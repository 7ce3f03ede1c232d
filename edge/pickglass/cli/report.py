"""`pickglass report`."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

import click

from pickglass.cli.options.broker import broker_options, broker_was_named
from pickglass.cli.options.optics import Number
from pickglass.cli.options.roll import roll_arguments, sources_and_name
from pickglass.io.files import write_whole
from pickglass.io.spreadsheets import csv_bytes
from pickglass.mqtt.connection import BrokerSettings
from pickglass.reports.common import Records, Report
from pickglass.reports.lot import FINAL_RUBS, lot_report
from pickglass.reports.roll import roll_report
from pickglass.reports.shift import shift_report
from pickglass.reports.sources import open_records, open_roll

_PAGES = (".html", ".htm")
_final_rubs = click.option(
    "--final-rubs",
    type=click.IntRange(0, 10**9),
    help=f"The stage at which the test ends; else the context's final_rubs, or {FINAL_RUBS:g}.",
)


@click.group()
def report() -> None:
    """Print a roll, specimen, lot or shift.

    SOURCE is a station file, a station's state folder, or the dashboard's. A dashboard holds no pictures: with
    --broker, they are fetched from the station.
    """


def _with_outputs(make: Callable[..., AbstractContextManager[Report]]) -> click.Command:
    """Gives a report the options that all share, and writes it."""

    @click.option(
        "-o",
        "--output",
        "outputs",
        type=click.Path(dir_okay=False, path_type=Path),
        multiple=True,
        required=True,
        help="A page (.html) or a table (.csv); may be repeated.",
    )
    @click.option("--station", metavar="ID", help="Which of a dashboard's stations.")
    @broker_options
    @functools.wraps(make)
    def command(outputs: list[Path], broker: BrokerSettings, **options: Any) -> None:
        if wrong := [path for path in outputs if path.suffix.lower() not in (*_PAGES, ".csv")]:
            raise click.BadParameter(f"{wrong[0]} ends in neither .html nor .csv", param_hint="-o")
        with make(broker=broker if broker_was_named() else None, **options) as made:
            for path in outputs:
                write_whole(path, made.page() if path.suffix.lower() in _PAGES else csv_bytes(made.rows()))
        click.echo(made.summary)

    return report.command()(command)


def _report_command(make: Callable[..., Report]) -> click.Command:
    """For a report that is made from one source."""

    @click.argument("source", type=click.Path(path_type=Path))
    @contextmanager
    @functools.wraps(make)
    def opened(source: Path, station: str | None, broker: BrokerSettings | None, **options: Any) -> Iterator[Report]:
        with open_records(source, station, broker) as records:
            yield make(records, **options)

    return _with_outputs(opened)


@_with_outputs
@roll_arguments
@click.option("--limit", type=Number(0, 10_000), help="Points per 100 square yards, in place of the station's.")
@click.option("--hole-points", type=click.IntRange(1, 4), help="In place of the station's.")
@click.option("--length", type=Number(0, 1e6), help="The metres on the roll's ticket.")
@click.option(
    "--hole", "holes", type=int, multiple=True, help="The number of a defect that is a hole; may be repeated."
)
@click.option("--no-holes", is_flag=True, help="You have looked, and no defect of unknown kind is a hole.")
@contextmanager
def roll(
    arguments: Sequence[str],
    station: str | None,
    broker: BrokerSettings | None,
    length: float | None,
    holes: list[int],
    no_holes: bool,
    inspection: int | None,
    **terms: float | None,
) -> Iterator[Report]:
    """A roll's four-point score, map and defects. Without NAME, the latest.

    Stations that watched it side by side share one map: name each as a SOURCE, or the dashboard's folder.
    """
    sources, name = sources_and_name(arguments)
    given = {key: value for key, value in terms.items() if value is not None}
    with open_roll(sources, name, station, broker) as records:
        yield roll_report(records, name, given, length and 1000 * length, holes, no_holes, inspection)


@_report_command
@click.argument("name", required=False)
@_final_rubs
def lot(records: Records, name: str | None, final_rubs: int | None) -> Report:
    """A lot's grades against rubs, or its rejects. Without NAME, the latest."""
    return lot_report(records, "lot", name, final_rubs=final_rubs)


@_report_command
@click.argument("name", required=False)
@click.option("--lot", "of_lot", help="Its lot, if several have a specimen of that name.")
@_final_rubs
def specimen(records: Records, name: str | None, of_lot: str | None, final_rubs: int | None) -> Report:
    """A specimen's grades against rubs. Without NAME, the latest."""
    return lot_report(records, "specimen", name, of_lot, final_rubs)


@_report_command
@click.option("--from", "start", metavar="TIME", help="'2024-03-01 06:00', or 06:00 for the latest. Local time.")
@click.option("--to", "end", metavar="TIME", help="Without both ends, a shift has eight hours.")
@click.option("--stop", type=Number(1, 86_400), default=60, show_default=True, help="Seconds that count as downtime.")
def shift(records: Records, start: str | None, end: str | None, stop: float) -> Report:
    """A shift's yield, causes of rejects, downtime and model changes. By default, up to the latest result."""
    begins = _moment(start, "--from", None)
    return shift_report(records, begins, _moment(end, "--to", begins), timedelta(seconds=stop))


def _moment(text: str | None, flag: str, after: datetime | None) -> datetime | None:
    """A bare time of day is the first after `after`, or else the latest."""
    if text is None:
        return None
    try:
        if not (clock := re.fullmatch(r"(\d\d?):(\d\d)", text.strip())):
            return datetime.fromisoformat(text.strip()).astimezone()
        anchor = after.replace(tzinfo=None) if after else datetime.now()
        moment = datetime.combine(anchor, time() if clock[0] == "24:00" else time(int(clock[1]), int(clock[2])))
        days = int(moment <= anchor) if after else -int(moment > anchor)
        return (moment + timedelta(days=days)).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(f"write {text!r} as 06:00 or as '2024-03-01 06:00'", param_hint=flag) from None
