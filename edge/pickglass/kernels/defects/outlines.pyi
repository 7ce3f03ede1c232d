import numpy as np
from numpy.typing import NDArray

def outline(
    arena: NDArray[np.int16], plane: tuple[int, int, int, int], sign: int
) -> tuple[int, int, int, tuple[int, int, int, int], float]: ...
def thread_run(profile: NDArray[np.int16], sign: int, mean: int) -> tuple[int, int]: ...
