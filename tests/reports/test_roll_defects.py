"""Which marks of a roll are one defect."""

import pytest

from pickglass.mqtt.messages import Mark
from pickglass.reports.roll_defects import RollDetection, merge_detections
from tests.rigs.cloth import result


@pytest.mark.parametrize(
    ("first", "second", "defects"),
    [
        ((0, 100, 40, 3), (59, 101, 8, 3), 1),  # a faulty end that fades for 19 mm
        ((0, 100, 40, 3), (70, 101, 8, 3), 2),
        ((0, 100, 40, 3), (59, 106, 40, 3), 2),  # another end
        ((0, 100, 6, 6), (25, 100, 6, 6), 2),  # two holes
        ((0, 100, 6, 6), (15, 115, 6, 6), 1),
    ],
)
def test_the_pieces_of_a_streak_are_joined_across_a_longer_gap(first, second, defects):
    assert (
        len(
            merge_detections(
                [RollDetection(Mark(*mark), "hole", result(1, verdict="fail"), None) for mark in (first, second)]
            )
        )
        == defects
    )
