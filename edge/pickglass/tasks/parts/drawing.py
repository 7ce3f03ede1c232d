"""Draws the parts, and the objects that were not judged, on an overlay."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.finding import Finding, Verdict
from pickglass.inspection.overlay import COLOURS, draw_tag
from pickglass.io.pictures import Image
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.unclassified import UnclassifiedObject
from pickglass.tasks.parts.window import Floats

FULL_SCALE_SIDE = 800  # px; lines and tags grow with the canvas, and have their nominal size at this shorter side
MIN_SCALE = 0.45


def draw_objects(
    canvas: Image, parts: Sequence[tuple[Segment, Finding]], unclassified: Sequence[UnclassifiedObject]
) -> None:
    """Outlines each part with its name and confidence, and the strongest unclassified object of each kind."""
    for part, finding in parts:
        _outline(canvas, part.window.to_frame(part.contour), f"{finding.label} {finding.score:.0%}", finding.verdict)
    # A belt's clutter could fill the picture if all were drawn. "blurred" is a reading of a part, not another object.
    strongest = {one.kind: one for one in sorted(unclassified, key=lambda one: one.strength)}
    for kind, strength, contour, window in strongest.values():
        if strength > 1 and kind != "blurred":
            _outline(canvas, window.to_frame(contour), f"not judged: {kind}", "review")


def _outline(canvas: Image, contour: Floats, text: str, verdict: Verdict) -> None:
    scale = max(MIN_SCALE, min(canvas.shape[:2]) / FULL_SCALE_SIDE)
    colour, points = COLOURS[verdict], contour.astype(np.int32)
    for ink, thickness in (((255, 255, 255), 5), (colour, 3)):
        cv2.polylines(canvas, [points], True, ink, round(thickness * scale), cv2.LINE_AA)
    draw_tag(canvas, text, (int(points[:, 0].min()), int(points[:, 1].max()) + round(6 * scale)), colour, scale)
