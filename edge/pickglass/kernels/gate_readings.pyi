import numpy as np
from numpy.typing import NDArray

PATCH_SIDE: int

def measure(rows: NDArray[np.uint8], colour: bool, region: NDArray[np.uint8] | None) -> dict[str, float]: ...
