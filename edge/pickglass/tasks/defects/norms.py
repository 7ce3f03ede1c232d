"""What good cloth measures, and how far a window departs from it."""

import math
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.modelfile import Arrays, take
from pickglass.tasks.defects.plan import maps_of
from pickglass.tasks.defects.survey import SPREAD, Floats, Survey

# Readings are in 1/16384 of a log unit. These floors, about 0.2% and 0.05% of the brightness, keep flat cloth finite.
FLOORS = np.array([32, 32, 8, 8])
OWN_SHARE = 0.75  # a peak is measured this much against its window's spread, and the rest against the taught cloth's
AGREEING = 3  # a window's deviation is the mean of this many maps': a defect shows in several, chance in one

_Number = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Tail(Struct, frozen=True, forbid_unknown_fields=True):
    """An exponential tail, fitted to the `count` highest scores of good windows, which are `share` of them all."""

    start: _Number
    scale: Annotated[float, Meta(ge=1e-6, le=1e6)]
    share: Annotated[float, Meta(ge=1e-9, le=1)]
    count: Annotated[int, Meta(ge=1, le=10**9)]

    def rarity(self, score: float) -> float:
        """Minus the log of the share of good windows that score higher.

        The scale is only an estimate, and averaging over its error lengthens the tail (to a Lomax distribution).
        """
        excess = (score - self.start) / self.scale
        return (self.count * math.log1p(excess / self.count) if excess > 0 else excess) - math.log(self.share)

    def score_at(self, rarity: float) -> float:
        beyond = rarity + math.log(self.share)
        return self.start + self.scale * (self.count * math.expm1(beyond / self.count) if beyond > 0 else beyond)


class Measured(NamedTuple):
    """Logarithms, of one window or, with a first axis more, of many."""

    peaks: Floats  # [map, bright or dark]
    spreads: Floats  # [map]
    signature: Floats  # of the weave as a whole. NaN where the picture cannot tell: no colour, or too small


@dataclass(frozen=True)
class Norms:
    least_spread: Floats  # a flaw that fills the window must not become its own yardstick
    most_spread: Floats
    centre: Floats  # of the peaks, relative to the spreads
    scale: Floats
    signature: Floats
    whitening: Floats  # turns a difference of signatures into independent parts of unit size

    def deviations(self, peaks: Floats, spreads: Floats) -> Floats:
        spreads = np.minimum(np.maximum(spreads, self.least_spread), self.most_spread)
        return (peaks - OWN_SHARE * spreads[..., None] - self.centre) / self.scale

    def unlikeness(self, signature: Floats) -> Floats:
        """The Mahalanobis distance from the taught cloth."""
        apart = signature - self.signature
        apart[apart != apart] = 0
        parts = apart @ self.whitening
        return np.sqrt((parts * parts).sum(axis=-1))

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def open_norms(arrays: Arrays, colour: bool) -> Norms:
    maps, length = len(maps_of(colour)), len(_fine_maps()) + len(_near_shifts(16)) + 2
    shapes = (maps,), (maps,), (maps, 2), (maps, 2), (length,), (length, length)
    norms = Norms(*(take(arrays, f.name, np.float64, shape) for f, shape in zip(fields(Norms), shapes, strict=True)))
    if norms.scale.min() < 1e-3 or any(abs(array).max() > 1e3 for array in norms.arrays().values()):
        raise ValueError("its norms are out of range")
    return norms


def overall(deviations: Floats) -> Floats:
    """One deviation for each window."""
    flat = deviations.reshape(*deviations.shape[:-2], -1)
    return np.sort(flat)[..., -AGREEING:].sum(axis=-1) / AGREEING


def measured(survey: Survey, reach: int) -> Measured:
    logs = np.log(survey.readings + FLOORS)
    shifts = _near_shifts(reach)
    if len(survey.differences) > reach // 2:
        seen = len(survey.differences) - 1
        weave = np.log(survey.differences[shifts[:, 0], seen + shifts[:, 1]] + 64.0)
        weave -= weave.sum() / len(weave)
    else:
        weave = np.full(len(shifts), np.nan)
    tints = 4 * np.array(survey.colour or (np.nan, np.nan))  # a shade is held four times as closely as a contrast
    return Measured(logs[:, :2], logs[:, SPREAD], np.concatenate([logs[_fine_maps(), SPREAD], weave, tints]))


def score_of(rarity: float) -> float:
    """From minus the log of the odds that a good frame looks as bad: 2 for one frame in 100, 3 for one in 1,000."""
    return round((max(rarity, 0) + math.log1p(math.exp(-abs(rarity)))) / math.log(10), 4)


@lru_cache
def _fine_maps() -> NDArray[np.intp]:
    """Those whose spread a local defect hardly moves."""
    return np.flatnonzero([m.level <= 1 and m.shape in ("patch", "spot") for m in maps_of(False)])


@lru_cache
def _near_shifts(reach: int) -> NDArray[np.intp]:
    """(dy, dx), out to half the reach: further out, a slight stretch of the cloth changes everything."""
    shifts = [(dy, dx) for dy in range(5) for dx in range(-4, 5) if (dy, dx) > (0, 0)]
    shifts += [shift for far in range(5, 9) for shift in ((0, far), (far, 0))]
    return np.array(shifts, np.intp) * (reach // 16)
