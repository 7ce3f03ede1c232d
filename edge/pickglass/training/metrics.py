"""How well findings agree with labels. docs/reports.md defines each figure."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from pickglass.labels import DEFECT, GOOD, Classes, Flaws, Grades, Labels
from pickglass.training.data.spelling import folded
from pickglass.training.records import Outcome, Sample
from pickglass.training.statistics import auroc, mean, rate, weighted_kappa

INVALID = "(invalid)"  # the answer, in the confusion matrix, for a picture that could not be judged
WORST_ERROR = 4.0  # grades

ConfidenceInterval = tuple[float, float] | None


class Metrics(Struct, frozen=True, kw_only=True):
    """What `evaluate --json` prints. Shares run from 0 to 1; a figure that the pictures cannot give is None."""

    pictures: int
    specimens: int
    passed: int
    failed: int
    review: int
    invalid: int
    accuracy: float | None
    accuracy_limits: ConfidenceInterval
    balanced_accuracy: float | None
    accuracy_when_sure: float | None
    should_fail: int
    false_passes: int
    false_pass_rate: float | None
    false_pass_limits: ConfidenceInterval
    should_pass: int
    false_rejects: int
    false_reject_rate: float | None
    false_reject_limits: ConfidenceInterval
    held_back: int  # should pass, but are review or invalid
    confusion: dict[str, dict[str, int]]  # label, then answer

    @property
    def good_stopped(self) -> int:
        """The pictures that should pass but got any other verdict."""
        return self.false_rejects + self.held_back


class GradeMetrics(Metrics, frozen=True, kw_only=True):
    """With those of pilling. Errors and widths are in grades."""

    mean_error: float | None
    within_half_grade: float | None
    weighted_kappa: float | None
    band_coverage: float | None
    band_width: float | None


class FlawMetrics(Metrics, frozen=True, kw_only=True):
    """With that of defects."""

    auroc: float | None


class ClassMetrics(Metrics, frozen=True, kw_only=True):
    """With those of parts."""

    untaught: int
    untaught_named: int  # with confidence, and so wrongly


def measure(outcomes: Sequence[Outcome], labels: Labels) -> Metrics:
    """All the metrics that this kind of labels has."""
    common = _common(outcomes, labels)
    match labels:
        case Grades():
            return GradeMetrics(**common, **_of_grades(outcomes))
        case Flaws():
            scores: dict[bool, list[float]] = {True: [], False: []}
            for sample, finding in outcomes:  # the line rejects an invalid picture, so it ranks above every score
                scores[should_pass(sample, labels)].append(math.inf if finding.score is None else finding.score)
            return FlawMetrics(**common, auroc=auroc(scores[False], scores[True]))
        case Classes():
            taught = set(map(folded, labels.names))
            strangers = [finding for sample, finding in outcomes if folded(sample.label) not in taught]
            named = sum(finding.verdict in ("pass", "fail") for finding in strangers)
            return ClassMetrics(**common, untaught=len(strangers), untaught_named=named)


def should_pass(sample: Sample, labels: Labels) -> bool:
    """The verdict that a sample's label calls for, under the model's pass rule."""
    match labels:
        case Grades():
            return (sample.grade or 0) >= labels.limit
        case Flaws():
            return sample.label == GOOD or folded(sample.label) in map(folded, labels.allowed)
        case Classes():
            return folded(sample.label) in map(folded, labels.passing)


def answer(outcome: Outcome) -> str:
    """The finding's grade or label as text, for the confusion matrix."""
    finding = outcome.finding
    if finding.verdict == "invalid":
        return INVALID
    return f"{finding.grade:g}" if finding.grade is not None else finding.label or INVALID


def is_right(label: str, said: str, labels: Labels) -> bool:
    """Whether the answer `said` agrees with the label."""
    if isinstance(labels, Flaws) and said == GOOD and folded(label) in map(folded, labels.allowed):
        return True  # a picture that passes is called good
    if isinstance(labels, Flaws) and label != GOOD and folded(label) not in map(folded, labels.names):
        return said == DEFECT or said in labels.names  # a model cannot name a kind that it was not taught
    return said != INVALID and folded(said) == folded(label)


def error_of(outcome: Outcome, labels: Labels) -> float:
    """In grades, or 1 for a wrong label."""
    sample, finding = outcome
    if sample.grade is None:
        return float(not is_right(sample.label, answer(outcome), labels))
    return WORST_ERROR if finding.grade is None else abs(finding.grade - sample.grade)


def _common(outcomes: Sequence[Outcome], labels: Labels) -> dict[str, Any]:
    verdicts = Counter(finding.verdict for _, finding in outcomes)
    right = [not error_of(outcome, labels) for outcome in outcomes]
    by_label, sides = defaultdict(list), defaultdict(list)
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome, hit in zip(outcomes, right, strict=True):
        by_label[outcome.sample.label].append(hit)
        sides[should_pass(outcome.sample, labels)].append(outcome)
        confusion[outcome.sample.label][answer(outcome)] += 1
    good, bad = sides[True], sides[False]
    accuracy = rate(right, _groups(outcomes))
    passes = rate([finding.verdict == "pass" for _, finding in bad], _groups(bad))
    rejects = rate([finding.verdict == "fail" for _, finding in good], _groups(good))
    return {
        "pictures": len(outcomes),
        "specimens": len(set(_groups(outcomes))),
        "passed": verdicts["pass"],
        "failed": verdicts["fail"],
        "review": verdicts["review"],
        "invalid": verdicts["invalid"],
        "accuracy": accuracy.share,
        "accuracy_limits": accuracy.limits,
        "balanced_accuracy": mean([sum(hits) / len(hits) for hits in by_label.values()]),
        "accuracy_when_sure": mean(
            [hit for (_, f), hit in zip(outcomes, right, strict=True) if f.verdict in ("pass", "fail")]
        ),
        "should_fail": passes.of,
        "false_passes": passes.hits,
        "false_pass_rate": passes.share,
        "false_pass_limits": passes.limits,
        "should_pass": rejects.of,
        "false_rejects": rejects.hits,
        "false_reject_rate": rejects.share,
        "false_reject_limits": rejects.limits,
        "held_back": sum(finding.verdict in ("review", "invalid") for _, finding in good),
        "confusion": {label: dict(sorted(answers.items())) for label, answers in sorted(confusion.items())},
    }


def _of_grades(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    pairs = [(s.grade, f.grade) for s, f in outcomes if s.grade is not None and f.grade is not None]
    bands = [(s.grade, *f.band) for s, f in outcomes if s.grade is not None and f.band]
    return {
        "mean_error": mean([abs(true - said) for true, said in pairs]),
        "within_half_grade": mean(
            [abs(true - said) <= 0.5 for true, said in pairs] + [False] * (len(outcomes) - len(pairs))
        ),
        "weighted_kappa": weighted_kappa(pairs),
        "band_coverage": mean([low <= true <= high for true, low, high in bands]),
        "band_width": mean([high - low for _, low, high in bands]),
    }


def _groups(outcomes: Sequence[Outcome]) -> list[str]:
    return [sample.group for sample, _ in outcomes]
