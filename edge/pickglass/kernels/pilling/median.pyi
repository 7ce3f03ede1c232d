import numpy as np
from numpy.typing import NDArray

def median(values: NDArray[np.uint8]) -> NDArray[np.uint8]: ...
