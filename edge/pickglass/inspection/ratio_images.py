"""The relief of a surface from one frame under each of several lamps, by ratio images, in integers.

A frame is the surface's colour times its shading, so the ratio of two frames holds shading alone (as in photometric
stereo, Woodham 1980). The spread of the ratios needs neither the lamps' places nor their order.
"""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels import subpixel
from pickglass.kernels.subpixel import SUBPIXELS

Logs = NDArray[np.int16]  # to base 2, in units of 1 / OCTAVE

OCTAVE = 256
# The constants below were set by trial on rendered specimens.
BLACK_OFFSET = 6  # grey levels, which keep the noise of black cloth from counting as relief
MAX_MOVEMENT = 3  # px between two frames
# Frames are aligned after a blur of this sigma, since each lamp shifts the shading of the yarn its own way.
ALIGNMENT_SIGMA, MISFIT_LAG = 5, 4  # px
ALIGNED_SIDE = 384  # px, of the middle of the frames
MISFIT_ROW_STEP = 3
STILLNESS = 20  # a shift of 1 px has to lower the misfit by one part in so many; on plain cloth any shift fits a little
TILE = 8  # px a side. The lamps' unevenness is taken from the means of these
LEVEL = 140  # the grey level of usual relief
GAIN = 0.8  # the picture darkens by this many octaves for an octave of spread
# Two frames are lit alike if no tile differs by more than so many grey levels, plus this share of its own.
ALIKE_LEVELS, ALIKE_SHARE = 2, 0.02

_BORDER = MAX_MOVEMENT + 1
_ORIGIN = _BORDER * SUBPIXELS
_LOGS = np.rint(OCTAVE * np.log2(np.arange(256) + BLACK_OFFSET)).astype(np.int16)
_SPREADS = np.arange(-OCTAVE, 3 * OCTAVE)
_SHADES = np.rint(np.minimum(LEVEL * 2 ** (-GAIN * _SPREADS / OCTAVE), 255)).astype(np.uint8)


def in_fixed_order(frames: Sequence[Image]) -> Sequence[Image]:
    """The brightest first, so that nothing depends on the order in which they were given."""
    return (
        frames if len(frames) == 1 else sorted(frames, key=lambda f: (-sum(cv2.sumElems(f)), f[len(f) // 2].tobytes()))
    )


def relief_picture(frames: Sequence[Image]) -> Image:
    """A grey picture that is dark where the lamps disagree: on slopes and in shadows. The frames have one size."""
    first, *others = (np.asarray(cv2.LUT(_smoothed(as_grey(frame)), _LOGS), np.int16) for frame in frames)
    fixed = _coarse_middle(first)
    ratios = [_high_pass(_shifted(other, _movement(_coarse_middle(other), fixed)) - first) for other in others]
    highest, lowest = np.zeros_like(first), np.zeros_like(first)  # the first frame's ratio to itself
    for ratio in ratios:
        np.maximum(highest, ratio, out=highest)
        np.minimum(lowest, ratio, out=lowest)
    return _SHADES.take(_high_pass(highest - lowest) + OCTAVE, mode="clip")


def are_lit_alike(frames: Sequence[Image]) -> bool:
    """Whether any two of the frames show the same light, so that their ratio holds no relief."""
    means = [_tile_means(as_grey(frame)) for frame in frames]
    return any((abs(a - b) <= ALIKE_LEVELS + ALIKE_SHARE * a).all() for a, b in itertools.combinations(means, 2))


def _smoothed(grey: Image) -> Image:
    """The 3x3 binomial blur, which OpenCV computes exactly. What is left can be shifted without much error."""
    return np.asarray(cv2.GaussianBlur(grey, (3, 3), 0), np.uint8)


def _coarse_middle(logs: Logs) -> Logs:
    top, left = (max(0, side - ALIGNED_SIDE) // 2 for side in logs.shape)
    finer = 8 * logs[top : top + ALIGNED_SIDE, left : left + ALIGNED_SIDE].view(
        np.uint16
    )  # so that the blur loses nothing
    return cv2.GaussianBlur(finer, (6 * ALIGNMENT_SIGMA + 1,) * 2, ALIGNMENT_SIGMA).view(np.int16)


def _movement(moving: Logs, fixed: Logs) -> tuple[int, int]:
    """The shift (y, x) in SUBPIXELS that makes the ratio smoothest, by a pattern search."""
    reach, padded = MAX_MOVEMENT * SUBPIXELS, np.pad(moving, _BORDER, "edge")
    misfits: dict[tuple[int, int], int] = {}
    best = 0, 0
    for stride in (SUBPIXELS, SUBPIXELS // 2, 1):
        centre = None
        while centre != best:
            centre = best
            for dy, dx in itertools.product((0, -stride, stride), repeat=2):
                y, x = centre[0] + dy, centre[1] + dx
                if (y, x) not in misfits and max(abs(y), abs(x)) <= reach:
                    misfit = subpixel.misfit(padded, _ORIGIN + y, _ORIGIN + x, fixed, MISFIT_LAG, MISFIT_ROW_STEP)
                    misfits[y, x] = misfit * (STILLNESS * SUBPIXELS**2 + y * y + x * x)
            best = min(misfits, key=misfits.__getitem__)
    return best


def _shifted(logs: Logs, shift: tuple[int, int]) -> Logs:
    out = np.empty_like(logs)
    subpixel.shifted(np.pad(logs, _BORDER, "edge"), _ORIGIN + shift[0], _ORIGIN + shift[1], out)
    return out


def _tile_means(plane: Logs | Image) -> NDArray[np.int32]:
    rows, columns = (side // TILE for side in plane.shape)
    strips = plane[: rows * TILE, : columns * TILE].reshape(rows, TILE, -1).sum(1, np.int32)
    return strips.reshape(rows, columns, TILE).sum(2, np.int32) // TILE**2


def _high_pass(logs: Logs) -> Logs:
    """Less the local mean, whose sigma is about two tiles."""
    offset = 1 << 13  # OpenCV's blur and resize are exact on unsigned numbers
    means = cv2.GaussianBlur((_tile_means(logs) + offset).astype(np.uint16), (13, 13), 2)
    local = cv2.resize(means, logs.shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT)
    return logs - (local.view(np.int16) - np.int16(offset))
