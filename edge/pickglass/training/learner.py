"""What training asks of a task, and what the task gives back."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from pickglass.inspection.anomaly.sensitivity import Sensitivity
from pickglass.inspection.coverage import CoverageReadings
from pickglass.inspection.gate import Health
from pickglass.inspection.model_file import Arrays
from pickglass.io.pictures import Image
from pickglass.labels import Labels
from pickglass.training.records import Indices, Outcome, Sample, Section

Readings = tuple[Health, CoverageReadings]  # of one picture, for the picture gate and the coverage rule


@dataclass(frozen=True)
class Fitted:
    """A task's share of a model file. A task adds what its report needs in a subclass."""

    settings: msgspec.Struct
    arrays: Arrays
    labels: Labels
    used: Indices  # the rows that were not left out
    segmentation: Hashable  # fits that agree in this give the picture gate the same region, and share its readings
    drifted: Sequence[Readings] = field(default=(), kw_only=True)  # of copies of those rows that are to pass too


class Description(NamedTuple):
    """What only the model that ships needs."""

    probe: Image  # for the self-test: a small picture that runs the whole judge, and is not invalid
    notes: Sequence[str] = ()  # for the user, a line each
    sections: Callable[[], Sequence[Section]] = tuple  # called only for a report, so it may take its time
    sensitivity: Sequence[Sensitivity] = ()  # what the model can see, if the task has measured that
    examples: Sequence[Image] = ()  # a picture for each of those


F = TypeVar("F", bound=Fitted)


class Learner(Protocol[F]):
    """One task and method on one data set. Rows are places in its samples.

    It may choose how to measure, and measure each picture, once for all fits. Nothing that sets a score or a verdict
    may be fitted there.
    """

    @property
    def fold_count(self) -> int: ...

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        """Whether a fold could be fitted to these alone."""

    def fit(self, rows: Indices) -> F:
        """Makes every choice, and sets every limit, from these rows alone."""

    def describe(self, fitted: F, held_out: Sequence[Outcome]) -> Description: ...
