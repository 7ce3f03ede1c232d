"""Finds the place that is least like the rest of the cloth: where something covers it, or where it is out of focus."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike

from pickglass.io.pictures import Image
from pickglass.kernels.block_texture import survey

MOST_BLOCKS = 64  # along the longer side
LEAST_BLOCK = 16  # px
BARE = 0.2  # of the textured blocks' roughness: paper with sensor noise reads under 0.1, and real cloth over 0.3
SURROUNDINGS = (9, 9)  # blocks; wide enough for a label, narrow enough to follow the slope of the light
LEVEL_OFFSET = 16  # grey levels, which keep the noise of black cloth from counting as a change of shade
PARTS = 4  # along each side: a large part is a quarter of the width by a quarter of the height
_SQUARE = np.ones((2, 2), np.uint8)  # blocks: one alone is read from too few pixels


class Uniformity(NamedTuple):
    """How unlike the rest the oddest place is."""

    bare: float  # the share of the picture that has next to no texture
    smooth: float  # the mean roughness over that of the smoothest place
    soft: float  # and over that of the smoothest large part
    shade: float  # the greatest ratio, either way, of a place's grey level to that of its surroundings


def block_survey(image: Image) -> tuple[int, Image, Image]:
    """The side of the blocks in pixels (a power of two), and each block's grey level and roughness."""
    height, width = image.shape[:2]
    block = LEAST_BLOCK
    while max(height, width) > MOST_BLOCKS * block and min(height, width) >= 16 * block:
        block *= 2
    level, roughness = np.empty((2, -(-height // block), -(-width // block)), np.uint8)
    survey(image.reshape(height, -1), image.size // (height * width), block, level, roughness)
    return block, level, roughness


def measure(image: Image, region: Image | None) -> Uniformity:
    """Within `region`, a mask of 0 and 1 of any size that is stretched over the picture. None stands for all of it."""
    _, level, roughness = block_survey(image)
    inside = np.ones_like(level)
    if region is not None:
        inside = np.asarray(cv2.resize(region, level.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    squares = cv2.erode(inside, _SQUARE, borderValue=(0,))  # those that lie wholly in the region
    if not cv2.countNonZero(squares):
        return Uniformity(0.0, 1.0, 1.0, 1.0)
    local = cv2.boxFilter(roughness, cv2.CV_32F, _SQUARE.shape)
    smoothest, usual = cv2.minMaxLoc(local, squares)[0], cv2.mean(roughness, inside)[0]
    textured = cv2.mean(roughness, (roughness >= usual) & inside)[0]
    bare = np.count_nonzero(local[squares > 0] < BARE * textured) / level.size if smoothest < BARE * textured else 0.0
    part = [max(2, side // PARTS) for side in level.shape[::-1]]
    softest = cv2.minMaxLoc(_mean_inside(roughness, inside, part), squares)[0]
    shade = cv2.boxFilter(level, cv2.CV_32F, _SQUARE.shape) + LEVEL_OFFSET
    around = _mean_inside(level, inside, SURROUNDINGS) + LEVEL_OFFSET
    darkest, lightest = cv2.minMaxLoc(cv2.divide(shade, around), squares)[:2]
    readings = bare, (usual + 1) / (smoothest + 1), (usual + 1) / (softest + 1), max(lightest, 1 / darkest)
    return Uniformity(*(round(float(reading), 3) for reading in readings))


def _mean_inside(values: Image, inside: Image, size: Sequence[int]) -> MatLike:
    """A box filter that counts only the marked blocks (normalised convolution)."""
    return cv2.boxFilter(values * inside, cv2.CV_32F, size) / (cv2.boxFilter(inside, cv2.CV_32F, size) + 1e-6)
