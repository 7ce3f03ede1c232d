"""Stations that watch one roll side by side: which do, and how far their positions along it differ."""

import bisect
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pickglass.reports.camera_track import EDGE_SHARE
from pickglass.reports.roll_defects import merge_detections
from pickglass.reports.roll_frames import RollFrames
from pickglass.rolls.merging import JOIN_MM, edges_of

# These are choices.
APART_MM = 50.0  # views whose edges differ by less show the same part of the width
MOST_SHIFT_MM = 20_000.0  # between two stations on one machine
MOST_COMPARED = 300  # of the defects in an overlap, from the start of the roll


class Alignment(NamedTuple):
    """How a station's positions along the roll become those of the map."""

    shift_mm: float = 0.0
    shared: int = 0  # the defects that tell this. Without any, the positions are taken as they are


def are_beside(one: RollFrames, other: RollFrames) -> bool:
    """Whether each shows a part of the width that the other does not. If not, the roll was inspected twice."""
    if _shows_whole_width(one) or _shows_whole_width(other):
        return False
    (left, right), (next_left, next_right) = sorted((one.view, other.view))
    is_blind = left == right or next_left == next_right
    return next_left - left > APART_MM and (is_blind or next_right - right > APART_MM)


def align(stations: Sequence[RollFrames]) -> list[Alignment]:
    """Each station is aligned with its neighbour, from the roll's edge on, so that the first keeps its positions."""
    order = sorted(range(len(stations)), key=lambda index: stations[index].view)
    found = {order[0]: Alignment()}
    for before, index in pairwise(order):
        shift, shared = _offset_between(stations[before], stations[index])
        found[index] = Alignment(round(found[before].shift_mm + shift, 1), shared)
    return [found[index] for index in range(len(stations))]


def _shows_whole_width(frames: RollFrames) -> bool:
    left, right = frames.view
    return min(right, frames.width_mm) - max(left, 0) >= (1 - EDGE_SHARE) * frames.width_mm


def _offset_between(one: RollFrames, other: RollFrames) -> Alignment:
    """A Hough transform: each pair of like defects in the overlap votes for the distance between them."""
    span = min(one.view[1], other.view[0]), max(one.view[1], other.view[0])
    ours, theirs = _in_overlap(one, *span), _in_overlap(other, *span)
    votes = sorted(
        start - its_start
        for start, *shape in ours
        for its_start, *its_shape in theirs
        if abs(start - its_start) <= MOST_SHIFT_MM
        and all(abs(a - b) <= JOIN_MM for a, b in zip(shape, its_shape, strict=True))
    )
    # A repeating fault also votes for multiples of its pitch, so the least of equal shifts wins.
    peaks = (votes[index : bisect.bisect_right(votes, vote + JOIN_MM)] for index, vote in enumerate(votes))
    peak = max(peaks, key=lambda peak: (len(peak), -abs(peak[0])), default=[])
    if not peak or 2 * len(peak) <= min(len(ours), len(theirs)):  # chance alone could give so few
        return Alignment()
    return Alignment(peak[len(peak) // 2], len(peak))


def _in_overlap(frames: RollFrames, left: float, right: float) -> list[tuple[float, float, float, float]]:
    """The start, the length and the two sides of each defect's part in that span."""
    near = [
        each
        for each in frames.detections
        if each.region and each.mark.across_mm <= right and each.mark.across_mm + each.mark.width_mm >= left
    ]
    boxes = (edges_of(each.defect) for each in merge_detections(near)[:MOST_COMPARED])
    return [
        (start, end - start, max(its_left, left), min(its_right, right)) for start, end, its_left, its_right in boxes
    ]
