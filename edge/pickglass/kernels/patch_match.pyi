from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Side(IntEnum):
    WINDOW = 16
    STEP = 8

def match(
    picture: NDArray[np.uint8],
    mosaic: NDArray[np.uint8],
    candidates: NDArray[np.int64],
    places: NDArray[np.int64],
    costs: NDArray[np.int32],
    sweeps: int,
) -> None: ...
def vote(
    picture: NDArray[np.uint8],
    mosaic: NDArray[np.uint8],
    tile: int,
    places: NDArray[np.int64],
    costs: NDArray[np.int32],
    out: NDArray[np.int64],
) -> None: ...
