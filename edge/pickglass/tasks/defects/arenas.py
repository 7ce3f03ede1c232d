"""The filter bank's buffers. All threads and plans share them, so there are only as many as are in use at once."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pickglass.tasks.defects.filter_bank import FilterPlan

CACHE_LINE = 64  # bytes


@dataclass(frozen=True, eq=False)
class _Buffer:
    """An arena whose padding is zero for this plan. The kernel keeps it so."""

    plan: FilterPlan
    arena: NDArray[np.int16]


_free: list[_Buffer] = []  # the longest unused first


class ArenaLease:
    """Holds an arena for as long as it lives."""

    __slots__ = ("_buffer", "_free", "arena")

    def __init__(self, plan: FilterPlan) -> None:
        self._free, self._buffer = _free, _take(plan)
        self.arena = self._buffer.arena

    def __del__(self) -> None:
        if hasattr(self, "_buffer"):  # not if memory ran out
            self._free.append(self._buffer)


def _take(plan: FilterPlan) -> _Buffer:
    """One that last served this plan, or else any that is large enough, cleared, or else a new one."""
    for buffer in _free[::-1]:
        if buffer.plan is plan:
            with suppress(ValueError):  # another thread has just taken it
                _free.remove(buffer)
                return buffer
    with suppress(IndexError):
        if len(arena := _free.pop(0).arena) >= plan.arena_size:
            arena[: plan.arena_size] = 0
            return _Buffer(plan, arena)
        del arena  # before the larger one is made
    room = np.zeros(plan.arena_size + CACHE_LINE, np.int16)
    return _Buffer(plan, room[-room.ctypes.data % CACHE_LINE // room.itemsize :])  # aligned, as its planes then are
