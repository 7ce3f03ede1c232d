import numpy as np
from numpy.typing import NDArray

FILTER_BLOCK: int
TAP_BLOCK: int
MAX_ACTIVATION: int

def convolve(
    padded: NDArray[np.int16],
    weights: NDArray[np.int16],
    biases: NDArray[np.int32],
    size: int,
    stride: int,
    dilation: int,
    shift: int,
    out: NDArray[np.int16],
) -> None: ...
def unblock(
    blocks: NDArray[np.int16], table: NDArray[np.int16], spans: NDArray[np.int32], out: NDArray[np.int16]
) -> None: ...
