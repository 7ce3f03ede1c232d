"""The layout of a roll's map on its sheet."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from pickglass.reports.roll_outcome import RollMap
from pickglass.rolls.merging import end_of

# These are choices of layout, for an A4 page.
MOST_STRIPS = 6
OVERHANG = 0.025  # of a strip: the last may be this much longer, rather than leave a stub
SHORTEST_STRIP_MM = 500.0
CELLS = (1200, 16)  # along the whole roll and across it: boxes that share their cells would hide each other


class MapLayout(NamedTuple):
    """The map shows the roll cut into strips, one below the other. All are in mm along the roll."""

    starts: list[float]
    length: float
    tick: float


class Shape(NamedTuple):
    """A box on the map, in mm."""

    kind: str  # unseen, restart, seam, stop, or a defect's standing
    from_mm: float
    to_mm: float
    across_mm: float
    width_mm: float
    name: str = ""  # of the cameras that missed it
    number: int = 0  # of the defect or the stop


def map_layout(roll: RollMap) -> MapLayout:
    """Strips of a round length."""
    wanted = max(SHORTEST_STRIP_MM, roll.length_mm / MOST_STRIPS)
    decade = 10.0 ** math.floor(math.log10(wanted))
    length = next(step * decade for step in (1, 2, 5, 10) if step * decade >= wanted)
    first = math.floor(roll.from_mm / (length / 10)) * length / 10
    count = max(1, math.ceil((roll.to_mm - first) / length - OVERHANG))
    return MapLayout([first + number * length for number in range(count)], length, length / 10)


def map_shapes(roll: RollMap, from_mm: float, to_mm: float, cells: tuple[int, int] = CELLS) -> list[Shape]:
    """What to draw of that stretch, from the back to the front. Their number is bounded, however long the roll."""
    width = roll.width_mm
    shapes = [Shape("unseen", gap.from_mm, gap.to_mm, 0, width) for gap in roll.gaps]
    shapes += [Shape("unseen", *each[:4], "" if each.is_out_of_view else each.cameras) for each in roll.strips]
    shapes += [Shape("restart", place, place, 0, width) for place in roll.restarts]
    shapes += [Shape("seam", seam.along_mm, end_of(seam), 0, width) for seam in roll.seams]
    numbered = sorted(enumerate(roll.defects, 1), key=lambda pair: (pair[1].may_score, pair[1].counted))
    for number, scored in numbered:
        along, across, length, breadth, _ = scored.defect
        shapes.append(Shape(scored.standing, along, along + length, across, breadth, number=number))
    for stop in (each.stop for each in roll.stops):
        if place := stop.place:
            shapes.append(
                Shape("stop", place.along_mm, end_of(place), place.across_mm, place.width_mm, "", stop.number)
            )
    within = (shape for shape in shapes if shape.to_mm >= from_mm and shape.from_mm <= to_mm)
    return _distinct(
        (_on_cloth(shape, width) for shape in within), max(to_mm - from_mm, 1) / cells[0], width / cells[1]
    )


def _on_cloth(shape: Shape, width_mm: float) -> Shape:
    left, right = (min(max(edge, 0), width_mm) for edge in (shape.across_mm, shape.across_mm + shape.width_mm))
    return shape._replace(across_mm=left, width_mm=right - left)


def _distinct(shapes: Iterable[Shape], along_mm: float, across_mm: float) -> list[Shape]:
    """The last of each kind among those that fill the same cells."""
    by_cells = {}
    for shape in shapes:
        kind, start, end, left, width, *_ = shape
        by_cells[kind, start // along_mm, end // along_mm, left // across_mm, (left + width) // across_mm] = shape
    return list(by_cells.values())
