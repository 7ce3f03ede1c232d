"""`pickglass doctor`."""

from contextlib import ExitStack
from pathlib import Path

import click

from pickglass.errors import PickglassError

COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}
HARDWARE_FILE = "pickglass-hardware.json"


@click.command()
@click.argument(
    "station_file", metavar="[STATION.toml]", type=click.Path(path_type=Path), default="/etc/pickglass/station.toml"
)
@click.option(
    "--hardware", is_flag=True, help="Also measure the camera, the lamp and the wiring, in up to a minute, into a file."
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help=f"That file. Default: {HARDWARE_FILE}."
)
def doctor(station_file: Path, hardware: bool, output: Path | None) -> None:
    """Check a station's file, broker, disk, journal, clock, model, pins, lamp and camera, and say how to mend each.

    Without a file it checks the installed station. With sudo it checks as the service's own user.
    """
    from pickglass.cli.options.outputs import check_outputs
    from pickglass.io.pictures import shown
    from pickglass.station.doctor import Figures, run_checks
    from pickglass.station.doctor.hardware_file import hardware_file

    if output and not hardware:
        raise click.UsageError("-o names the file of --hardware; add that, or leave -o out")
    station_file, output = station_file.absolute(), output or Path(HARDWARE_FILE)
    diagnoses, figures = [], Figures() if hardware else None
    with ExitStack() as stack:
        if hardware:  # now, since the checks may give up root's rights
            check_outputs([output], [station_file])
            file = stack.enter_context(output.open("wb"))
        for diagnosis in run_checks(station_file, figures, lambda request: click.echo(request, err=True)):
            subject, level, text = diagnosis
            click.echo(f"{click.style(f'{level:<7}', fg=COLOURS[level])}  {subject:<12}  {text}")
            diagnoses.append(diagnosis)
        if figures is not None:
            file.write(hardware_file(station_file, diagnoses, figures))
            click.echo(f"Wrote {shown(output)}. It holds no picture and no password.", err=True)
    if faults := [diagnosis.subject for diagnosis in diagnoses if diagnosis.level == "fault"]:
        raise PickglassError(f"at fault: {', '.join(faults)}", "mend each as its line says, and check again")
