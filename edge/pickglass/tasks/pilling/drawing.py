"""The overlay's outlines of the cloth and its pills."""

from itertools import product

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.kernels.pilling.pill_maps import PAD, local_contrast
from pickglass.tasks.pilling.detectors import Cue, PillDetector
from pickglass.tasks.pilling.pyramid import ClothPyramid, PyramidLevel

PILL_COLOUR = (0, 255, 255)  # BGR
CLOTH_COLOUR = (255, 255, 255)
SIDE_PER_THICKNESS = 500  # lines are 1 px thick for this many px of the picture's shorter side
# These were set by eye, on simulated pills and the discs.
PILL_MARGIN = 1.5  # cells around what was detected, which is a pill's core
# These respond beside a pill. Its lit side is sought within so many cells; its middle lies at MIDDLE of the way.
REACHES: dict[Cue, int] = {"shadow": 5, "half-weave": 5, "weave": 5, "body": 5, "dipole": 2}
MIDDLE = 0.7


def draw_outlines(canvas: Image, pyramid: ClothPyramid, detector: PillDetector, pills: Image) -> None:
    """Draws the contours of the cloth and of `pills`, a mask of the detector's cells within the cloth's box."""
    thickness, cloth = max(1, round(min(canvas.shape[:2]) / SIDE_PER_THICKNESS)), pyramid.cloth
    step = detector.cell // 2  # px: contours are traced on a grid of half cells

    def outline(mask: Image, colour: tuple[int, int, int], origin: tuple[float, float] = (0, 0)) -> None:
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        lines = [np.rint(contour * step + step // 2 + origin).astype(np.int32) for contour in contours]
        cv2.polylines(canvas, lines, True, colour, thickness, cv2.LINE_AA)

    if cloth.mask is not None:
        outline(cloth.mask.repeat(cloth.block // step, 0).repeat(cloth.block // step, 1), CLOTH_COLOUR)
    diameter = 2 * round(2 * PILL_MARGIN) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    dilated = np.asarray(cv2.dilate(pills.repeat(2, 0).repeat(2, 1), disc), np.uint8)
    x, y = _offset(pyramid.level(detector.cell), pills, REACHES.get(detector.cue, 0))
    outline(dilated, PILL_COLOUR, (cloth.box[1].start + x * detector.cell, cloth.box[0].start + y * detector.cell))


def _offset(level: PyramidLevel, marks: Image, reach: int) -> tuple[float, float]:
    """The step (x, y) in cells from the marks to their pills, by the brightest place in the mean patch around them."""
    rows, columns = np.nonzero(marks)
    if not reach or not len(rows):
        return 0, 0
    contrast = local_contrast(level.smooth, level.spans)
    steps = [(x, y) for x, y in product(range(-reach, reach + 1), repeat=2) if x * x + y * y <= reach * reach]
    x, y = max(steps, key=lambda step: contrast[rows + PAD + step[1], columns + PAD + step[0]].sum())
    return MIDDLE * x, MIDDLE * y
