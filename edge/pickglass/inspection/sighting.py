"""The objects of one picture, each with a finding of its own, for a station that follows parts along a belt."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.finding import Finding, Region, reviewed
from pickglass.inspection.coverage import Coverage
from pickglass.vision.boxes import Box

RECOGNISED = 0.5  # the score from which a part's name can be trusted
NEVER_WHOLE = Reason("cut_part", "the part was never seen whole; guide the parts into the view, or widen it")


class Sighting(NamedTuple):
    """A part, or an object that was not named, as its task's judge saw it."""

    outline: NDArray[np.float64]  # (n, 2): x and y, in the picture's pixels
    finding: Finding | None  # None: it was not named
    is_cut: bool  # by the frame's edge
    readings: Coverage  # of what lies against a part, or of an unnamed object itself


class ObjectFinding(NamedTuple):
    """One object with its final finding, whose first region is its box."""

    finding: Finding
    is_whole: bool  # it was outlined and named, and the frame's edge does not cut it
    is_recognised: bool

    @property
    def box(self) -> Box:
        """In the picture's pixels."""
        return box_of(self.finding.regions[0])


def box_of(region: Region) -> Box:
    """The region's place."""
    return Box(region.x, region.y, region.width, region.height)


def object_findings(
    sightings: Sequence[Sighting], picture: Finding, coverage: Coverage, shortfall: Callable[[Coverage], Reason | None]
) -> list[ObjectFinding]:
    """Holds each part to the coverage rule alone. `picture` and `coverage` are of the whole picture.

    An unnamed object that the teaching explains is left out. One that lies by a part counts against that part.
    If the picture is invalid, so is each object.
    """
    shared: Coverage = {"colour": coverage["colour"]} if "colour" in coverage else {}
    parts = [one for one in sightings if one.finding and not one.is_cut]
    readings, boxes = [{**shared, **part.readings} for part in parts], [_box_around(part) for part in parts]
    others = []
    for one in sightings:
        if one.finding and not one.is_cut:
            continue
        if reason := NEVER_WHOLE if one.finding else shortfall(one.readings):
            box = _box_around(one)
            near = [] if one.is_cut else [own for own, part in zip(readings, boxes, strict=True) if part.overlaps(box)]
            for own in near:
                own |= {aspect: max(value, own.get(aspect, 0.0)) for aspect, value in one.readings.items()}
            if not near:
                unnamed = Finding(verdict="review", regions=[Region(**box._asdict())])
                others.append(ObjectFinding(reviewed(unnamed, NEVER_WHOLE if one.is_cut else reason), False, False))
    named = []
    for part, own in zip(parts, readings, strict=True):
        assert part.finding
        finding = structs.replace(part.finding, counts={part.finding.label or "": 1})
        lack = shortfall(own) if finding.verdict == "pass" else None
        is_recognised = (finding.score or 0) >= RECOGNISED
        named.append(ObjectFinding(reviewed(finding, lack) if lack else finding, True, is_recognised))
    if picture.verdict == "invalid":
        return [
            one._replace(finding=structs.replace(picture, regions=one.finding.regions[:1])) for one in named + others
        ]
    return named + others


def _box_around(sighting: Sighting) -> Box:
    (x, y), (right, bottom) = np.maximum(sighting.outline.min(axis=0), 0), np.ceil(sighting.outline.max(axis=0))
    return Box(int(x), int(y), max(1, int(right) - int(x)), max(1, int(bottom) - int(y)))
