"""`pickglass calibrate`: each step measures one thing, and adds it to the profile."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import click
import numpy as np

from pickglass.calibration import aid, fields, lens, line_fields
from pickglass.calibration.profile import LEVEL, LINE_FORMAT, Profile, ProfileCard, load_profile
from pickglass.calibration.target import RULER_MM, find_target
from pickglass.cli.local.offsets import offsets
from pickglass.cli.options.optics import Number
from pickglass.cli.options.outputs import check_outputs
from pickglass.devices.cameras import DriverHung, EndOfFrames, line_scan_of, open_camera
from pickglass.devices.cameras.source import SensorSettings
from pickglass.errors import PickglassError
from pickglass.io.data_folders import folder_name
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, as_grey, find_pictures, read_picture, shown
from pickglass.station.config.settings import StationFile, read_cameras, read_station_file

CAMERA_TIMEOUT_S = 15.0  # for a camera to come up
TARGET_FRAMES = 500  # of a line-scan camera, in which its target must have gone by
REFRESH_S = 0.2  # between two displays of the aid, which a slow link can still carry

Measure = Callable[[Profile, fields.Mean], Profile]

SOURCE = click.argument("source", type=click.Path(exists=True, path_type=Path))
CAMERA = click.option("--camera", metavar="NAME", help="Which of a station's several cameras.")


class OrderedGroup(click.Group):
    """Lists its commands in the order in which they are defined."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the procedure


@click.group(cls=OrderedGroup)
def calibrate() -> None:
    """Set the focus and exposure, and measure a camera's profile.

    Run the steps in order, with the station stopped. SOURCE is a station file, whose camera and lamp are used,
    or a picture or a folder of pictures from the camera.
    """


@calibrate.command()
@SOURCE
@CAMERA
@click.option("--frames", type=click.IntRange(1), help="Stop after this many, and not only at Ctrl-C.")
def focus(source: Path, camera: str | None, frames: int | None) -> None:
    """Show the view, its focus and its exposure, live."""
    best = (0.0,) * len(aid.ZONES)
    on_screen = sys.stdout.isatty()
    with suppress(KeyboardInterrupt):
        for number, image in enumerate(islice(_pictures(source, _station(source, camera), REFRESH_S), frames)):
            reading = aid.measure(image)
            best = tuple(map(max, best, reading.focus))
            lines = aid.advice(reading, best)
            if on_screen:
                columns, rows = shutil.get_terminal_size()
                lines.append("Turn the focus past the best, then back to it. Ctrl-C ends.")
                lines += aid.thumbnail(image, min(columns, 100), max(1, rows - len(lines) - 1))
                # Drawing over the last display flickers less than clearing it.
                click.echo(("\x1b[H" if number else "\x1b[2J\x1b[H") + "\x1b[K\n".join(lines) + "\x1b[J")
            else:
                click.echo("\n".join(lines))


def step(frames: int) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a calibration step of a function. `frames` is how many pictures it averages by default."""
    output = click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        help="The profile to add to. Default: the station file's `calibration`, or else profile.npz.",
    )
    count = click.option(
        "--frames", type=click.IntRange(1, 1000), default=frames, show_default=True, help="How many to average."
    )
    line = click.option(
        "--line", is_flag=True, help="The pictures are a line-scan camera's. A station file says that itself."
    )
    return lambda command: calibrate.command()(SOURCE(CAMERA(output(count(line(command))))))


@step(frames=16)
def dark(source: Path, **options: Any) -> None:
    """Measure the black level and hot pixels: cap the lens."""
    station = _station(source, options["camera"])
    if station and isinstance(station.camera, SensorSettings) and not station.camera.exposure_ms:
        raise PickglassError(
            "a capped camera would choose another exposure than it works at", "give `exposure_ms` under [camera]"
        )
    _add(fields.with_dark, line_fields.with_dark, source, **options)


@step(frames=16)
def flat(source: Path, **options: Any) -> None:
    """Measure how evenly the view is lit: fill it with plain paper."""
    _add(fields.with_white, line_fields.with_white, source, **options)


@step(frames=1)
@click.option(
    "--ruler-mm",
    type=Number(RULER_MM / 4, RULER_MM * 4),
    default=RULER_MM,
    show_default=True,
    help="The length of the target's ruler line, as it was printed.",
)
def target(source: Path, ruler_mm: float, **options: Any) -> None:
    """Measure the scale and the lens: lay a printed target in view."""
    station = _station(source, options["camera"])
    if options["line"] or (station and line_scan_of(station.camera)):
        _print_line_scales(source, station, ruler_mm)
        return

    def measure(profile: Profile, mean: fields.Mean) -> Profile:
        profile.check_size(mean)
        picture = np.rint(mean if mean.shape[2] == 3 else mean[..., 0]).astype(np.uint8)
        found, on_target, in_picture = find_target(as_grey(picture))
        fit = lens.with_lens(profile, on_target * ruler_mm / RULER_MM, in_picture)
        click.echo(
            f"Found {len(on_target)} corners of the {found.square_mm} mm target, over {fit.coverage:.0%} of the view. "
            f"They fit within {fit.error_px:.2f} px, and the scale varies by {fit.scale_variation:.1%}."
        )
        if fit.coverage < lens.LEAST_COVERAGE:
            click.echo("That gives the scale only. To measure the lens too, fill the view with a larger target.")
        return fit.profile

    _add(measure, measure, source, **options)


calibrate.add_command(offsets)


@calibrate.command()
@click.argument("profile", type=click.Path(path_type=Path))
def show(profile: Path) -> None:
    """Print what a profile holds."""
    _describe(load_profile(profile))


def _print_line_scales(source: Path, station: StationFile | None, ruler_mm: float) -> None:
    """The two scales belong in the station file, since they decide how the frames are cut."""
    problem = PickglassError("there are no pictures to measure", "check the camera or the folder")
    for picture in islice(_pictures(source, station), TARGET_FRAMES):
        try:
            _, on_target, in_picture = find_target(as_grey(picture))
        except PickglassError as error:
            problem = error
            continue
        across, along = line_fields.scales(on_target * ruler_mm / RULER_MM, in_picture)
        if joining := station and line_scan_of(station.camera):
            along *= joining.height / joining.frame_lines
        click.echo(f"Found {len(on_target)} corners. Write these under [camera.line_scan]:", err=True)
        click.echo(f"mm_per_px = {across:.4g}\nmm_per_line = {along:.4g}")
        return
    raise problem


def _add(
    of_area: Measure, of_line: Measure, source: Path, camera: str | None, output: Path | None, frames: int, line: bool
) -> None:
    station = _station(source, camera)
    line |= bool(station and line_scan_of(station.camera))
    named = station.calibration if station else None
    own = station.camera.name if station and camera else None
    default = f"profile-{folder_name(own)}.npz" if own else "profile.npz"
    output = output or named or (source.with_name(default) if station else Path(default))
    check_outputs([output], [source])
    earlier = load_profile(output) if output.exists() else None
    mean = fields.mean_of(islice(_pictures(source, station), frames))
    if earlier and earlier.card.is_line != line:
        kind = "a line-scan" if earlier.card.is_line else "an area"
        raise PickglassError(f"{shown(output)} is the profile of {kind} camera", "see --line, or name another with -o")
    height, width = mean.shape[:2]
    card = ProfileCard(format=LINE_FORMAT, width=width, height=1) if line else ProfileCard(width=width, height=height)
    try:
        profile = (of_line if line else of_area)(earlier or Profile(card), mean)
    except ValueError as error:
        raise PickglassError(f"no profile can be made: {error}", "check the camera's size") from error
    write_whole(output, profile.pack())
    _describe(profile)
    click.echo(f"Wrote {shown(output)}.", err=True)
    if station and not named:
        key = output.name if output.parent == source.parent else output.resolve()
        where = "under that [[camera]] in" if own else "at the top of"
        click.echo(f'To use it, add this line {where} {shown(source)}: calibration = "{key}"', err=True)


def _describe(profile: Profile) -> None:
    card, arrays = profile.card, {name.removesuffix("_line"): array for name, array in profile.arrays.items()}
    steps = ["dark", "flat"] if card.is_line else ["dark", "flat", "scale", "lens"]
    facts = {"size": f"{card.width}x{card.height} px", **dict.fromkeys(steps, "not measured")}
    if "dark" in arrays:
        facts["dark"] = f"level {arrays['dark'].mean() / LEVEL:.1f}, hot pixels: {len(arrays.get('hot', ()))}"
    if "white" in arrays:
        light = arrays["white"].mean(axis=-1)
        facts["flat"] = f"the darkest place gets {light.min() / max(light.max(), 1):.0%} of the brightest's light"
    if scale := card.mm_per_px:
        facts["scale"] = f"{scale:g} mm per pixel, a view of {scale * card.width:.1f} x {scale * card.height:.1f} mm"
        facts["lens"] = "distortion and tilt are corrected" if "across" in arrays else "not corrected"
    for name, fact in facts.items():
        click.echo(f"{name:<6}{fact}")


def _station(source: Path, camera: str | None) -> StationFile | None:
    if source.suffix.lower() != ".toml":
        return None
    if camera is None and len(read_cameras(source)) > 1:
        raise PickglassError(f"{shown(source)} has several cameras", "name one with --camera")
    return read_station_file(source, camera)


def _pictures(source: Path, station: StationFile | None, gap: float = 0.0) -> Iterator[Image]:
    """Uncorrected pictures, from a camera at least `gap` seconds apart."""
    if station is None:
        yield from map(read_picture, find_pictures(source) if source.is_dir() else [source])
        return
    with open_camera(station.camera, source.parent, station.light) as camera, suppress(EndOfFrames):
        working, due = time.monotonic() + (station.light.warmup if station.light else 0), time.monotonic()
        while True:
            try:
                frame = camera.take(after=max(due, time.monotonic()))
            except PickglassError as error:
                if isinstance(error, DriverHung) or time.monotonic() > working + CAMERA_TIMEOUT_S:
                    raise
                time.sleep(0.1)
                continue
            assert frame is not None  # with `after`, `take` waits for one
            if frame.pixels is None:
                raise PickglassError(f"{frame.source} gave no picture", frame.problem or "check the camera")
            working = time.monotonic()
            due = working + gap
            yield frame.pixels
