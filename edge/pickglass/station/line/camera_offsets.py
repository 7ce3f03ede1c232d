"""Finds where several cameras stand, from the cloth that neighbours both see while the line stands still.

The method is the phase correlation of registration.py, over every shift at which two pictures overlap.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, as_grey
from pickglass.station.line.cloth_edges import find_edges
from pickglass.station.line.registration import LEAD, SIGNIFICANT, whitened

BAND = 256  # rows of one picture that are looked for in the next: few enough for cameras that are a little askew
LEAST_OVERLAP = 24  # px
PEAK = 4  # px around the best shift that belong to it


class View(NamedTuple):
    """A camera's corrected picture, turned so that the cloth moves up it."""

    name: str
    pixels: Image
    mm_per_px: float


class Placement(NamedTuple):
    """Where a camera stands, as in the station file."""

    offset_mm: float
    along_mm: float
    overlap_mm: float | None  # with the camera before it


def place_cameras(views: Sequence[View], first_offset_mm: float | None) -> list[Placement]:
    """The views go from the roll's edge across it. Without `first_offset_mm`, the first must show that edge."""
    if first_offset_mm is None:
        if (edge := find_edges(views[0].pixels, left=True, right=False)[0]) is None:
            raise PickglassError(
                f"the cloth's edge is not in the picture of camera {views[0].name}",
                "let it see 10 mm of smooth ground beside the cloth, or measure its offset and give --first",
            )
        first_offset_mm = -edge * views[0].mm_per_px
    placements = [Placement(first_offset_mm, 0.0, None)]
    for before, view in pairwise(views):
        (across, along), last = _shift_mm(before, view), placements[-1]
        overlap = before.pixels.shape[1] * before.mm_per_px - across
        placements.append(Placement(last.offset_mm + across, last.along_mm + along, overlap))
    return placements


def _shift_mm(before: View, after: View) -> tuple[float, float]:
    """Of the second picture's corner from the first's: across the roll, and along it."""
    top = max(0, (len(before.pixels) - BAND) // 2)
    band, zoom = _texture(before.pixels[top : top + BAND], 1), after.mm_per_px / before.mm_per_px
    other = _texture(after.pixels, zoom)
    # Padded so that the band may begin anywhere to the left of the other picture, and hang over by half its height.
    width, margin = band.shape[1], len(band) // 2
    padded = np.pad(other, ((margin, margin), (width - LEAST_OVERLAP, max(0, width - other.shape[1]))))
    sums = cv2.matchTemplate(padded, band, cv2.TM_CCORR)[:, : width - LEAST_OVERLAP]
    overlaps = np.minimum(LEAST_OVERLAP + np.arange(sums.shape[1]), other.shape[1])
    scores = np.asarray(sums / np.sqrt(len(band) * overlaps))
    row, column = map(int, np.unravel_index(scores.argmax(), scores.shape))
    best = scores[row, column]
    scores[max(0, row - PEAK) : row + PEAK + 1, max(0, column - PEAK) : column + PEAK + 1] = 0
    if best < max(SIGNIFICANT, LEAD * scores.max()):
        raise PickglassError(
            f"the cameras {before.name} and {after.name} show no cloth in common that matches at one place only",
            f"list them in order from the roll's edge, let them overlap by {4 * LEAST_OVERLAP} px, stop the line, "
            "and on a print lay a newspaper across them",
        )
    return (width - LEAST_OVERLAP - column) * before.mm_per_px, (top + margin - row) * before.mm_per_px


def _texture(pixels: Image, zoom: float) -> NDArray[np.float32]:
    return whitened(cv2.resize(as_grey(np.ascontiguousarray(pixels)).astype(np.float32), None, fx=zoom, fy=zoom))
