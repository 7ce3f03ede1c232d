"""What good cloth measures, and how far a window departs from it."""

import math
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.defects.features import SPREAD, Floats, Survey
from pickglass.tasks.defects.filter_bank import maps_of

# Readings are in 1/16384 of a log unit. These floors, about 0.2% and 0.05% of the brightness, keep flat cloth finite.
FLOORS = np.array([32, 32, 8, 8])
OWN_SHARE = 0.75  # a peak is measured this much against its window's spread, and the rest against the taught cloth's
AGREEING = 3  # a window's deviation is the mean of this many maps': a defect shows in several, chance in one

# The signature's parts are held to limits of their own. A line camera stretches the cloth along one axis as its speed
# changes: that widens the limit of that part, and the part across it still tells one article from another.
ACROSS, DOWN, COLOUR, GRAIN = slice(0, 12), slice(12, 24), slice(24, 26), slice(26, 47)
PARTS = (ACROSS, DOWN, COLOUR, GRAIN)
_PART_STARTS = np.array([part.start for part in PARTS])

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
    whitening: Floats  # turns a difference of signatures into independent terms of unit size, part by part

    def deviations(self, peaks: Floats, spreads: Floats) -> Floats:
        spreads = np.minimum(np.maximum(spreads, self.least_spread), self.most_spread)
        return (peaks - OWN_SHARE * spreads[..., None] - self.centre) / self.scale

    def unlikeness(self, signature: Floats) -> Floats:
        """The Mahalanobis distance from the taught cloth, in each of the PARTS."""
        apart = signature - self.signature
        apart[apart != apart] = 0
        terms = apart @ self.whitening
        return np.sqrt(np.add.reduceat(terms * terms, _PART_STARTS, axis=-1))

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def open_norms(arrays: Arrays, colour: bool) -> Norms:
    maps, length = len(maps_of(colour)), GRAIN.stop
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
    signature = np.full(GRAIN.stop, np.nan)
    seen = len(survey.differences) - 1
    if 4 * seen >= 3 * reach:
        down, across = _near_shifts(reach)
        weave = np.log(survey.differences[down, seen + across] + 64.0)
        weave -= weave.sum(axis=1, keepdims=True) / weave.shape[1]
        signature[: DOWN.stop] = weave[:2].ravel()
        signature[GRAIN][: weave[2:].size] = weave[2:].ravel() / 2
    signature[-len(_fine_maps()) :] = logs[_fine_maps(), SPREAD] / 2
    if survey.colour:
        signature[COLOUR] = survey.colour
        signature[COLOUR] *= 4  # a shade is held more closely than a weave
    return Measured(logs[:, :2], logs[:, SPREAD], signature)


def score_of(rarity: float) -> float:
    """From minus the log of the odds that a good frame looks as bad: 2 for one frame in 100, 3 for one in 1,000."""
    return round((max(rarity, 0) + math.log1p(math.exp(-abs(rarity)))) / math.log(10), 4)


@lru_cache
def _fine_maps() -> NDArray[np.intp]:
    """Those whose spread a local defect hardly moves."""
    return np.flatnonzero([m.level <= 1 and m.shape in ("patch", "spot") for m in maps_of(False)])


@lru_cache
def _near_shifts(reach: int) -> NDArray[np.intp]:
    """[dy or dx, across or down or slanting, shift]. Further out, a slight stretch of the cloth changes everything."""
    steps = range(1, 13)
    slanting = [(dy, dx) for dy in (1, 2, 3) for dx in (-3, -1, 1, 3)]
    shifts = np.array([[(0, step) for step in steps], [(step, 0) for step in steps], slanting], np.intp)
    return np.moveaxis(shifts, 2, 0) * (reach // 16)
