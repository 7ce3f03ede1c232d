"""Measures a part's length, width and hole at full resolution, and holds them to the tolerances of its class."""

from typing import NamedTuple

import cv2
import numpy as np
from msgspec import structs

from pickglass.finding import Finding, reviewed
from pickglass.inspection import tolerances
from pickglass.io.pictures import Image
from pickglass.labels import Classes
from pickglass.tasks.parts.segmentation import SEGMENTERS, WHOLE_FRAME, Contour, Segment, morphology
from pickglass.tasks.parts.settings import Scene
from pickglass.tasks.parts.shape_features import feret_size
from pickglass.vision.calipers import Size, circle_diameter, length_and_width, size_of
from pickglass.vision.subpixel_edges import Edge, find_edges

# How far the edge may lie from the traced contour, in pixels of the close-up and of the picture. A shadow may have
# been traced with the part, so it is sought further on the part's side. Set on simulated parts.
INTO_PART, INTO_BELT = (12.0, 4.0), (2.0, 3.0)
MIN_HOLE = 5.0  # px across, in the close-up and in the picture
RIM = 6  # px of the close-up, inside the contour, that show the colour of the part
LIKE_THE_BELT = 0.4  # of the usual difference between the part and the belt


class Gauge(NamedTuple):
    """The picture in which parts are measured: as it was given, before it was brought to the taught scale."""

    original: Image
    mm_per_px: float | None

    def checked(self, image: Image, part: Segment, finding: Finding, scene: Scene, labels: Classes) -> Finding:
        """The part's finding with its `measures`, and the verdict that they allow. It was segmented in `image`."""
        own = labels.tolerances.get(finding.label or "", {})
        if not self.mm_per_px:
            return reviewed(finding, tolerances.NO_SCALE) if own and finding.verdict == "pass" else finding
        if scene.segmenter == WHOLE_FRAME:
            return tolerances.checked(finding, own, {})
        # A model of format 1 keeps the measures of the traced contour.
        is_measured = scene.step and not (part.truncation or part.touches_another)
        sizes = self.sizes(image, part, scene.segmenter, scene.pattern is not None) if is_measured else {}
        exact = {
            key: round(pixels * self.mm_per_px, tolerances.DECIMALS)
            for name, size in sizes.items()
            for key, pixels in ((f"{name}_mm", size.value), (tolerances.uncertainty_key(name), size.uncertainty))
        }
        mm_per_step = part.window.step * self.mm_per_px * self.original.shape[1] / image.shape[1]
        length, width = (round((side + 1) * mm_per_step, 2) for side in feret_size(part.contour))
        measured = structs.replace(finding, measures={"length_mm": length, "width_mm": width} | exact)
        return tolerances.checked(measured, own, exact)

    def sizes(self, image: Image, part: Segment, segmenter: str, seams: bool = False) -> dict[str, Size]:
        """The length, width and hole in the original's pixels, as far as their edges are clear."""
        sizes = {}
        if outer := self._edges(image, part, part.contour, False, seams):
            lengths, widths = zip(*map(length_and_width, outer), strict=True)
            sizes["length"], sizes["width"] = size_of(lengths, outer[0]), size_of(widths, outer[0])
        hole = _largest_hole(part, SEGMENTERS[segmenter].trace_by_edges)
        rims = [] if hole is None else self._edges(image, part, hole, True, seams)
        diameters = [circle_diameter(rim) or 0.0 for rim in rims]
        if diameters and diameters[0] >= MIN_HOLE:
            sizes["hole"] = size_of([diameter for diameter in diameters if diameter], rims[0])
        return sizes

    def _edges(self, image: Image, part: Segment, contour: Contour, is_hole: bool, seams: bool) -> list[Edge]:
        across, down = (self.original.shape[axis] / image.shape[axis] for axis in (1, 0))
        x, y = part.window.to_frame(contour).T
        step = part.window.step * across
        inward, outward = (steps * step + pixels for steps, pixels in (INTO_PART, INTO_BELT))
        return find_edges(self.original, x * across + 1j * y * down, inward, outward, step, is_hole, seams)


def _largest_hole(part: Segment, is_filled: bool) -> Contour | None:
    """`is_filled`: the part's mask shows no holes, so they are told by the belt's colour."""
    within = np.zeros_like(part.mask)
    cv2.drawContours(within, [part.contour], 0, (1,), cv2.FILLED)
    holes = within & (part.mask ^ 1)
    if is_filled and not within.all():
        belt = np.median(part.planes[:, within == 0], axis=1)
        unlike = np.abs(part.planes - belt[:, None, None]).max(axis=0)
        rim = within > morphology(within, cv2.MORPH_ERODE, times=RIM)
        holes = ((unlike < LIKE_THE_BELT * np.median(unlike[rim])) & (within > rim)).view(np.uint8)
    contours, _ = cv2.findContours(holes, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    return None if largest is None or min(cv2.boundingRect(largest)[2:]) < MIN_HOLE else np.asarray(largest, np.int32)
