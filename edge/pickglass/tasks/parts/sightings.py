"""Lists the objects of a picture one by one, so that each part answers only for what lies against it."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.finding import Finding
from pickglass.inspection.coverage import Aspect
from pickglass.inspection.sighting import RECOGNISED, Sighting
from pickglass.io.pictures import Image
from pickglass.tasks.parts.search import FAINT
from pickglass.tasks.parts.segmentation import CLOSE_UP, Segment, unsupported_share
from pickglass.tasks.parts.settings import MIN_CONTRAST_SHARE, Scene
from pickglass.tasks.parts.unclassified import UnclassifiedObject, coverage_readings

OF_A_PART: tuple[Aspect, ...] = ("touching", "blurred", "smear", "hole", "lobe", "near_patch")
AT_THE_EDGE: tuple[Aspect, ...] = ("cut", "cut_patch", "cut_speck")
CLEAR_EDGES = 0.1  # of the contour, at most, follows no edge; set on simulated dark washers
SEAM = 0.02  # of the frame's shorter side; the seams of the real and of the simulated ribbed belt are thinner
STAIN = 0.06  # likewise for the faint stains of the real one, which reach 0.042


def sightings(
    image: Image,
    scene: Scene,
    parts: Sequence[Segment],
    findings: Sequence[Finding],
    unclassified: Sequence[UnclassifiedObject],
) -> list[Sighting]:
    """The parts, then the objects that lie apart from them. Nothing, if the belt is bare.

    The search names the most salient blob, on a bare belt a speck or a seam, and holds all else to its contrast.
    """
    if all((finding.score or 0) < RECOGNISED for finding in findings):
        real = [pair for pair in zip(parts, findings, strict=True) if _may_be_a_part(image, scene, pair[0])]
        if not real:
            return []
        parts, findings = zip(*real, strict=True)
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


def _may_be_a_part(image: Image, scene: Scene, part: Segment) -> bool:
    """Whether it is neither much smaller than the taught parts, nor a seam, nor a faint patch without clear edges."""
    thickness = 2 * part.window.step * cv2.distanceTransform(part.filled, cv2.DIST_L2, 3).max()
    is_faint = part.contrast < FAINT * scene.min_contrast / MIN_CONTRAST_SHARE
    return (
        (not is_faint or unsupported_share(part) < CLEAR_EDGES)
        and CLOSE_UP * part.window.step >= scene.min_span * max(image.shape[:2])
        and not (scene.pattern and thickness < (STAIN if is_faint else SEAM) * min(image.shape[:2]))
    )
