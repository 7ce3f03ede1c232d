"""The features of one window: the statistics of its filter bank's maps, and a signature of its weave.

The weave's repeats are the minima of the average magnitude difference function (Ross et al., 1974), in two dimensions.
"""

from functools import lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import shrunk
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.defects import colours, filters, scores, self_difference
from pickglass.kernels.defects.scores import Floor, Signature
from pickglass.kernels.defects.self_difference import Role
from pickglass.tasks.defects.arenas import ArenaLease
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
COLOUR_WEIGHT = 4  # in the signature, against 1 for the differences across and down

STATISTIC_FLOORS = np.array([Floor.PEAK, Floor.PEAK, Floor.MEAN, Floor.MEAN])  # added before logarithms are taken
DIFFERENCE_FLOOR = float(Floor.DIFFERENCE)

# Each part of the signature has its own limit. A line camera stretches the cloth along one axis as its speed
# changes: that widens the limit of that part, and the part across it still tells one article from another.
ACROSS, DOWN, COLOUR, TEXTURE = SIGNATURE_PARTS = tuple(starmap(slice, pairwise(map(int, Signature))))
SIGNATURE_LENGTH = TEXTURE.stop

_LOG_PAIRS = LOG_GREY[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)]
_LAGS = np.array([NEIGHBOURS, NEIGHBOURS])  # the repeats take the place of the first set
_UNKNOWN_SIGNATURE = np.full(SIGNATURE_LENGTH, np.nan)


class FilterResponses(NamedTuple):
    """The filter bank's output for one window."""

    statistics: NDArray[np.int64]  # [map, MAX to SPREAD], in 1 / STATISTIC_UNIT
    differences: NDArray[np.int32]  # [dy, max_shift + dx]: sums of absolute differences; see `filter_window`
    repeats: NDArray[np.int32]  # (dx, dy) of the shifts that differ least
    colour: tuple[float, ...]  # mean log of red and of blue over green; empty unless both model and picture have colour
    plan: FilterPlan
    lease: ArenaLease

    @property
    def arena(self) -> NDArray[np.int16]:
        """It holds the maps for as long as these responses are kept."""
        return self.lease.arena

    @property
    def max_shift(self) -> int:
        """The longest shift that was tried, in px. A small window allows less than the model asks for."""
        return len(self.differences) - 1


class WindowFeatures(NamedTuple):
    """Logarithms, of one window or, with one more axis in front, of many."""

    peaks: Floats  # [map, bright or dark]
    spreads: Floats  # [map]
    signature: Floats  # of the weave as a whole. NaN where the picture cannot tell: no colour, or too small


def filter_window(window: Image, max_shift: int, colour: bool, *, all_differences: bool = False) -> FilterResponses:
    """Finds the repeats of up to `max_shift` px, and runs the filter bank. Each row must be contiguous.

    Without `all_differences`, only those of the repeats and of the signature are added up to the end.
    """
    grey = as_grey(window)
    plan = plan_for(grey.shape[0], grey.shape[1], colour)
    lease = ArenaLease(plan)
    arena = lease.arena
    roles = _roles(min(max_shift, min(grey.shape) // 4), max_shift, all_differences)
    differences, lags = np.empty(roles.shape, np.int32), _LAGS.copy()
    repeats = lags[0]
    self_difference.search(grey, roles, differences, repeats)
    mean_colour = _load_colours(window, plan, arena) if colour else ()
    statistics = np.empty((len(plan.maps), 4), np.int64)
    filters.run(grey, _LOG_PAIRS, lags, plan.steps, plan.masks, arena, statistics)
    return FilterResponses(statistics, differences, repeats, mean_colour, plan, lease)


def window_features(responses: FilterResponses, max_shift: int) -> WindowFeatures:
    """What the normal model compares with the taught cloth. `max_shift` is the model's."""
    logs, signature = np.empty(responses.statistics.shape), _UNKNOWN_SIGNATURE.copy()
    shifts = _signature_shifts(responses.max_shift, max_shift)
    scores.describe(responses.statistics, responses.differences, shifts, _fine_maps(), logs, signature)
    if responses.colour:
        signature[COLOUR] = [COLOUR_WEIGHT * mean for mean in responses.colour]
    return WindowFeatures(logs[:, :MEAN], logs[:, SPREAD], signature)


def aperiodicity(window: Image, max_shift: int) -> float:
    """The difference at the best repeats over that at the median shift: 0 for an exact pattern, near 1 for noise."""
    responses = filter_window(window, max_shift, False, all_differences=True)
    differences = np.sort(responses.differences[_candidate_shifts(responses.max_shift)])
    return float(differences[:LAGS].mean() / (differences[len(differences) // 2] + 1))


def _candidate_shifts(reach: int) -> NDArray[np.bool_]:
    """[dy, reach + dx]: the shifts that may be repeats."""
    dy, dx = np.mgrid[: reach + 1, -reach : reach + 1]
    return (dx * dx + dy * dy >= (MIN_REPEAT * reach) ** 2) & ((dy > 0) | (dx > 0))


@lru_cache
def _signature_shifts(reach: int, max_shift: int) -> NDArray[np.intp] | None:
    """Flat indices in the differences of a window that allows shifts up to `reach`: across, down and diagonal.

    They are short: long ones change with any stretch of the cloth.
    """
    if reach < MIN_SHIFT_RANGE * max_shift:
        return None
    steps = range(1, ACROSS.stop + 1)
    diagonal = [(dy, dx) for dy in (1, 2, 3) for dx in (-3, -1, 1, 3)]
    shifts = np.array([*((0, step) for step in steps), *((step, 0) for step in steps), *diagonal], np.intp)
    dy, dx = shifts.T * (max_shift // 16)
    return dy * (2 * reach + 1) + reach + dx


@lru_cache
def _roles(reach: int, max_shift: int, all_differences: bool) -> NDArray[np.uint8]:
    """[dy, reach + dx]: what the search is to do with each shift."""
    whole = np.full((reach + 1, 2 * reach + 1), all_differences)
    if (shifts := _signature_shifts(reach, max_shift)) is not None:
        whole.put(shifts, True)
    return (int(Role.CANDIDATE) * _candidate_shifts(reach) + int(Role.WHOLE) * whole).astype(np.uint8)


@lru_cache
def _fine_maps() -> NDArray[np.intp]:
    """The finest isotropic maps, whose spread a local defect hardly moves."""
    return np.flatnonzero([m.level <= 1 and m.filter in ("lowpass", "bandpass") for m in maps_of(False)])


def _load_colours(window: Image, plan: FilterPlan, arena: NDArray[np.int16]) -> tuple[float, ...]:
    """Fills the plan's planes with log(red / green) and log(blue / green), halved to fit, and gives their means."""
    red, blue = (plane.view(arena) for plane in plan.colours)
    if window.ndim == 2:
        red[:] = blue[:] = 0
        return ()
    totals = colours.log_ratios(shrunk(window, COLOUR_LEVEL), LOG_GREY, red, blue)
    return tuple(total / red.size / (LOG_UNIT / 2) for total in totals)
