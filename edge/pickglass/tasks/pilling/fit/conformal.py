"""The band's half-width, by conformal prediction (Vovk, Gammerman and Shafer, 2005) on cross-validated residuals."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pickglass.labels import Grades
from pickglass.tasks.pilling.settings import MAX_HALF_WIDTH
from pickglass.training.records import Outcome, article_count

COVERAGE = 0.9
# With fewer specimens, even the largest residual too often falls short of the 90th percentile (0.9 ** 22 is 0.1).
# For normal errors, multiplying it by the cube root of the shortfall makes up for that nine times in ten.
ENOUGH_SPECIMENS = 22
ENOUGH_ARTICLES = 8  # likewise for cloth that was not seen; set by trial on subsets of the articles' training half
# In steps of the grade scale, and set by trial. A score near halfway between two steps always has both in its band.
MIN_HALF_WIDTH = 0.65


def unseen_half_width(held_out: Sequence[Outcome], labels: Grades) -> float:
    """The half-width for another article, from pictures whose whole articles were held out."""
    shortfall = ENOUGH_ARTICLES / max(1, article_count([sample for sample, _ in held_out]))
    return min(round(conformal_half_width(held_out, labels) * max(1.0, shortfall) ** (1 / 3), 3), MAX_HALF_WIDTH)


def conformal_half_width(held_out: Sequence[Outcome], labels: Grades) -> float:
    """The absolute error, in grades, that nine in ten new specimens stay within. Each specimen counts once."""
    if not held_out:
        return MAX_HALF_WIDTH
    sizes = Counter(sample.group for sample, _ in held_out)
    residuals = sorted((abs((f.score or 0.0) - (s.grade or 0.0)), 1 / sizes[s.group]) for s, f in held_out)
    rank = np.searchsorted(np.cumsum([weight for _, weight in residuals]), COVERAGE * (len(sizes) + 1) - 1e-9)
    quantile = residuals[min(int(rank), len(residuals) - 1)][0]
    half_width = quantile * max(1.0, ENOUGH_SPECIMENS / len(sizes)) ** (1 / 3)
    step = labels.steps[1] - labels.steps[0]
    return min(round(max(half_width, MIN_HALF_WIDTH * step), 3), MAX_HALF_WIDTH)
