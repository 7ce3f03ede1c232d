"""The targets of training: the pictures' grades, with sample weights that count each specimen once."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.training.records import Sample

Floats = NDArray[np.float64]

# The regression line counts as this many specimens of each grade. Set by trial, as the values in classifier.py were.
LINE_PRIOR = 1.0


class WeightedGrades(NamedTuple):
    """A grade and a weight for each picture. The weights of one specimen's pictures add up to 1."""

    grades: Floats
    weights: Floats

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "WeightedGrades":
        """A sample's `group` is its specimen."""
        sizes = Counter(sample.group for sample in samples)
        return cls(np.array([s.grade for s in samples], float), np.array([1 / sizes[s.group] for s in samples]))

    @property
    def specimens(self) -> float:
        """The number of specimens."""
        return self.weights.sum()

    @property
    def shares(self) -> Floats:
        """The weights, scaled to add up to 1."""
        return self.weights / self.specimens

    def class_statistics(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The distinct grades, best first; each row's mean at each; and its pooled within-grade standard deviation.

        The last axis of `values` is the picture. The means are shrunk towards a regression line on the grade.
        """
        classes, shares = np.unique(self.grades)[::-1], self.shares
        membership = (self.grades[:, None] == classes) * self.weights[:, None]
        mean_grade = self.grades @ shares
        offset = self.grades - mean_grade
        slope = values @ (offset * shares) / (offset**2 @ shares + 1e-9)
        line = (values @ shares)[..., None] + slope[..., None] * (classes - mean_grade)
        means = (values @ membership + LINE_PRIOR * line) / (membership.sum(0) + LINE_PRIOR)
        residuals = values - means[..., np.searchsorted(-classes, -self.grades)]
        return classes, means, np.sqrt(residuals**2 @ shares)
