"""Finds where a print or an object has lost its finest detail: under a small patch or a smudge, or all over.

There the roughness of large blocks varies too much to show either. The Laplacian hardly sees the motifs, so it is
compared with its own median round each place. A texture that is soft to begin with has little but noise at that scale,
and the picture gate cannot tell its blur. For such a one, the next two octaves are read too.
"""

from collections.abc import Collection, Mapping, Sequence
from statistics import median
from typing import Literal, get_args

import cv2
import numpy as np
from cv2.typing import MatLike, Size

from pickglass.io.pictures import Image, as_grey

Detail = Literal["fine_gap", "medium_gap", "coarseness", "softness"]
ALL: tuple[Detail, ...] = get_args(Detail)

# These were set on the real sets of defects. Lengths are in cells.
CELL = 4  # px a side
SPOT, BARS = (2, 2), ((6, 2), (2, 6))  # the places of `fine_gap`, and of `medium_gap`
SURROUNDINGS = 17
CLEARANCE = 4  # the side of a square about a place that must all be judged
CLIPPED = 250  # the grey level from which a cell may have lost its detail to glare
LEVEL_OFFSET = 8  # grey levels
SOFT = 3.0  # a texture with more `coarseness` is soft: real speckle reads about 4, and weaves and prints under 2.8
SOFT_QUANTILE = 0.8  # so that a soft quarter of the picture counts
UNEVEN = 4.0  # a texture with deeper gaps of its own would hide any patch. Even weaves and speckle read up to 3.1
STEPS = 24  # to an octave, of the logarithm whose median is taken


def readings(image: Image, region: Image | None, wanted: Collection[str]) -> dict[Detail, float]:
    """Within `region`, a mask of any size that is stretched over the picture. None stands for all of it."""
    size = columns, rows = image.shape[1] // CELL, image.shape[0] // CELL
    grey = as_grey(image)[: rows * CELL, : columns * CELL]
    half = cv2.resize(grey, (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    cells = cv2.resize(half, size, interpolation=cv2.INTER_AREA)
    usable = (cells < CLIPPED).view(np.uint8)
    if region is not None:
        usable &= cv2.resize((region != 0).view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    judged = cv2.erode(usable, np.ones((CLEARANCE, CLEARANCE)), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    if not judged.any():
        return {}
    fine, found = _detail(grey, size), dict[Detail, float]()
    if "fine_gap" in wanted:
        found["fine_gap"] = _deepest_gap(fine, cells, SPOT, judged)
    if "softness" in wanted:
        medium = _detail(half, size)
        found["coarseness"], found["softness"] = _octave_ratios(fine, medium, _detail(cells, size), judged)
        if "medium_gap" in wanted:
            found["medium_gap"] = max(_deepest_gap(medium, cells, bar, judged) for bar in BARS)
    return {name: round(value, 3) for name, value in found.items()}


def useless(taught: Mapping[Detail, Sequence[float]]) -> set[Detail]:
    """The readings that would tell nothing of the texture that gave these, and are not worth their time."""
    found = {name for name in ALL[:2] if taught[name] and median(taught[name]) > UNEVEN}
    is_soft = taught["coarseness"] and median(taught["coarseness"]) > SOFT
    return found if is_soft else found | set(ALL[1:])


def _detail(grey: MatLike, size: Size) -> MatLike:
    """Twice the mean absolute Laplacian of each cell."""
    bends = cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S), alpha=2)
    return cv2.resize(bends, size, interpolation=cv2.INTER_AREA)


def _deepest_gap(detail: MatLike, cells: MatLike, place: Size, judged: MatLike) -> float:
    """The most times by which a place has less detail than the median of its surroundings."""
    # A sensor's noise grows with the root of the light.
    noise = np.sqrt(cv2.blur(cells, place) + np.float32(LEVEL_OFFSET))
    logs = (STEPS * np.log2((cv2.boxFilter(detail, cv2.CV_32F, place) + 1) / noise) + 128).clip(0, 255).astype(np.uint8)
    return float(2 ** (cv2.minMaxLoc(cv2.subtract(cv2.medianBlur(logs, SURROUNDINGS), logs), judged)[1] / STEPS))


def _octave_ratios(fine: MatLike, medium: MatLike, coarse: MatLike, judged: MatLike) -> list[float]:
    """The coarse detail over the fine, and over what noise does not explain of the medium."""
    is_judged = judged > 0
    fine, medium, coarse = (
        cv2.boxFilter(detail, cv2.CV_32F, (SURROUNDINGS, SURROUNDINGS))[is_judged][::CELL] + 1
        for detail in (fine, medium, coarse)
    )
    # White noise halves with each octave.
    signal = np.sqrt(np.maximum(medium**2 - (fine / 2) ** 2, (medium / 3) ** 2))
    return [float(np.sort(coarse / detail)[int(SOFT_QUANTILE * len(coarse))]) for detail in (fine, signal)]
