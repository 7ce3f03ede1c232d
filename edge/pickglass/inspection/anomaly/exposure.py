"""The light's strength in a picture: the gain under which its greys are likeliest, given the taught histogram.

A mean or a quantile would mistake a frame that shows more of a pale motif for a brighter one.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey

Counts = NDArray[np.int64]

GAIN_STEPS = 64  # in a factor of e
MAX_STEP = 64
DARK_OFFSET = 4  # grey levels, added before a logarithm
# The bin of each grey, on a scale on which a gain is a shift.
BINS = np.rint(GAIN_STEPS * np.log(np.arange(256) / DARK_OFFSET + 1)).astype(np.intp)
BIN_COUNT = int(BINS[-1]) + 1
COST_UNIT = 16  # in a natural logarithm
SAMPLES = 48  # along each side of the picture
# Set by trial.
SMOOTHING = 3.0  # bins
MAX_COST = 6  # so that a grey never taught counts as an outlier, and does not drag the gain
GAIN_COST = 2  # of the largest gain: of two that fit about equally, the one nearer 1 wins
FITTING_ROUNDS = 3


class Exposure(Struct, frozen=True, forbid_unknown_fields=True):
    """The taught histogram, as the negative log of each bin's share of the fullest one's."""

    costs: Annotated[bytes, Meta(min_length=BIN_COUNT, max_length=BIN_COUNT)]

    def gain_step(self, histogram: Counts) -> int:
        """The gain's logarithm, times GAIN_STEPS."""
        return int((_cost_table(self.costs) @ histogram.astype(np.float64)).argmin()) - MAX_STEP


NO_GAIN = Exposure(bytes([COST_UNIT * MAX_COST]) * BIN_COUNT)  # every grey is as likely, so the gain is always 1


def grey_histogram(image: Image) -> Counts:
    """Of an even grid of pixels."""
    grid = image[:: max(1, len(image) // SAMPLES), :: max(1, image.shape[1] // SAMPLES)]
    return np.bincount(as_grey(np.ascontiguousarray(grid)).ravel(), minlength=256)


def fit_exposure(histograms: Sequence[Counts]) -> Exposure:
    """Aligns the histograms by their means at first, and then each with their sum."""
    means = np.array([histogram @ BINS / histogram.sum() for histogram in histograms])
    steps = np.rint(np.median(means) - means).astype(int)
    for _ in range(FITTING_ROUNDS):
        shifted = np.clip(BINS + (steps - int(np.median(steps)))[:, None], 0, BIN_COUNT - 1)
        pooled = np.bincount(shifted.ravel(), np.ravel([own / own.sum() for own in histograms]), BIN_COUNT)
        shares = cv2.GaussianBlur(pooled[None], (0, 0), SMOOTHING, borderType=cv2.BORDER_CONSTANT)[0]
        costs = -np.log(np.maximum(shares / shares.max(), np.exp(-MAX_COST)))
        exposure = Exposure(np.rint(COST_UNIT * costs).astype(np.uint8).tobytes())
        steps = np.array([exposure.gain_step(histogram) for histogram in histograms])
    return exposure


@lru_cache(maxsize=16)
def _cost_table(costs: bytes) -> NDArray[np.float64]:
    """[gain step, grey]. Whole numbers, whose sums stay exact, as floats for the speed of their matrix product."""
    steps = np.arange(-MAX_STEP, MAX_STEP + 1)[:, None]
    padded = np.pad(np.frombuffer(costs, np.uint8).astype(np.int64), MAX_STEP, constant_values=COST_UNIT * MAX_COST)
    return np.asarray(MAX_STEP**2 * padded[BINS + steps + MAX_STEP] + COST_UNIT * GAIN_COST * steps * steps, np.float64)
