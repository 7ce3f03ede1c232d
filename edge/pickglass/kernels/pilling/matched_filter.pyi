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
    likely: NDArray[np.int16],
    least: int,
) -> NDArray[np.int16]: ...
def confirm(likely: NDArray[np.int16], certain: int, most: int, matches: NDArray[np.int16]) -> None: ...
