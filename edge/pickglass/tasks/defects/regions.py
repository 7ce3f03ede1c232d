"""From a window's maps to the boxes of its defects, and from all the windows' boxes to the frame's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.finding import Region
from pickglass.kernels import filterbank
from pickglass.tasks.defects.norms import FLOORS, Measured, Norms, overall
from pickglass.tasks.defects.plan import Plane
from pickglass.tasks.defects.survey import Floats, Survey
from pickglass.tasks.defects.windows import Box

ECHO = np.log(3)  # what is this much weaker than a map's first peak may be that peak's side lobe
JOIN = 8  # px: boxes up to about twice as far apart are one defect


class Spot(NamedTuple):
    box: Box  # in the frame
    peak: tuple[int, int]  # x, y
    deviation: float
    alone: bool  # its map shows little else as strong, so the flaw is here and not all over


def spots(survey: Survey, seen: Measured, norms: Norms, window: Box) -> Iterator[Spot]:
    """The window's odd places, the oddest first. Each is erased from the survey's maps before the next is sought."""
    deviations = norms.deviations(seen.peaks, seen.spreads)
    whole = np.ascontiguousarray(survey.plan.planes[:, :4])
    whole[:, 1], whole[:, 2] = whole[:, 2] * whole[:, 3], 1  # each map as one long row
    peaks = np.empty((len(whole), 2), np.int64)
    while True:
        deviation = float(overall(deviations))
        index, dark = strongest(deviations, norms)[0]
        box, (x, y), alone = _extent(survey.plan.maps[index].plane, survey.arena, dark, window)
        yield Spot(box._replace(x=window.x + box.x, y=window.y + box.y), (window.x + x, window.y + y), deviation, alone)
        filterbank.box_peaks(_footprints(survey, box), survey.arena, True, peaks)
        filterbank.box_peaks(whole, survey.arena, False, peaks)
        left = np.log(peaks + FLOORS[:2])
        left[left < seen.peaks.max(axis=1, keepdims=True) - ECHO] = 0
        deviations = norms.deviations(left, seen.spreads)


def strongest(deviations: Floats, norms: Norms, count: int = 1) -> list[tuple[int, int]]:
    """(map, dark) of those that stand highest above their own noise, and so best match the defect's shape."""
    margin = (deviations - min(3.0, deviations.max())) * norms.scale
    return [divmod(int(place), 2) for place in np.argsort(-margin, axis=None, kind="stable")[:count]]


def joined(boxes: Sequence[Box]) -> list[tuple[Box, list[int]]]:
    """The box round each group of boxes that nearly touch, and the group's indices."""
    if len(boxes) == 1:
        return [(boxes[0], [0])]
    cells = [(b.x // JOIN, b.y // JOIN, (b.x + b.width) // JOIN + 2, (b.y + b.height) // JOIN + 2) for b in boxes]
    grid = np.zeros((max(cell[3] for cell in cells), max(cell[2] for cell in cells)), np.uint8)
    for left, top, right, bottom in cells:
        grid[top:bottom, left:right] = 1
    _, parts = cv2.connectedComponents(grid)
    groups = defaultdict(list)
    for index, (left, top, _, _) in enumerate(cells):
        groups[parts[top, left]].append(index)
    return [(_around([boxes[index] for index in group]), group) for group in groups.values()]


def region_of(box: Box, score: float, label: str, mm_per_px: float | None) -> Region:
    width_mm, height_mm = (round(side * mm_per_px, 2) if mm_per_px else None for side in (box.width, box.height))
    return Region(**box._asdict(), score=score, label=label, width_mm=width_mm, height_mm=height_mm)


def _around(boxes: Sequence[Box]) -> Box:
    x, y = min(box.x for box in boxes), min(box.y for box in boxes)
    return Box(x, y, max(box.x + box.width for box in boxes) - x, max(box.y + box.height for box in boxes) - y)


def _extent(plane: Plane, arena: NDArray[np.int16], dark: int, window: Box) -> tuple[Box, tuple[int, int], bool]:
    """The box of the cells that hang together with the peak at over half its height; the peak; and `alone`."""
    values = -plane.view(arena) if dark else plane.view(arena)
    row, column = divmod(int(values.argmax()), plane.width)
    high = (values >= values[row, column] // 2).view(np.uint8)
    cells, _, _, (x, y, width, height) = cv2.floodFill(high, None, (column, row), (2,), flags=8)
    left, top = max((x << plane.x_level) - 2, 0), max((y << plane.y_level) - 2, 0)
    right = min((x + width << plane.x_level) + 2, window.width)
    bottom = min((y + height << plane.y_level) + 2, window.height)
    peak = min(2 * column + 1 << plane.x_level >> 1, right - 1), min(2 * row + 1 << plane.y_level >> 1, bottom - 1)
    return Box(left, top, right - left, bottom - top), peak, 3 * cells > cv2.countNonZero(high)


def _footprints(survey: Survey, box: Box) -> NDArray[np.int32]:
    """For each map, the part of the arena that a defect in this box may have touched."""
    planes, reach = survey.plan.planes, len(survey.differences) // 2
    sizes, strides, levels = planes[:, 1:3], planes[:, 3], planes[:, 4:]
    corner = np.array([box.x, box.y])
    first = np.clip((corner - reach >> levels) - survey.plan.footprints, 0, sizes)
    last = np.clip((corner + box[2:] + reach >> levels) + survey.plan.footprints + 1, first, sizes)
    return np.column_stack([planes[:, 0] + first[:, 1] * strides + first[:, 0], last - first, strides]).astype(np.int32)
