"""The steps in brightness or hue that stand out from a belt's own, and the objects that they outline.

The constants were set on simulated parts and on the training halves of the sets in docs/parts.md.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import levels_below
from pickglass.kernels.parts import gradients
from pickglass.tasks.parts.close_up import Planes, fit_backdrop
from pickglass.tasks.parts.segmentation import Chain

LEAST_STEP = 0.12  # of a part's contrast; a part with a third of that contrast is then plain to see
LEAST_SOFT_STEP, SOFT_MARGIN = 0.17, 1.5  # as LEAST_STEP and BELT_MARGIN, in a coarse copy
NEAR_SHARE, NEAR_MARGIN = 0.6, 4  # as BELT_SHARE and BELT_MARGIN, near a part, where an object fills more
NOISE = 4  # grey levels; no smaller step counts
BELT_SHARE, BELT_MARGIN = 0.9, 2.5  # a step must be this many times what that share of the belt's steps stay under
MOST_MEDIANS = 16  # but no more than this many times their median, which a scatter of objects hardly moves
CROWD = 0.5  # of a part's contrast; what differs from the belt by more is not the belt
RIB_SHADE = 0.5  # the share of the light that a rib may take before it counts as differing
UNIT = 64  # the excess of a step that is twice the least one
MOST_EXCESS = 2 * UNIT  # so that a bright speck does not outweigh a faint part
OBJECT = 28 * UNIT  # the summed excess that reads 1: a little more than a bright speck of 2 by 2 pixels gives
NEGLIGIBLE = 0.25  # a strength too low to move any limit
SQUARE = np.ones((3, 3), np.uint8)


class Steps(NamedTuple):
    excess: Image  # by how much each step exceeds the least that counts, in UNITs; 0 off the belt
    size: Image  # in grey levels
    least: list[float]  # the least step that counts, in each view
    ribbed: bool = False  # the belt's own steps are as large as a faint part's


class Outlined(NamedTuple):
    strength: float  # its summed excess, so that contrast, sharpness and size count together
    outline: Chain  # convex
    step: int  # its largest, in grey levels


def steps_on_belt(planes: Planes, belt: Image, colour: Image, faint: float, contrast: float) -> Steps:
    """The steps where the mask `belt` is 255. `faint` and `contrast` are those of a faint part and of one in view."""
    floor = max(NOISE, LEAST_STEP * faint)
    views = _views(planes, colour)
    sizes = [_measured(view, sharp=False) for view in views]
    sample = belt[::3].copy()  # every third row is enough to tell the belt's own steps

    def least_of(size: Image) -> float:
        middle, usual = levels_below(size[::3].copy(), sample, (0.5, BELT_SHARE))
        return max(floor, min(BELT_MARGIN * usual, MOST_MEDIANS * middle))

    least = [least_of(size) for size in sizes]
    if max(least) > 2 * floor:
        # A belt that is strewn with parts must not pass for a ribbed one, so measure it again between them.
        departure = fit_backdrop(planes, belt, colour).departure(planes, RIB_SHADE)
        sample[cv2.dilate(departure, SQUARE, iterations=2)[::3] > CROWD * contrast] = 0
        least = [least_of(size) for size in sizes]
    ribbed = least[0] > 2 * floor
    if ribbed:
        # The belt's ribs would hide a faint part, so look also at a copy without thin lines.
        sizes.append(_measured(_without_lines(views[0]), sharp=False))
        least.append(least_of(sizes[-1]))
    return _exceeding(sizes, least, belt)._replace(ribbed=ribbed)


def soft_steps(planes: Planes, belt: Image, faint: float) -> Steps:
    """The steps in a coarse copy, where even a blurred part has an outline."""
    size = _measured(planes, sharp=False)
    usual = levels_below(size, belt, (BELT_SHARE,))[0]
    return _exceeding([size], [max(NOISE, LEAST_SOFT_STEP * faint, SOFT_MARGIN * usual)], belt)


def sharp_steps(planes: Planes, belt: Image, colour: Image, least: Sequence[float]) -> Steps:
    """The steps that are too sharp for a shadow's, and no less than those that count on the rest of the belt."""
    sizes = [_measured(view, sharp=True) for view in _views(planes, colour)]
    # A closer copy shows more of the sensor's noise.
    noise = [NEAR_MARGIN * levels_below(size, belt, (NEAR_SHARE,))[0] for size in sizes]
    return _exceeding(sizes, [max(pair) for pair in zip(noise, least, strict=False)], belt)


def _views(planes: Planes, colour: Image) -> list[Planes]:
    """Brightness, and two hues if there are any. Ribs and shadows hardly change a hue, so each gets its own limit."""
    if len(planes) == 1:
        return [planes]
    split = np.empty_like(planes)
    gradients.split(planes, colour, split)
    return list(split[:, None])


def _without_lines(grey: Planes) -> Planes:
    closed = cv2.morphologyEx(grey[0], cv2.MORPH_CLOSE, SQUARE)
    return np.asarray(cv2.morphologyEx(closed, cv2.MORPH_OPEN, SQUARE), np.uint8)[None]


def _measured(view: Planes, *, sharp: bool) -> Image:
    size = np.empty(view.shape[1:], np.uint8)
    gradients.measure(view, sharp, size)
    return size


def _exceeding(sizes: Sequence[Image], least: list[float], belt: Image) -> Steps:
    excess, largest = np.zeros((2, *belt.shape), np.uint8)
    for size, own in zip(sizes, least, strict=True):
        gradients.raise_excess(size, belt, own, UNIT, MOST_EXCESS, excess, largest)
    return Steps(excess, largest, least)


def is_negligible(excess: Image) -> bool:
    """Whether all these steps together are too little to be an object."""
    return cv2.sumElems(excess)[0] < NEGLIGIBLE * OBJECT


def straight_lines(excess: Image, share: float) -> Image:
    """255 on and beside the steps that run along a row or a column for that share of its length."""
    marked = np.asarray(cv2.threshold(excess, 0, 255, cv2.THRESH_BINARY)[1], np.uint8)
    height, width = (int(share * side) | 1 for side in excess.shape)
    lines = np.zeros_like(marked)
    for axis, shape in ((0, (height, 1)), (1, (1, width))):
        if cv2.reduce(marked, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).max() >= 255 * max(shape):
            line = np.ones(shape, np.uint8)
            middles = cv2.erode(marked, line, borderValue=(0,))
            lines |= np.asarray(cv2.dilate(middles, np.ones(np.add(shape, 2), np.uint8)), np.uint8)
    return lines


def objects(excess: Image, size: Image) -> list[Outlined]:
    """Each connected run of steps that is not negligible."""
    if is_negligible(excess):
        return []
    found = []
    # A faint outline has gaps, which growing it by a pixel closes.
    chains, _ = cv2.findContours(cv2.dilate(excess, SQUARE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for chain in chains:
        x, y, width, height = cv2.boundingRect(chain)
        box = np.s_[y : y + height, x : x + width]
        if not is_negligible(excess[box]):
            inside = np.zeros((height, width), np.uint8)
            cv2.fillPoly(inside, [chain], (255,), offset=(-x, -y))
            strength, hull = cv2.sumElems(excess[box] & inside)[0] / OBJECT, np.asarray(cv2.convexHull(chain), np.int32)
            found.append(Outlined(strength, hull, int((size[box] & inside).max())))
    return found
