import numpy as np
from numpy.typing import NDArray

SIDE: int
PAIRS: int
TYPICAL: int

def respond(
    cells: NDArray[np.int16],
    spans: NDArray[np.int32],
    spacing: int,
    templates: NDArray[np.int16],
    counted: NDArray[np.uint8],
    out: NDArray[np.int16],
) -> None: ...
