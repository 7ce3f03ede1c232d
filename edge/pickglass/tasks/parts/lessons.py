"""The features of labelled pictures, and ways to divide them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pickglass.tasks.parts.machine import Table
from pickglass.training.records import Sample
from pickglass.training.splits import Indices, folds

FEWEST_IN_A_SEARCH = 10  # pictures of a class; a search on fewer would rather take fewer classes


@dataclass(frozen=True)
class Lesson:
    samples: Sequence[Sample]
    names: Sequence[str]
    classes: Indices  # into `names`
    table: Table
    seed: int

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: Indices) -> "Lesson":
        table = {family: features[rows] for family, features in self.table.items()}
        return replace(self, samples=[self.samples[row] for row in rows], classes=self.classes[rows], table=table)

    def folds(self, count: int) -> list[tuple[Indices, Indices]]:
        return folds(divisible(self.samples), count, self.seed)

    def spread(self, most: int) -> Indices:
        return spread(self.classes, most, self.seed)

    def some(self, most: int) -> "Lesson":
        return self.take(some(self.classes, most, self.seed))


def divisible(samples: Sequence[Sample]) -> list[Sample]:
    """With a group for each picture of a class that has only one: held out whole, it could never be named."""
    groups = Counter(label for label, _ in {(sample.label, sample.group) for sample in samples})
    return [s if groups[s.label] > 1 else replace(s, group=f"{s.group}/{s.path}") for s in samples]


def spread(classes: Indices, most: int, seed: int) -> Indices:
    """At most that many rows, in order, taken from each class in turn."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    turn = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return np.sort(by_class[np.argsort(turn, kind="stable")[:most]])


def some(classes: Indices, most: int, seed: int) -> Indices:
    """Like `spread`, but of fewer classes if each would get too few rows."""
    if len(classes) <= most:
        return np.arange(len(classes))
    chosen = np.random.default_rng(seed).permutation(np.unique(classes))[: most // FEWEST_IN_A_SEARCH]
    rows = np.flatnonzero(np.isin(classes, chosen))
    return rows[spread(classes[rows], most, seed)]
