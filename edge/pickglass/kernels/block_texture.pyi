import numpy as np
from numpy.typing import NDArray

def survey(rows: NDArray[np.uint8], channels: int, block: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]: ...
