"""One object in one picture, with a finding of its own. A station that follows parts along a belt joins these up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.finding import Finding
from pickglass.inspection.coverage import Coverage


class Sighting(NamedTuple):
    """A part, or an object that was not named."""

    outline: NDArray[np.float64]  # (n, 2): x and y, in the picture's pixels
    finding: Finding | None  # None: it was not named
    is_cut: bool  # by the frame's edge
    readings: Coverage  # of what lies against a part, or of an unnamed object itself
