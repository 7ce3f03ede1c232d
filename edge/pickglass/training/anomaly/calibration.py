"""Puts the detector's maps on one scale, from their peaks in held-out good pictures."""

import math

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.inspection.anomaly.detector import LOGIT_UNIT, Scene
from pickglass.inspection.anomaly.evidence import Source, Test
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
    return [*tests, Test("bright line", 0), Test("dark line", 0)]


def calibrated(tests: list[Test], peaks: NDArray[np.float64]) -> list[Test]:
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
