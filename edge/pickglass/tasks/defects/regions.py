"""Locates anomalies in a window's maps by greedy non-maximum suppression, and merges the boxes of all the windows.

A box is a flood fill at half the peak's height. A thread fault's ends come from a maximum-subarray search.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.kernels.defects import filters, outlines, scores
from pickglass.tasks.defects.features import MAX, STATISTIC_FLOORS, FilterResponses, Floats, WindowFeatures
from pickglass.tasks.defects.filter_bank import FeatureMap, indices_of
from pickglass.tasks.defects.normal_model import NormalModel
from pickglass.vision.boxes import Box, bounding_box

# Set by trial.
SIDE_LOBE = np.log(3)  # a later peak that is this much weaker than a map's first may be its side lobe, and is ignored
BROAD_DEFECT = 28  # px: a defect so wide biases the detrending, which leaves false peaks in all but the residual's maps
NOISE_Z = 3.0  # the z-score that good cloth hardly reaches
CLEAR_MARGIN = 0.5  # log units above the noise, from which a defect shows in the intensity itself
BOX_MARGIN = 2  # px
ISOLATED_SHARE = 1 / 3  # of a map's cells above half its peak that must be connected to the peak
MERGE_CELL = 8  # px: boxes up to about twice as far apart are one defect

_PEAK_FLOOR = float(STATISTIC_FLOORS[MAX])


class Anomaly(NamedTuple):
    """A place whose filter responses stand out. It may still pass."""

    box: Box  # in the frame
    peak: tuple[int, int]  # x, y
    z_score: float
    is_isolated: bool  # its map shows little else as strong, so the flaw is here and not all over


def find_anomalies(
    responses: FilterResponses,
    features: WindowFeatures,
    normal: NormalModel,
    window: Box,
    is_wanted: Callable[[float], bool] = lambda _: True,
) -> Iterator[Anomaly]:
    """Yields the strongest anomaly, and then the next for as long as its z-score `is_wanted`.

    Each is erased from the maps before the next is sought.
    """
    z_scores = normal.z_scores(features.peaks, features.spreads)
    z_score = scores.top_mean(z_scores)
    plan, pad = responses.plan, (responses.max_shift + 1) // 2
    peaks = np.empty((len(plan.maps), 2), np.int64)
    side_lobes, doubted = None, None
    while True:
        index, dark = _outline_map(z_scores, normal)
        (left, top, width, height), (x, y), is_isolated = _extent(responses, plan.maps[index], dark, window)
        yield Anomaly(
            Box(window.x + left, window.y + top, width, height), (window.x + x, window.y + y), z_score, is_isolated
        )
        erased = left - pad, top - pad, left + width + pad, top + height + pad
        filters.erase(plan.planes, plan.footprints, erased, responses.arena, peaks)
        if side_lobes is None:
            side_lobes = np.maximum(features.peaks[:, :1], features.peaks[:, 1:]) - SIDE_LOBE
        remaining = np.log(peaks + _PEAK_FLOOR)
        np.putmask(remaining, remaining < side_lobes, 0)
        z_scores = normal.z_scores(remaining, features.spreads)
        if min(width, height) >= BROAD_DEFECT:
            doubted = [i for i, entry in enumerate(plan.maps) if i != index and entry.channel != "residual"]
        if doubted:
            z_scores[doubted] = 0
        if not is_wanted(z_score := scores.top_mean(z_scores)):
            return


def strongest_maps(z_scores: Floats, normal: NormalModel, count: int = 1) -> list[tuple[int, int]]:
    """(map, 1 if dark) of the peaks that stand highest above their noise, and so best match the defect's shape."""
    margins = (z_scores - min(NOISE_Z, z_scores.item(z_scores.argmax()))) * normal.scale
    places = [margins.argmax()] if count == 1 else np.argsort(-margins, axis=None, kind="stable")[:count]
    return [divmod(int(place), 2) for place in places]


def _outline_map(z_scores: Floats, normal: NormalModel) -> tuple[int, int]:
    """The map to take the box from. Filters blur and ring, so a clear defect is outlined in the intensity itself."""
    for index in indices_of("intensity", "lowpass")[:2]:
        dark = int(z_scores.item(index, 1) > z_scores.item(index, 0))
        if (z_scores.item(index, dark) - NOISE_Z) * normal.scale.item(index, dark) > CLEAR_MARGIN:
            return index, dark
    return strongest_maps(z_scores, normal)[0]


def merge_boxes(boxes: Sequence[Box]) -> list[tuple[Box, list[int]]]:
    """The box round each group of boxes that nearly touch, and the group's indices."""
    if len(boxes) == 1:
        return [(boxes[0], [0])]
    cells = [
        (b.x // MERGE_CELL, b.y // MERGE_CELL, (b.x + b.width) // MERGE_CELL + 2, (b.y + b.height) // MERGE_CELL + 2)
        for b in boxes
    ]
    grid = np.zeros((max(cell[3] for cell in cells), max(cell[2] for cell in cells)), np.uint8)
    for left, top, right, bottom in cells:
        grid[top:bottom, left:right] = 1
    _, parts = cv2.connectedComponents(grid)
    groups = defaultdict(list)
    for index, (left, top, _, _) in enumerate(cells):
        groups[parts[top, left]].append(index)
    return [(bounding_box([boxes[index] for index in group]), group) for group in groups.values()]


def _extent(responses: FilterResponses, entry: FeatureMap, dark: int, window: Box) -> tuple[Box, tuple[int, int], bool]:
    """The box of the cells connected to the peak at over half its height; the peak in px; and `is_isolated`."""
    plane, sign = entry.plane, -1 if dark else 1
    column, row, peak_value, (x, y, width, height), share = outlines.outline(responses.arena, plane[:4], sign)
    if entry.filter in ("warp", "weft"):  # their cells are too long to tell where a thread's fault begins and ends
        plane = next(
            other.plane for other in responses.plan.maps if other[:3] == (entry.channel, "bandpass", entry.level)
        )
        fine = plane.view(responses.arena)
        if entry.filter == "warp":
            y, height = outlines.thread_run(fine[:, column], sign, peak_value)
            row = y + height // 2
        else:
            x, width = outlines.thread_run(fine[row], sign, peak_value)
            column = x + width // 2
    left, top = max((x << plane.x_level) - BOX_MARGIN, 0), max((y << plane.y_level) - BOX_MARGIN, 0)
    right = min((x + width << plane.x_level) + BOX_MARGIN, window.width)
    bottom = min((y + height << plane.y_level) + BOX_MARGIN, window.height)
    peak = min(2 * column + 1 << plane.x_level >> 1, right - 1), min(2 * row + 1 << plane.y_level >> 1, bottom - 1)
    return Box(left, top, right - left, bottom - top), peak, share > ISOLATED_SHARE
