"""`pickglass inspect`."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import msgspec

from pickglass.calibration.profile import Profile
from pickglass.cli.options.model import MODEL, check_order
from pickglass.cli.options.optics import optics_options
from pickglass.cli.terminal import plain
from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import SEVERITY, Finding
from pickglass.inspection.model import MIN_SIDE, Model
from pickglass.io.files import write_whole
from pickglass.io.pictures import (
    FORMAT_NAMES,
    OVERLAY_SUFFIX,
    Image,
    list_folder,
    png_bytes,
    read_pages,
    read_picture,
    shown,
)
from pickglass.process_pool import parallel_map
from pickglass.tasks import load
from pickglass.wording import count, some

MAX_STEM_BYTES = 200
# Among the views of a specimen, a file of any other kind may be one of them.
NOTE_SUFFIXES = frozenset(
    {".txt", ".md", ".log", ".csv", ".xlsx", ".json", ".xml", ".xmp", ".aae", ".ini", ".toml", ".yaml", ".html", ".npz"}
)

log = logging.getLogger(__name__)


class InspectionJob(NamedTuple):
    """A file to inspect, and where to write its overlay."""

    picture: Path
    overlay: Path | None


class FileFindings(NamedTuple):
    """A finding for each page of a file. If reading failed, the last one says why."""

    pages: list[Finding]
    was_read: bool

    @property
    def worst_page(self) -> int:
        """The index of the first page that has the file's worst verdict."""
        return max(range(len(self.pages)), key=lambda index: SEVERITY.index(self.pages[index].verdict))


@click.command()
@MODEL
@click.argument(
    "paths", metavar="IMAGE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--overlay", type=click.Path(file_okay=False, path_type=Path), help="Draw the evidence into this folder.")
@click.option("--views", is_flag=True, help="The pictures are views of one specimen: give one finding for them all.")
@click.option(
    "--reference",
    "references",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="UNRUBBED",
    help="Pilling: a picture of the cloth before rubbing. For several lamps, give it once for each.",
)
@optics_options
def inspect(
    model_file: Path,
    paths: Sequence[Path],
    as_json: bool,
    overlay: Path | None,
    views: bool,
    references: Sequence[Path],
    mm_per_px: float | None,
    profile: Profile | None,
) -> None:
    """Judge pictures with a model. Folders are searched to any depth, in name order.

    The exit status is 1 if a file could not be read. The rest are judged all the same.
    """
    cv2.setNumThreads(0)  # the cores take a picture each
    check_order(model_file, paths[-1])
    model = load(model_file).at_scale(mm_per_px)
    if references:
        model = model.against([_corrected(read_picture(path), profile) for path in references])
    views |= model.card.lamps > 1
    pictures = [(picture, path) for path in paths for picture in _pictures(path, views)]
    jobs = _with_overlays(pictures, overlay) if overlay else (InspectionJob(picture, None) for picture, _ in pictures)
    sources = [shown(picture) for picture, _ in pictures]
    if model.card.lamps > 1:
        _print(_inspect_frames(model, profile, list(jobs)), as_json, {"source": sources[0], "views": sources})
        return
    all_views: list[Finding] = []
    unread = []
    for source, findings in zip(
        sources, parallel_map(lambda job: _inspect_file(model, profile, job), list(jobs)), strict=True
    ):
        if not findings.was_read:
            unread.append(plain(source))
        if views:
            all_views += findings.pages
        else:
            page = {"page": findings.worst_page + 1} if len(findings.pages) > 1 else {}
            _print(findings.pages[findings.worst_page], as_json, {"source": source} | page)
    if views:
        _print(model.combine(all_views), as_json, {"source": sources[0], "views": sources})
    if unread:
        raise PickglassError(
            f"{count(len(unread), 'file')} of {len(sources)} could not be read: {some(unread)}",
            "see the reason beside `invalid`",
        )


def _pictures(path: Path, are_views: bool) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it may not look
        return [path]
    pictures, _, others = list_folder(path)
    if are_views:
        pictures = sorted(pictures + [other for other in others if other.suffix.lower() not in NOTE_SUFFIXES])
        others = [other for other in others if other.suffix.lower() in NOTE_SUFFIXES]
    if not pictures:
        raise PickglassError(f"{shown(path)} holds no pictures", f"give {FORMAT_NAMES} files")
    if others:
        log.info("Skipped what is not %s: %s.", FORMAT_NAMES, plain(some(others)))
    return pictures


def _with_overlays(pictures: Sequence[tuple[Path, Path]], folder: Path) -> Iterator[InspectionJob]:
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
        yield InspectionJob(picture, folder / name)


def _corrected(image: Image, profile: Profile | None) -> Image:
    return profile.apply(image) if profile else image


def _inspect_frames(model: Model, profile: Profile | None, jobs: Sequence[InspectionJob]) -> Finding:
    """One finding for a frame under each lamp, or several such views. Each view's first frame gets an overlay."""
    frames = [_corrected(read_picture(job.picture), profile) for job in jobs]
    finding = model.inspect(*frames)
    for first in range(0, len(jobs), model.card.lamps):
        if (path := jobs[first].overlay) and min(frames[first].shape[:2]) >= MIN_SIDE:
            write_whole(path, png_bytes(model.overlay(frames[first], finding, others=frames[first + 1 :])))
    return finding


def _inspect_file(model: Model, profile: Profile | None, job: InspectionJob) -> FileFindings:
    findings = FileFindings([], True)
    try:
        for page in read_pages(job.picture):
            image, finding = _inspect_page(model, profile, page, job.picture)
            findings.pages.append(finding)
            if findings.worst_page == len(findings.pages) - 1:
                drawn = image
    except PickglassError as error:
        return FileFindings([*findings.pages, model.refuse(Reason("unreadable", str(error)))], False)
    if job.overlay and drawn is not None and min(drawn.shape[:2]) >= MIN_SIDE:
        write_whole(job.overlay, png_bytes(model.overlay(drawn, findings.pages[findings.worst_page])))
    return findings


def _inspect_page(model: Model, profile: Profile | None, image: Image, file: Path) -> tuple[Image | None, Finding]:
    """The picture as the model saw it, if it did, and the finding."""
    try:
        image = _corrected(image, profile)
        return image, model.inspect(image)
    except PickglassError as error:
        return None, model.refuse(Reason("bad_picture", str(error)))
    except Exception as error:  # such as too little memory for this one: the batch goes on
        text = f"{shown(file)} could not be judged ({error!r}); try a smaller picture"
        return None, model.refuse(Reason("inspection_failed", text))


def _print(finding: Finding, as_json: bool, origin: dict[str, Any]) -> None:
    if as_json:
        click.echo(msgspec.json.encode(origin | msgspec.structs.asdict(finding)))
        return
    words = [f"{finding.verdict:7}", ", ".join(origin.get("views", [origin["source"]]))]
    if "page" in origin:
        words.append(f"page {origin['page']}")
    if finding.grade is not None:
        words.append(f"grade {finding.grade:g}")
    if finding.band:
        words.append("band {:g} to {:g}".format(*finding.band))
    if sum(finding.counts.values()) > 1:
        words.append(", ".join(f"{number} {name}" for name, number in finding.counts.items()))
    elif finding.label is not None:
        words.append(finding.label)
    if finding.score is not None:
        words.append(f"score {finding.score:.2f}")
    if finding.reason:
        words.append(f"({finding.reason})")
    click.echo(plain("  ".join(words)))
