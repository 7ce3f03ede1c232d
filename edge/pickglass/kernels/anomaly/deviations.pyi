from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Scale(IntEnum):
    PLACED = 4
    Z_UNIT = 32
    MAX_Z = 30
    GAIN_BITS = 8

def turned_places(
    left: int, top: int, step: int, cos: int, sin: int, bits: int, rows: int, columns: int, out: NDArray[np.intp]
) -> None: ...
def deviate(
    means: NDArray[np.int16], gains: NDArray[np.int16], places: NDArray[np.intp], target: int, cells: NDArray[np.int16]
) -> None: ...
