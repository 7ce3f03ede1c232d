"""`pickglass bench`."""

import platform
import re
import resource
import time
from pathlib import Path

import click
import cv2
import msgspec
import numpy as np

from pickglass.cli.options.optics import Number
from pickglass.inspection import model_file
from pickglass.inspection.model import MIN_SIDE, Model
from pickglass.io.pictures import MAX_PIXELS, Image, read_picture
from pickglass.process_pool import LEAST_ITEMS, cores, parallel_map
from pickglass.tasks import load

FULL_HD = 1920, 1080
LEAST_RUNS = 3
BOARD = Path("/proc/device-tree/model")


class Timing(msgspec.Struct, frozen=True, kw_only=True):
    """The figures, under the keys of --json."""

    task: str
    model: str
    machine: str
    width: int
    height: int
    colour: bool
    verdict: str
    reason: str | None
    load_ms: float
    inspections: int
    median_ms: float
    p99_ms: float
    per_second: float  # on one core
    cores: int
    per_second_all_cores: float
    memory_mb: float


def _size(ctx: click.Context, _: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})[xX](\d{1,6})", text)
    width, height = map(int, match.groups()) if match else (0, 0)
    if min(width, height) < MIN_SIDE or width * height > MAX_PIXELS:
        raise click.BadParameter(
            f"write it as 1920x1080, from {MIN_SIDE} px a side to {MAX_PIXELS // 10**6} megapixels."
        )
    return width, height


@click.command()
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path, readable=False))
@click.argument("picture", required=False, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--size", callback=_size, metavar="WIDTHxHEIGHT", help="The frame's size. [default: PICTURE's, or 1920x1080]"
)
@click.option("--seconds", type=Number(0.01, 3600), default=2.0, show_default=True, help="How long each part runs.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bench(model_path: Path, picture: Path | None, size: tuple[int, int] | None, seconds: float, as_json: bool) -> None:
    """Time a model on this machine, from pixels to finding.

    Give a PICTURE from your camera for the truest figures. Without one, the frame is filled with copies of the
    model's self-test picture.
    """
    cv2.setNumThreads(0)
    start = time.perf_counter()
    model = load(model_path)
    load_time = time.perf_counter() - start
    tile = read_picture(picture) if picture else model_file.unpack(model_path.read_bytes(), str(model_path)).probe
    frame = _filled(tile, size or FULL_HD) if size or not picture else tile
    finding = model.inspect(*_view(model, frame))
    durations = _durations(model, frame, seconds)
    turns = range(LEAST_ITEMS * cores())
    rates = (
        list(parallel_map(lambda _: 1 / float(np.mean(_durations(model, frame, seconds / LEAST_ITEMS))), turns))
        if cores() > 1
        else []
    )
    timing = Timing(
        task=model.task,
        model=model.sha256,
        machine=BOARD.read_text().strip("\0") if BOARD.exists() else platform.machine(),
        width=frame.shape[1],
        height=frame.shape[0],
        colour=frame.ndim == 3,
        verdict=finding.verdict,
        reason=finding.reason,
        load_ms=round(1000 * load_time, 1),
        inspections=len(durations),
        median_ms=round(1000 * float(np.median(durations)), 3),
        p99_ms=round(1000 * float(np.percentile(durations, 99)), 3),
        per_second=round(len(durations) / sum(durations), 2),
        cores=cores(),
        per_second_all_cores=round(sum(rates) / LEAST_ITEMS or len(durations) / sum(durations), 2),
        memory_mb=round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
    )
    click.echo(msgspec.json.encode(timing) if as_json else _as_text(timing))
    if finding.verdict == "invalid":
        click.echo(
            f"Warning: the frame is invalid ({finding.reason}), so it may be judged sooner than a real one. "
            "Give a PICTURE that the model can judge.",
            err=True,
        )


def _filled(tile: Image, size: tuple[int, int]) -> Image:
    """Mirrored copies, which leave no seam and keep the scale."""
    width, height = size
    part = tile[:height, :width]
    frame = cv2.copyMakeBorder(part, 0, height - part.shape[0], 0, width - part.shape[1], cv2.BORDER_REFLECT)
    return np.asarray(frame, np.uint8)


def _view(model: Model, frame: Image) -> list[Image]:
    """A dimmer copy stands for each further lamp."""
    return [frame, *(frame - frame // 8 * lamp for lamp in range(1, model.card.lamps))]


def _durations(model: Model, frame: Image, seconds: float) -> list[float]:
    view, times = _view(model, frame), [time.perf_counter()]
    while len(times) <= LEAST_RUNS or times[-1] - times[0] < seconds:
        model.inspect(*view)
        times.append(time.perf_counter())
    return list(map(float, np.diff(times)))


def _as_text(t: Timing) -> str:
    lines = [
        f"{t.task} model {t.model[:12]} on {t.machine}, {t.width}x{t.height} {'colour' if t.colour else 'grey'}",
        f"  a picture   {t.median_ms:.3g} ms; 99 in 100 within {t.p99_ms:.3g} ms ({t.inspections} inspections)",
        f"  one core    {t.per_second:,.1f} pictures a second",
        *([f"  {t.cores} cores     {t.per_second_all_cores:,.1f} pictures a second"] if t.cores > 1 else []),
        f"  loading     {t.load_ms:.0f} ms",
        f"  memory      {t.memory_mb:.0f} MB at most",
    ]
    return "\n".join(lines)
