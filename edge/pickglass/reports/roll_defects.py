"""Merges the detections of overlapping frames into the defects of a roll."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from pickglass.finding import Region
from pickglass.labels import DEFECT, GOOD
from pickglass.mqtt.messages import Cloth, Mark, Result
from pickglass.reports.corrections import is_corrected
from pickglass.rolls.fourpoint import Defect
from pickglass.rolls.merging import bounding_mark, group_marks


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
    first = {mark: marks[0] for marks in group_marks(detection.mark for detection in detections) for mark in marks}
    groups = defaultdict(list)
    for detection in sorted(detections, key=lambda detection: -detection.mark.length_mm * detection.mark.width_mm):
        groups[first[detection.mark]].append(detection)
    return list(groups.values())


def _bounding_defect(group: Sequence[RollDetection]) -> Defect:
    """The bounding box, with the commonest label. A person's labels outrank the model's."""
    box = bounding_mark(detection.mark for detection in group)
    by_people = [detection for detection in group if is_corrected(detection.result) and detection.label != DEFECT]
    named = Counter(detection.label for detection in by_people or group if detection.label != DEFECT)
    return Defect(
        box.along_mm, box.across_mm, box.length_mm, box.width_mm, named.most_common(1)[0][0] if named else DEFECT
    )
