import numpy as np
from numpy.typing import NDArray

SUBPIXELS: int

def shifted(padded: NDArray[np.int16], top: int, left: int, out: NDArray[np.int16]) -> None: ...
def misfit(padded: NDArray[np.int16], top: int, left: int, fixed: NDArray[np.int16], lag: int, step: int) -> int: ...
