"""What training hands to a task, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from pickglass.calibration.profile import Profile
from pickglass.finding import Finding
from pickglass.labels import Labels
from pickglass.modelfile import Arrays
from pickglass.pictures import Image, read_picture, shown


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str  # as the user spelt it; but good cloth is always labels.GOOD, and a grade is written as 3.5
    group: str  # the specimen or roll. Pictures of one group never sit on both sides of a split
    grade: float | None = None  # for Grades: the label as a number
    opinions: tuple[float | None, ...] = ()  # for Grades: each grader's own, if there are several
    fingerprint: bytes = b""  # of its pixels, once it has been screened
    profile: Profile | None = field(default=None, compare=False)  # of the camera, if its pictures are uncorrected

    @property
    def short_name(self) -> str:
        return shown(Path(*self.path.parts[-2:]))

    def read(self) -> Image:
        image = read_picture(self.path)
        return image if self.profile is None else self.profile.apply(image)


@dataclass(frozen=True)
class Dataset:
    samples: Sequence[Sample]
    mm_per_px: float | None = None
    notes: Sequence[str] = ()  # what the reader skipped or merged, a line each
    graders: Sequence[str] = ()  # whose `opinions` the samples hold
    copies: Sequence[Sequence[Sample]] = ()  # sets of near-copies that were given as different specimens


class Outcome(NamedTuple):
    sample: Sample
    finding: Finding


@dataclass(frozen=True)
class Section:
    """A part of the report. All of it is plain text."""

    title: str
    text: str = ""
    table: Sequence[Sequence[str]] = ()  # the first row is the header
    bars: Sequence[tuple[str, float]] = ()  # a bar chart
    curve: Sequence[tuple[float, float]] = ()  # a line chart
    axes: tuple[str, str] = ("", "")  # the chart's x and y titles


@dataclass(frozen=True)
class Taught:
    settings: msgspec.Struct
    arrays: Arrays
    labels: Labels
    probe: Image  # for the self-test: a small picture that runs the whole judge, and is not invalid
    used: Sequence[Sample]  # those that were not left out
    held_out: Sequence[Outcome]  # each by a model that saw nothing of its group, every choice included
    notes: Sequence[str] = ()  # for the user, a line each
    sections: Callable[[], Sequence[Section]] = tuple  # called only for a report, so it may take its time
    # The held-out outcomes after training on that share of the specimens: would more of them help?
    with_share: Callable[[float], Sequence[Outcome]] | None = None
