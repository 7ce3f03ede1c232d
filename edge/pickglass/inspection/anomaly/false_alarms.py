"""The false-alarm limit: peaks over threshold (Pickands, 1975), with a Bonferroni correction for a frame's windows.

1. Training fits an `ExponentialTail` to the highest z-scores of held-out good windows (`fit_tail`).
2. `ExponentialTail.neg_log_p` turns a window's z-score into -ln p, where p is the share of good windows that are worse.
3. `frame_score` corrects p for the number of windows (`log_test_count`), and gives the finding's score.
4. A frame fails if its score is above `score_limit` of the rate that the user asked for.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray

from pickglass.vision.boxes import Box

PRIOR_SCALE, PRIOR_WEIGHT = 0.3, 12  # of the z-scores' tail, as found on three real and three simulated articles
# Set by trial. The tail holds TAIL_ROOTS * sqrt(n) of n values, but at most MAX_TAIL_SHARE of them.
TAIL_ROOTS, MAX_TAIL_SHARE = 3, 0.3
MIN_EXCEEDANCES = 4
MIN_SCALE = 0.1


class ExponentialTail(Struct, frozen=True, forbid_unknown_fields=True):
    """The distribution of the good windows' values above a threshold."""

    threshold: Annotated[float, Meta(ge=-1e6, le=1e6)] = field(name="start")
    scale: Annotated[float, Meta(ge=1e-6, le=1e6)]  # the mean excess over the threshold
    exceedance_rate: Annotated[float, Meta(ge=1e-9, le=1)] = field(name="share")
    count: Annotated[int, Meta(ge=1, le=10**9)]  # the exceedances behind the scale, with the prior's

    def neg_log_p(self, value: float) -> float:
        """The negative log tail probability: -ln of the share of good windows whose value is higher.

        The scale is only an estimate, and averaging over its error lengthens the tail (to a Lomax distribution).
        """
        excess = (value - self.threshold) / self.scale
        beyond = self.count * math.log1p(excess / self.count) if excess > 0 else excess
        return beyond - math.log(self.exceedance_rate)

    def value_at(self, neg_log_p: float) -> float:
        """The inverse of `neg_log_p`."""
        beyond = neg_log_p + math.log(self.exceedance_rate)
        return self.threshold + self.scale * (self.count * math.expm1(beyond / self.count) if beyond > 0 else beyond)


def fit_tail(
    values: NDArray[np.float64], prior: int = PRIOR_WEIGHT, prior_scale: float = PRIOR_SCALE
) -> ExponentialTail:
    """Fits the highest values. `prior` counts as that many more exceedances, each of `prior_scale`."""
    ranked, size = np.sort(values)[::-1], len(values)
    count = min(max(MIN_EXCEEDANCES, int(min(MAX_TAIL_SHARE * size, TAIL_ROOTS * math.sqrt(size)))), size - 1)
    threshold = float(ranked[count])
    scale = max((float(ranked[:count].sum()) - count * threshold + prior * prior_scale) / (count + prior), MIN_SCALE)
    return ExponentialTail(round(threshold, 6), round(scale, 6), (count + 1) / (size + 1), count + prior)


def log_test_count(windows: Sequence[Box], taught_area: int) -> float:
    """The Bonferroni correction: ln of the number of windows. One larger than `taught_area` px counts by its area."""
    return math.log(sum(max(1.0, box.width * box.height / taught_area) for box in windows))


def frame_score(neg_log_p: float, log_tests: float) -> float:
    """log10(1 + 1 / (tests * p)): about 2 if one good frame in 100 looks as bad, 3 for one in 1,000, and never < 0."""
    corrected = neg_log_p - log_tests
    return round((max(corrected, 0) + math.log1p(math.exp(-abs(corrected)))) / math.log(10), 4)


def score_limit(false_alarm_rate: float) -> float:
    """The score that this share of good frames exceeds. The model stores it as `Flaws.limit`."""
    return round(math.log10(1 / false_alarm_rate), 4)
