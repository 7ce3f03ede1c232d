"""The features and classes of labelled pictures, and ways to divide them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pickglass.tasks.parts.appearance import Gallery
from pickglass.tasks.parts.prediction import Features
from pickglass.training.cross_validation import split, stratified_rows
from pickglass.training.records import Indices, Sample

MIN_SEARCH_PICTURES = 10  # of a class; a search that would have fewer leaves classes out instead
RUNS = 8  # of a class; set by trial on real biscuits and on the belt


@dataclass(frozen=True)
class PartsTrainingSet:
    """A row for each picture."""

    samples: Sequence[Sample]
    names: Sequence[str]
    classes: Indices  # into `names`
    features: Features
    seed: int
    gallery: Gallery | None = None  # that gave the family `appearance`

    def __len__(self) -> int:
        return len(self.samples)

    def take(self, rows: Indices) -> "PartsTrainingSet":
        """Those rows alone."""
        features = {family: matrix[rows] for family, matrix in self.features.items()}
        return replace(self, samples=[self.samples[row] for row in rows], classes=self.classes[rows], features=features)

    def folds(self, count: int) -> list[tuple[Indices, Indices]]:
        """(training rows, held-out rows) for cross-validation. Each fold trains on every class, where that can be."""
        classes = len(set(self.classes))
        return split(self.samples, count, self.seed, lambda some: len({s.label for s in some}) == classes).folds

    def in_runs(self, count: int) -> "PartsTrainingSet":
        """With each class's pictures grouped in so many runs, by the number in their names."""
        samples = list(self.samples)
        for own in np.unique(self.classes):
            # Of two names that differ only in a number, the shorter has the smaller one.
            rows = sorted(np.flatnonzero(self.classes == own), key=lambda r: (len(name := str(samples[r].path)), name))
            for place, row in enumerate(rows):
                samples[row] = replace(samples[row], group=f"{own} {place * count // len(rows)}")
        return replace(self, samples=samples)

    def by_specimen(self) -> "PartsTrainingSet":
        """For limits. Where no specimens are named, runs stand for them, since one part is often taken many times."""
        is_named = 2 * len({sample.group for sample in self.samples}) <= len({sample.path for sample in self.samples})
        return self if is_named else self.in_runs(RUNS)

    def stratified(self, most: int) -> "PartsTrainingSet":
        """At most so many rows, drawn from every class."""
        return self.take(stratified_rows(self.classes, most, self.seed))

    def for_search(self, most: int) -> "PartsTrainingSet":
        """At most so many rows, as `search_rows` draws them."""
        return self.take(search_rows(self.classes, most, self.seed))


def search_rows(classes: Indices, most: int, seed: int) -> Indices:
    """A stratified sample, of fewer classes if each would get too few rows."""
    if len(classes) <= most:
        return np.arange(len(classes))
    chosen = np.random.default_rng(seed).permutation(np.unique(classes))[: most // MIN_SEARCH_PICTURES]
    rows = np.flatnonzero(np.isin(classes, chosen))
    return rows[stratified_rows(classes[rows], most, seed)]
