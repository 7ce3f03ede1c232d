"""Measures a part's length, width and hole, and holds them to the tolerances of its class."""

from typing import NamedTuple

from msgspec import structs

from pickglass.finding import Finding, reviewed
from pickglass.inspection import tolerances
from pickglass.io.pictures import Image
from pickglass.labels import Classes
from pickglass.tasks.parts.segmentation import WHOLE_FRAME, Segment
from pickglass.tasks.parts.settings import Scene
from pickglass.tasks.parts.shape_features import feret_size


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
            return tolerances.checked(finding, own)
        mm_per_px = self.mm_per_px * self.original.shape[1] / image.shape[1]
        length, width = (round((side + 1) * part.window.step * mm_per_px, 2) for side in feret_size(part.contour))
        return tolerances.checked(structs.replace(finding, measures={"length_mm": length, "width_mm": width}), own)
