import numpy as np
from numpy.typing import NDArray

def differences(window: NDArray[np.uint8], sums: NDArray[np.int32]) -> None: ...
