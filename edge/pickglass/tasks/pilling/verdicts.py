"""From a continuous grade to a step, a band and a verdict."""

from collections.abc import Sequence

from pickglass.codes import Reason
from pickglass.finding import Finding, Verdict, reviewed
from pickglass.labels import Grades


def grade_finding(
    score: float, half_width: float, labels: Grades, novelty: Reason | None = None, others: Sequence[float] = ()
) -> Finding:
    """The nearest step to the score, and a band of every step within `half_width` grades of it.

    The band also holds the nearest step to each of `others`, which are scores that the specimen may have.
    The verdict is `review` if the band spans the pass grade, or if `novelty` says how the cloth is unlike the taught.
    """
    gaps = [(abs(step - score), step) for step in labels.steps]
    grade = min(gaps)[1]
    near = [step for gap, step in gaps if gap <= half_width] or [grade]
    for other in others:
        near.append(min((abs(step - other), step) for step in labels.steps)[1])
    low, high = min(near), max(near)
    verdict: Verdict = "pass" if grade >= labels.limit else "fail"
    reason = novelty
    if reason is None and low < labels.limit <= high:
        text = f"between grades {low:g} and {high:g}, and {labels.limit:g} passes; have a grader look at it"
        reason = Reason("between_grades", text)
    # The band is widened to include the score, unless that alone would carry it over the pass grade.
    if low < labels.limit <= high or (score >= labels.limit) == (grade >= labels.limit):
        low, high = min(low, score), max(high, score)
    finding = Finding(verdict=verdict, grade=grade, score=score, band=(low, high))
    return reviewed(finding, reason) if reason else finding
