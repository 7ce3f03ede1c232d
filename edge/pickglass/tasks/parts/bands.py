"""The bands along a surface's four sides. Each is verified alone, since a surface may be partly of another class."""

import numpy as np

from pickglass.tasks.parts.features import extract_features
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.window import Floats

BAND_FAMILIES = ("patterns", "grain", "roughness", "streaks")
DEPTHS = (0.5, 0.25)  # as shares of the surface
BAND_KINDS = np.repeat(np.arange(len(DEPTHS)), 4)  # of each band; a narrower one is named less surely


def band_features(surface: Segment) -> dict[str, Floats]:
    """For each family, a row for each band."""
    rows = []
    for depth in DEPTHS:
        height, width = (max(1, int(depth * side)) for side in surface.mask.shape)
        for place in (np.s_[..., :height, :], np.s_[..., -height:, :], np.s_[..., :width], np.s_[..., -width:]):
            planes, mask = (np.ascontiguousarray(array[place]) for array in (surface.planes, surface.mask))
            rows.append(extract_features(surface._replace(planes=planes, mask=mask, filled=mask), BAND_FAMILIES))
    return {family: np.array([row[family] for row in rows]) for family in BAND_FAMILIES}
