"""Simulated printed cloth: flowers and leaves in a long repeat, on a plain weave that stretches a little."""

from functools import lru_cache

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.simulation import weave

REPEAT = 192  # px
GROUND, LEAF, PETALS = (190, 215, 230), (70, 120, 60), ((60, 50, 190), (160, 80, 50))  # BGR
FLOWERS = 5
MAX_STRETCH = 0.01
WEAVE_DEPTH = 0.4  # of the plain weave's contrast, that shows through the print


def printed(rng: np.random.Generator, width: int = 256, height: int = 256, design: int = 0) -> Image:
    """A BGR picture of a random place of the repeat. `design` picks the pattern."""
    stretch = np.eye(2) + rng.uniform(-MAX_STRETCH, MAX_STRETCH, (2, 2))
    placing = np.column_stack([stretch, rng.uniform(0, REPEAT, 2)])
    inks = cv2.warpAffine(_repeat(design), placing, (width, height), borderMode=cv2.BORDER_WRAP)
    threads = weave.cloth(rng, width, height).astype(np.float32)
    relief = (1 + WEAVE_DEPTH * (threads / threads.mean() - 1)) * rng.uniform(0.85, 1.0)
    return np.clip(np.rint(inks * relief[..., None]), 0, 255).astype(np.uint8)


@lru_cache
def _repeat(design: int) -> Image:
    rng = np.random.default_rng(design)
    tile = np.full((REPEAT, REPEAT, 3), GROUND, np.uint8)
    middle = np.array([REPEAT // 2] * 2)
    for flower in range(FLOWERS):
        # Each is drawn in the middle, and the tile is rolled on, so that flowers cross its edges.
        tile = np.roll(tile, (REPEAT // FLOWERS, 2 * REPEAT // FLOWERS), (0, 1))
        first, size = rng.uniform(0, 360), int(rng.integers(9, 14))
        for angle, colour, reach in [
            (first + 36, LEAF, 2),
            *((first + 72 * n, PETALS[flower % 2], 1) for n in range(5)),
        ]:
            centre = middle + reach * size * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
            cv2.ellipse(tile, centre.astype(int).tolist(), (size, size // 2), angle, 0, 360, colour, -1, cv2.LINE_AA)
    return tile
