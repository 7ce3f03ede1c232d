"""The inner folds, whose held-out good pictures set a detector's limits."""

from collections.abc import Sequence
from dataclasses import replace

from pickglass.training.cross_validation import Enough, Fold, split
from pickglass.training.records import Sample

# Set on AITEX. Holding out one of two rolls let 17 of 38 defects pass, in place of 2; one of five let 6, in place of 4.
MIN_GROUPS = 5


def limit_folds(good: Sequence[Sample], count: int, seed: int, is_enough: Enough) -> list[Fold]:
    """A few rolls are divided picture by picture.

    A detector that lacks one of them finds it far stranger than the whole detector finds any roll, and the limit that
    followed from that would be blind.
    """
    if len({sample.group for sample in good}) < MIN_GROUPS:
        good = [replace(sample, group=str(row)) for row, sample in enumerate(good)]
    return split(good, count, seed, is_enough).folds
