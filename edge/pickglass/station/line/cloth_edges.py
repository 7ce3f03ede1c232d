"""Finds where the cloth ends in a picture, to measure its width.

Cloth is rough along the roll, and the roller or table beside it is smooth. An edge is the step in that roughness.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey

SEARCHED_MM = 150.0  # an edge is looked for in a picture that reaches this near to where it should be. It is a choice
ROWS = 96  # in the middle of the picture: few enough that a slanting edge stays sharp
# These were set on AITEX's strips with their roller, and on simulated weave.
RUN = 12  # px of background, and of cloth, that an edge needs on its two sides
MIN_ROUGHNESS_RATIO = 2.0  # of the cloth to the background
NOISE = 0.5  # grey levels, added to the background's roughness, since a clipped one has none


def find_edges(picture: Image, left: bool, right: bool) -> tuple[int | None, int | None]:
    """The first column of cloth and the first past it, for the sides that are asked for. None: it is not in view.

    The cloth moves along the picture's columns.
    """
    top = max(0, (len(picture) - ROWS) // 2)
    band = as_grey(np.ascontiguousarray(picture[top : top + ROWS]))
    roughness = np.asarray(cv2.absdiff(band[2:], band[:-2])).mean(axis=0)
    first = _first_rough(roughness) if left else None
    from_end = _first_rough(roughness[::-1]) if right else None
    return first, None if from_end is None else len(roughness) - from_end


def _first_rough(roughness: NDArray[np.float64]) -> int | None:
    if len(roughness) < 3 * RUN:
        return None
    runs = np.convolve(roughness, np.ones(RUN) / RUN, "valid")
    background = runs[0] + NOISE
    rough = np.flatnonzero(runs > MIN_ROUGHNESS_RATIO * background)
    if not len(rough):
        return None
    # The step lies in the first rough run. The least-squares change point is where the cumulative sum is lowest.
    start = max(0, int(rough[0]) - RUN)
    window = roughness[start : start + 4 * RUN]
    middle = (runs[0] + np.median(window[2 * RUN :])) / 2 if len(window) > 2 * RUN else window.mean()
    edge = start + int(np.cumsum(window - middle).argmin()) + 1
    return edge if np.median(roughness[edge : edge + 4 * RUN]) > MIN_ROUGHNESS_RATIO * background else None
