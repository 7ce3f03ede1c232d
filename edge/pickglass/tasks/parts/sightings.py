"""Lists the objects of a picture one by one, so that each part answers only for what lies against it."""

from collections.abc import Sequence

import numpy as np

from pickglass.finding import Finding
from pickglass.inspection.coverage import Aspect
from pickglass.inspection.sighting import Sighting
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.unclassified import UnclassifiedObject, coverage_readings

OF_A_PART: tuple[Aspect, ...] = ("touching", "blurred", "hole", "near_patch")
AT_THE_EDGE: tuple[Aspect, ...] = ("cut", "cut_patch")


def sightings(
    parts: Sequence[Segment], findings: Sequence[Finding], unclassified: Sequence[UnclassifiedObject]
) -> list[Sighting]:
    """The parts, then the objects that lie apart from them."""
    outlines = [part.window.to_frame(part.contour) for part in parts]
    beside: list[list[UnclassifiedObject]] = [[] for _ in parts]
    others = []
    for one in unclassified:
        outline = one.window.to_frame(one.contour)
        if one.kind in OF_A_PART:
            gaps = [np.abs(own[::4, None] - outline[:: len(outline) // 16 + 1]).sum(axis=2).min() for own in outlines]
            beside[int(np.argmin(gaps))].append(one)
        else:
            others.append(Sighting(outline, None, one.kind in AT_THE_EDGE, {one.kind: one.strength}))
    return [
        Sighting(outline, finding, part.truncation > 0, coverage_readings(near))
        for outline, part, finding, near in zip(outlines, parts, findings, beside, strict=True)
    ] + others
