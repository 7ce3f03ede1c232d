"""Merges the detections of overlapping frames into the defects of a roll.

A sweep line along the roll links boxes that nearly touch. Each connected component of those links is one defect.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from pickglass.finding import Region
from pickglass.labels import DEFECT, GOOD
from pickglass.mqtt.messages import Cloth, Mark, Result
from pickglass.reports.corrections import is_corrected
from pickglass.reports.fourpoint import Defect
from pickglass.vision.connected import components

JOIN_MM = 10.0  # marks nearer than this, both along and across, are one defect. It is a choice, not a measurement
# A faulty end fades in and out: simulated thin ones were outlined in pieces up to 19 mm apart.
STREAK_JOIN_MM, STREAK_ASPECT = (
    25.0,
    3,
)  # for marks in one line along the roll, if one is so many times longer than wide


class RollDetection(NamedTuple):
    """A defect, or a part of one, as a single frame shows it."""

    mark: Mark
    label: str
    result: Result
    region: Region | None  # None: the whole picture


class ScoredDefect(NamedTuple):
    """A defect of the roll with its four-point score, and the detections that it was merged from."""

    defect: Defect
    points: int  # if it were the only defect
    counted: int  # after the limit of four in a yard; 0 until it is confirmed
    confirmed: bool  # a picture of it failed, or a person named it. Otherwise its pictures only went to review
    detections: list[RollDetection]  # the largest first

    @property
    def is_corrected(self) -> bool:
        """Whether a person corrected one of its pictures."""
        return any(is_corrected(detection.result) for detection in self.detections)


def detections_in(result: Result, cloth: Cloth) -> Iterator[RollDetection]:
    """The detections of one frame. A failure without regions counts as a defect that fills the frame."""
    if result.verdict not in ("fail", "review"):
        return
    label = result.label if result.label not in (None, GOOD) else None
    # An abridged result may hold fewer regions than marks.
    for mark, region in zip(cloth.marks, chain(result.regions, repeat(None)), strict=False):
        yield RollDetection(mark, (region and region.label) or label or DEFECT, result, region)
    if result.verdict == "fail" and not cloth.marks:
        whole = Mark(cloth.from_mm, 0, cloth.to_mm - cloth.from_mm, cloth.view_mm)
        yield RollDetection(whole, label or DEFECT, result, None)


def merge_detections(detections: Sequence[RollDetection]) -> list[tuple[Defect, list[RollDetection]]]:
    """Each defect with its detections, in order along the roll."""
    return sorted(
        ((_bounding_defect(group), group) for group in _connected_groups(detections)), key=lambda pair: pair[0]
    )


def _connected_groups(detections: Sequence[RollDetection]) -> list[list[RollDetection]]:
    """Groups marks that touch, directly or through others, in one sweep along the roll."""
    marks = sorted({detection.mark for detection in detections}, key=lambda mark: mark.along_mm)
    index = {mark: number for number, mark in enumerate(marks)}
    links = [(number, number) for number in index.values()]
    active: list[Mark] = []
    for mark in marks:
        left, right, end = mark.across_mm, mark.across_mm + mark.width_mm, mark.along_mm + mark.length_mm
        still_active = [mark]
        for other in active:
            other_right, other_end = other.across_mm + other.width_mm, other.along_mm + other.length_mm
            along, across = mark.along_mm - other_end, max(other.across_mm - right, left - other_right)  # the gaps
            if along > STREAK_JOIN_MM:
                continue
            is_streak = any(own.length_mm >= STREAK_ASPECT * own.width_mm for own in (mark, other))
            if max(along, across) <= JOIN_MM or (across <= 0 and is_streak):
                links.append((index[other], index[mark]))
            # A box that this one covers leaves the active list, which so stays short when a slow line repeats it.
            if not (left <= other.across_mm and other_right <= right and other_end <= end):
                still_active.append(other)
        active = still_active
    first = {marks[number]: members[0] for members in components(links) for number in members}
    groups = defaultdict(list)
    for detection in sorted(detections, key=lambda detection: -detection.mark.length_mm * detection.mark.width_mm):
        groups[first[detection.mark]].append(detection)
    return list(groups.values())


def _bounding_defect(group: Sequence[RollDetection]) -> Defect:
    """The bounding box, with the commonest label. A person's labels outrank the model's."""
    marks = [detection.mark for detection in group]
    along, across = min(mark.along_mm for mark in marks), min(mark.across_mm for mark in marks)
    length = max(mark.along_mm + mark.length_mm for mark in marks) - along
    width = max(mark.across_mm + mark.width_mm for mark in marks) - across
    by_people = [detection for detection in group if is_corrected(detection.result) and detection.label != DEFECT]
    named = Counter(detection.label for detection in by_people or group if detection.label != DEFECT)
    return Defect(along, across, round(length, 1), round(width, 1), named.most_common(1)[0][0] if named else DEFECT)
