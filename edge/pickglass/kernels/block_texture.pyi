import numpy as np
from numpy.typing import NDArray

def survey(
    rows: NDArray[np.uint8], channels: int, block: int, level: NDArray[np.uint8], rough: NDArray[np.uint8]
) -> None: ...
def first_runs(mask: NDArray[np.uint8]) -> NDArray[np.int32]: ...
