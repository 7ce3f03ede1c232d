"""The overlay's outlines of the cloth and its pills."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.tasks.pilling.detectors import Cue, PillDetector
from pickglass.tasks.pilling.pyramid import ClothPyramid

PILL_COLOUR = (0, 255, 255)  # BGR
CLOTH_COLOUR = (255, 255, 255)
SIDE_PER_THICKNESS = 500  # lines are 1 px thick for this many px of the picture's shorter side
# These were set by eye, on simulated pills and the discs.
PILL_MARGIN = 1.5  # cells around what was detected, which is a pill's core
# How many cells from what a cue detects, towards the lamp, the pill lies.
OFFSETS: dict[Cue, float] = {"shadow": 3, "half-weave": 3, "weave": 3, "body": 3, "dipole": 0.5}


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
    x, y = towards_lamp(pyramid.level(detector.cell).sharp, pills, OFFSETS.get(detector.cue, 0))
    outline(dilated, PILL_COLOUR, (cloth.box[1].start + x * detector.cell, cloth.box[0].start + y * detector.cell))


def towards_lamp(plane: NDArray[np.uint16], marks: Image, distance: float) -> tuple[float, float]:
    """A step of that many cells (x, y), to the side of the marked cells on which the cloth is brighter."""
    reach, (rows, columns) = math.ceil(distance), np.nonzero(marks)
    if not reach or not len(rows):
        return 0, 0
    padded, moment = np.pad(plane, reach, "edge"), 0j
    for dy, dx in np.ndindex(2 * reach + 1, 2 * reach + 1):
        if reach - 1 < abs(offset := complex(dx - reach, dy - reach)) < reach + 0.5:
            moment += offset * padded[rows + dy, columns + dx].mean()
    step = distance * moment / abs(moment) if moment else 0j
    return step.real, step.imag
