"""A coarse map of a picture: each block's grey level, and its roughness as a mean absolute difference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.block_texture import survey

MOST_BLOCKS = 64  # along the longer side
LEAST_BLOCK = 16  # px
LEAST_BLOCKS = 8  # along the shorter side; a block grows no further than leaves this many


class BlockTexture(NamedTuple):
    """A value for each square block."""

    block: int  # px a side: a power of two
    grey: NDArray[np.uint8]
    roughness: NDArray[np.uint8]  # over the root of the grey level, which is how a sensor's noise grows


def block_texture(image: NDArray[np.uint8]) -> BlockTexture:
    """Of a contiguous picture, grey or BGR. It reads only four rows of each block."""
    height, width = image.shape[:2]
    block = LEAST_BLOCK
    while max(height, width) > MOST_BLOCKS * block and min(height, width) >= 2 * LEAST_BLOCKS * block:
        block *= 2
    return BlockTexture(block, *survey(image.reshape(height, -1), image.size // (height * width), block))
