import numpy as np
from numpy.typing import NDArray

def halve(rows: NDArray[np.uint8], channels: int, out: NDArray[np.uint8]) -> None: ...
