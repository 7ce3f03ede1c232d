"""Finding the cloth in the frame, away from paper, handwriting and its own cut edge."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.coverage.uniformity import block_survey
from pickglass.io.pictures import Image
from pickglass.kernels.block_texture import first_runs

SMOOTH = 0.27  # of the cloth's roughness: anything smoother is background
SHADES = 1.5  # this much lighter or darker than the cloth is background, if it is smooth or lies all round
MOSTLY = 0.76  # of the frame. A turned picture loses less than the rest to its black corners
_SQUARE = np.ones((3, 3), np.uint8)
_MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


class Cloth(NamedTuple):
    block: int  # px a side: a power of two, 16 or more
    mask: Image | None  # of blocks. None: the cloth fills the frame
    box: tuple[slice, slice]  # its rows and columns in the picture
    spans: NDArray[np.int32]  # its first and after-last block in each row of blocks of the box
    area: int  # px, up to the cut edge
    gaps: float  # the share of the smallest circle round it that it does not fill
    cut_off: bool  # it runs out of the frame on two sides or more, yet the frame shows something else: much, or bright


def find_cloth(image: Image) -> Cloth | None:
    height, width = image.shape[:2]
    block, level, rough = block_survey(image)
    mask = _not_background(level, rough)
    if mask is None:
        spans = np.zeros((len(level), 2), np.int32)
        spans[:, 1] = level.shape[1]
        return Cloth(block, None, (slice(0, height), slice(0, width)), spans, height * width, 0.0, False)

    # The opening cuts off handwriting; drawing the outer contour takes back what glare or a stain had hidden.
    contours, _ = cv2.findContours(
        cv2.morphologyEx(mask, cv2.MORPH_OPEN, _SQUARE), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not contours:
        return None
    mask[:] = 0
    outline = max(contours, key=cv2.contourArea)
    cv2.drawContours(mask, [outline], 0, (1,), cv2.FILLED)
    gaps = 1 - cv2.contourArea(outline) / (math.pi * cv2.minEnclosingCircle(outline)[1] ** 2)
    share = cv2.countNonZero(mask) / mask.size
    cut_off = sum(np.count_nonzero(side) > len(side) / 3 for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1])) >= 2
    cut_off = cut_off and (share < MOSTLY or cv2.mean(level)[0] > cv2.mean(level, mask)[0])
    cv2.erode(mask, _MARGIN, mask, borderValue=(0,))  # the cut edge may lie just inside the frame
    left, top, columns, rows = cv2.boundingRect(mask)
    if min(columns, rows) < 2:
        return None
    box = slice(top * block, (top + rows) * block), slice(left * block, (left + columns) * block)
    spans = first_runs(mask[top : top + rows, left : left + columns])
    return Cloth(block, mask, box, spans, round(share * height * width), round(gaps, 3), bool(cut_off))


def _not_background(level: Image, rough: Image) -> Image | None:
    """A mask of 0 and 1, or None if no background shows."""
    if min(level.shape) < 6:
        return None
    rough = np.asarray(cv2.medianBlur(rough, 3), np.uint8)
    # Edges and handwriting are rough too, but thin.
    core = cv2.erode(rough, _SQUARE)
    smooth = SMOOTH * cv2.minMaxLoc(cv2.blur(core, (5, 5)))[1]
    if cv2.minMaxLoc(cv2.dilate(rough, _SQUARE))[0] < smooth:
        shade = cv2.mean(level, (core > smooth).view(np.uint8))[0]
        level = np.asarray(cv2.medianBlur(level, 3), np.uint8)
        alike = (level > shade / SHADES) & (level < shade * SHADES)
        plain = rough < smooth
        # Shade draws the edge better than roughness does, which fades where the cloth is out of focus.
        if np.count_nonzero(plain & alike) < min(np.count_nonzero(plain) / 2, np.count_nonzero(alike) / 4):
            return alike.view(np.uint8)
        return (alike & (rough > min(1.6 * cv2.mean(rough, plain.view(np.uint8))[0], 2 * smooth)) & ~plain).view(
            np.uint8
        )
    rows, columns = level.shape
    middle = cv2.mean(level[rows // 3 : -rows // 3, columns // 3 : -columns // 3])[0]
    sides = sorted(cv2.mean(side)[0] for side in (level[0], level[-1], level[:, 0], level[:, -1]))
    if sides[1] > SHADES * middle and sides[0] > middle:
        return (level < (middle + sides[1]) / 2).view(np.uint8)
    if SHADES * sides[2] < middle and sides[3] < middle:
        return (level > (middle + sides[2]) / 2).view(np.uint8)
    return None
