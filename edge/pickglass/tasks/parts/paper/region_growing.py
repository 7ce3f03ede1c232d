"""The paper's adaptive region growing, which its text leaves undefined.

Here it is seeded region growing, with the iterative threshold of Ridler and Calvard (1978).
"""

import cv2
import numpy as np

from pickglass.io.pictures import Image

MAX_ROUNDS = 8


def grow_region(saliency: Image) -> Image:
    """A mask of the 8-connected region round the seed, the pixel that stands out most.

    A neighbour joins if it is nearer to the region's mean than to that of the rest. The means adapt, and the region
    grows again, until it stays the same.
    """
    _, peak, _, seed = cv2.minMaxLoc(cv2.blur(saliency, (3, 3)))
    level = int(peak) // 2
    for _ in range(MAX_ROUNDS):
        allowed = (saliency > level).view(np.uint8)
        allowed[seed[::-1]] = 1
        cv2.floodFill(allowed, None, seed, (2,), flags=8)
        region = allowed >> 1
        before, level = level, int(cv2.mean(saliency, region)[0] + cv2.mean(saliency, 1 - region)[0] + 1e-6) // 2
        if level == before:
            break
    return region.astype(np.uint8)
