"""The paper's global threshold (eq. 5), opening (eq. 6) and five features (equations 29-31).

The features are the number of pills, their area, their mean area, their share of the cloth and their density.
"""

import numpy as np

from pickglass.io.pictures import Image
from pickglass.kernels.pilling import blobs, log_features
from pickglass.tasks.pilling.detectors import PillDetector, PillStatistics
from pickglass.tasks.pilling.pyramid import GREY_LEVEL, ClothPyramid

# Those that training tries: every fourth grey level.
THRESHOLDS = tuple(grey * GREY_LEVEL for grey in range(8, 252, 4))


class GlobalThresholdFeatures:
    """The paper's features of one picture. A threshold is a grey level times GREY_LEVEL."""

    def __init__(self, pyramid: ClothPyramid) -> None:
        self.pyramid = pyramid

    def measure(self, detector: PillDetector, thresholds: tuple[int, ...]) -> PillStatistics:
        """The five features at each threshold."""
        spans = self.pyramid.level(detector.cell).spans
        cells = max(1, int((spans[:, 1] - spans[:, 0]).sum()))
        counts = np.array([blobs.count_components(mask) for mask in self._masks(detector, thresholds)], np.int64)
        return PillStatistics(log_features.from_components(counts, cells), cells)

    def pill_mask(self, detector: PillDetector, threshold: int) -> Image:
        """1 for each cell that counts as part of a pill."""
        return self._masks(detector, (threshold,))[0]

    def _masks(self, detector: PillDetector, thresholds: tuple[int, ...]) -> list[Image]:
        plane, spans = self.pyramid.low_pass(detector.cell, detector.passes), self.pyramid.level(detector.cell).spans
        masks = list(np.empty((len(thresholds), *plane.shape), np.uint8))
        for threshold, mask in zip(thresholds, masks, strict=True):
            blobs.threshold_and_open(plane, spans, threshold, detector.cue == "below", mask)
        return masks
