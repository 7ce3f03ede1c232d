from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Role(IntEnum):
    CANDIDATE = 1
    WHOLE = 2

def search(
    window: NDArray[np.uint8], roles: NDArray[np.uint8], sums: NDArray[np.int32], repeats: NDArray[np.int32]
) -> None: ...
