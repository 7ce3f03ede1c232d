"""Takes what the cloth showed before rubbing, such as neps, slubs and pile, off a specimen's features."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pickglass.kernels.pilling.log_features import REFERENCE_AREA
from pickglass.tasks.pilling.detectors import MAX_FEATURE, OCTAVE

# By how many octaves an unrubbed piece may read rougher, and smoother, than its specimen. Pills add to the contrast of
# yarn and of stitches, so the second is wider. Set on the training half of the articles, to admit 99% of them.
MAX_ROUGHER, MAX_SMOOTHER = 0.9, 1.8
DEVIATIONS = 1.645  # nine in ten normal errors lie within so many

# The sum that each value of a feature stands for, in units of 1 / 256. Rounding makes the table alike on every CPU.
_SUMS = np.rint(np.exp2(np.arange(MAX_FEATURE + 1) / OCTAVE)).astype(np.int64)


def subtracted(features: ArrayLike, unrubbed: ArrayLike, clean: ArrayLike, share: float = 1.0) -> NDArray[np.int32]:
    """The features, less `share` of what the unrubbed piece reads above clean cloth. None falls below `clean`."""
    own, before, floor = (_SUMS.take(np.asarray(values), mode="clip") for values in (features, unrubbed, clean))
    left = np.maximum(own - (share * np.maximum(before - floor, 0)).astype(np.int64), np.minimum(own, floor))
    return np.where(left == own, features, _SUMS.searchsorted(left)).astype(np.int32)


def count_scatter(unrubbed: int, clean: int, cells: Sequence[int]) -> float:
    """The share by which two pieces of one cloth may differ in their neps, since those fall at random (Poisson).

    `unrubbed` and `clean` are the count feature, and `cells` has the area of both pieces.
    """
    per_cell = int(np.subtract(*_SUMS.take([unrubbed, clean], mode="clip"))) / 256 / REFERENCE_AREA
    return DEVIATIONS * math.sqrt(sum(1 / (per_cell * area) for area in cells)) if per_cell > 0 else 0.0


def is_same_cloth(texture: Sequence[int], unrubbed: Sequence[int]) -> bool:
    """By the contrast of yarn and of stitches in `ClothPyramid.texture`."""
    return all(-MAX_SMOOTHER <= (unrubbed[k] - texture[k]) / OCTAVE <= MAX_ROUGHER for k in (1, 2))
