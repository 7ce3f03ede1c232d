"""Runs a command on several stations at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import click

from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.mqtt.client import NoAnswer, Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.discovery import stations_named

AT_ONCE = 16  # stations


class MultiStationCommand(click.Command):
    """Takes `--station a b` as well as `--station a --station b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = False
        for word in args:
            if listing and not word.startswith("-") and spread[-1] != "--station" and not word.endswith(".npz"):
                spread.append("--station")
            else:
                listing = word == "--station" or word.startswith("--station=") or spread[-1:] == ["--station"]
            spread.append(word)
        return super().parse_args(ctx, spread)


def on_each_station(
    broker: BrokerSettings,
    stations: Sequence[str],
    timeout: float,
    work: Callable[[StationClient, str], list[str]],
    *,
    as_json: bool = False,
) -> None:
    """Prints each station's lines under its name, and raises PickglassError at the end if any did not accept.

    With `as_json` the lines are printed bare, and refusals go to standard error.
    """

    def attempt(station: str) -> tuple[bool, list[str]]:
        try:
            return True, work(client, station)
        except Refused as error:
            return False, [f"refused: {error}"]
        except NoAnswer as error:
            return False, [str(error)]

    failed = 0
    with StationClient(broker, timeout) as client, ThreadPoolExecutor(AT_ONCE) as pool:
        names = stations_named(client, stations)
        for station, (done, lines) in zip(names, pool.map(attempt, names), strict=True):
            if as_json and done:
                click.echo("\n".join(lines))
            else:
                click.echo(f"{station}: " + "\n  ".join(map(plain, lines)), err=as_json)
            failed += not done
    if failed:
        raise PickglassError(
            f"{failed} of {len(names)} stations did not accept", "mend each as its line says, and try again"
        )
