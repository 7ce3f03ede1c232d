"""From a continuous grade to a step, a band and a verdict."""

from pickglass.codes import Reason
from pickglass.finding import Finding, Verdict, reviewed
from pickglass.labels import Grades


def graded(score: float, reach: float, labels: Grades, unlike: Reason | None = None) -> Finding:
    """The band holds every step within `reach` of the score. `unlike` says how the cloth differs from the taught."""
    grade = min(labels.steps, key=lambda step: (abs(step - score), step))
    near = [grade, *(step for step in labels.steps if abs(step - score) <= reach)]
    low, high = min(near), max(near)
    verdict: Verdict = "pass" if grade >= labels.limit else "fail"
    reason = unlike
    if reason is None and low < labels.limit <= high:
        text = f"between grades {low:g} and {high:g}, and {labels.limit:g} passes; have a grader look at it"
        reason = Reason("between_grades", text)
    # The band takes in the score too, unless that alone would carry it over the pass grade.
    if low < labels.limit <= high or (score >= labels.limit) == (grade >= labels.limit):
        low, high = min(low, score), max(high, score)
    finding = Finding(verdict=verdict, grade=grade, score=score, band=(low, high))
    return reviewed(finding, reason) if reason else finding
