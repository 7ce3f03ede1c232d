"""`pickglass calibrate offsets`."""

from contextlib import ExitStack
from pathlib import Path

import click

from pickglass.cli.options.optics import Number
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.io.pictures import shown
from pickglass.station.config.settings import read_cameras


@click.command()
@click.argument("station_file", metavar="STATION.toml", type=click.Path(path_type=Path))
@click.option(
    "--first",
    type=Number(-100_000, 100_000),
    help="The first camera's offset in mm, if it cannot see the cloth's edge.",
)
def offsets(station_file: Path, first: float | None) -> None:
    """Measure where each camera stands over the roll: let cloth lie still under all of them."""
    from pickglass.station.inspection.capture import open_for_capture
    from pickglass.station.line.camera_offsets import View, place_cameras
    from pickglass.station.line.registration import moving_up

    each = read_cameras(station_file)
    if (roll := each[0].roll) is None:
        raise PickglassError(f"{shown(station_file)} has no [roll]", "add it, with the `direction` of the cloth")
    with ExitStack() as stack:
        shots = [take() for take in open_for_capture(stack, each, station_file.parent)]
    views = []
    for frames, mm_per_px, name, _ in shots:
        if not (scale := roll.mm_per_px or mm_per_px):
            raise PickglassError(
                "a camera has no scale", "run `pickglass calibrate target` for each, or give `mm_per_px` under [roll]"
            )
        views.append(View(name or "1", moving_up(frames[0], roll.direction), scale))
    placements = place_cameras(views, first)
    click.echo(f"Write these under each camera in {shown(station_file)}:", err=True)
    for view, (offset, along, overlap) in zip(views, placements, strict=True):
        click.echo(plain(f"# {view.name}" + (f", {overlap:.0f} mm over the camera before" if overlap else "")))
        click.echo(f"offset_mm = {offset:.1f}\nalong_mm = {along:.1f}")
