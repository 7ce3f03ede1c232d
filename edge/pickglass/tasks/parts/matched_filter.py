"""Finds objects that are too faint to have edges above the belt's own, with a whitened matched filter.

The channels are mixed as in mixture.py. Band-pass filters at two scales then leave what has the size of a part. An
object is an extended patch of that response: a speck of dirt may be stronger, but is small.
"""

import math

import cv2
import numpy as np

from pickglass.inspection.coverage import Aspect
from pickglass.io.pictures import Image
from pickglass.tasks.parts import edges
from pickglass.tasks.parts.background import Background, fit_background
from pickglass.tasks.parts.mixture import MatchedFilter, Plane, channel_weights, mixed
from pickglass.tasks.parts.segmentation import Contour, Segment, morphology
from pickglass.tasks.parts.window import Planes
from pickglass.vision.boxes import Box, frame_of

# These were set on the training halves of the real sets. Lengths are in thumbnail pixels.
SMOOTHING = 0.7
BOXES = (7, 19)  # the sides of the means between which the two bands lie
MAX_POLISH = 20  # grey levels; a row or a column that differs by more is not levelled further
OWN_QUANTILE, OWN_FACTOR = 0.8, 2.5  # no threshold is below so many times this quantile of the picture's own band
MAX_EXCESS = 3  # thresholds; a pixel counts no more, so that a bright speck does not outweigh a faint part
MAX_SPECK = 6  # thresholds of the fine band
OBJECT_PIXELS = 16  # so many pixels at twice the threshold read 1; the reading grows with the root of the area
MIN_HOLE = 100  # pixels of the close-up
HOLE_RIM = 0.3  # of a hole's radius, in which its wall may show
HOLE_QUANTILES, HOLE_SPREAD = (0.1, 0.95), 0.25  # a hole reads 1 if these differ by that share of the part's contrast
BOWL_WEIGHT = 0.75  # of that reading, where parts are traced by hue
PIN_WIDTH, PIN_QUANTILE = 11, 0.98  # there, so much of what is narrower, in pixels of the close-up, is read too


def bands(
    planes: Planes,
    weights: tuple[float, ...],
    belt: Image,
    colour: Image,
    max_speck: float = 255,
    max_polish: float = MAX_POLISH,
) -> tuple[Plane, Plane]:
    """The fine and the coarse band of the mixed channels. Only pixels where `belt` is 1 count.

    A speck counts as no more than `max_speck` grey levels, or smoothing would spread it into a patch. A row or a
    column is levelled by no more than `max_polish`.
    """
    mixture = channel_weights(weights, planes)
    surface = Background(fit_background(planes, belt, colour).coefficients @ mixture[:, None], 0).surface(belt.shape)
    known = belt.astype(np.float32)
    residual = mixed(weights, planes)
    residual -= surface[0]
    residual *= known
    polish(residual, max_polish)
    median = cv2.medianBlur(residual, 5)
    residual -= median
    residual.clip(-max_speck, max_speck, out=residual)
    residual += median
    residual *= known
    # Normalised convolution: each mean is of the belt alone.
    pair = cv2.merge([residual, known])
    sums = [cv2.GaussianBlur(pair, (3, 3), SMOOTHING), *(cv2.blur(pair, (side, side)) for side in BOXES)]
    fine, middle, coarse = (np.asarray(total / (weight + 1e-3), np.float32) for total, weight in map(cv2.split, sums))
    fine -= middle
    middle -= coarse
    return fine, middle


def polish(residual: Plane, most: float) -> None:
    """Median polish, in place: it takes out the ribs and rails that run along a whole row or column, up to `most`."""
    for lines in (residual, residual.T):
        sample = np.sort(lines[::3], axis=0)
        lines -= sample[len(sample) // 2].clip(-most, most)


def faint_objects(
    matched: MatchedFilter, planes: Planes, colour: Image, belt: Image, open_belt: Image, *, patterned: bool
) -> list[tuple[Aspect, float, Contour]]:
    """The kind, strength and hull of each patch. `belt` is 1 off the parts, and `open_belt` 255 beyond their shadows.

    On a patterned belt, the parts' holes and shadows are searched too.
    """
    response = np.zeros_like(belt)
    fine = matched.thresholds[0]
    # Edges find a long object on a plain belt. Among ribs they may not, so there the polish must leave it.
    filtered = bands(planes, matched.weights, belt, colour, MAX_SPECK * fine, 2 * fine if patterned else MAX_POLISH)
    for band, taught in zip(filtered, matched.thresholds, strict=True):
        sample = np.sort(band[::4, ::4], axis=None)
        threshold = max(taught, OWN_FACTOR * float(sample[int(OWN_QUANTILE * len(sample))]))
        np.maximum(response, ((band / threshold - 1).clip(0, MAX_EXCESS) * edges.UNIT).astype(np.uint8), out=response)
    response *= morphology(belt, cv2.MORPH_ERODE)
    found: list[tuple[Aspect, float, Contour]] = []
    for is_near, zone in ((False, open_belt), (True, ~open_belt))[: 1 + patterned]:
        for strength, hull, _ in edges.components(response & zone, response):
            is_cut = edges.reaches_border(hull, belt)
            kind: Aspect = "near_patch" if is_near else "cut_patch" if is_cut else "patch"
            found.append((kind, math.sqrt(strength * edges.OBJECT / (edges.UNIT * OBJECT_PIXELS)), hull))
    return found


def in_hole(matched: MatchedFilter, part: Segment) -> tuple[float, Contour] | None:
    """How unevenly the belt shows through a part's largest hole, and that hole's hull in the close-up."""
    gaps = np.greater(part.filled, part.mask).view(np.uint8)
    if cv2.countNonZero(gaps) >= MIN_HOLE:
        gaps = morphology(gaps, cv2.MORPH_OPEN) & morphology(part.filled, cv2.MORPH_ERODE, times=6)
    if cv2.countNonZero(gaps) < MIN_HOLE:
        return None
    largest = max(cv2.findContours(gaps, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    hull = np.asarray(cv2.convexHull(largest), np.int32)
    box = Box(*cv2.boundingRect(hull)).grown(1, frame_of(gaps))
    depth = cv2.distanceTransform(box.of(cv2.fillConvexPoly(np.zeros_like(gaps), hull, (1,))), cv2.DIST_L2, 3)
    core = depth > max(3, HOLE_RIM * depth.max())
    if cv2.contourArea(largest) < MIN_HOLE or not core.any():
        return None
    sharp = mixed(matched.weights, part.planes)
    mixture = cv2.blur(sharp, (5, 5))
    ranked = np.sort(box.of(mixture)[core])
    low, high = (float(ranked[int(share * len(ranked))]) for share in HOLE_QUANTILES)
    contrast = abs(levels(mixture, part)[1])
    # A part may have next to no contrast in this mixture, if the other classes differ in colour.
    spread = (high - low) / max(HOLE_SPREAD * contrast, 2 * matched.thresholds[0])
    if not matched.pattern_level:
        return spread, hull
    # A part's hue bleeds into its hole as a bowl. The top-hat transform takes that out, and leaves a pin.
    peaks = cv2.morphologyEx(cv2.blur(box.of(sharp), (3, 3)), cv2.MORPH_TOPHAT, np.ones((PIN_WIDTH,) * 2, np.uint8))
    ranked = np.sort(peaks[core])
    pin = float(ranked[int(PIN_QUANTILE * len(ranked))]) / matched.pattern_level
    return max(BOWL_WEIGHT * spread, pin), hull


def levels(mixture: cv2.typing.MatLike, part: Segment) -> tuple[float, float]:
    """The mean of a close-up's mixture on the belt, and by how much that on the part exceeds it."""
    belt = cv2.mean(mixture, part.filled ^ 1)[0]
    return belt, cv2.mean(mixture, part.mask)[0] - belt
