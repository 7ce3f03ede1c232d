"""Draws the parts, and the objects that were not judged, on an overlay."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.finding import SEVERITY, Finding, Verdict
from pickglass.inspection.coverage import CLUTTER_FLOOR, RULES, CoverageLimits
from pickglass.inspection.overlay import COLOURS, draw_tag
from pickglass.io.pictures import Image
from pickglass.tasks.parts.segmentation import CLOSE_UP, Segment
from pickglass.tasks.parts.unclassified import BLUR, UnclassifiedObject
from pickglass.tasks.parts.window import Floats

FULL_SCALE_SIDE = 800  # px; lines and tags grow with the canvas, and have their nominal size at this shorter side
FULL_SCALE_PART = 200  # px; among several parts, they grow no faster than the parts' close-ups
MIN_SCALE = 0.45
CROWD, MIN_CROWD_SCALE = 5, 0.3  # from so many parts on, tags may be smaller


def draw_objects(
    canvas: Image,
    parts: Sequence[tuple[Segment, Finding]],
    unclassified: Sequence[UnclassifiedObject],
    limits: CoverageLimits,
) -> None:
    """Outlines and names each part and its damage, and the strongest unclassified object of each kind."""
    scale = min(canvas.shape[:2]) / FULL_SCALE_SIDE
    if len(parts) > 1:
        scale = min(scale, float(np.median([part.window.step for part, _ in parts])) * CLOSE_UP / FULL_SCALE_PART)
    scale = max(scale, MIN_SCALE if len(parts) < CROWD else MIN_CROWD_SCALE)
    # What stops the picture is drawn last, so that no other tag hides it.
    for part, finding in sorted(parts, key=lambda pair: SEVERITY.index(pair[1].verdict)):
        for place in finding.regions[1:]:
            x, y, width, height = place.x, place.y, place.width, place.height
            corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)], np.float64)
            _outline(canvas, corners, None, finding.verdict, scale)
        text = f"damaged {finding.label}" if finding.code == "damaged" else f"{finding.label} {finding.score:.0%}"
        text = f"{finding.label} out of tolerance" if finding.code == "out_of_tolerance" else text
        _outline(canvas, part.window.to_frame(part.contour), text, finding.verdict, scale)
    # A belt's clutter could fill the picture if all were drawn.
    stopped = [one for one in unclassified if one.strength > limits.intervals.get(one.kind, (0, CLUTTER_FLOOR))[1]]
    strongest = {RULES[one.kind].reason.code: one for one in sorted(stopped, key=lambda one: one.strength)}
    marked = np.zeros(canvas.shape[:2], np.uint8)
    for code in filter(strongest.get, dict.fromkeys(rule.reason.code for rule in RULES.values())):
        kind, _, contour, window = strongest[code]
        points = window.to_frame(contour)
        x, y = np.clip(points.mean(axis=0), 0, np.array(marked.shape[::-1]) - 1).astype(int)
        # Edges and the matched filter may both find one object.
        if kind not in BLUR and not marked[y, x]:
            cv2.fillPoly(marked, [points.astype(np.int32)], (1,))
            _outline(canvas, points, f"not judged: {code.removesuffix('_object')}", "review", scale)


def _outline(canvas: Image, contour: Floats, text: str | None, verdict: Verdict, scale: float) -> None:
    colour, points = COLOURS[verdict], contour.astype(np.int32)
    for ink, thickness in (((255, 255, 255), 5), (colour, 3)):
        cv2.polylines(canvas, [points], True, ink, round(thickness * scale), cv2.LINE_AA)
    if text:
        draw_tag(canvas, text, (int(points[:, 0].min()), int(points[:, 1].max()) + round(6 * scale)), colour, scale)
