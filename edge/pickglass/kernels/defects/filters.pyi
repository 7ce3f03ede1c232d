from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Size(IntEnum):
    BLOCK = 32

class Op(IntEnum):
    DETREND = 0
    SUBTRACT_LAGS = 1
    HALVE_MAGNITUDE = 2
    HALVE_X = 3
    HALVE_Y = 4
    SMOOTH = 5
    BANDPASS = 6
    LINE = 7
    EDGE = 8
    EXTREMES = 9
    MEASURE = 10

def run(
    window: NDArray[np.uint8],
    pairs: NDArray[np.int16],
    lags: NDArray[np.int32],
    steps: NDArray[np.int32],
    masks: NDArray[np.int16],
    arena: NDArray[np.int16],
    statistics: NDArray[np.int64],
) -> None: ...
def erase(
    planes: NDArray[np.int32],
    footprints: NDArray[np.int32],
    box: tuple[int, int, int, int],
    arena: NDArray[np.int16],
    peaks: NDArray[np.int64],
) -> None: ...
