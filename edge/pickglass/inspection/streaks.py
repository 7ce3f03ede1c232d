"""Telling motion blur from defocus. It takes a Fourier transform, so only a refused picture pays for it."""

import cv2
import numpy as np

from pickglass.io.pictures import Image, as_grey

MOST_SIDE = 256  # px
_FREQUENCIES = np.linspace(0.06, 0.26, 32)[:, None]  # cycles a pixel
_ANGLES = np.linspace(0, np.pi, 90, endpoint=False)


def streakiness(image: Image, region: Image | None) -> float | None:
    """By how much the strongest direction of the spectrum stands out, as the natural logarithm of a ratio of powers.

    Defocus takes the detail in every direction, but motion leaves a ridge across its path. The median along each
    direction ignores the weave, which has power at only a few frequencies. None: part of the picture is sharp, and
    its grain would pass for streaks.
    """
    size = np.array(image.shape[:2])
    side, centre = min(MOST_SIDE, *size.tolist()), size / 2
    if region is not None and region.any():
        left, top, columns, rows = cv2.boundingRect(np.ascontiguousarray(region != 0).view(np.uint8))
        centre = size * np.array([top + rows / 2, left + columns / 2]) / region.shape
    y, x = np.clip(centre - side / 2, 0, size - side).astype(int)
    grey = as_grey(np.ascontiguousarray(image[y : y + side, x : x + side])).astype(np.float64)
    detail = cv2.resize(np.abs(cv2.Laplacian(cv2.blur(grey, (2, 2)), -1)), (4, 4), interpolation=cv2.INTER_AREA)
    dull, crisp = np.sort(detail, axis=None)[[1, -5]]
    if crisp > 2 * dull:
        return None
    window = np.hanning(side) ** 2
    spectrum = np.fft.fftshift(np.fft.fft2((grey - grey.mean()) * np.outer(window, window)))
    power = cv2.blur(np.abs(spectrum) ** 2, (3, 3))
    down, across = (np.rint(side * _FREQUENCIES * along(_ANGLES)).astype(int) + side // 2 for along in (np.sin, np.cos))
    polar = np.log(np.maximum(power[down, across], 1e-3))
    return float(np.median(polar - np.median(polar, axis=1, keepdims=True), axis=0).max())
