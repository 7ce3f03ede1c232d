"""`pickglass doctor`."""

from pathlib import Path

import click

from pickglass.errors import PickglassError

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@click.argument(
    "station_file", metavar="[STATION.toml]", type=click.Path(path_type=Path), default="/etc/pickglass/station.toml"
)
def doctor(station_file: Path) -> None:
    """Check a station's file, broker, disk, journal, clock, model, lamp and camera, and say how to mend each.

    Without a file it checks the installed station. With sudo it checks as the service's own user.
    """
    from pickglass.station.doctor import run_checks

    faults = []
    for subject, level, text in run_checks(station_file):
        click.echo(f"{click.style(f'{level:<7}', fg=COLOURS[level])}  {subject:<12}  {text}")
        if level == "fault":
            faults.append(subject)
    if faults:
        raise PickglassError(f"at fault: {', '.join(faults)}", "mend each as its line says, and check again")
