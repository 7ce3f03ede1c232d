"""The filter bank's buffers. All threads share them, so there are only as many as are in use at once."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pickglass.tasks.defects.filter_bank import FilterPlan

CACHE_LINE = 64  # bytes
KEPT_PLANS = 4  # a frame has windows of one size, or a few beside a selvedge, and a network of kinds has its patches


class ArenaLease:
    """Holds an arena for as long as it lives. The next holder need not clear it: the kernel keeps its padding zero."""

    __slots__ = ("_free", "arena")

    def __init__(self, plan: FilterPlan) -> None:
        self._free = _free_arenas(plan)
        try:
            self.arena = self._free.pop()
        except IndexError:
            room = np.zeros(plan.arena_size + CACHE_LINE, np.int16)
            self.arena = room[-room.ctypes.data % CACHE_LINE // room.itemsize :]  # aligned, as its planes then are

    def __del__(self) -> None:
        if hasattr(self, "arena"):  # not if memory ran out
            self._free.append(self.arena)


@lru_cache(maxsize=KEPT_PLANS)
def _free_arenas(plan: FilterPlan) -> list[NDArray[np.int16]]:
    return []
