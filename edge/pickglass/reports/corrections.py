"""A person's review takes the place of the station's verdict, under the pass rule of the model that gave it."""

import math
from typing import Any

from msgspec import structs

from pickglass.finding import Verdict
from pickglass.inspection import tolerances
from pickglass.labels import DEFECT, GOOD, Classes, Flaws, Grades, Labels
from pickglass.mqtt.messages import Result

UNUSABLE = "a person found that it cannot be judged"
NO_RULE = "reviewed, but the pass rule is not known"
WORST_GRADE, BEST_GRADE = 1, 5


class ReviewedResult(Result, frozen=True, kw_only=True):
    """A result as a person left it."""

    original: Result

    @property
    def is_corrected(self) -> bool:
        """False if the person only confirmed it."""
        was = self.original
        return (self.verdict, self.grade, self.label) != (was.verdict, was.grade, was.label)


def apply_review(result: Result, label: str | None, labels: Labels | None) -> ReviewedResult:
    """The result as a person corrected it. `label` is their grade or name; None says that it cannot be judged."""
    changes: dict[str, Any]
    if label is None:
        changes = {"verdict": "invalid", "grade": None, "label": None, "band": None}
        if result.verdict != "invalid":
            changes |= {"reason": UNUSABLE, "code": "unusable"}
    else:
        is_by_eye = not result.model and "rubs" in result.context  # at a pilling bench that has no model yet
        graded = isinstance(labels, Grades) or result.grade is not None or is_by_eye
        changes = _as_grade(result, label, labels) if graded else _as_label(result, label, labels)
        lacks_rule = changes["verdict"] == "review"
        changes |= {"reason": NO_RULE, "code": "no_pass_rule"} if lacks_rule else {"reason": None, "code": None}
        if changes["verdict"] == "pass" and isinstance(labels, Classes) and label in labels.tolerances:
            changes |= _as_measured(result, label, labels)
    return ReviewedResult(**(structs.asdict(result) | changes), original=result)


def is_corrected(result: Result) -> bool:
    """Whether a person changed its verdict, grade or label."""
    return isinstance(result, ReviewedResult) and result.is_corrected


def before_review(result: Result) -> Result:
    """The result as the station gave it."""
    return result.original if isinstance(result, ReviewedResult) else result


def review_cells(result: Result) -> dict[str, object]:
    """What a CSV says of a result's review, by column."""
    review = "corrected" if is_corrected(result) else "confirmed" if isinstance(result, ReviewedResult) else None
    was = before_review(result)
    return {"review": review, "station_verdict": was.verdict, "station_grade": was.grade, "station_label": was.label}


def _as_measured(result: Result, label: str, labels: Classes) -> dict[str, Any]:
    """A name says nothing of size, so the station's measures still decide, where it could take them."""
    named = structs.replace(result, verdict="pass", label=label, reason=None, code=None)
    measures = {} if result.code in ("not_measured", "cut_part") else result.measures
    checked = tolerances.checked(named, labels.tolerances[label], measures)
    return {"verdict": checked.verdict, "reason": checked.reason, "code": checked.code}


def _as_grade(result: Result, label: str, labels: Labels | None) -> dict[str, Any]:
    try:
        grade = float(label)
    except ValueError:
        grade = math.nan
    if not WORST_GRADE <= grade <= BEST_GRADE:
        return {"verdict": "review"}
    verdict: Verdict = "review"
    # Without the model's rule, a grade above one that passed still passes, and one below a failure still fails.
    if isinstance(labels, Grades):
        verdict = "pass" if grade >= labels.limit else "fail"
    elif result.grade is not None and result.verdict == "pass" and grade >= result.grade:
        verdict = "pass"
    elif result.grade is not None and result.verdict == "fail" and grade <= result.grade:
        verdict = "fail"
    return {"verdict": verdict, "grade": grade, "band": result.band if grade == result.grade else None}


def _as_label(result: Result, label: str, labels: Labels | None) -> dict[str, Any]:
    verdict: Verdict = "review"
    if isinstance(labels, Classes):
        verdict = "pass" if label in labels.passing else "fail"
        if labels.kit and verdict == "pass":  # one name cannot show that a kit is complete
            verdict = "review" if result.verdict == "pass" and label != result.label else result.verdict
    elif isinstance(labels, Flaws) or result.cloth:
        verdict = "pass" if label == GOOD else "fail"
    elif label == result.label and result.verdict in ("pass", "fail"):
        verdict = result.verdict
    # A result's label is that of its worst region, so regions of another named kind keep their own.
    renamed = (None, DEFECT, result.label)
    regions = [structs.replace(each, label=label) if each.label in renamed else each for each in result.regions]
    return {"verdict": verdict, "label": label, "regions": regions}
