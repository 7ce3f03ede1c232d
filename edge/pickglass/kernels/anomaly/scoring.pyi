from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Size(IntEnum):
    PATCH = 96
    DIMENSIONS = 24
    TEXTURES = 2
    CODE = 32
    FEATURES = 32
    HIDDEN = 24
    MAX_COMPONENTS = 64
    BLOCK = 4

class Bits(IntEnum):
    BASIS_BITS = 12
    WHITENING_BITS = 14
    DISTANCE_BITS = 4
    HIDDEN_BITS = 12

def patches(
    tone: NDArray[np.int16],
    chroma: NDArray[np.int16] | None,
    height: int,
    width: int,
    chosen: NDArray[np.int64],
    out: NDArray[np.int16],
) -> None: ...
def distances(
    tone: NDArray[np.int16],
    chroma: NDArray[np.int16] | None,
    basis: NDArray[np.int16],
    centres: NDArray[np.int16],
    offsets: NDArray[np.int32],
    whitening: NDArray[np.int16],
    means: NDArray[np.int32],
    logs: NDArray[np.int16],
    texture: int,
    target: int,
    cells: NDArray[np.int16],
) -> None: ...
def logits(
    cells: NDArray[np.int16],
    parents: NDArray[np.int16],
    weights: NDArray[np.int16],
    biases: NDArray[np.int32],
    outputs: NDArray[np.int16],
    out: NDArray[np.int32],
) -> None: ...
