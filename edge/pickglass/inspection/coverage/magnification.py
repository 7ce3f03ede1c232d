"""Tells a change of magnification from the cloth's own texture, by its radially averaged power spectrum.

On a logarithmic frequency axis, magnifying a picture shifts its spectrum (the idea of the Fourier-Mellin transform). A
picture whose spectrum matches a taught one far better after a shift than without is of that cloth at another scale.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels import radial_spectrum

Floats = NDArray[np.float32]
Spectrum = tuple[int, ...]  # the log power of each band, in units of 1 / LOG_UNIT

BANDS = 22
BANDS_PER_OCTAVE = 8
HIGHEST_FREQUENCY = 0.42  # cycles a pixel; the last band reaches the Nyquist limit
LOG_UNIT = 64
SIDES = (128, 64)  # px, of the patch: the largest that fits
# In bands: 0.5 to 0.84 and 1.19 to 2 times the taught scale. A shift of one band is within the stretch of real knit.
SHIFTS = (*range(-8, -1), *range(2, 9))
NOISE_FLOOR = 0.05  # RMS log power; two patches of one real cloth differ by more, so a closer match is chance
_WIDEST = SHIFTS.index(-2)  # a comparison that leaves out the fewest bands
SHIFTED_FACTOR = 2  # on a squared distance after a shift, since one of so many shifts fits any cloth a little
MOST_EXEMPLARS = 64
NEIGHBOURS_LEFT_OUT = 0.1  # the share of the exemplars that is taken to be of one cloth


def spectrum(image: Image, region: Image | None, side: int) -> Spectrum:
    """Of a square patch in the middle of `region`, a mask of any size stretched over the picture."""
    height, width = image.shape[:2]
    y, x = height / 2, width / 2
    if region is not None:
        left, top, columns, rows = cv2.boundingRect(region)
        y, x = height * (top + rows / 2) / region.shape[0], width * (left + columns / 2) / region.shape[1]
    top, left = min(max(int(y) - side // 2, 0), height - side), min(max(int(x) - side // 2, 0), width - side)
    window, radii, bands = _tables(side)
    patch = radial_spectrum.taper(as_grey(image[top : top + side, left : left + side]), window)
    cv2.dft(patch, patch)
    return radial_spectrum.log_powers(patch, radii, bands, LOG_UNIT)


class Matcher:
    """Compares spectra with the taught ones. Gain and slope do not count, so neither do light and slight defocus."""

    def __init__(self, taught: Sequence[Spectrum]) -> None:
        exemplars = np.array(taught) / LOG_UNIT
        # [unshifted or shifted, shift, exemplar, band]. Both are compared over the bands that the shift leaves.
        placed = np.array([[exemplars] * len(SHIFTS), [np.roll(exemplars, shift, 1) for shift in SHIFTS]])
        self._squares = np.square(placed @ _DETREND).sum(axis=-1).astype(np.float32)
        self._exemplars = np.ascontiguousarray((exemplars - exemplars.mean(axis=1, keepdims=True)).T, np.float32)

    def compare(self, own: Spectrum) -> tuple[float, float]:
        """How many times closer the nearest taught spectrum is after the best shift than without one, and how far.

        The distance is the RMS log power by which it differs, at the taught scale or at any other.
        """
        return _scores(self._distances(own))

    def held_out_mismatch(self, own: Spectrum) -> float:
        """For a taught spectrum, without its nearest neighbours: a set of many cloths then expects new ones."""
        distances = self._distances(own)
        nearest = np.argsort(distances[0].sum(axis=0), kind="stable")
        return _scores(distances[..., nearest[1 + int(NEIGHBOURS_LEFT_OUT * len(nearest)) :]])[0]

    def held_out_distance(self, own: Spectrum) -> float:
        """For a taught spectrum, without itself."""
        distances = self._distances(own)
        return _scores(np.delete(distances, distances[0, 0].argmin(), -1))[1]

    def _distances(self, own: Spectrum) -> Floats:
        return radial_spectrum.distances(own, LOG_UNIT, self._exemplars, self._squares, _SHIFTS)


def _scores(distances: Floats) -> tuple[float, float]:
    ratio, unshifted, shifted = radial_spectrum.mismatch(distances, NOISE_FLOOR**2)
    return round(ratio**0.5, 3), round(max(min(unshifted[_WIDEST], SHIFTED_FACTOR * shifted), 0.0) ** 0.5, 3)


def _detrending(shift: int) -> NDArray[np.float64]:
    """The projection that keeps the bands which a shift leaves, less their straight line, scaled to give an RMS."""
    kept = np.arange(max(shift, 0), BANDS + min(shift, 0))
    line = np.vander(kept, 2)
    projection = np.zeros((BANDS, BANDS))
    projection[np.ix_(kept, kept)] = (np.eye(len(kept)) - line @ np.linalg.pinv(line)) / len(kept) ** 0.5
    return projection


_DETREND = np.array([_detrending(shift) for shift in SHIFTS])
_SHIFTS = np.array(SHIFTS, np.int32)


@lru_cache
def _tables(side: int) -> tuple[Floats, NDArray[np.uint8], Floats]:
    """The sine window, the half-cycle ring of each term of OpenCV's packed (CCS) transform, and each ring's bands."""
    window = np.sin(np.pi * np.arange(1, side + 1) / (side + 1)).astype(np.float32)
    places = np.arange(side)
    packed = (places + 1) // 2
    down = np.tile(np.minimum(places, side - places)[:, None], side)
    down[:, 0] = down[:, -1] = packed
    radii = np.rint(2 * np.hypot(down, packed)).astype(np.uint8)
    counts = np.bincount(radii.ravel())
    centres = 2 * side * HIGHEST_FREQUENCY * 2 ** (-np.arange(BANDS)[:, None] / BANDS_PER_OCTAVE)
    widths = np.maximum(centres * 0.4 / BANDS_PER_OCTAVE, 1)
    weights = np.exp(-0.5 * np.minimum(((np.arange(len(counts)) - centres) / widths) ** 2, 50))
    return window, radii, np.ascontiguousarray(weights.T / (weights @ counts), np.float32)
