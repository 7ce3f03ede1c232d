import numpy as np
from numpy.typing import NDArray

def strip_sums(grey: NDArray[np.uint8], shifts: NDArray[np.int32], out: NDArray[np.float64]) -> None: ...
