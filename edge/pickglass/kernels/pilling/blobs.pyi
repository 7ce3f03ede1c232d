import numpy as np
from numpy.typing import NDArray

def opened(
    plane: NDArray[np.uint16], spans: NDArray[np.int32], level: int, dark: bool, out: NDArray[np.uint8]
) -> None: ...
def count(mask: NDArray[np.uint8]) -> tuple[int, int]: ...
