"""What a picture holds besides the parts that were judged, as readings for the coverage rule.

Each reading is scaled so that above 1 is an object on a clean belt. The constants were set on simulated parts and on
the training halves of the sets in docs/parts.md.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.inspection.coverage import Aspect, Coverage
from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import levels_below
from pickglass.kernels.parts.gradients import level_rim
from pickglass.tasks.parts import steps
from pickglass.tasks.parts.close_up import Planes, Window, grey_of
from pickglass.tasks.parts.segmentation import CLOSE_UP, Chain, Part, Thumbnail
from pickglass.tasks.parts.steps import SQUARE, Steps

KINDS: tuple[Aspect, ...] = ("surplus", "cut", "faint", "small", "rail", "touching", "blurred")

FAINT = 0.6  # of a faint part's contrast
SLIVER, SLIVER_WEIGHT = (
    6,
    3,
)  # what reaches only so many thumbnail pixels into the frame shows one side, and counts more
SENSOR_RIM = 2  # thumbnail pixels, in which whole rows or columns may be darker than the rest
SHADOW_REACH = 0.2  # of a part's close-up; this near to it, only sharp steps count
SHADOW_PIXELS = (2, 6)  # the least and the most of that reach, in the thumbnail
RAIL_SHARE = 0.4  # of the frame's side; a straight step this long is a rail's or a rib's
NEAR_RAIL_SHARE = 0.8  # and of the side of a part's surroundings
COARSE = 3  # thumbnail pixels to one of the copy that shows blurred objects
SURROUNDINGS = 80  # px a side at most, of the copy that shows a part and its shadow
OUTLINE_SLACK = 3  # px of that copy, within which a step is the part's own
# A part reads 1 if its contrast is BLUR times the level that this share of its outline's steps stay under.
BLUR, OUTLINE_SHARE = 3, 0.75


class Leftover(NamedTuple):
    kind: Aspect
    strength: float
    outline: Chain  # in the window's pixels
    window: Window


def readings(left_out: Sequence[Leftover]) -> Coverage:
    """The strength of the strongest leftover of each kind."""
    found = dict.fromkeys(KINDS, 0.0)
    for kind, strength, _, _ in left_out:
        found[kind] = max(found[kind], strength)
    return found


def leftovers(
    image: Image, thumbnail: Thumbnail, judged: Sequence[Part], faint: float, least_span: float
) -> list[Leftover]:
    """All that the names of the judged parts do not account for.

    `faint` is a faint part's contrast, and `least_span` the share of the frame below which an object is small.
    """
    planes = thumbnail.planes.copy()
    level_rim(planes, SENSOR_RIM)
    belt = _beyond_shadows(thumbnail.window, judged)
    on_belt = steps.steps_on_belt(planes, belt, thumbnail.colour, faint, judged[0].contrast)
    found = _apart(on_belt, thumbnail.window, faint, least_span)
    if not on_belt.ribbed:
        found += _out_of_focus(planes, belt, on_belt, thumbnail.window, faint)
    for part in judged:
        found += _near(image, thumbnail, part, judged, on_belt.least)
    return found


def _beyond_shadows(window: Window, judged: Sequence[Part]) -> Image:
    belt = np.full((window.height, window.width), 255, np.uint8)
    for part in judged:
        place = part.window.within(window)
        cv2.fillPoly(belt, [place.to_frame(part.body_chain[::4]).astype(np.int32)], (0,))
    reach = SHADOW_REACH * CLOSE_UP * max(part.window.step for part in judged) / window.step
    side = 2 * min(max(round(reach), SHADOW_PIXELS[0]), SHADOW_PIXELS[1]) + 1
    return np.asarray(cv2.erode(belt, np.ones((side, side), np.uint8)), np.uint8)


def _apart(on_belt: Steps, window: Window, faint: float, least_span: float) -> list[Leftover]:
    """The objects beyond the reach of the parts' shadows."""
    excess, size, _, ribbed = on_belt
    if steps.is_negligible(excess):
        return []
    rails = steps.straight_lines(excess, RAIL_SHARE)
    # Rails are summed, so that a taught one does not explain a long part on the other side.
    lines = steps.objects(excess & rails, size)
    found = [Leftover("rail", sum(line.strength for line in lines), line.outline, window) for line in lines]
    for strength, outline, step in steps.objects(excess & ~rails, size):
        x, y, width, height = cv2.boundingRect(outline)
        if min(x, y, window.width - x - width, window.height - y - height) == 0:
            # On a ribbed belt, a sliver looks like the end of a rib.
            depth = min(x + width, y + height, window.width - x, window.height - y)
            found.append(
                Leftover("cut", strength * (SLIVER_WEIGHT if depth <= SLIVER and not ribbed else 1), outline, window)
            )
        elif max(width, height) < least_span * max(window.width, window.height):
            found.append(Leftover("small", strength, outline, window))
        else:
            found.append(Leftover("faint" if step < FAINT * faint else "surplus", strength, outline, window))
    return found


def _out_of_focus(planes: Planes, belt: Image, on_belt: Steps, window: Window, faint: float) -> list[Leftover]:
    """The objects that are too blurred to have steps in the thumbnail."""
    coarse = Window(0, 0, COARSE, max(1, window.width // COARSE), max(1, window.height // COARSE))
    rest = coarse.cut(belt * (on_belt.excess < steps.UNIT).view(np.uint8))[0]
    rest = np.asarray(cv2.threshold(cv2.erode(rest, SQUARE), 254, 255, cv2.THRESH_BINARY)[1], np.uint8)
    excess, size, *_ = steps.soft_steps(coarse.cut(grey_of(planes)), rest, faint)
    place = coarse._replace(step=COARSE * window.step)
    return [Leftover("faint", strength, outline, place) for strength, outline, _ in steps.objects(excess, size)]


def _near(
    image: Image, thumbnail: Thumbnail, part: Part, judged: Sequence[Part], least: Sequence[float]
) -> list[Leftover]:
    """The objects in a part's holes or as near as its shadow, and the blur of its own outline."""
    window = _surroundings(image, part, SENSOR_RIM * thumbnail.window.step)
    own = _own_pixels(part, window)
    taken = reduce(np.maximum, (_own_pixels(other, window) for other in judged if other is not part), own)
    belt = np.asarray(cv2.dilate(taken, SQUARE, iterations=OUTLINE_SLACK), np.uint8)
    cv2.threshold(belt, 0, 255, cv2.THRESH_BINARY_INV, belt)
    excess, size, *_ = steps.sharp_steps(window.cut(image, len(part.planes) == 3), belt, thumbnail.colour, least)
    found = []
    edge = np.asarray(cv2.morphologyEx(own, cv2.MORPH_GRADIENT, SQUARE), np.uint8)
    if cv2.countNonZero(edge):
        blur = part.contrast / (BLUR * (levels_below(size, edge, (OUTLINE_SHARE,))[0] + 1))
        found.append(Leftover("blurred", blur, part.chain, part.window))
    if not steps.is_negligible(excess):
        excess &= ~steps.straight_lines(excess, NEAR_RAIL_SHARE)
        found += [Leftover("touching", strength, hull, window) for strength, hull, _ in steps.objects(excess, size)]
    return found


def _surroundings(image: Image, part: Part, rim: float) -> Window:
    """The part's close-up and the reach of its shadow, without the frame's rim."""
    side = CLOSE_UP * part.window.step
    margin = SHADOW_REACH * side
    step = max(1.0, (side + 2 * margin) / SURROUNDINGS)
    left, top = (max(start - margin, rim) for start in part.window[:2])
    right = min(part.window.left + side + margin, image.shape[1] - rim)
    bottom = min(part.window.top + side + margin, image.shape[0] - rim)
    return Window(left, top, step, max(1, int((right - left) / step)), max(1, int((bottom - top) / step)))


def _own_pixels(part: Part, window: Window) -> Image:
    """The part's mask in another window, without the islands that lie apart from it."""
    mask = part.mask.copy()
    cv2.floodFill(mask, None, part.chain[0, 0].tolist(), (255,), flags=8)
    # A window repeats the outermost pixels beyond the close-up.
    mask[0] = mask[-1] = mask[:, 0] = mask[:, -1] = 0
    return window.within(part.window).cut(mask)[0] & 128
