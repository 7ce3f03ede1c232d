import numpy as np
from numpy.typing import NDArray

MAX_ACTIVATION: int
INPUT_GAIN: int
IDLE: int
GROUP: int
BLOCK: int

def run(
    inputs: NDArray[np.int16],
    spans: NDArray[np.int32],
    layers: NDArray[np.int32],
    filters: NDArray[np.int32],
    taps: NDArray[np.int32],
    weights: NDArray[np.int16],
    table: NDArray[np.int16],
    out: NDArray[np.int16],
) -> None: ...
