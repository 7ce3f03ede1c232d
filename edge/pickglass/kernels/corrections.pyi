import numpy as np
from numpy.typing import NDArray

MESH_STEP: int
MESH_MARGIN: int
CLIPPED_LEVEL: int

def flat_field(
    rows: NDArray[np.uint8], dark: NDArray[np.uint16], gain: NDArray[np.uint16], out: NDArray[np.uint8]
) -> None: ...
def remap(
    rows: NDArray[np.uint8],
    channels: int,
    across: NDArray[np.int32],
    down: NDArray[np.int32],
    lines: NDArray[np.uint8],
    out: NDArray[np.uint8],
) -> None: ...
