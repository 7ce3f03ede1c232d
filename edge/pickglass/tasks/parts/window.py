"""Small resampled copies of a frame, so that the time of an inspection hardly depends on the frame's size."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.parts import resampling

Floats = NDArray[np.float64]
Planes = NDArray[np.uint8]  # (1 or 3, height, width): grey, or blue, green and red

SUBPIXELS = 256  # the resampling kernel places a window in 256ths of a pixel


class Window(NamedTuple):
    """A sampling grid over a frame."""

    left: float  # in the frame's pixels
    top: float
    step: float  # the frame's pixels to one of the window's
    width: int  # in the window's pixels
    height: int

    def resample(self, image: Image, in_colour: bool = True) -> Planes:
        """The window's pixels, each the mean of its square. Beyond the frame, the frame's edge repeats."""
        pixels = image.reshape(*image.shape[:2], -1)
        planes = np.empty((pixels.shape[2], self.height, self.width), np.uint8)
        left, top = round(self.left * SUBPIXELS), round(self.top * SUBPIXELS)
        resampling.resample(pixels, left, top, max(1, round(self.step * SUBPIXELS)), planes)
        return planes if in_colour else grey_of(planes)[None]

    def relative_to(self, other: "Window") -> "Window":
        """The same grid, in the pixels of another window."""
        left, top = (self.left - other.left) / other.step, (self.top - other.top) / other.step
        return Window(left, top, self.step / other.step, self.width, self.height)

    def around(self, box: Sequence[int], margin: int) -> tuple["Window", tuple[slice, slice]]:
        """The part of this window within a margin of a box (x, y, width, height), and its rows and columns."""
        x, y, width, height = box
        left, top = max(x - margin, 0), max(y - margin, 0)
        right, bottom = min(x + width + margin, self.width), min(y + height + margin, self.height)
        part = Window(self.left + left * self.step, self.top + top * self.step, self.step, right - left, bottom - top)
        return part, (slice(top, bottom), slice(left, right))

    def to_frame(self, points: NDArray[np.generic]) -> Floats:
        """The centres of the window's pixels (x, y), in the frame's pixels."""
        return (np.asarray(points, np.float64).reshape(-1, 2) + 0.5) * self.step + (self.left, self.top)


def frame_window(image: Image, step: float) -> Window:
    """The window that covers the whole frame at that step."""
    height, width = (max(1, round(side / step)) for side in image.shape[:2])
    return Window(0, 0, step, width, height)


def grey_of(planes: Planes) -> Image:
    """The luminance."""
    if len(planes) == 1:
        return planes[0]
    return np.asarray(cv2.cvtColor(cv2.merge(list(planes)), cv2.COLOR_BGR2GRAY), np.uint8)
