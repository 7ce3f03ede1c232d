"""The features of one window: the statistics of its filter bank's maps, and a signature of its weave.

The weave's repeats are the minima of the average magnitude difference function (Ross et al., 1974), in two dimensions.
"""

import threading
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.defects import filters, self_difference
from pickglass.tasks.defects.filter_bank import COLOUR_LEVEL, FilterPlan, maps_of, plan_for
from pickglass.tasks.defects.segmentation import GREY_OFFSET

Floats = NDArray[np.float64]

LOG_UNIT = 1024  # the maps are fixed-point logarithms, in which the light's strength is a term to subtract
STATISTIC_UNIT = 16 * LOG_UNIT  # the kernel's statistics have four more bits
# Dividing by 66 centres the table on zero, within the kernel's limit of 2047 either way.
LOG_GREY = np.rint(LOG_UNIT * np.log((np.arange(256) + GREY_OFFSET) / 66)).astype(np.int16)
MAX, MIN, MEAN, SPREAD = range(4)  # a map's maximum, negated minimum, mean magnitude, and that mean winsorised
LAGS = 8  # shifts in each set, as the kernel expects; each is used forward and back

# Set by trial.
# (dx, dy) of a pixel's neighbours. Its difference from their mean is the texture of the weave itself.
NEIGHBOURS = np.array([(2, 0), (0, 2), (2, 2), (-2, 2), (4, 1), (-4, 1), (1, 4), (-1, 4)], np.int32)
MIN_REPEAT = 3 / 8  # of the longest shift; a shorter one would land within a defect and cancel it too
MIN_SHIFT_RANGE = 3 / 4  # of the model's; a window too small for this has no differences in its signature
# Added before logarithms are taken, to keep flat cloth finite. The first are about 0.2% and 0.05% of the brightness.
STATISTIC_FLOORS = np.array([32, 32, 8, 8])
DIFFERENCE_FLOOR = 64.0
COLOUR_WEIGHT, TEXTURE_WEIGHT = 4, 0.5  # in the signature, against 1 for the differences across and down

# Each part of the signature has its own limit. A line camera stretches the cloth along one axis as its speed
# changes: that widens the limit of that part, and the part across it still tells one article from another.
ACROSS, DOWN, COLOUR, TEXTURE = SIGNATURE_PARTS = slice(0, 12), slice(12, 24), slice(24, 26), slice(26, 47)
SIGNATURE_LENGTH = TEXTURE.stop

_arenas = threading.local()


class FilterResponses(NamedTuple):
    """The filter bank's output for one window."""

    statistics: NDArray[np.int64]  # [map, MAX to SPREAD], in 1 / STATISTIC_UNIT
    differences: NDArray[np.int32]  # [dy, max_shift + dx]: sums of absolute differences from the shifted window
    repeats: NDArray[np.int32]  # (dx, dy) of the shifts that differ least
    colour: tuple[float, ...]  # mean log of red and of blue over green; empty unless both model and picture have colour
    plan: FilterPlan
    arena: NDArray[np.int16]  # holds the maps, until this thread next filters a window of the same size

    @property
    def max_shift(self) -> int:
        """The longest shift that was tried, in px. A small window allows less than the model asks for."""
        return len(self.differences) - 1


class WindowFeatures(NamedTuple):
    """Logarithms, of one window or, with one more axis in front, of many."""

    peaks: Floats  # [map, bright or dark]
    spreads: Floats  # [map]
    signature: Floats  # of the weave as a whole. NaN where the picture cannot tell: no colour, or too small


def filter_window(window: Image, max_shift: int, colour: bool) -> FilterResponses:
    """Finds the repeats of up to `max_shift` px, and runs the filter bank. Each row must be contiguous."""
    grey = as_grey(window)
    plan = plan_for(grey.shape[0], grey.shape[1], colour)
    arena = _arena(plan)
    max_shift = min(max_shift, min(grey.shape) // 4)
    differences = np.empty((max_shift + 1, 2 * max_shift + 1), np.int32)
    self_difference.differences(grey, differences)
    indices, shifts = _candidate_shifts(max_shift)
    # The position is part of the sort key, so that ties fall alike on every build of numpy.
    keys = np.sort(differences.ravel()[indices].astype(np.int64) * len(indices) + np.arange(len(indices)))
    lags = np.array([shifts[keys[:LAGS] % len(indices)], NEIGHBOURS])
    mean_colour = _load_colours(window, plan, arena) if colour else ()
    statistics = np.empty((len(plan.maps), 4), np.int64)
    filters.run(grey, LOG_GREY, lags, plan.steps, plan.masks, arena, statistics)
    return FilterResponses(statistics, differences, lags[0], mean_colour, plan, arena)


def window_features(responses: FilterResponses, max_shift: int) -> WindowFeatures:
    """What the normal model compares with the taught cloth. `max_shift` is the model's."""
    logs = np.log(responses.statistics + STATISTIC_FLOORS)
    signature = np.full(SIGNATURE_LENGTH, np.nan)
    if responses.max_shift >= MIN_SHIFT_RANGE * max_shift:
        dy, dx = _signature_shifts(max_shift)
        weave = np.log(responses.differences[dy, responses.max_shift + dx] + DIFFERENCE_FLOOR)
        weave -= weave.sum(axis=1, keepdims=True) / weave.shape[1]
        signature[: DOWN.stop] = weave[:2].ravel()
        signature[TEXTURE][: weave[2:].size] = weave[2:].ravel() * TEXTURE_WEIGHT
    signature[-len(_fine_maps()) :] = logs[_fine_maps(), SPREAD] * TEXTURE_WEIGHT
    if responses.colour:
        signature[COLOUR] = responses.colour
        signature[COLOUR] *= COLOUR_WEIGHT
    return WindowFeatures(logs[:, :MEAN], logs[:, SPREAD], signature)


def aperiodicity(responses: FilterResponses) -> float:
    """The difference at the best repeats over that at the median shift: 0 for an exact pattern, near 1 for noise."""
    differences = np.sort(responses.differences.ravel()[_candidate_shifts(responses.max_shift)[0]])
    return float(differences[:LAGS].mean() / (differences[len(differences) // 2] + 1))


@lru_cache
def _candidate_shifts(max_shift: int) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """The shifts that may be repeats: their flat indices in `differences`, and their (dx, dy)."""
    dy, dx = np.mgrid[: max_shift + 1, -max_shift : max_shift + 1].reshape(2, -1)
    indices = np.flatnonzero((dx * dx + dy * dy >= (MIN_REPEAT * max_shift) ** 2) & ((dy > 0) | (dx > 0)))
    return indices, np.column_stack([dx, dy])[indices].astype(np.int32)


@lru_cache
def _signature_shifts(max_shift: int) -> NDArray[np.intp]:
    """[dy or dx, across or down or diagonal, shift]. They are short: long ones change with any stretch of the cloth."""
    steps = range(1, ACROSS.stop + 1)
    diagonal = [(dy, dx) for dy in (1, 2, 3) for dx in (-3, -1, 1, 3)]
    shifts = np.array([[(0, step) for step in steps], [(step, 0) for step in steps], diagonal], np.intp)
    return np.moveaxis(shifts, 2, 0) * (max_shift // 16)


@lru_cache
def _fine_maps() -> NDArray[np.intp]:
    """The finest isotropic maps, whose spread a local defect hardly moves."""
    return np.flatnonzero([m.level <= 1 and m.filter in ("lowpass", "bandpass") for m in maps_of(False)])


def _arena(plan: FilterPlan) -> NDArray[np.int16]:
    """This thread's buffer for the plan. It can be reused, since the kernel keeps the padding between planes zero."""
    if not hasattr(_arenas, "for_plan"):
        _arenas.for_plan = lru_cache(maxsize=3)(lambda plan: np.zeros(plan.arena_size, np.int16))
    return _arenas.for_plan(plan)


def _load_colours(window: Image, plan: FilterPlan, arena: NDArray[np.int16]) -> tuple[float, ...]:
    """Fills the plan's planes with log(red / green) and log(blue / green), halved to fit, and gives their means."""
    red, blue = (plane.view(arena) for plane in plan.colours)
    if window.ndim == 2:
        red[:] = blue[:] = 0
        return ()
    small = window
    for _ in range(COLOUR_LEVEL):
        small = np.asarray(cv2.pyrDown(small), np.uint8)
    logs = LOG_GREY.take(small)
    red[:], blue[:] = (logs[..., 2] - logs[..., 1]) >> 1, (logs[..., 0] - logs[..., 1]) >> 1
    return int(red.sum()) / red.size / (LOG_UNIT / 2), int(blue.sum()) / blue.size / (LOG_UNIT / 2)
