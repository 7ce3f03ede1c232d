"""The four-point system of grading a roll, after ASTM D5430. The standard's sizes are in inches and yards."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pickglass.mqtt.messages import FourPoint

INCH = 25.4  # mm
YARD = 36 * INCH
MOST_IN_A_YARD = 4
# Selvedges are not graded. Where an edge of the cloth is in view, the judge leaves out its selvedge and up to 20 px
# beside it. An inch is a choice that covers this at the usual scales.
SELVEDGE_MM = 25.0
_STEPS = (3, 6, 9)  # in; a defect counts 1 point, and one more for each of these sizes that it exceeds


class Defect(NamedTuple):
    """A defect's bounding box on the roll, and its kind."""

    along_mm: float  # where it starts
    across_mm: float
    length_mm: float  # along the roll
    width_mm: float
    label: str

    @property
    def size_mm(self) -> float:
        """The longer side."""
        return max(self.length_mm, self.width_mm)


def points_for_size(size_mm: float) -> int:
    """1 to 4 points."""
    # Rounded, so that 76.2 mm is 3 in and not a hair more.
    return 1 + sum(round(size_mm / INCH, 6) > step for step in _STEPS)


def points_by_yard(defect: Defect, terms: FourPoint) -> dict[int, int]:
    """Points by the yard's number, from 0.

    A defect counts in the yard where it starts. One longer than a yard counts in each that has over 9 in of it.
    """
    start, end = defect.along_mm, defect.along_mm + defect.length_mm
    first = math.floor(round(start / YARD, 9))
    if defect.length_mm > YARD:
        runs = {
            yard: points_for_size(min(end, (yard + 1) * YARD) - max(start, yard * YARD))
            for yard in range(first, math.ceil(end / YARD))
        }
        return {yard: points for yard, points in runs.items() if points == MOST_IN_A_YARD}
    is_hole = defect.label.casefold() in map(str.casefold, terms.holes)
    return {first: max(points_for_size(defect.size_mm), terms.hole_points if is_hole else 0)}


def points_of(defect: Defect, terms: FourPoint) -> int:
    """A defect's points if it were the only one on the roll."""
    return sum(points_by_yard(defect, terms).values())


def counted_points(defects: Iterable[Defect], terms: FourPoint) -> list[int]:
    """The points that each defect adds to the roll, given in order, when no yard counts more than 4."""
    used: Counter[int] = Counter()
    shares = []
    for defect in defects:
        share = {
            yard: min(points, MOST_IN_A_YARD - used[yard]) for yard, points in points_by_yard(defect, terms).items()
        }
        used.update(share)
        shares.append(sum(share.values()))
    return shares


def score(points: int, length_mm: float, width_mm: float) -> float:
    """Points per 100 square yards."""
    return points * 100 * 36 / ((length_mm / YARD) * (width_mm / INCH))
