"""Small copies of a frame, or of a part of it, and the backdrop that they show."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.parts import background, resampling

Floats = NDArray[np.float64]
Planes = NDArray[np.uint8]  # (1 or 3, height, width): grey, or blue, green and red

EVEN = 6  # grey levels


class Window(NamedTuple):
    """Where a copy lies in the frame, in the frame's pixels."""

    left: float
    top: float
    step: float
    width: int  # in the copy's pixels
    height: int

    def cut(self, image: Image, in_colour: bool = True) -> Planes:
        pixels = image.reshape(*image.shape[:2], -1)
        planes = np.empty((pixels.shape[2], self.height, self.width), np.uint8)
        resampling.resample(
            pixels, round(self.left * 256), round(self.top * 256), max(1, round(self.step * 256)), planes
        )
        return planes if in_colour else grey_of(planes)[None]

    def within(self, other: "Window") -> "Window":
        """The same place, in the pixels of another copy."""
        left, top = (self.left - other.left) / other.step, (self.top - other.top) / other.step
        return Window(left, top, self.step / other.step, self.width, self.height)

    def to_frame(self, points: NDArray[np.generic]) -> Floats:
        return (np.asarray(points, np.float64).reshape(-1, 2) + 0.5) * self.step + (self.left, self.top)


def whole(image: Image, step: float) -> Window:
    height, width = (max(1, round(side / step)) for side in image.shape[:2])
    return Window(0, 0, step, width, height)


def grey_of(planes: Planes) -> Image:
    if len(planes) == 1:
        return planes[0]
    return np.asarray(cv2.cvtColor(cv2.merge(list(planes)), cv2.COLOR_BGR2GRAY), np.uint8)


class Backdrop(NamedTuple):
    """The belt under uneven light: a quadratic surface in each channel."""

    terms: NDArray[np.float32]  # (6, channels), of 1, x, y, x*x, x*y and y*y in the copy's pixels
    noise: float  # the belt's typical departure from it, in grey levels

    def departure(self, planes: Planes, shade: float) -> Image:
        out = np.empty(planes.shape[1:], np.uint8)
        background.departure(planes, self.terms, shade, out)
        return out


def fit_backdrop(planes: Planes, allowed: Image, colour: Image) -> Backdrop:
    """The surface that continues `colour` smoothly through the allowed pixels."""
    terms = np.empty((6, len(planes)), np.float32)
    return Backdrop(terms, background.fit_surface(planes, allowed, colour, terms))


def rim_colour(image: Image, in_colour: bool) -> Image:
    """The usual colour on the frame's rim; or a little way in, if rails or dark rows make the rim itself uneven."""
    for inset in (0, min(image.shape[:2]) // 25):
        inner = image[inset : len(image) - inset, inset : image.shape[1] - inset]
        rows, columns = (slice(None, None, max(1, side // 16)) for side in inner.shape[:2])
        rim = np.concatenate([inner[0, columns], inner[-1, columns], inner[rows, 0], inner[rows, -1]])
        rim = (rim if in_colour else as_grey(rim[None])[0]).reshape(len(rim), -1)
        colour = median(rim)
        if 2 * np.count_nonzero(np.abs(rim - colour.astype(np.int16)) <= EVEN) > rim.size:
            break
    return colour


def median(pixels: Image) -> Image:
    return np.sort(pixels.reshape(len(pixels), -1), axis=0)[len(pixels) // 2].copy()
