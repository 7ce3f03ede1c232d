from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Feature(IntEnum):
    BRIGHT_SPOT = 0
    DARK_SPOT = 1
    BRIGHT_RIDGE = 2
    DARK_RIDGE = 3
    RANGE = 4
    LEVEL = 5
    ENERGY = 6
    FINEST_ENERGY = 7
    NEAR_RANGE = 8
    FAR_RANGE = 9
    ABOVE_NEAR = 10
    BELOW_NEAR = 11
    ABOVE_MEDIAN = 12
    BELOW_MEDIAN = 13
    HUE_CHANGE = 14
    RED = 15
    BLUE = 16
    INSIDE = 17
    BRIGHT_LINE = 18
    DARK_LINE = 19
    DISTANCE = 20
    NEAR_DISTANCE = 21
    FAR_DISTANCE = 22
    LINE_DISTANCE = 23
    FINER_DISTANCE = 24
    PLACE = 25
    NEAR_PLACE = 31
    FEATURES = 32

def measure(
    tone: NDArray[np.int16],
    chroma: NDArray[np.int16] | None,
    finer: NDArray[np.int16] | None,
    logs: NDArray[np.int16],
    out: NDArray[np.int16],
) -> None: ...
def pool_distances(finer: NDArray[np.int16] | None, out: NDArray[np.int16]) -> None: ...
