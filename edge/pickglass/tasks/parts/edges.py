"""Edge detection on a belt: gradient magnitudes against adaptive thresholds, and the objects that the edges outline.

Each threshold comes from a quantile of the belt's own gradients. The constants were set on simulated parts and on the
training halves of the sets in docs/accuracy.md.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import levels_below
from pickglass.kernels.parts import gradients
from pickglass.tasks.parts.background import fit_background
from pickglass.tasks.parts.belt_pattern import TOLERATED
from pickglass.tasks.parts.segmentation import Contour, morphology, quantile
from pickglass.tasks.parts.window import Planes

NOISE = 4  # grey levels; no threshold is lower
MIN_GRADIENT = 0.12  # of the faintest part's contrast; a part with a third of that contrast is then plain to see
BELT_QUANTILE, BELT_FACTOR = 0.9, 2.5  # the threshold is so many times this quantile of the belt's gradients
MAX_MEDIANS = 16  # but no more than so many times their median, which a scatter of objects hardly moves
COARSE_MIN_GRADIENT, COARSE_FACTOR = 0.17, 1.5  # as MIN_GRADIENT and BELT_FACTOR, in a coarse copy
NEAR_QUANTILE, NEAR_FACTOR = 0.6, 4  # as BELT_QUANTILE and BELT_FACTOR, near a part, where an object fills more
FOREGROUND = 0.5  # of a part's contrast; what differs from the belt by more is not the belt
RIB_SHADOW = 0.5  # the share of the light that a rib may take before it counts as differing
EXCESS_MARGIN = 1.4  # over a patterned belt's tolerance, which uneven light in a corner may reach
UNIT = 64  # the response to a gradient of twice the threshold
MAX_RESPONSE = 2 * UNIT  # so that a bright speck does not outweigh a faint part
OBJECT = 28 * UNIT  # the summed response of strength 1: a little more than a bright speck of 2 by 2 pixels gives
NEGLIGIBLE = 0.25  # a strength too low to move any limit


class EdgeMap(NamedTuple):
    """The edges within a mask of the belt."""

    response: Image  # UNIT * (gradient / threshold - 1), in the channel where that is largest; 0 outside the mask
    magnitude: Image  # the largest gradient of any channel, in grey levels
    thresholds: list[float]  # of each channel, in grey levels
    ribbed: bool = False  # the belt's own gradients are as large as a faint part's


class EdgeComponent(NamedTuple):
    """One connected component of an edge map."""

    strength: float  # its summed response over OBJECT, so that contrast, sharpness and size count together
    hull: Contour
    peak: int  # its largest gradient, in grey levels


def belt_edges(planes: Planes, belt: Image, colour: Image, faintest: float, contrast: float) -> EdgeMap:
    """The edges where the mask `belt` is 255. The last two are the contrasts of the faintest part and one in view."""
    floor = max(NOISE, MIN_GRADIENT * faintest)
    channels = _channels(planes, colour)
    magnitudes = [_gradient(channel, sharp=False) for channel in channels]
    sample = belt[::3].copy()  # every third row is enough for the belt's quantiles

    def threshold_of(magnitude: Image) -> float:
        median, upper = levels_below(magnitude[::3].copy(), sample, (0.5, BELT_QUANTILE))
        return max(floor, min(BELT_FACTOR * upper, MAX_MEDIANS * median))

    thresholds = [threshold_of(magnitude) for magnitude in magnitudes]
    if max(thresholds) > 2 * floor:
        # A belt that is strewn with parts must not pass for a ribbed one, so measure it again between them.
        difference = fit_background(planes, belt, colour).difference(planes, RIB_SHADOW)
        sample[morphology(difference, cv2.MORPH_DILATE, times=2)[::3] > FOREGROUND * contrast] = 0
        thresholds = [threshold_of(magnitude) for magnitude in magnitudes]
    ribbed = thresholds[0] > 2 * floor
    if ribbed:
        # The belt's ribs would hide a faint part, so look also at a copy without thin lines.
        without_lines = morphology(morphology(channels[0][0], cv2.MORPH_CLOSE), cv2.MORPH_OPEN)
        magnitudes.append(_gradient(without_lines[None], sharp=False))
        thresholds.append(threshold_of(magnitudes[-1]))
    return _edge_map(magnitudes, thresholds, belt, ribbed)


def with_excess(edge_map: EdgeMap, excess: Image, belt: Image) -> EdgeMap:
    """Adds whatever exceeds a patterned belt's tolerance, even if its edges are no stronger than the ribs'."""
    response = (
        np.minimum(cv2.addWeighted(excess, UNIT / (EXCESS_MARGIN * TOLERATED), excess, 0, -UNIT), MAX_RESPONSE) & belt
    )
    return edge_map._replace(response=np.maximum(edge_map.response, response))


def coarse_edges(planes: Planes, belt: Image, faintest: float) -> EdgeMap:
    """The edges in a coarse copy, where even a blurred part has some."""
    magnitude = _gradient(planes, sharp=False)
    threshold = max(NOISE, COARSE_MIN_GRADIENT * faintest, COARSE_FACTOR * quantile(magnitude, belt, BELT_QUANTILE))
    return _edge_map([magnitude], [threshold], belt)


def sharp_edges(planes: Planes, belt: Image, colour: Image, min_thresholds: Sequence[float]) -> EdgeMap:
    """The edges that are too sharp for a shadow's. `min_thresholds` are those of the rest of the belt."""
    magnitudes = [_gradient(channel, sharp=True) for channel in _channels(planes, colour)]
    # A closer copy shows more of the sensor's noise.
    noise = [NEAR_FACTOR * quantile(magnitude, belt, NEAR_QUANTILE) for magnitude in magnitudes]
    return _edge_map(magnitudes, [max(pair) for pair in zip(noise, min_thresholds, strict=False)], belt)


def is_negligible(response: Image) -> bool:
    """Whether all these edges together are too little to be an object."""
    return cv2.sumElems(response)[0] < NEGLIGIBLE * OBJECT


def straight_lines(response: Image, share: float) -> Image:
    """255 on and beside the edges that run along a row or a column for that share of its length."""
    marked = np.asarray(cv2.threshold(response, 0, 255, cv2.THRESH_BINARY)[1], np.uint8)
    height, width = (int(share * side) | 1 for side in response.shape)
    lines = np.zeros_like(marked)
    for axis, shape in ((0, (height, 1)), (1, (1, width))):
        if cv2.reduce(marked, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).max() >= 255 * max(shape):
            middles = cv2.erode(marked, np.ones(shape, np.uint8), borderValue=(0,))
            lines |= np.asarray(cv2.dilate(middles, np.ones(np.add(shape, 2), np.uint8)), np.uint8)
    return lines


def components(response: Image, magnitude: Image) -> list[EdgeComponent]:
    """The connected components that are not negligible."""
    if is_negligible(response):
        return []
    found = []
    # A faint outline has gaps, which dilating it by a pixel closes.
    contours, _ = cv2.findContours(morphology(response, cv2.MORPH_DILATE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    sums = cv2.integral(response).item
    for contour in contours:
        x, y, width, height = cv2.boundingRect(contour)
        right, bottom = x + width, y + height
        if sums(bottom, right) - sums(y, right) - sums(bottom, x) + sums(y, x) >= NEGLIGIBLE * OBJECT:
            box = np.s_[y:bottom, x:right]
            inside = np.zeros((height, width), np.uint8)
            cv2.fillPoly(inside, [contour], (255,), offset=(-x, -y))
            strength = cv2.sumElems(response[box] & inside)[0] / OBJECT
            hull = np.asarray(cv2.convexHull(contour), np.int32)
            found.append(EdgeComponent(strength, hull, int((magnitude[box] & inside).max())))
    return found


def reaches_border(hull: Contour, picture: Image) -> bool:
    """Whether it touches an edge of the picture in which it was found."""
    x, y, width, height = cv2.boundingRect(hull)
    return min(x, y, picture.shape[1] - x - width, picture.shape[0] - y - height) == 0


def _channels(planes: Planes, colour: Image) -> list[Planes]:
    """Brightness, and for colour two chroma channels, in which ribs and shadows hardly show."""
    if len(planes) == 1:
        return [planes]
    channels = np.empty_like(planes)
    gradients.split_chroma(planes, colour, channels)
    return list(channels[:, None])


def _gradient(channel: Planes, *, sharp: bool) -> Image:
    magnitude = np.empty(channel.shape[1:], np.uint8)
    gradients.gradient_magnitude(channel, sharp, magnitude)
    return magnitude


def _edge_map(magnitudes: Sequence[Image], thresholds: list[float], belt: Image, ribbed: bool = False) -> EdgeMap:
    response, largest = np.zeros((2, *belt.shape), np.uint8)
    for magnitude, threshold in zip(magnitudes, thresholds, strict=True):
        gradients.accumulate_response(magnitude, belt, threshold, UNIT, MAX_RESPONSE, response, largest)
    return EdgeMap(response, largest, thresholds, ribbed)
