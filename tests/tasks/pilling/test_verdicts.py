import numpy as np
import pytest

from pickglass.labels import Grades
from pickglass.tasks.pilling.verdicts import grade_finding

WHOLE, HALVES = Grades((1, 2, 3, 4, 5), 3.5), Grades(tuple(np.arange(2, 11) / 2), 3.5)


@pytest.mark.parametrize(
    ("score", "half_width", "labels", "verdict", "grade", "band"),
    [
        (3.9, 0.65, WHOLE, "pass", 4, (3.9, 4)),
        (3.6, 0.65, WHOLE, "review", 4, (3, 4)),
        (2.5, 0.65, WHOLE, "fail", 2, (2, 3)),
        (3.45, 0.33, HALVES, "pass", 3.5, (3.5, 3.5)),
        (3.3, 0.33, HALVES, "review", 3.5, (3, 3.5)),
        (5.0, 1.2, HALVES, "pass", 5, (4, 5)),
    ],
)
def test_review_is_a_band_with_a_passing_and_a_failing_grade(score, half_width, labels, verdict, grade, band):
    finding = grade_finding(score, half_width, labels)
    assert (finding.verdict, finding.grade, finding.band) == (verdict, grade, band)
    assert (finding.reason is not None) == (verdict == "review")
