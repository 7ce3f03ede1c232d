"""Copies of a good picture that are still good: under another light, and cut a little differently."""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.inspection.anomaly.detector import Scene
from pickglass.inspection.anomaly.levels import CELL
from pickglass.io.pictures import Image


class Variation(NamedTuple):
    """How far the copies may differ."""

    copies: int
    uneven: float  # the standard deviation of each term of a quadratic light, at the frame's edge
    mottle: float  # the largest standard deviation of a blotchy light
    gain_error: int  # the largest, in GAIN_STEPS


# Set by trial. A shrunk picture of plain cloth shows little but its light, and costs little, so it is varied more.
FULL_SIZE, SHRUNK = Variation(1, 0.08, 0, 8), Variation(3, 0.12, 0.015, 20)
MOTTLE_SIZES = 0.5, 3.0  # px: the range of its Gaussian's deviation
MAX_CROP = 1 / 8  # of each side


def varied(image: Image, scene: Scene, rng: np.random.Generator) -> list[tuple[Image, int]]:
    """The copies, each with its gain error."""
    variation = SHRUNK if scene.pyramid.shrink else FULL_SIZE
    errors = rng.integers(-variation.gain_error, variation.gain_error + 1, variation.copies).tolist()
    return [
        (_relit(image if scene.placement else _cropped(image, scene, rng), variation, rng), error) for error in errors
    ]


def _cropped(image: Image, scene: Scene, rng: np.random.Generator) -> Image:
    """So that the cells fall elsewhere on the pattern, and the last are filled in part, as in a frame of any size."""
    most = [min(CELL << scene.pyramid.levels - 1, int(MAX_CROP * side)) for side in image.shape[:2]]
    (top, left), (bottom, right) = rng.integers(np.add(most, 1), size=(2, 2))
    return image[top : len(image) - bottom, left : image.shape[1] - right]


def _relit(image: Image, variation: Variation, rng: np.random.Generator) -> Image:
    """Under a light that falls off smoothly, as lamps and lenses make it."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in image.shape[:2])
    down, across, bowed_down, bowed_across = rng.normal(0, variation.uneven, 4).astype(np.float32)
    light = np.outer(1 + y * (down - abs(bowed_down) * y), 1 + x * (across - abs(bowed_across) * x))
    if variation.mottle:
        mottle = cv2.GaussianBlur(rng.standard_normal(light.shape, np.float32), (0, 0), rng.uniform(*MOTTLE_SIZES))
        light = light * (1 + mottle * (rng.uniform(0, variation.mottle) / (mottle.std() + 1e-6)))
    light = light / light.mean()
    return np.clip(np.rint(image * (light[..., None] if image.ndim == 3 else light)), 0, 255).astype(np.uint8)
