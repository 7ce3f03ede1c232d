import numpy as np
from numpy.typing import NDArray

def resample(image: NDArray[np.uint8], left: int, top: int, step: int, planes: NDArray[np.uint8]) -> None:
    """Fills `planes` (channels, rows, columns) from `image` (height, width, channels), whose edge repeats outward.

    `left`, `top` and `step` are in 256ths of a pixel. At most four rows are read for each row written.
    """
