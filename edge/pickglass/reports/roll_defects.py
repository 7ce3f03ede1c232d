"""Merges the detections of overlapping frames and cameras into the defects of a roll."""

import bisect
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, filterfalse, repeat
from typing import Any, Literal, NamedTuple

from msgspec import structs

from pickglass.finding import Region
from pickglass.labels import DEFECT, GOOD
from pickglass.mqtt.messages import Cloth, FourPoint, Mark, Result
from pickglass.reports.camera_track import SLACK_MM
from pickglass.reports.corrections import ReviewedResult, is_corrected
from pickglass.rolls.fourpoint import Defect
from pickglass.rolls.merging import (
    JOIN_MM,
    bounding_mark,
    edges_of,
    end_of,
    gap_across,
    group_marks,
    moved,
    picture_mark,
)
from pickglass.rolls.seams import is_in_seam

SEAM = "seam"
SAME_PLACE_MM = 3.0  # by which two frames may disagree on a place, as in the station's check for slip

# Only the first scores. An unconfirmed defect would, if a person confirmed it.
Standing = Literal["defect", "unconfirmed", "allowed", "seam", "dismissed"]

# What a roll's defects do not need of their results. All of them share these, since a bad roll has very many.
_SPARE: dict[str, Any] = {"regions": [], "stops": [], "measures": {}, "health": {}, "counts": {}, "context": {}}
_SPARE_OF_CLOTH: dict[str, Any] = {"marks": [], "seams": [], "terms": FourPoint(), "edges_mm": (None, None)}


class RollDetection(NamedTuple):
    """A defect, or a part of one, as a single frame shows it."""

    mark: Mark
    label: str
    result: Result
    region: Region | None  # None: the whole picture
    allowed: bool = False
    shift_mm: float = 0.0  # from the positions in `result.cloth` to that of `mark`

    def moved(self, mm: float) -> "RollDetection":
        """So much further along the roll."""
        return self._replace(mark=moved(self.mark, mm), shift_mm=self.shift_mm + mm) if mm else self


class MergedDefect(NamedTuple):
    """The detections at one place, before any person's word on them."""

    defect: Defect
    standing: Standing
    detections: list[RollDetection]  # the largest first


def detections_in(result: Result, cloth: Cloth) -> Iterator[RollDetection]:
    """The detections of one frame. A failure that no region explains counts as a defect that fills the frame."""
    if result.verdict == "invalid" or not (cloth.marks or result.verdict == "fail"):
        return
    label = result.label if result.label not in (None, GOOD) else None
    kept, is_explained = _essentials(result, cloth), False
    # An abridged result may hold fewer regions than marks.
    for mark, region in zip(cloth.marks, chain(result.regions, repeat(None)), strict=False):
        allowed = region.allowed if region else result.verdict == "pass" and not is_corrected(result)
        if allowed or result.verdict != "pass":
            is_explained |= not allowed
            yield RollDetection(mark, (region and region.label) or label or DEFECT, kept, region, allowed)
    if result.verdict == "fail" and not is_explained:
        yield RollDetection(picture_mark(cloth), label or DEFECT, kept, None)


def merge_detections(
    detections: Sequence[RollDetection],
    seams: Sequence[Mark] = (),
    is_hole: Callable[[str], bool] = lambda label: False,
) -> list[MergedDefect]:
    """Each defect with its detections, in order along the roll.

    What scores nothing is merged apart from the rest, so that a seam or an allowed streak cannot take in a hole.
    """
    seam_boxes = _Boxes(seams)
    in_seams, allowed, others = list[RollDetection](), list[RollDetection](), list[RollDetection]()
    for each in detections:
        if seams and is_in_seam(each.mark, seam_boxes.near(each.mark)):
            is_beside = is_hole(each.label) and not seam_boxes.hold(each.mark, SLACK_MM)
            (others if is_beside else in_seams).append(each)
        else:
            (allowed if each.allowed else others).append(each)
    if allowed:
        # Lint that a frame cuts off is in doubt there, but the next frame shows that it is allowed.
        whole, doubtful, others = _Boxes(each.mark for each in allowed), others, []
        for each in doubtful:
            (allowed if _may_be_allowed(each) and whole.hold(each.mark) else others).append(each)
    merged = [
        MergedDefect(_bounding_defect(group), "defect" if _is_confirmed(group) else "unconfirmed", group)
        for group in _connected_groups(others)
    ]
    if allowed:
        # And a piece of a larger defect may be small enough to be allowed.
        larger = _Boxes(Mark(*each.defect[:4]) for each in merged)
        groups = _connected_groups([each for each in allowed if not larger.hold(each.mark)])
        merged += [MergedDefect(_bounding_defect(group), "allowed", group) for group in groups]
    for group in _connected_groups(in_seams):
        merged.append(MergedDefect(_bounding_defect(group)._replace(label=SEAM), "seam", group))
    return sorted(merged, key=lambda each: each.defect)


class _Boxes:
    """Marks in order along the roll, so that those near a place are found by bisection."""

    def __init__(self, marks: Iterable[Mark]) -> None:
        self._marks = sorted(marks, key=lambda mark: mark.along_mm)
        self._starts = [mark.along_mm for mark in self._marks]
        self._reach = list(accumulate(map(end_of, self._marks), max))

    def near(self, mark: Mark) -> list[Mark]:
        low = bisect.bisect_left(self._reach, end_of(mark) - JOIN_MM)
        return self._marks[low : bisect.bisect_right(self._starts, mark.along_mm + JOIN_MM)]

    def hold(self, mark: Mark, slack: float = SAME_PLACE_MM) -> bool:
        start, end, left, right = edges_of(mark)
        return any(
            max(its_start - start, end - its_end, its_left - left, right - its_right) <= slack
            for its_start, its_end, its_left, its_right in map(edges_of, self.near(mark))
        )


def _may_be_allowed(detection: RollDetection) -> bool:
    return detection.result.verdict == "review" and detection.result.code == "unsure_allowed"


def _essentials(result: Result, cloth: Cloth) -> Result:
    if isinstance(result, ReviewedResult):
        return result
    names = {name: sys.intern(getattr(result, name)) for name in ("station", "journal", "model", "task", "trigger")}
    cloth = structs.replace(cloth, began=sys.intern(cloth.began), **_SPARE_OF_CLOTH)
    return structs.replace(result, cloth=cloth, reason=None, **names, **_SPARE)


def _connected_groups(detections: Sequence[RollDetection]) -> list[list[RollDetection]]:
    first = {mark: marks[0] for marks in group_marks(detection.mark for detection in detections) for mark in marks}
    groups = defaultdict(list)
    for detection in sorted(detections, key=lambda detection: -detection.mark.length_mm * detection.mark.width_mm):
        groups[first[detection.mark]].append(detection)
    return list(groups.values())


def _is_confirmed(group: Sequence[RollDetection]) -> bool:
    """Whether a picture of it failed, or two pictures that went to review show it at one place."""
    if any(detection.result.verdict == "fail" for detection in group):
        return True
    active: list[RollDetection] = []
    for each in sorted(filterfalse(_may_be_allowed, group), key=lambda each: each.mark.along_mm):
        active = [other for other in active if end_of(other.mark) + SAME_PLACE_MM >= each.mark.along_mm]
        for other in active:
            is_another = (other.result.station, other.result.id) != (each.result.station, each.result.id)
            if is_another and gap_across(each.mark, other.mark) <= SAME_PLACE_MM:
                return True
        active.append(each)
    return False


def _bounding_defect(group: Sequence[RollDetection]) -> Defect:
    """The bounding box, with the commonest label. A person's labels outrank the model's."""
    if len(group) == 1:
        along, across, length, width = structs.astuple(group[0].mark)
        return Defect(along, across, round(length, 1), round(width, 1), group[0].label)
    box = bounding_mark(detection.mark for detection in group)
    by_people = [detection for detection in group if is_corrected(detection.result) and detection.label != DEFECT]
    named = Counter(detection.label for detection in by_people or group if detection.label != DEFECT)
    return Defect(
        box.along_mm, box.across_mm, box.length_mm, box.width_mm, named.most_common(1)[0][0] if named else DEFECT
    )
