import numpy as np
from numpy.typing import NDArray

def log_ratios(
    bgr: NDArray[np.uint8], logs: NDArray[np.int16], red: NDArray[np.int16], blue: NDArray[np.int16]
) -> tuple[int, int]: ...
