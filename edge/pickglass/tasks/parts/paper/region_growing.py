"""The paper's adaptive region growing, which its text leaves undefined."""

import cv2
import numpy as np

from pickglass.io.pictures import Image

ROUNDS = 8


def grow(evidence: Image) -> Image:
    """A mask of the 8-connected region round the seed, the pixel that stands out most.

    A neighbour joins if it is nearer to the region's mean than to that of the rest. The means adapt, and the region
    grows again, until it stays the same.
    """
    _, peak, _, seed = cv2.minMaxLoc(cv2.blur(evidence, (3, 3)))
    level = int(peak) // 2
    for _ in range(ROUNDS):
        allowed = (evidence > level).view(np.uint8)
        allowed[seed[::-1]] = 1
        cv2.floodFill(allowed, None, seed, (2,), flags=8)
        region = allowed >> 1
        before, level = level, int(cv2.mean(evidence, region)[0] + cv2.mean(evidence, 1 - region)[0] + 1e-6) // 2
        if level == before:
            break
    return region.astype(np.uint8)
