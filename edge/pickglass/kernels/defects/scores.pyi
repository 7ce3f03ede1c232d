from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Floor(IntEnum):
    PEAK = 32
    MEAN = 8
    DIFFERENCE = 64

class Signature(IntEnum):
    ACROSS = 0
    DOWN = 12
    COLOUR = 24
    TEXTURE = 26
    LENGTH = 47

def describe(
    statistics: NDArray[np.int64],
    differences: NDArray[np.int32],
    shifts: NDArray[np.intp] | None,
    fine_maps: NDArray[np.intp],
    logs: _Floats,
    signature: _Floats,
) -> None: ...
def z_scores(peaks: _Floats, spreads: _Floats, norms: _Floats, exponent: float, out: _Floats) -> None: ...
def top_mean(z_scores: _Floats) -> float: ...
def distances(signature: _Floats, mean: _Floats, whitening: _Floats) -> list[float]: ...
