"""Finds where the cloth ends in a picture, to measure its width.

Cloth is rough, and the roller or table beside it is smooth. An edge is the step in that roughness.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey

SEARCHED_MM = 150.0  # an edge is looked for in a picture that reaches this near to where it should be. It is a choice
ROWS = 64  # of a band: few enough that a slanting edge stays sharp
# These were set on AITEX's strips with their roller, and on simulated weave.
RUN = 16  # px of background that an edge needs beside it, and of cloth over which the step is measured
BEYOND = 256  # px past an edge that must be rough too, so that a streak in the cloth is no edge
MIN_STEP = 1.6  # the roughness of the cloth over that of the background
WAVINESS = 6  # px
MOST_SLANT = 0.02  # px across for each px along
NOISE = 1.0  # grey levels, added to the background's roughness, since a clipped one has none


def find_edges(picture: Image, left: bool, right: bool) -> tuple[int | None, int | None]:
    """The first column of cloth and the first past it, for the sides that are asked for. None: it is not in view.

    The cloth moves along the picture's columns.
    """
    spare = max(0, len(picture) - ROWS)
    bands = [_roughness(picture[top : top + ROWS]) for top in (0, spare // 2, spare)]
    first = _straight_edge(bands, spare) if left else None
    from_end = _straight_edge([band[::-1] for band in bands], spare) if right else None
    return first, None if from_end is None else picture.shape[1] - from_end


def _roughness(rows: Image) -> NDArray[np.float64]:
    band = as_grey(np.ascontiguousarray(rows))
    along, across = cv2.absdiff(band[2:], band[:-2]), cv2.absdiff(band[:, 2:], band[:, :-2])
    return np.asarray(np.asarray(along).mean(axis=0) + np.pad(np.asarray(across).mean(axis=0), 1, "edge"))


def _straight_edge(bands: Sequence[NDArray[np.float64]], length: int) -> int | None:
    """A print's motif also begins with a step, but not in one line down the picture."""
    top, middle, bottom = map(_first_rough, bands)
    if top is None or middle is None or bottom is None:
        return None
    return middle if max(abs(top - middle), abs(bottom - middle)) <= WAVINESS + MOST_SLANT * length / 2 else None


def _first_rough(roughness: NDArray[np.float64]) -> int | None:
    if len(roughness) < 3 * RUN:
        return None
    runs = np.convolve(roughness, np.ones(RUN) / RUN, "valid")
    # A step is sudden. A lens that softens towards its rim changes the roughness as much, but slowly.
    steps = np.flatnonzero(runs[RUN:] > MIN_STEP * (runs[:-RUN] + NOISE))
    if not len(steps):
        return None
    start = int(steps[0]) + RUN
    background = np.median(roughness[:start]) + NOISE
    edge = start + int(np.argmax(roughness[start : start + RUN] > MIN_STEP * background))
    return edge if np.median(roughness[edge : edge + BEYOND]) > MIN_STEP * background else None
