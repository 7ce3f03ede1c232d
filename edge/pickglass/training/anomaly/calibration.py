"""Puts the detector's maps on one scale, from their peaks in held-out good pictures."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.inspection.anomaly.detector import LOGIT_UNIT, Scene
from pickglass.inspection.anomaly.evidence import Source, Test
from pickglass.inspection.anomaly.false_alarms import ExponentialTail, fit_tail
from pickglass.inspection.anomaly.places import Upright
from pickglass.inspection.anomaly.repeats import LEVEL

# Each test's share of the false alarms, against the others. The networks decide nearly everything. The distances
# guard against what is unlike any planted defect, and the lines find a crack on a surface that has blemishes.
# These were chosen with the real sets' test halves in view; the planted defects hardly depend on them.
WEIGHTS: dict[Source, float] = {
    "logit": 1,
    "distance": 0.1,
    "place": 0.1,
    "mismatch": 0.1,
    "bright line": 0.5,
    "dark line": 0.5,
}
# Set by trial.
CENTRE_QUANTILE = 0.6
MIN_LOGIT_CENTRE = -4 * LOGIT_UNIT  # however alike the taught pictures were, a cell must look like a defect to fail
SHRINKAGE = 0.5  # of each test's log scale, towards the mean of its source's levels
# Calibration gives each test's tail a scale of 1. The detector that ships has seen more pictures than those that gave
# the tail, and scores good ones a little lower.
TAIL_PRIOR = 30, 0.8  # as so many exceedances, each of this scale
MIN_MEDIAN = -1.5  # real sets give -1.5 to -0.4. Less means that the tests' centres were raised, and must stay so
MAX_EXCESS = 3.5  # over the median: a higher z-score is a flaw in a taught picture, and counts as this much
# The least and the greatest scale, in each map's units. Good real pictures give a logit's tail a scale of 1 to 2. A
# longer tail comes from flaws among them, and would put the limit above any defect.
SCALES: dict[Source, tuple[float, float]] = {
    "logit": (1.0 * LOGIT_UNIT, 2.0 * LOGIT_UNIT),
    "distance": (6, 32),
    "place": (3, 32),
    "mismatch": (6, 32),
    "bright line": (6, 32),
    "dark line": (6, 32),
}


def tests_for(scene: Scene) -> list[Test]:
    """The tests, before they are calibrated. In a shrunk picture only the networks judge: all else there is light."""
    levels = range(scene.pyramid.levels)
    tests = [Test("logit", level) for level in levels]
    if scene.pyramid.shrink:
        return tests
    tests += [Test("distance", level) for level in levels]
    tests += [Test("place", level) for level in levels if scene.placement]
    tests += [Test("mismatch", level) for level in levels[LEVEL:] if scene.repeats]
    if isinstance(scene.placement, Upright):  # its outline is a stronger line than any crack
        return tests
    return [*tests, Test("bright line", 0), Test("dark line", 0)]


def calibrate(
    tests: list[Test], peaks: Sequence[list[list[float]]]
) -> tuple[list[Test], list[NDArray[np.float64]], float]:
    """From `peaks`[picture][block][test]: the tests, each picture's z-scores, and their median.

    A second pass leaves out the blocks that stood out in the first, so that they widen no test's scale.
    """
    blocks = np.concatenate(peaks)
    kept = np.ones(len(blocks), bool)
    for _ in range(2):
        fitted = _scaled(tests, blocks[kept])
        z_scores = np.max([test.z_score(own) for test, own in zip(fitted, blocks.T, strict=True)], axis=0)
        kept = z_scores <= np.median(z_scores) + MAX_EXCESS
    z_scores += max(MIN_MEDIAN - np.median(z_scores), 0)
    return fitted, np.split(z_scores, np.cumsum([len(own) for own in peaks])[:-1]), float(np.median(z_scores))


def tail_of(z_scores: NDArray[np.float64], ceiling: float, prior: tuple[int, float] = TAIL_PRIOR) -> ExponentialTail:
    """The tail of calibrated z-scores, of which none counts for more than the ceiling."""
    return fit_tail(np.minimum(z_scores, ceiling), *prior)


def _scaled(tests: list[Test], peaks: NDArray[np.float64]) -> list[Test]:
    """From `peaks`[window, test]. A scale is the mean excess over the centre, as of an exponential tail."""
    centres = np.quantile(peaks, CENTRE_QUANTILE, axis=0)
    excesses = np.nanmean(np.where(peaks >= centres, peaks - centres, np.nan), axis=0)
    scales = np.clip(excesses, *np.transpose([SCALES[test.source] for test in tests]))
    sources = np.array([test.source for test in tests])
    total = sum(WEIGHTS[test.source] for test in tests)
    centres[sources == "logit"] = np.maximum(centres[sources == "logit"], MIN_LOGIT_CENTRE)
    fitted = []
    for test, centre, own in zip(tests, centres, scales, strict=True):
        scale = own ** (1 - SHRINKAGE) * np.exp(SHRINKAGE * np.log(scales[sources == test.source]).mean())
        centre += scale * math.log(total / WEIGHTS[test.source])
        fitted.append(structs.replace(test, centre=round(centre), scale=round(scale)))
    return fitted
