"""Searches the belt at twice the thumbnail's resolution, for what is too thin or too faint to show in that.

It takes the matched filter's mixture of the channels, and removes what the belt explains. On a patterned belt that is
its shade, by regression, its light, by a high-pass filter, and its ribs, by median polish. A speck then has much of a
part's colour, however few its pixels, and a ghost has a little of it over a connected area. On a plain belt, glare is
soft and dust is small, so a ghost is what is both sharp and long.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.coverage import Aspect
from pickglass.io.pictures import Image
from pickglass.tasks.parts.edges import NEGLIGIBLE
from pickglass.tasks.parts.matched_filter import polish
from pickglass.tasks.parts.mixture import MatchedFilter, Plane, mixed
from pickglass.tasks.parts.segmentation import Contour, morphology
from pickglass.tasks.parts.window import Planes, grey_of

# These were set on the real sets; docs/accuracy.md says on which halves. Lengths are in this search's pixels, and
# levels in thresholds of the matched filter's fine band.
ZOOM = 2
CLEARANCE = 4  # round a part, into which its colour bleeds. Its reflection reaches twice as far
CHROMATIC = 0.5  # a mixture whose weights sum to less shows colour, and not shade
SHADE_SIGMA = 1.2  # a camera's colour is so much softer than its brightness
LAG, STRIDE = 6, 4  # the regression takes the differences of pixels so far apart, on a grid of this pitch
MAX_STEP = 4  # the most by which such a difference counts
CELL, LIGHT_CELLS = 4, 13  # the light is the mean of so many cells a side, of so many pixels each
MAX_RIB = 1  # the most by which a row or a column is levelled
SPECK_LEVEL, MAX_SPECK, SPECK_PIXELS = 4, 2, 10  # so many pixels at twice that level read 1; none counts for over two
GHOST_LEVEL, GHOST_PIXELS = 1.4, 160  # on a patterned belt, so many pixels above that level read 1
SHARP_BOX, TRACE_LEVEL, TRACE_LENGTH = 13, 1.0, 40  # on a plain one, a trace so long and so far above that mean does
MIN_TRACE = 0.03  # of the faintest part's contrast; no level is lower, however clean the belt
MIN_SPAN = 3  # of anything that is listed
SMEAR_LAG = 4

Found = tuple[Aspect, float, Contour]  # the kind, the strength and the hull


def on_patterned_belt(matched: MatchedFilter, planes: Planes, belt: Image) -> Iterator[Found]:
    """The specks and ghosts where `belt` is 1."""
    belt = morphology(belt, cv2.MORPH_ERODE, times=CLEARANCE)
    known, level = belt.astype(np.float32), mixed(matched.weights, planes) / matched.thresholds[0]
    if len(planes) == 3 and abs(sum(matched.weights)) < CHROMATIC:
        level -= _by_shade(level, grey_of(planes), belt)
    cells = max(1, belt.shape[1] // CELL), max(1, belt.shape[0] // CELL)
    pairs = cv2.resize(cv2.merge([level * known, known]), cells, interpolation=cv2.INTER_AREA)
    sums = cv2.blur(pairs, (LIGHT_CELLS, LIGHT_CELLS))
    residual = np.asarray((level - cv2.resize(sums[..., 0] / (sums[..., 1] + 1e-3), belt.shape[::-1])) * known, "f4")
    polish(residual, MAX_RIB)
    residual *= known
    for hull, box, inside in _components(residual > SPECK_LEVEL):
        excess = np.minimum(residual[box][inside] / SPECK_LEVEL - 1, MAX_SPECK)
        yield "speck", math.sqrt(float(excess.sum()) / SPECK_PIXELS), hull
    residual *= morphology(belt, cv2.MORPH_ERODE, times=CLEARANCE)
    for hull, _, inside in _components(cv2.GaussianBlur(residual, (5, 5), 1) > GHOST_LEVEL):
        yield "ghost", int(np.count_nonzero(inside)) / GHOST_PIXELS, hull


def on_plain_belt(matched: MatchedFilter, planes: Planes, belt: Image, faintest: float) -> Iterator[Found]:
    """The ghosts where `belt` is 255. `faintest` is the faintest part's contrast."""
    level = cv2.GaussianBlur(mixed(matched.weights, planes), (3, 3), 0)
    # The mean is wrong near a part and near the frame's edge, whose rows may be dark.
    box = np.ones((SHARP_BOX, SHARP_BOX), np.uint8)
    is_clear = cv2.erode(belt, box, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    least = max(TRACE_LEVEL * matched.thresholds[0], MIN_TRACE * faintest)
    cv2.subtract(level, cv2.blur(level, box.shape[:2]), level)
    traces = is_clear & np.greater(level, least)
    for contour in cv2.findContours(traces, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if (strength := math.hypot(*cv2.boundingRect(contour)[2:]) / TRACE_LENGTH) >= NEGLIGIBLE:
            yield "ghost", strength, np.asarray(cv2.convexHull(contour), np.int32)


def smear(planes: Planes) -> float:
    """The RMS difference of pixels SMEAR_LAG apart over that of neighbours, in the direction where that is greatest.

    A patterned belt reads about 2 in focus. Blur takes that towards SMEAR_LAG.
    """
    grey, lag = grey_of(planes), SMEAR_LAG
    height, width = len(grey) - 2 * lag, grey.shape[1] - 2 * lag
    if min(height, width) < 1:
        return 0.0

    def change(down: int, across: int) -> float:
        moved = grey[lag + down :][:height, lag + across :][:, :width]
        return cv2.norm(grey[lag:-lag, lag:-lag], moved) + 1

    return max(change(lag * y, lag * x) / change(y, x) for y, x in ((0, 1), (1, 0), (1, 1), (1, -1)))


def _by_shade(level: Plane, grey: Image, belt: Image) -> Plane:
    """How the mixture follows the brightness: a line in each pixel's own, and a cubic in the local mean."""
    sharp = (grey - np.float32(cv2.mean(grey, belt)[0])) / 100
    soft = cv2.GaussianBlur(sharp, (7, 7), SHADE_SIGMA)
    here, there = np.s_[:-LAG:STRIDE, :-LAG:STRIDE], np.s_[LAG::STRIDE, LAG::STRIDE]
    is_belt = (belt[here] & belt[there]).view(np.bool_)

    def samples(at: tuple[slice, slice]) -> Plane:
        mean = soft[at][is_belt]
        return np.array([level[at][is_belt], sharp[at][is_belt], mean, mean * mean, mean * mean * mean])

    differences = (samples(here) - samples(there)).astype(np.float64)
    steps, terms = differences[0].clip(-MAX_STEP, MAX_STEP), differences[1:]
    by_sharp, linear, square, cube = np.linalg.solve(terms @ terms.T + 1e-3 * np.eye(4), terms @ steps).tolist()
    return np.asarray(by_sharp * sharp + soft * (linear + soft * (square + soft * cube)), np.float32)


def _components(mask: NDArray[np.bool_]) -> Iterator[tuple[Contour, tuple[slice, slice], NDArray[np.bool_]]]:
    """The hull of each connected component, its box, and which of the box's pixels are its own."""
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        if max(width, height) >= MIN_SPAN:
            box = np.s_[y : y + height, x : x + width]
            within = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour], (1,), offset=(-x, -y))
            yield np.asarray(cv2.convexHull(contour), np.int32), box, within.view(np.bool_) & mask[box]
