from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

def count_patterns(grey: NDArray[np.uint8], mask: NDArray[np.uint8], margin: int, counts: NDArray[np.int32]) -> None:
    """Adds to `counts` (3, 256) the code of each inner pixel where `mask` is not zero.

    A code has a bit per neighbour, clockwise from the top left. Row 0: the neighbour is brighter. Row 1: brighter by
    more than `margin`. Row 2: darker by more than `margin`.
    """

def levels_below(grey: NDArray[np.uint8], mask: NDArray[np.uint8], shares: Iterable[float]) -> list[int]:
    """For each share, the lowest level that so many of the masked pixels do not exceed; 0 if there are none."""
