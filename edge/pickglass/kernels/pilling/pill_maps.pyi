import numpy as np
from numpy.typing import NDArray

PAD: int
RIM: int
TILE: int

def tile_means(
    plane: NDArray[np.uint16], spans: NDArray[np.int32], means: NDArray[np.uint16], weights: NDArray[np.uint16]
) -> None: ...
def local_contrast(
    plane: NDArray[np.uint16],
    means: NDArray[np.uint16],
    weights: NDArray[np.uint16],
    spans: NDArray[np.int32],
    out: NDArray[np.int16],
) -> None: ...
def weave_residual(cells: NDArray[np.int16], spans: NDArray[np.int32], out: NDArray[np.int16]) -> None: ...
def body_response(
    shadows: NDArray[np.int16], texture: NDArray[np.int16], spans: NDArray[np.int32], out: NDArray[np.int16]
) -> None: ...
def ramp_sums(
    cells: NDArray[np.int16], spans: NDArray[np.int32], ramps: NDArray[np.int16], sums: NDArray[np.int64]
) -> tuple[int, int]: ...
