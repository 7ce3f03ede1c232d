"""Finds how far the cloth has moved up the picture between two frames that overlap.

The method is phase correlation (Kuglin and Hines, 1975) on strips along the roll, padded so that no shift wraps round.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey

# These sizes are in pixels after binning, and were chosen for speed.
LONGEST = 384  # a longer frame is binned
STRIP_WIDTH = 128
STRIP_PLACES = (0.5, 0.25, 0.75, 0.0, 1.0)  # across the picture; the middle, which a lens distorts least, comes first
MOST_WANDER = 12  # across the roll, between two frames
LEAST_OVERLAP = 8
AT_REST = 2  # a shift up to this is also that of anything fixed in the view
# These were set on three simulated cloths and eight photographed ones, under noise, blur and a distorting lens.
# Frames that did not overlap scored up to 10.
SIGNIFICANT = 11.0  # standard deviations of the correlation of unrelated strips
LOCAL_BAND = 31  # frequencies each way, among which one that stands out belongs to the weave's repeat
BORDER = 2  # rows and columns that whitening spoils
CLIP = 3.0  # standard deviations, so that no speck makes a match alone
# These are choices, which no real line has set.
RESTING_CORRELATION = 0.15  # more than a sensor's fixed pattern should give
RIVAL_SHARE = 0.33  # of the best score, which the expected shift needs: a print also matches at its repeat
LEAD = 1.5  # times the score of the opposite shift, which any shift needs; an unexpected one needs it over all

Spectrum = NDArray[np.float32]


class Strips:
    """The whitened spectra of a frame's strips, each made when it is first needed."""

    def __init__(self, pixels: Image) -> None:
        self.pixels = pixels
        self.binning = math.ceil(len(pixels) / LONGEST)
        self.length, self.width = len(pixels) // self.binning, min(STRIP_WIDTH, pixels.shape[1] // self.binning)
        self._spectra: dict[float, Spectrum] = {}

    def spectrum(self, place: float) -> Spectrum:
        """Of the strip at that share of the width."""
        if place not in self._spectra:
            rows, columns = self.length * self.binning, self.width * self.binning
            left = round(place * (self.pixels.shape[1] - columns))
            grey = as_grey(np.ascontiguousarray(self.pixels[:rows, left : left + columns])).astype(np.float32)
            padded = np.zeros((cv2.getOptimalDFTSize(2 * self.length), self.width), np.float32)
            padded[: self.length] = whitened(cv2.resize(grey, (self.width, self.length), interpolation=cv2.INTER_AREA))
            self._spectra[place] = np.asarray(cv2.dft(padded, nonzeroRows=self.length), np.float32)
        return self._spectra[place]


def moving_up(pixels: Image, direction: str) -> Image:
    """A view of the picture in which the cloth moves up, and the roll's edge is on the left."""
    along_rows = pixels.swapaxes(0, 1) if direction in ("left", "right") else pixels
    return along_rows[::-1] if direction in ("down", "right") else along_rows


def find_shift(before: Strips, after: Strips, expected: float, tolerance: float, may_rest: bool) -> float | None:
    """In pixels: `expected` if the frames match within `tolerance` of it, or else where they do. None: nowhere.

    `may_rest`: so little is expected that frames of standing cloth bear it out too.
    """
    if before.pixels.shape != after.pixels.shape or min(after.length, after.width) <= 2 * MOST_WANDER:
        return None
    lags = np.arange(LEAST_OVERLAP - after.length, after.length - LEAST_OVERLAP + 1)
    shifts, at_rest = lags * after.binning, np.abs(lags) <= AT_REST
    resting, elsewhere = 0, []
    for place in STRIP_PLACES:
        scores = _scores(before, after, place, lags)
        if may_rest and at_rest[scores.argmax()]:
            resting += scores.max() > RESTING_CORRELATION * math.sqrt(after.length * after.width)
            continue
        scores[scores < LEAD * scores[::-1]] = 0  # what is fixed in the view matches itself equally both ways
        scores[at_rest] = 0
        best, shift = scores.max(), shifts[scores.argmax()]
        if scores[np.abs(shifts - expected) <= tolerance].max(initial=0) > max(SIGNIFICANT, RIVAL_SHARE * best):
            return expected
        rival = scores[np.abs(shifts - shift) > max(tolerance, AT_REST * after.binning)].max(initial=0)
        if best > max(SIGNIFICANT, LEAD * rival):
            elsewhere.append((best, float(shift)))
    if elsewhere:
        return max(elsewhere)[1]
    return expected if 2 * resting > len(STRIP_PLACES) else None


def whitened(grey: cv2.typing.MatLike) -> NDArray[np.float32]:
    """The strip's irregular texture, at unit variance. What repeats would match at every thread, and is damped."""
    spectrum = np.asarray(cv2.dft(grey, flags=cv2.DFT_COMPLEX_OUTPUT), np.float32)
    power = cv2.blur(spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2, (3, 3)) + 1e-3
    usual = np.exp(cv2.blur(np.log(power), (LOCAL_BAND, LOCAL_BAND)))
    spectrum *= (np.minimum(1, 2 * usual / power) / np.sqrt(power))[..., None]
    spectrum[0] = spectrum[:, 0] = 0  # streaks and bars
    inner = cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT)[BORDER:-BORDER, BORDER:-BORDER]
    return np.pad(np.clip(inner / (inner.std() + 1e-9), -CLIP, CLIP), BORDER).astype(np.float32)


def _scores(before: Strips, after: Strips, place: float, lags: NDArray[np.int_]) -> NDArray[np.float64]:
    """The best correlation at each lag along the roll, in standard deviations of that of unrelated strips."""
    cross = cv2.mulSpectrums(before.spectrum(place), after.spectrum(place), 0, conjB=True)
    sums = cv2.idft(cross, flags=cv2.DFT_SCALE)[:, np.arange(-MOST_WANDER, MOST_WANDER + 1)].max(axis=1)
    return np.asarray(sums[lags] / np.sqrt((after.length - np.abs(lags)) * after.width))
