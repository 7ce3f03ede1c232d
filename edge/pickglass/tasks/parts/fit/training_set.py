"""The features of labelled pictures, and ways to divide them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pickglass.tasks.parts.classifier import Table
from pickglass.training.cross_validation import split, stratified_rows
from pickglass.training.records import Indices, Sample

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
        """Each leaves every class to train on, where that can be."""
        classes = len(set(self.classes))
        apart = split(self.samples, count, self.seed, lambda some: len({s.label for s in some}) == classes)
        return apart.folds

    def spread(self, most: int) -> Indices:
        return stratified_rows(self.classes, most, self.seed)

    def some(self, most: int) -> "Lesson":
        return self.take(some(self.classes, most, self.seed))


def some(classes: Indices, most: int, seed: int) -> Indices:
    """Like `stratified_rows`, but of fewer classes if each would get too few rows."""
    if len(classes) <= most:
        return np.arange(len(classes))
    chosen = np.random.default_rng(seed).permutation(np.unique(classes))[: most // FEWEST_IN_A_SEARCH]
    rows = np.flatnonzero(np.isin(classes, chosen))
    return rows[stratified_rows(classes[rows], most, seed)]
