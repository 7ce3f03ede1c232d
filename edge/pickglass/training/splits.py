"""Cross-validation that keeps each specimen on one side."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pickglass.training.records import Sample

Indices = NDArray[np.intp]


def folds(samples: Sequence[Sample], count: int, seed: int) -> list[tuple[Indices, Indices]]:
    """(training, held-out) indices. Groups are dealt out label by label; with few groups, each is a fold."""
    pictures = Counter(sample.label for sample in samples)
    # A roll of good cloth with one hole counts as a hole, so that every fold learns the rare labels.
    label_of = {sample.group: sample.label for sample in sorted(samples, key=lambda sample: -pictures[sample.label])}
    groups = list(dict.fromkeys(sample.group for sample in samples))
    order = np.random.default_rng(seed).permutation(len(groups))
    sizes = Counter(sample.group for sample in samples)
    dealt = sorted((groups[i] for i in order), key=lambda group: (label_of[group], -sizes[group]))
    fold_of = {group: place % count for place, group in enumerate(dealt)}
    fold = np.array([fold_of[sample.group] for sample in samples])
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(min(count, len(groups)))]
