"""A pilling test at the bench: its terms, its grades, each stage's mean, and whether the requirement is met."""

import math
import statistics
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pickglass.mqtt.messages import MAX_VIEWS
from pickglass.reports.common import grade_text, short_list
from pickglass.reports.series import stage_text

# These limits keep a job's table and its sheet legible.
MAX_SPECIMENS, MAX_STAGES, MAX_RUBS = 12, 16, 1_000_000
PIECE = 0  # in place of a specimen's number: the one unrubbed piece of a job

HalfGrade = Annotated[float, Meta(ge=1, le=5, multiple_of=0.5)]
Line = Annotated[str, Meta(max_length=100)]
# How a grade came about. `decided`: the station had a guess, but was not sure of it.
Basis = Literal["accepted", "overridden", "decided", "by eye", "unrubbed"]


class Requirement(Struct, frozen=True):
    """The lowest mean grade that will do at one stage."""

    grade: HalfGrade
    rubs: int

    def __str__(self) -> str:
        return f"{grade_text(self.grade)} at {stage_text(self.rubs)} rubs"


class Terms(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is tested, and how."""

    lot: Line
    article: Line
    method: Line = ""
    specimens: int = 3
    stages: tuple[int, ...] = (125, 500, 1000, 2000, 5000, 7000)
    requirement: Requirement | None = None
    load: Line = ""
    abradant: Line = ""
    deviations: Annotated[str, Meta(max_length=2000)] = ""
    station: Line = ""
    views: Annotated[int, Meta(ge=1, le=MAX_VIEWS)] = 1  # of a specimen, where pictures are handed in
    each_unrubbed: bool = False  # each specimen is photographed before it is rubbed, in place of one piece


class Suggestion(Struct, frozen=True):
    """A station's grade, to the nearest half."""

    grade: float
    band: tuple[float, float]
    doubt: str | None  # why it is not offered as sure


class Assessment(Struct, frozen=True, kw_only=True):
    """A grader's confirmed word on one specimen at one stage."""

    pilling: float
    fuzzing: float | None
    matting: float | None
    basis: Basis
    suggestion: Suggestion | None  # as the grader saw it
    by: str
    time: str


class LogEntry(Struct, frozen=True):
    """Who did what to a job."""

    time: str
    by: str
    text: str
    is_correction: bool  # it changed or set aside something that had been entered


class StageMeans(Struct, frozen=True):
    """Each is None until every specimen has that grade."""

    rubs: int
    pilling: float | None
    fuzzing: float | None
    matting: float | None


class Conclusion(Struct, frozen=True):
    """The judgement on the requirement, with its grounds as a sentence."""

    outcome: Literal["met", "not met", "open", "no requirement"]
    grounds: str


def nearest_half(grade: float) -> float:
    """A tie goes to the lower grade, which is the worse."""
    return math.ceil(2 * grade - 0.5) / 2


def mean_grade(grades: Iterable[float | None]) -> float | None:
    """To the nearest half grade. None if one is missing."""
    every = list(grades)
    known = [grade for grade in every if grade is not None]
    return nearest_half(statistics.fmean(known)) if len(known) == len(every) else None


class GradeTable:
    """A job's assessments, by specimen and rubs."""

    def __init__(self, terms: Terms, assessments: dict[tuple[int, int], Assessment]) -> None:
        self.terms, self.assessments = terms, assessments
        self.specimens = range(1, terms.specimens + 1)

    def stage(self, rubs: int) -> list[Assessment | None]:
        """One for each specimen."""
        return [self.assessments.get((specimen, rubs)) for specimen in self.specimens]

    def means(self, rubs: int) -> StageMeans:
        """Of one stage."""
        stage, kinds = self.stage(rubs), ("pilling", "fuzzing", "matting")
        return StageMeans(rubs, *(mean_grade(getattr(each, kind, None) for each in stage) for kind in kinds))

    @property
    def graded(self) -> list[Assessment]:
        """Those of rubbed specimens."""
        return [each for rubs in self.terms.stages for each in self.stage(rubs) if each]

    @property
    def due(self) -> int:
        """How many of those a whole test has."""
        return self.terms.specimens * len(self.terms.stages)

    @property
    def conclusion(self) -> Conclusion:
        """Only the mean pilling grade at the requirement's stage counts."""
        required = self.terms.requirement
        if required is None:
            return Conclusion("no requirement", "The grades are given without a judgement.")
        mean, at = self.means(required.rubs).pilling, f"at {stage_text(required.rubs)} rubs"
        if mean is None:
            lacking = [str(each) for each in self.specimens if (each, required.rubs) not in self.assessments]
            subject = f"Specimens {short_list(lacking)} have" if lacking[1:] else f"Specimen {lacking[0]} has"
            return Conclusion("open", f"{subject} no confirmed grade {at}.")
        grounds = f"The mean pilling grade {at} is {grade_text(mean)}, and {grade_text(required.grade)} is required."
        return Conclusion("met" if mean >= required.grade else "not met", grounds)
