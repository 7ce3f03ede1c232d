import numpy as np
from numpy.typing import NDArray

def threshold_and_open(
    plane: NDArray[np.uint16], spans: NDArray[np.int32], threshold: int, dark: bool, out: NDArray[np.uint8]
) -> None: ...
def count_components(mask: NDArray[np.uint8]) -> tuple[int, int]: ...
