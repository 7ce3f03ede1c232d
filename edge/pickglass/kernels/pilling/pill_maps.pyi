import numpy as np
from numpy.typing import NDArray

PAD: int
RIM: int
TILE: int

def local_contrast(plane: NDArray[np.uint16], spans: NDArray[np.int32]) -> NDArray[np.int16]: ...
def weave_residual(cells: NDArray[np.int16], spans: NDArray[np.int32]) -> NDArray[np.int16]: ...
def body_response(
    shadows: NDArray[np.int16], texture: NDArray[np.int16], spans: NDArray[np.int32]
) -> NDArray[np.int16]: ...
def ramp_sums(
    cells: NDArray[np.int16], spans: NDArray[np.int32], ramps: NDArray[np.int16]
) -> tuple[NDArray[np.int64], int, int]: ...
