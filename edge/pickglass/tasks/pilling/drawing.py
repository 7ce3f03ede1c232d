"""The overlay's outlines of the cloth and its pills."""

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.tasks.pilling.detectors import PillDetector
from pickglass.tasks.pilling.segmentation import ClothRegion

PILL_COLOUR = (0, 255, 255)  # BGR
CLOTH_COLOUR = (255, 255, 255)
SIDE_PER_THICKNESS = 500  # lines are 1 px thick for this many px of the picture's shorter side
# In sigmas of the detector. What is detected is mostly a pill's shadow, and this margin takes in the pill too.
PILL_MARGIN = 1.5


def draw_outlines(canvas: Image, cloth: ClothRegion, detector: PillDetector, pills: Image) -> None:
    """Draws the contours of the cloth and of `pills`, a mask of the detector's cells within the cloth's box."""
    thickness = max(1, round(min(canvas.shape[:2]) / SIDE_PER_THICKNESS))
    step = detector.cell // 2  # px: contours are traced on a grid of half cells

    def outline(mask: Image, colour: tuple[int, int, int], origin: tuple[int, int] = (0, 0)) -> None:
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        lines = [(contour * step + step // 2 + origin).astype(np.int32) for contour in contours]
        cv2.polylines(canvas, lines, True, colour, thickness, cv2.LINE_AA)

    if cloth.mask is not None:
        outline(cloth.mask.repeat(cloth.block // step, 0).repeat(cloth.block // step, 1), CLOTH_COLOUR)
    diameter = 2 * round(PILL_MARGIN * detector.sigma / step) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    dilated = np.asarray(cv2.dilate(pills.repeat(2, 0).repeat(2, 1), disc), np.uint8)
    outline(dilated, PILL_COLOUR, (cloth.box[1].start, cloth.box[0].start))
