from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Feature(IntEnum):
    BRIGHT_RIDGE = 0
    DARK_RIDGE = 1
    RANGE = 2
    LEVEL = 3
    BRIGHT_SPOT = 4
    DARK_SPOT = 5
    ENERGY = 6
    FINEST_ENERGY = 7
    NEAR_RANGE = 8
    ABOVE_NEAR = 9
    BELOW_NEAR = 10
    ABOVE_MEDIAN = 11
    BELOW_MEDIAN = 12
    HUE_CHANGE = 13
    RED = 14
    BLUE = 15
    INSIDE = 16
    BRIGHT_LINE = 17
    DARK_LINE = 18
    DISTANCE = 19
    NEAR_DISTANCE = 20
    FAR_DISTANCE = 21
    LINE_DISTANCE = 22
    FINER_DISTANCE = 23
    ABOVE_MATCH = 24
    BELOW_MATCH = 25
    MISMATCH = 26
    PLACE = 27
    NEAR_PLACE = 31
    FEATURES = 32

def measure(
    tone: NDArray[np.int16],
    chroma: NDArray[np.int16] | None,
    finer: NDArray[np.int16] | None,
    logs: NDArray[np.int16],
    out: NDArray[np.int16],
) -> None: ...
def compare(
    tone: NDArray[np.int16], predicted: NDArray[np.int16], logs: NDArray[np.int16], out: NDArray[np.int16]
) -> None: ...
def pool_distances(finer: NDArray[np.int16] | None, out: NDArray[np.int16]) -> None: ...
