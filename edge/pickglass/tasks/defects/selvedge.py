"""Tells the cloth's own edge from something that lies on it: only the first has a selvedge beside the background."""

import numpy as np

from pickglass.io.pictures import Image
from pickglass.tasks.defects.segmentation import (
    DIFFERENCE_OFFSET,
    EDGE_ROWS,
    MAX_SELVEDGE,
    SHIFTS,
    STRIP,
    strip_profile,
)

# Set by trial.
MIN_SELVEDGE = 3  # strips in a row; the edge of a sheet makes up to two look odd
CLOTH_STRIPS = 12  # beyond the margin, that the selvedge is compared with
# In log units. AITEX selvedges differ from their cloth by about 0.5, and plain cloth from itself by under 0.1.
MIN_WEAVE_DIFFERENCE = 0.2
MIN_ROUGHNESS_RATIO = 1.5  # to the background: a selvedge is rougher than that, and a sheet's own margin is not


def ends_in_selvedges(image: Image, cloth: Image, cell: int) -> bool:
    """Whether each side that was left out shows a selvedge. `cloth` marks the judged cells of `cell` px."""
    for side, mask in ((image, cloth), (image.swapaxes(0, 1), cloth.T)):
        rows = np.flatnonzero(mask.any(axis=1))
        places = rows[[len(rows) * part // 6 for part in (1, 3, 5)]].tolist()
        for step in (1, -1):
            margins = cell * mask[:, ::step].argmax(axis=1)
            bands = (
                (side[max(cell * row - EDGE_ROWS // 2, 0) :][:EDGE_ROWS, ::step], int(margins[row])) for row in places
            )
            # Beside an edge that runs askew, the steps between rows of windows look like a margin of the next side.
            if np.median(margins[rows]) and not all(_has_selvedge(*band) for band in bands):
                return False
    return True


def _has_selvedge(band: Image, margin: int) -> bool:
    """Whether the left `margin` px end in a stretch that is neither the background before it nor the cloth after."""
    start = max(margin - (MAX_SELVEDGE + 4) * STRIP, 0)
    count = (margin - start) // STRIP
    profile = strip_profile(band[:, start : margin + (CLOTH_STRIPS + 1) * STRIP], len(SHIFTS))
    if not MIN_SELVEDGE < count < profile.shape[1]:
        return False
    roughness = profile[1] + profile[2]
    weave = np.log(profile[1:] + DIFFERENCE_OFFSET)
    weave -= weave.mean(axis=0)  # a sheet's shadow changes the contrast, but not the weave's proportions
    unlike_cloth = abs(weave - np.median(weave[:, count:], axis=1, keepdims=True)).max(axis=0) > MIN_WEAVE_DIFFERENCE
    woven = (unlike_cloth & (roughness > MIN_ROUGHNESS_RATIO * roughness[:2].min() + 1))[:count]
    return bool(np.convolve(woven, np.ones(MIN_SELVEDGE), "valid").max() == MIN_SELVEDGE)
