"""What lies among class folders but shows no specimen of its own: segmentation masks, and copies of a folder."""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pickglass.errors import PickglassError
from pickglass.io.pictures import as_grey, read_picture
from pickglass.labels import Classes, Labels
from pickglass.training.data.spelling import folded

MASK_LEVELS = 16  # a mask has a value for each kind of defect; a photograph has far more
JPEG_RINGING = 32  # grey levels by which compression may move a mask's black and white

_TRUTH_FOLDER = re.compile(r"ground[ _-]?truths?|gt|annotations?|segmentations?")
_MASK_FOLDER = re.compile(r"(.*[ _-])?masks?([ _-].*)?")
_MASK_WORD = re.compile(r"(?<![a-z])(gt|labels?|seg|segmentation|anno|annotations?|truth)(?![a-z])|mask")
# As Windows, macOS and Linux name a copy, in some of their languages.
_COPY = r"(?:(?:another )?copy|kopie|copie|copia|cópia|kopya|副本|複製|コピー|복사본)"
_NAMED_COPY = re.compile(rf"copy (?:\(\d+\) )?of (.+)|(.+?)(?:(?:[ _-]+\(?| の|の){_COPY}[ (]*\d*\)?)+")
_NUMBERED = re.compile(r"(.+?)(?:[ _-]?\(\d+\)|[ _-]\d+|(?<=[^\W\d_])\d+)")


def find_masks(folder: Path, pictures: Sequence[Path], kind: type[Labels]) -> set[Path]:
    """Those in a folder of masks, and those that are named like a mask and look like one."""
    namesakes = Counter(path.with_suffix("") for path in pictures)
    masks, twins = set(), set()
    for path in pictures:
        folders = [folded(name) for name in path.relative_to(folder).parts[:-1]]
        # A mask may also be a part that is made, so there the pixels decide.
        if any(_TRUTH_FOLDER.fullmatch(name) or (name == "masks" and kind is not Classes) for name in folders):
            masks.add(path)
        elif _MASK_WORD.search(folded(path.stem)) or any(_is_named_for_masks(name) for name in folders):
            masks.update([path] if _looks_like_a_mask(path) else [])
        elif namesakes[path.with_suffix("")] > 1 and _looks_like_a_mask(path):
            twins.add(path)
    # Of a.jpg and a.png, one may be the other's mask. If both look like masks, they are silhouettes.
    alike = Counter(path.with_suffix("") for path in twins)
    return masks | {path for path in twins if alike[path.with_suffix("")] < namesakes[path.with_suffix("")]}


def find_copied_folders(folder: Path, pictures: Sequence[Path]) -> set[str]:
    """The class folders that copy another: `good - Copy` by its name, and `good 2` if it has a file of `good`."""
    files: dict[str, list[Path]] = defaultdict(list)
    for path in pictures:
        top, *rest = path.relative_to(folder).parts
        if rest:
            files[top].append(Path(*rest))
    tops = {folded(top): top for top in files}
    copies = set()
    for top in files:
        stem, is_called_a_copy = original_name(top)
        if (original := tops.get(stem, top)) != top and (
            is_called_a_copy or any(_is_same(folder / top / file, folder / original / file) for file in files[top])
        ):
            copies.add(top)
    return copies


def original_name(name: str) -> tuple[str, bool]:
    """The folded name without a copy's mark or number, and whether the mark says that it is a copy."""
    if match := _NAMED_COPY.fullmatch(folded(name)):
        return match[1] or match[2], True
    match = _NUMBERED.fullmatch(folded(name))
    return (match[1] if match else folded(name)), False


def _is_named_for_masks(folder: str) -> bool:
    return bool(_MASK_FOLDER.fullmatch(folder)) or folder in ("label", "labels")


def _looks_like_a_mask(path: Path) -> bool:
    try:
        counts = np.bincount(as_grey(read_picture(path)).ravel(), minlength=256)
    except PickglassError:  # screening names it
        return False
    between = counts[JPEG_RINGING:-JPEG_RINGING].sum()
    return bool(np.count_nonzero(counts) <= MASK_LEVELS or between < 0.005 * counts.sum())


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return filecmp.cmp(one, other, shallow=False)
    return False
