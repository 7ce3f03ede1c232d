"""From a window's maps to the boxes of its defects, and from all the windows' boxes to the frame's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.finding import Region
from pickglass.kernels.defects import filters
from pickglass.tasks.defects.features import Floats, Survey
from pickglass.tasks.defects.filter_bank import Map, indices_of
from pickglass.tasks.defects.normal_model import FLOORS, Measured, Norms, overall
from pickglass.tasks.defects.segmentation import Box

ECHO = np.log(3)  # what is this much weaker than a map's first peak may be that peak's side lobe
BROAD = 28  # px: a defect so wide bends the levelling, which leaves ghosts in the maps that depend on it
NOISE = 3.0  # the deviation that good cloth hardly reaches
PLAIN_TO_SEE = 0.5  # log units above the noise
JOIN = 8  # px: boxes up to about twice as far apart are one defect


class Spot(NamedTuple):
    box: Box  # in the frame
    peak: tuple[int, int]  # x, y
    deviation: float
    alone: bool  # its map shows little else as strong, so the flaw is here and not all over


def spots(survey: Survey, seen: Measured, norms: Norms, window: Box) -> Iterator[Spot]:
    """The window's odd places, the oddest first. Each is erased from the survey's maps before the next is sought."""
    deviations = norms.deviations(seen.peaks, seen.spreads)
    plan, reach = survey.plan, len(survey.differences) // 2
    peaks = np.empty((len(plan.maps), 2), np.int64)
    trusted = [True] * len(plan.maps)
    while True:
        deviation = float(overall(deviations))
        index, dark = _outlining(deviations, norms)
        box, (x, y), alone = _extent(survey, plan.maps[index], dark, window)
        yield Spot(box._replace(x=window.x + box.x, y=window.y + box.y), (window.x + x, window.y + y), deviation, alone)
        touched = box.x - reach, box.y - reach, box.x + box.width + reach, box.y + box.height + reach
        filters.erase(plan.planes, plan.footprints, touched, survey.arena, peaks)
        left = np.log(peaks + FLOORS[:2])
        left[left < seen.peaks.max(axis=1, keepdims=True) - ECHO] = 0
        deviations = norms.deviations(left, seen.spreads)
        if min(box.width, box.height) >= BROAD:
            trusted = [i == index or entry.channel == "residue" for i, entry in enumerate(plan.maps)]
        deviations[~np.array(trusted)] = 0


def strongest(deviations: Floats, norms: Norms, count: int = 1) -> list[tuple[int, int]]:
    """(map, dark) of those that stand highest above their own noise, and so best match the defect's shape."""
    margins = (deviations - min(NOISE, deviations.max())) * norms.scale
    return [divmod(int(place), 2) for place in np.argsort(-margins, axis=None, kind="stable")[:count]]


def _outlining(deviations: Floats, norms: Norms) -> tuple[int, int]:
    """Filters blur and ring, so a defect that is plain to see is outlined in the picture's own shade."""
    for index in indices_of("shade", "patch")[:2]:
        dark = int(deviations[index].argmax())
        if (deviations[index, dark] - NOISE) * norms.scale[index, dark] > PLAIN_TO_SEE:
            return index, dark
    return strongest(deviations, norms)[0]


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


def _extent(survey: Survey, entry: Map, dark: int, window: Box) -> tuple[Box, tuple[int, int], bool]:
    """The box of the cells that hang together with the peak at over half its height; the peak; and `alone`."""
    plane, sign = entry.plane, np.int16(-1 if dark else 1)
    values = plane.view(survey.arena) * sign
    row, column = divmod(int(values.argmax()), plane.width)
    high = (values >= values[row, column] // 2).view(np.uint8)
    cells, _, _, (x, y, width, height) = cv2.floodFill(high, None, (column, row), (2,), flags=8)
    if entry.shape in ("warp", "weft"):  # their cells are too long to tell where a thread's fault begins and ends
        plane = next(other.plane for other in survey.plan.maps if other[:3] == (entry.channel, "spot", entry.level))
        fine, height_of_peak = plane.view(survey.arena), int(values[row, column])
        if entry.shape == "warp":
            y, height = _run(fine[:, column] * sign, height_of_peak)
            row = y + height // 2
        else:
            x, width = _run(fine[row] * sign, height_of_peak)
            column = x + width // 2
    left, top = max((x << plane.x_level) - 2, 0), max((y << plane.y_level) - 2, 0)
    right = min((x + width << plane.x_level) + 2, window.width)
    bottom = min((y + height << plane.y_level) + 2, window.height)
    peak = min(2 * column + 1 << plane.x_level >> 1, right - 1), min(2 * row + 1 << plane.y_level >> 1, bottom - 1)
    return Box(left, top, right - left, bottom - top), peak, 3 * cells > cv2.countNonZero(high)


def _run(profile: NDArray[np.int16], typical: int) -> tuple[int, int]:
    """(start, length) of the stretch that most exceeds two fifths of its own mean, of which `typical` is a guess."""
    for _ in range(2):
        sums = np.concatenate([[0], np.cumsum(5 * profile.astype(np.int64) - 2 * typical)])
        stop = int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax()) + 1
        start = int(sums[:stop].argmin())
        typical = int(profile[start:stop].sum()) // (stop - start)
    return start, stop - start
