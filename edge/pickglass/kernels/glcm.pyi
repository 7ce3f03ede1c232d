import numpy as np
from numpy.typing import NDArray

def cooccurrences(grey: NDArray[np.uint8], counts: NDArray[np.int64]) -> None: ...
