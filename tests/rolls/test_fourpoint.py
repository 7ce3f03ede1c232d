import pytest

from pickglass.mqtt.messages import FourPoint
from pickglass.rolls.fourpoint import INCH, YARD, Defect, counted_points, points_for_size, score


def defect(yard, inches, label="slub", across_inches=0.1):
    return Defect(yard * YARD, 100, inches * INCH, across_inches * INCH, label)


def test_the_worked_example():
    defects = [defect(3, 2), defect(20, 5), defect(41, 8), defect(60.9, 12), defect(88, 0.5, "Hole")]
    points = counted_points(defects, FourPoint())
    assert points == [1, 2, 3, 4, 4]
    assert score(sum(points), 100 * YARD, 60 * INCH) == pytest.approx(8.4)


@pytest.mark.parametrize(
    ("mm", "points"), [(0.1, 1), (76.2, 1), (76.3, 2), (152.4, 2), (152.5, 3), (228.6, 3), (228.7, 4), (5000, 4)]
)
def test_a_size_on_a_step_takes_the_lower_points(mm, points):
    assert points_for_size(mm) == points


def test_a_defect_across_the_roll_is_measured_across():
    assert counted_points([defect(0, 0.1, across_inches=7)], FourPoint()) == [3]


def test_no_yard_counts_more_than_four():
    assert counted_points([defect(5.1, 8), defect(5.4, 5), defect(5.8, 2), defect(6, 2)], FourPoint()) == [3, 1, 0, 1]


def test_a_running_defect_counts_in_each_yard():
    assert counted_points([defect(2, 3 * 36), defect(3.5, 2)], FourPoint()) == [12, 0]
    assert counted_points([defect(1.9, 3.6 + 36 + 3)], FourPoint()) == [4]


def test_a_hole_s_points_are_a_setting_but_a_long_one_counts_by_its_length():
    terms = FourPoint(hole_points=2, holes=("Loch",))
    assert counted_points([defect(0, 0.5, "loch"), defect(1, 0.5, "hole"), defect(2, 10, "loch")], terms) == [2, 1, 4]
