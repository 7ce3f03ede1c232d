import numpy as np
from numpy.typing import NDArray

def extremes(
    level: NDArray[np.uint8],
    roughness: NDArray[np.uint8],
    region: NDArray[np.uint8] | None,
    bare: float,
    parts: int,
    radius: int,
    offset: int,
) -> tuple[float, float, float, float]: ...
