"""Segments the cloth from the background, handwriting and its own cut edge.

Blocks are thresholded by roughness and grey level, and the largest connected region is kept.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.block_texture import first_runs
from pickglass.kernels.pilling.median import median
from pickglass.vision.block_texture import BlockTexture, block_texture

# These were set by trial on simulated cloth and on the photographs of discs.
SMOOTH_RATIO = 0.27  # a block with less than this share of the cloth's roughness is smooth
SHADE_RATIO = 1.5  # this much lighter or darker than the cloth is background, if it is smooth or lies all round
ROUGHER_THAN_BACKGROUND = 1.6  # where both have one shade, cloth is at least this much rougher than the background
NEARLY_FULL = 0.76  # of the frame; a rotated picture with black corners still has more cloth than this
TOUCHING_SHARE = 1 / 3  # cloth along more than this share of a side of the frame runs out of it
MIN_BLOCKS = 6  # a picture with fewer along a side is taken to be all cloth

_SQUARE = np.ones((3, 3), np.uint8)
_MARGIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # stays two blocks inside the cut edge


class ClothRegion(NamedTuple):
    """Where the cloth lies in a picture, on a grid of square blocks."""

    block: int  # px a side: a power of two, 16 or more
    mask: Image | None  # a value for each block, or None if the cloth fills the frame
    box: tuple[slice, slice]  # the bounding box: rows and columns of the picture
    spans: NDArray[np.int32]  # the cloth's start and stop block in each row of the box
    area: int  # px, up to the cut edge
    circle_deficit: float  # the share of its minimum enclosing circle that it does not fill
    cut_off: bool  # it runs out of the frame on two sides or more, yet the background is large or brighter than it
    texture: BlockTexture  # of the whole picture


def find_cloth(image: Image) -> ClothRegion | None:
    """The largest piece of cloth in the picture, or None if there is too little."""
    height, width = image.shape[:2]
    block, grey, roughness = texture = block_texture(image)
    mask = _foreground(grey, roughness)
    if mask is None:
        return whole_picture(image, texture)

    # The opening removes handwriting. Filling the outer contour restores what glare or a stain had hidden.
    opened = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _SQUARE)
    contours, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    mask[:] = 0
    outline = max(contours, key=cv2.contourArea)
    cv2.drawContours(mask, [outline], 0, (1,), cv2.FILLED)
    deficit = 1 - cv2.contourArea(outline) / (math.pi * cv2.minEnclosingCircle(outline)[1] ** 2)
    share = cv2.countNonZero(mask) / mask.size
    touching = sum(np.count_nonzero(side) > TOUCHING_SHARE * len(side) for side in _sides(mask))
    cut_off = touching >= 2 and (share < NEARLY_FULL or cv2.mean(grey)[0] > cv2.mean(grey, mask)[0])
    cv2.erode(mask, _MARGIN, mask, borderValue=(0,))  # the cut edge may lie just inside the frame
    left, top, columns, rows = cv2.boundingRect(mask)
    if min(columns, rows) < 2:
        return None
    box = slice(top * block, (top + rows) * block), slice(left * block, (left + columns) * block)
    spans = first_runs(mask[top : top + rows, left : left + columns])
    return ClothRegion(
        block, mask, box, spans, round(share * height * width), round(deficit, 3), bool(cut_off), texture
    )


def whole_picture(image: Image, texture: BlockTexture | None = None) -> ClothRegion:
    """The region of cloth that fills the frame."""
    (height, width), texture = image.shape[:2], texture or block_texture(image)
    spans = np.zeros((len(texture.grey), 2), np.int32)
    spans[:, 1] = texture.grey.shape[1]
    box = slice(0, height), slice(0, width)
    return ClothRegion(texture.block, None, box, spans, height * width, 0.0, False, texture)


def _foreground(grey: Image, roughness: Image) -> Image | None:
    """A mask of 0 and 1, or None if no background shows."""
    if min(grey.shape) < MIN_BLOCKS:
        return None
    roughness = median(roughness)
    # Edges and handwriting are rough too, but thin enough for an erosion to remove them.
    eroded = cv2.erode(roughness, _SQUARE)
    threshold = SMOOTH_RATIO * cv2.minMaxLoc(cv2.blur(eroded, (5, 5)))[1]
    if cv2.minMaxLoc(cv2.dilate(roughness, _SQUARE))[0] >= threshold:
        return _foreground_on_rough_background(grey)
    cloth_grey = cv2.mean(grey, (eroded > threshold).view(np.uint8))[0]
    grey = median(grey)
    same_shade = (grey > cloth_grey / SHADE_RATIO) & (grey < cloth_grey * SHADE_RATIO)
    smooth = roughness < threshold
    # Where shade alone separates them it gives the better edge, since roughness fades where the cloth is out of focus.
    if np.count_nonzero(smooth & same_shade) < min(np.count_nonzero(smooth) / 2, np.count_nonzero(same_shade) / 4):
        return same_shade.view(np.uint8)
    background = cv2.mean(roughness, smooth.view(np.uint8))[0]
    rough = roughness > min(ROUGHER_THAN_BACKGROUND * background, 2 * threshold)
    return (same_shade & rough & ~smooth).view(np.uint8)


def _foreground_on_rough_background(grey: Image) -> Image | None:
    """Thresholds halfway between the middle of the frame and its border, if all sides are lighter or all darker."""
    rows, columns = grey.shape
    middle = cv2.mean(grey[rows // 3 : -rows // 3, columns // 3 : -columns // 3])[0]
    sides = sorted(cv2.mean(side)[0] for side in _sides(grey))
    if sides[1] > SHADE_RATIO * middle and sides[0] > middle:
        return (grey < (middle + sides[1]) / 2).view(np.uint8)
    if SHADE_RATIO * sides[2] < middle and sides[3] < middle:
        return (grey > (middle + sides[2]) / 2).view(np.uint8)
    return None


def _sides(blocks: Image) -> tuple[Image, ...]:
    return blocks[0], blocks[-1], blocks[:, 0], blocks[:, -1]
