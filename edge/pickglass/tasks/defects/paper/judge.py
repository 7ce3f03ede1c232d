"""The method of "Identification of Textile Defects Based on GLCM and Neural Networks" (2015), section 4.1."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pickglass.finding import Finding, worst
from pickglass.inspection import gate
from pickglass.inspection.coverage import Coverage
from pickglass.inspection.model import Judgement
from pickglass.io.pictures import Image, as_grey
from pickglass.kernels.defects import glcm
from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects.classifier import Network
from pickglass.tasks.defects.features import Floats
from pickglass.vision.boxes import Box, region_of

SIDE = 256  # px
FEATURES = 16  # four properties at four offsets
LIMIT = 0.5


class GlcmSettings(Struct, frozen=True, forbid_unknown_fields=True, tag="paper", tag_field="method"):
    """The paper leaves nothing to set."""


@dataclass(frozen=True)
class GlcmJudge:
    """Classifies the whole picture by its grey-level co-occurrence matrices (Haralick et al., 1973)."""

    network: Network
    labels: Flaws
    checks: frozenset[gate.Check] = gate.ALL_CHECKS

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        """The finding. A defect's one region is the whole frame."""
        score, label = score_and_label(self.network.outputs(features(image), relu=False), self.labels)
        if label == GOOD:
            covered: Coverage = {"area": image.shape[0] * image.shape[1], "hidden": 0.0}
            return Judgement(Finding(verdict="pass", label=label, score=score), None, covered)
        whole = region_of(Box(0, 0, image.shape[1], image.shape[0]), score, label, mm_per_px)  # it cannot say where
        return Judgement(Finding(verdict="fail", label=label, score=score, regions=[whole]))

    def combine(self, findings: Sequence[Finding]) -> Finding:
        """The worst of several views."""
        return worst(findings)

    def draw(self, image: Image, canvas: Image) -> None:
        """Shows the segmentation, which is all that the network sees."""
        bright = cv2.resize(segmented(image), image.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0
        canvas[bright, 1] = canvas[bright, 1] // 2 + 127


def score_and_label(outputs: Floats, labels: Flaws) -> tuple[float, str]:
    """The score, which is one half where the best kind ties with good cloth, and the label."""
    score = round(float(1 + np.tanh(outputs[1:].max() - outputs[0])) / 2, 4)
    return score, labels.names[int(outputs[1:].argmax())] if score > labels.limit else GOOD


def features(image: Image) -> Floats:
    """The network's input: the properties of the binary picture's co-occurrence matrices."""
    return properties(cooccurrences(segmented(image), 2)).ravel()


def segmented(image: Image) -> Image:
    """The picture in grey, median filtered, resized to SIDE and thresholded by Otsu's method."""
    clean = cv2.medianBlur(as_grey(image), 3)
    mode = cv2.INTER_AREA if min(clean.shape) >= SIDE else cv2.INTER_LINEAR_EXACT
    sized = cv2.resize(clean, (SIDE, SIDE), interpolation=mode)
    return np.asarray(cv2.threshold(sized, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)[1], np.uint8)


def cooccurrences(grey: Image, levels: int) -> NDArray[np.int64]:
    """[offset, level, neighbour's level] at 0, 45, 90 and 135 degrees (equation 1), for up to 8 levels."""
    counts = np.zeros((4, levels, levels), np.int64)
    glcm.cooccurrences(np.ascontiguousarray(grey), counts)
    return counts


def properties(counts: NDArray[np.int64]) -> Floats:
    """[contrast, correlation, energy or homogeneity; offset] (equations 2 to 5)."""
    found = np.empty((4, len(counts)))
    glcm.properties(counts, found)
    return found
