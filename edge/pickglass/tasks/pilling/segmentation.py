"""Segments the cloth from the background, handwriting and its own cut edge.

Blocks are thresholded by roughness and grey level, and the largest connected region is kept.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.pilling import foreground
from pickglass.vision.block_texture import BlockTexture, block_texture

# These were set by trial on simulated cloth and on the photographs of discs.
NEARLY_FULL = 0.76  # of the frame; a rotated picture with black corners still has more cloth than this
TOUCHING_SHARE = 1 / 3  # cloth along more than this share of a side of the frame runs out of it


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
    mask = foreground.find(grey, roughness)
    if mask is None:
        return whole_picture(image, texture)

    # Filling the outer contour restores what glare or a stain had hidden.
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    mask.fill(0)
    outline = max(contours, key=cv2.contourArea)
    cv2.drawContours(mask, [outline], 0, (1,), cv2.FILLED)
    deficit = 1 - cv2.contourArea(outline) / (math.pi * cv2.minEnclosingCircle(outline)[1] ** 2)
    blocks, second_side, is_darker = foreground.shrink(mask, grey)
    share = blocks / mask.size
    cut_off = second_side > TOUCHING_SHARE and (share < NEARLY_FULL or is_darker)
    left, top, columns, rows = cv2.boundingRect(mask)
    if min(columns, rows) < 2:
        return None
    box = slice(top * block, (top + rows) * block), slice(left * block, (left + columns) * block)
    spans = foreground.first_runs(mask[top : top + rows, left : left + columns])
    return ClothRegion(block, mask, box, spans, round(share * height * width), round(deficit, 3), cut_off, texture)


def whole_picture(image: Image, texture: BlockTexture | None = None) -> ClothRegion:
    """The region of cloth that fills the frame."""
    (height, width), texture = image.shape[:2], texture or block_texture(image)
    box = slice(0, height), slice(0, width)
    return ClothRegion(texture.block, None, box, _full_rows(*texture.grey.shape), height * width, 0.0, False, texture)


@lru_cache(maxsize=8)
def _full_rows(rows: int, columns: int) -> NDArray[np.int32]:
    return np.tile(np.array([0, columns], np.int32), (rows, 1))
