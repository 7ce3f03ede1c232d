from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def taper(grey: NDArray[np.uint8], window: NDArray[np.float32]) -> NDArray[np.float32]: ...
def log_powers(
    terms: NDArray[np.float32], radii: NDArray[np.uint8], bands: NDArray[np.float32], unit: int
) -> tuple[int, ...]: ...
def distances(
    own: Sequence[int],
    unit: int,
    exemplars: NDArray[np.float32],
    squares: NDArray[np.float32],
    shifts: NDArray[np.int32],
) -> NDArray[np.float32]: ...
def mismatch(distances: NDArray[np.float32], floor: float) -> tuple[float, list[float], float]: ...
