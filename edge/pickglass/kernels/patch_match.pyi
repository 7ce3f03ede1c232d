from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Side(IntEnum):
    WINDOW = 16
    STEP = 8
    HASH_CELL = 4

class Key(IntEnum):
    PLACE_BITS = 24
    CONTRAST_BITS = 12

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
def hash_windows(sums: NDArray[np.int16], places: NDArray[np.int64], keys: NDArray[np.int64]) -> None: ...
def look_up(
    index: NDArray[np.int64], keys: NDArray[np.int64], shifts: NDArray[np.int64], out: NDArray[np.int64]
) -> None: ...
def paste(mosaic: NDArray[np.uint8], places: NDArray[np.int64], out: NDArray[np.uint8]) -> None: ...
