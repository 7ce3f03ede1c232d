"""A patterned belt as a granulometry: how far its own ribs and seams deviate from its mean colour, at each width.

A morphological opening of a deviation keeps only what is at least as wide as its element. A seam may be black, but it
is thin; a rib is wide, but pale. What exceeds the taught tolerance of any deviation at any width is not the belt.
fit/belt.py learns the tolerances.
"""

from collections.abc import Sequence
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from pickglass.io.pictures import Image
from pickglass.kernels.parts import background as kernels
from pickglass.tasks.parts.background import Background
from pickglass.tasks.parts.window import Planes

WIDTHS = (1, 2, 3, 5)  # thumbnail pixels
DEVIATIONS = 6  # lighter, darker, and in colour: more blue, less blue, more red, less red
TOLERATED = 32  # the `excess` of a pixel that just reaches its tolerance
DARK_OFFSET = 8  # grey levels added before a ratio is taken, so that noise on black stays small
LEVEL_OFFSET = 32  # the same, for the belt's level, in 256ths of which a deviation is given

_Tolerances = Annotated[
    tuple[Annotated[int, Meta(ge=1, le=255)], ...], Meta(min_length=DEVIATIONS, max_length=DEVIATIONS)
]
# For each width, the tolerance of each deviation.
BeltPattern = Annotated[tuple[_Tolerances, ...], Meta(min_length=len(WIDTHS), max_length=len(WIDTHS))]


def deviations(planes: Planes, background: Background) -> Planes:
    """A plane for each deviation from the fitted belt, relative to its light. A grey picture has the first two."""
    out = np.empty((2 * len(planes), *planes.shape[1:]), np.uint8)
    kernels.deviations(planes, background.surface(planes.shape[1:]), DARK_OFFSET, LEVEL_OFFSET, out)
    return out


def opened(plane: Image, width: int) -> Image:
    """The opening by a square of that width. Opposite anchors keep an even width from shifting the picture."""
    if width == 1:
        return plane
    square, before, after = np.ones((width, width), np.uint8), width // 2, (width - 1) // 2
    eroded = cv2.erode(plane, square, anchor=(before, before), borderValue=(0,))
    return np.asarray(cv2.dilate(eroded, square, anchor=(after, after)), np.uint8)


def excess(deviation_planes: Planes, pattern: Sequence[Sequence[int]]) -> Image:
    """For each pixel, its largest deviation over the tolerance, times TOLERATED. `pattern` may lack the wider rows."""
    largest = np.zeros_like(deviation_planes[0])
    for width, tolerances in zip(WIDTHS, pattern, strict=False):
        for plane, tolerance in zip(deviation_planes, tolerances, strict=False):
            np.maximum(largest, cv2.convertScaleAbs(opened(plane, width), alpha=TOLERATED / tolerance), out=largest)
    return largest
