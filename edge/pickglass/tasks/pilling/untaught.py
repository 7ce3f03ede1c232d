"""Where a grade that was never taught may lie. Its specimens would score as the nearest taught grade does."""

from collections.abc import Sequence

from pickglass.tasks.pilling.detectors import OCTAVE
from pickglass.tasks.pilling.settings import EnsembleMember, Range, TaughtGrade

GRADE_MARGIN = 0.3  # octaves beyond the specimens of a grade whose neighbour was not taught; set by trial


def untaught_range(taught: Sequence[TaughtGrade], members: Sequence[EnsembleMember], pass_grade: float) -> Range | None:
    """The sums of all features that a missing grade beside the pass grade may have. None if none is missing."""
    passing, failing = ([own for own in taught if (own.grade >= pass_grade) == side] for side in (True, False))
    margin = OCTAVE * GRADE_MARGIN * len(members) * len(members[0].feature_ranges)
    if not failing:
        return int(max(own.high for own in passing) + margin), 2**31
    if not passing:
        return 0, int(min(own.low for own in failing) - margin)
    grade_gap = min(passing).grade - max(failing).grade
    if grade_gap <= 1:
        return None
    low, high = max(own.high for own in passing), min(own.low for own in failing)
    # Nearly clean cloth varies most, since one pill doubles its features, so its margin is at least half a grade.
    return int(low + max(margin, (high - low) / grade_gap / 2)), int(high - margin)
