import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import cv2
import msgspec

from pickglass.calibration.profile import Profile
from pickglass.cli.model_argument import MODEL, check_order
from pickglass.cli.optics import optics_options
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.files import write_whole
from pickglass.finding import Finding
from pickglass.forks import forked
from pickglass.model import MIN_SIDE, Model
from pickglass.pictures import OVERLAY_SUFFIX, list_folder, png_bytes, read_picture, shown
from pickglass.tasks import load
from pickglass.wording import some

MAX_STEM_BYTES = 200

log = logging.getLogger(__name__)


class Job(NamedTuple):
    picture: Path
    overlay: Path | None


@click.command()
@MODEL
@click.argument(
    "paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--overlay", type=click.Path(file_okay=False, path_type=Path), help="Draw the evidence into this folder.")
@click.option("--views", is_flag=True, help="The pictures are views of one specimen: give one finding for them all.")
@optics_options
def inspect(
    model_file: Path,
    paths: Sequence[Path],
    as_json: bool,
    overlay: Path | None,
    views: bool,
    mm_per_px: float | None,
    profile: Profile | None,
) -> None:
    """Judge pictures with a model. Folders are searched to any depth, in name order."""
    cv2.setNumThreads(0)  # the cores take a picture each
    check_order(model_file, paths[-1])
    model = load(model_file).at_scale(mm_per_px)
    pictures = [(picture, path) for path in paths for picture in _pictures(path)]
    jobs = _with_overlays(pictures, overlay) if overlay else (Job(picture, None) for picture, _ in pictures)
    findings = forked(lambda job: _judged(model, profile, job), list(jobs))
    sources = [shown(picture) for picture, _ in pictures]
    if views:
        _print(model.combine(list(findings)), as_json, source=sources[0], views=sources)
        return
    for source, finding in zip(sources, findings, strict=True):
        _print(finding, as_json, source=source)


def _pictures(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it may not look
        return [path]
    pictures, _, others = list_folder(path)
    if not pictures:
        raise PickglassError(f"{shown(path)} holds no pictures", "give PNG, JPEG, BMP, TIFF or PGM files")
    if others:
        log.info("Skipped what is not PNG, JPEG, BMP, TIFF or PGM: %s.", some(others))
    return pictures


def _with_overlays(pictures: Sequence[tuple[Path, Path]], folder: Path) -> Iterator[Job]:
    """Names each overlay after its picture's place in the given folder, and numbers those that would clash."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PickglassError(f"cannot make {shown(folder)}: {error.strerror}", "choose another --overlay") from error
    taken = {Path(os.path.realpath(picture)).name.casefold() for picture, _ in pictures}
    last_number: dict[str, int] = {}
    for picture, given in pictures:
        parts = (*picture.relative_to(given).parts[:-1], picture.stem)
        stem = os.fsencode("-".join(parts))[-MAX_STEM_BYTES:].decode(errors="ignore")
        name = stem + OVERLAY_SUFFIX
        while name.casefold() in taken:
            last_number[stem] = last_number.get(stem, 1) + 1
            name = f"{stem}-{last_number[stem]}{OVERLAY_SUFFIX}"
        taken.add(name.casefold())
        yield Job(picture, folder / name)


def _judged(model: Model, profile: Profile | None, job: Job) -> Finding:
    try:
        image = read_picture(job.picture)
        image = profile.apply(image) if profile else image
    except PickglassError as error:
        return model.refuse(str(error))
    try:
        finding = model.inspect(image)
    except Exception as error:  # such as too little memory for this one: the batch goes on
        return model.refuse(f"{shown(job.picture)} could not be judged ({error!r}); try a smaller picture")
    if job.overlay and min(image.shape[:2]) >= MIN_SIDE:
        write_whole(job.overlay, png_bytes(model.overlay(image, finding)))
    return finding


def _print(finding: Finding, as_json: bool, **origin: str | list[str]) -> None:
    if as_json:
        click.echo(msgspec.json.encode(origin | msgspec.structs.asdict(finding)))
        return
    words = [f"{finding.verdict:7}", ", ".join(origin["views"]) if "views" in origin else str(origin["source"])]
    if finding.grade is not None:
        words.append(f"grade {finding.grade:g}")
    if finding.band:
        words.append("band {:g} to {:g}".format(*finding.band))
    if finding.label is not None:
        words.append(finding.label)
    if finding.score is not None:
        words.append(f"score {finding.score:.2f}")
    if finding.reason:
        words.append(f"({finding.reason})")
    click.echo(plain("  ".join(words)))
