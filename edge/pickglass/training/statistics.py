"""Agreement, ranking and confidence limits."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z95 = 1.959964


class Rate(NamedTuple):
    """A proportion with its confidence interval."""

    hits: int
    of: int
    share: float | None
    limits: tuple[float, float] | None  # 95%


def mean(values: Sequence[float]) -> float | None:
    """None if there are no values."""
    return math.fsum(values) / len(values) if values else None


def rate(hits: Sequence[bool], groups: Sequence[str]) -> Rate:
    """A share of pictures, with Wilson's limits.

    The pictures of one specimen are taken to err together, so the limits are those of Kish's effective number of
    specimens. A few specimens cannot show that they err any more independently than that.
    """
    if not hits:
        return Rate(0, 0, None, None)
    share = sum(hits) / len(hits)
    weight = Z95**2 * sum(size**2 for size in Counter(groups).values()) / len(groups) ** 2
    middle = (share + weight / 2) / (1 + weight)
    half_width = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Rate(
        sum(hits), len(hits), share, (middle - half_width if share else 0.0, middle + half_width if share < 1 else 1.0)
    )


def specimens_to_show(limit: float) -> int:
    """How many specimens without an error put the upper limit below `limit`."""
    return math.ceil(Z95**2 * (1 - limit) / limit)


def weighted_kappa(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Cohen's kappa with quadratic weights, by the distance in grades. None where chance agrees perfectly too."""
    if not pairs:
        return None
    one, other = np.array(pairs).T
    by_chance = one.var() + other.var() + (one.mean() - other.mean()) ** 2
    return float(1 - np.mean((one - other) ** 2) / by_chance) if by_chance else None


def auroc(positives: Sequence[float], negatives: Sequence[float]) -> float | None:
    """The chance that a positive scores above a negative; a tie counts half."""
    if not positives or not negatives:
        return None
    ranked = np.sort(negatives)
    below = np.searchsorted(ranked, positives, "left") + np.searchsorted(ranked, positives, "right")
    return float(below.mean() / (2 * len(ranked)))
