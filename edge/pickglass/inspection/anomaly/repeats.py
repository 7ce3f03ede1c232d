"""Compares a picture with the places of the taught pictures that show the same part of the pattern or the object."""

from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.inspection.anomaly.levels import LOGS, Level
from pickglass.io.pictures import Image
from pickglass.kernels.anomaly import cells
from pickglass.vision.registration import References

LEVEL = 1  # references are kept at half the size, which quarters the file
BLACK, TONE_STEP = 128, 4  # a reference's byte is (tone - BLACK) / TONE_STEP


def reference_of(levels: Sequence[Level]) -> Image:
    """The picture as it is matched and kept."""
    return np.asarray(cv2.convertScaleAbs((levels[LEVEL].tone - BLACK) // TONE_STEP), np.uint8)  # no tone is darker


def add_mismatches(levels: Sequence[Level], references: References) -> None:
    """Fills the features from ABOVE_MATCH to MISMATCH, at LEVEL and all coarser ones."""
    predicted = references.predict(reference_of(levels)).astype(np.int16) * TONE_STEP + BLACK
    for level in levels[LEVEL:]:
        cells.compare(np.minimum(level.tone, BLACK + 255 * TONE_STEP), predicted, LOGS, level.features)
        predicted = np.asarray(cv2.pyrDown(predicted), np.int16)
