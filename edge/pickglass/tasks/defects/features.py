"""Measures one window of cloth: finds the weave's repeats, runs the filter bank, and reads each map."""

import threading
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.defects import filters
from pickglass.kernels.defects import self_difference as repeats
from pickglass.tasks.defects.filter_bank import Plan, plan_for

Floats = NDArray[np.float64]

# In logarithms the light's strength is a term to subtract. The 16 keeps the noise of black pixels small.
LOG = np.rint(1024 * np.log((np.arange(256) + 16) / 66)).astype(np.int16)
LAGS = 8
# A pixel's near surroundings, as (dx, dy) and their opposites: its difference from them is the weave's relief.
RING = np.array([(2, 0), (0, 2), (2, 2), (-2, 2), (4, 1), (-4, 1), (1, 4), (-1, 4)], np.int32)
HIGH, LOW, MEAN, SPREAD = range(4)  # the columns of readings

_arenas = threading.local()


class Survey(NamedTuple):
    readings: NDArray[np.int64]  # for each map: its peak either way, its mean magnitude, and that without outliers
    differences: NDArray[np.int32]  # [dy, reach + dx]: of the window from itself, shifted
    repeats: NDArray[np.int32]  # (dx, dy) of the shifts that differ least
    colour: tuple[float, ...]  # mean log of red and of blue over green; empty unless both model and picture have colour
    plan: Plan
    arena: NDArray[np.int16]  # the maps; this thread's next survey overwrites them


def survey(window: Image, reach: int, colour: bool) -> Survey:
    """`reach` is the longest repeat to look for, in pixels. The window's rows must each be contiguous."""
    grey = as_grey(window)
    plan = plan_for(grey.shape[0], grey.shape[1], colour)
    arena = _arena(plan)
    reach = min(reach, min(grey.shape) // 4)
    differences = np.empty((reach + 1, 2 * reach + 1), np.int32)
    repeats.differences(grey, differences)
    places, shifts = _candidates(reach)
    # The place is part of the key, so that ties fall alike on every build of numpy.
    keys = np.sort(differences.ravel()[places].astype(np.int64) * len(places) + np.arange(len(places)))
    lags = np.array([shifts[keys[:LAGS] % len(places)], RING])
    tints = _load_colours(window, plan, arena) if colour else ()
    readings = np.empty((len(plan.maps), 4), np.int64)
    filters.run(grey, LOG, lags, plan.steps, plan.masks, arena, readings)
    return Survey(readings, differences, lags[0], tints, plan, arena)


def far_difference(seen: Survey) -> float:
    """How badly the window fits itself at its best repeats, as a share of its misfit at a typical shift."""
    misfits = np.sort(seen.differences.ravel()[_candidates(len(seen.differences) - 1)[0]])
    return float(misfits[:LAGS].mean() / (misfits[len(misfits) // 2] + 1))


@lru_cache
def _candidates(reach: int) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Short shifts are left out: they would land within a defect and cancel it too."""
    dy, dx = np.mgrid[: reach + 1, -reach : reach + 1].reshape(2, -1)
    places = np.flatnonzero((64 * (dx * dx + dy * dy) >= 9 * reach * reach) & ((dy > 0) | (dx > 0)))
    return places, np.column_stack([dx, dy])[places].astype(np.int32)


def _arena(plan: Plan) -> NDArray[np.int16]:
    """Steps leave the zeros between the planes alone, so a thread's arena serves again for the same plan."""
    if not hasattr(_arenas, "of"):
        _arenas.of = lru_cache(maxsize=3)(lambda plan: np.zeros(plan.arena_size, np.int16))
    return _arenas.of(plan)


def _load_colours(window: Image, plan: Plan, arena: NDArray[np.int16]) -> tuple[float, ...]:
    red, blue = (plane.view(arena) for plane in plan.colours)
    if window.ndim == 2:
        red[:] = blue[:] = 0
        return ()
    small = window
    for _ in range(2):
        small = np.asarray(cv2.pyrDown(small), np.uint8)
    logs = LOG.take(small)
    red[:], blue[:] = (logs[..., 2] - logs[..., 1]) >> 1, (logs[..., 0] - logs[..., 1]) >> 1
    return int(red.sum()) / red.size / 512, int(blue.sum()) / blue.size / 512
