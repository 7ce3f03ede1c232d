"""The records of training: labelled pictures, their outcomes, and the parts of a report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.calibration.profile import Profile
from pickglass.finding import Finding
from pickglass.io.pictures import Image, read_picture, shown

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Sample:
    """A labelled picture."""

    path: Path
    label: str  # as the user spelt it; but good cloth is always labels.GOOD, and a grade is written as 3.5
    group: str  # the specimen or roll. Pictures of one group never sit on both sides of a split
    grade: float | None = None  # for Grades: the label as a number
    opinions: tuple[float | None, ...] = ()  # for Grades: each grader's own, if there are several
    fingerprint: bytes = b""  # of its pixels, once it has been screened
    article: str = ""  # the cloth, if DATA names it
    other_lamps: tuple[Path, ...] = ()  # the same view under each further lamp
    reference: tuple[Path, ...] = ()  # the unrubbed piece, under each lamp
    profile: Profile | None = field(default=None, compare=False)  # of the camera, if its pictures are uncorrected
    arrays: Mapping[Path, Image] | None = field(default=None, compare=False, repr=False)  # in place of the files
    name: str = ""  # under which the user knows it, if that is not its file's

    @property
    def short_name(self) -> str:
        return self.name or shown(Path(*self.path.parts[-2:]))

    def read(self) -> Image:
        return self._read(self.path)

    def read_frames(self) -> list[Image]:
        """The picture, and the same view under each further lamp."""
        return [self._read(path) for path in (self.path, *self.other_lamps)]

    def read_reference(self) -> list[Image]:
        """The frames of the unrubbed piece, or none."""
        return [self._read(path) for path in self.reference]

    def _read(self, path: Path) -> Image:
        image = read_picture(path) if self.arrays is None else self.arrays[path]
        return image if self.profile is None else self.profile.apply(image)


@dataclass(frozen=True)
class Dataset:
    """The labelled pictures of DATA, and what reading them showed."""

    samples: Sequence[Sample]
    mm_per_px: float | None = None
    notes: Sequence[str] = ()  # what the reader skipped or merged, a line each
    graders: Sequence[str] = ()  # whose `opinions` the samples hold
    copies: Sequence[Sequence[Sample]] = ()  # sets of near-copies that were given as different specimens


class Outcome(NamedTuple):
    """What a model said of a labelled picture."""

    sample: Sample
    finding: Finding


@dataclass(frozen=True)
class Section:
    """A part of the report. All of its text is plain."""

    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    bars: Sequence[tuple[str, float]] = ()  # a bar chart
    curve: Sequence[tuple[float, float]] = ()  # a line chart
    axes: tuple[str, str] = ("", "")  # the chart's x and y titles
    pictures: Sequence[tuple[Image, str]] = ()  # each with its caption


class Validation(NamedTuple):
    """What training found out about a model."""

    held_out: Sequence[Outcome]  # each by a whole model that saw nothing of its group, unless that is in `divided`
    divided: Sequence[str] = ()  # the groups that could not be held out whole
    notes: Sequence[str] = ()  # for the user, a line each
    sections: Callable[[], Sequence[Section]] = tuple  # the task's own parts of the report
    # The held-out outcomes after training on that share of the specimens, or none if that is too little.
    with_share: Callable[[float], Sequence[Outcome]] | None = None
    examples: Sequence[Image] = ()  # a picture for each `Sensitivity` of the model's card
    unseen: Sequence[Outcome] = ()  # if there are several articles: each by a model that saw nothing of its article


def article_count(samples: Sequence[Sample]) -> int:
    """Pictures whose article is not named count as one."""
    return len({sample.article for sample in samples})


def is_of_many_cloths(samples: Sequence[Sample]) -> bool:
    """Whether a model of these is meant for cloth that it has not seen: it has several articles, or several lamps."""
    return article_count(samples) > 1 or bool(samples[0].other_lamps)
