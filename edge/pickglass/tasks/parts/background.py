"""Background subtraction from a single picture: the belt is a quadratic surface, fitted with outlier rejection."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.parts import background
from pickglass.tasks.parts.window import Planes

# These were set by trial. docs/accuracy.md says on which pictures.
EVEN_BORDER = 6  # grey levels; a border is even if over half of it lies this near to its median
BORDER_INSET = 25  # an uneven border is sampled again, one part in so many of the shorter side further in
BORDER_SAMPLES = 16  # along each side
UNEVEN_LIGHT = 0.3  # the share by which the light may differ from the quadratic surface
LIGHT_STEP, LIGHT_WINDOW = 4, 9  # the light is the median of so many cells a side, of so many pixels each


class Background(NamedTuple):
    """The belt under uneven light: a quadratic surface in each channel."""

    coefficients: NDArray[np.float32]  # (6, channels), of 1, x, y, x*x, x*y and y*y in the window's pixels
    noise: float  # the median absolute residual, in grey levels

    def surface(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        """(channels, height, width): the bare belt, in a window of that shape."""
        out = np.empty((self.coefficients.shape[1], *shape), np.float32)
        background.surface(self.coefficients, out)
        return out

    def difference(self, planes: Planes, shadow: float) -> Image:
        """Each pixel's distance from the belt, in grey levels. Losing up to the share `shadow` of the light is none."""
        out = np.empty(planes.shape[1:], np.uint8)
        background.difference(planes, self.coefficients, shadow, out)
        return out


def fit_background(planes: Planes, mask: Image, colour: Image) -> Background:
    """Fits the pixels in the mask, starting from those that are near to `colour`."""
    coefficients = np.empty((6, len(planes)), np.float32)
    return Background(coefficients, background.fit_quadratic(planes, mask, colour, coefficients))


def levelled(planes: Planes, colour: Image) -> Planes:
    """A wide view of the belt, without the patches of light that a quadratic surface cannot follow."""
    height, width = planes.shape[1:]
    belt = fit_background(planes, np.ones_like(planes[0]), colour).surface((height, width))
    residual = planes - belt
    # What differs by more than light would is a part, and counts as level.
    residual *= (np.abs(residual) < UNEVEN_LIGHT * belt + EVEN_BORDER).all(axis=0)
    coarse = max(1, width // LIGHT_STEP), max(1, height // LIGHT_STEP)
    for own, plane in zip(residual, belt, strict=True):
        small = (cv2.resize(own, coarse, interpolation=cv2.INTER_AREA) + 128.5).clip(0, 255).astype(np.uint8)
        light = cv2.blur(cv2.medianBlur(small, LIGHT_WINDOW).astype(np.float32), (3, 3))
        plane[:] = cv2.resize(light, (width, height)) - 128
    return (planes - belt + 0.5).clip(0, 255).astype(np.uint8)


def border_colour(image: Image, in_colour: bool) -> Image:
    """The median colour of the frame's border; or of a ring further in, if rails or dark rows make it uneven."""
    for inset in (0, min(image.shape[:2]) // BORDER_INSET):
        inner = image[inset : len(image) - inset, inset : image.shape[1] - inset]
        rows, columns = (slice(None, None, max(1, side // BORDER_SAMPLES)) for side in inner.shape[:2])
        border = np.concatenate([inner[0, columns], inner[-1, columns], inner[rows, 0], inner[rows, -1]])
        border = (border if in_colour else as_grey(border[None])[0]).reshape(len(border), -1)
        colour = median_colour(border)
        if 2 * np.count_nonzero(np.abs(border - colour.astype(np.int16)) <= EVEN_BORDER) > border.size:
            break
    return colour


def median_colour(pixels: Image) -> Image:
    """The median of each channel, from (pixels, channels)."""
    return np.sort(pixels, axis=0)[len(pixels) // 2].copy()
