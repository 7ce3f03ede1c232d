import numpy as np
from numpy.typing import NDArray

REFERENCE_AREA: int
COUNT_OFFSET: int
AREA_OFFSET: int
DEPTH_OFFSET: int
FUZZ_OFFSET: int

def log2(number: int) -> int: ...
def from_ramp_sums(
    sums: NDArray[np.int64], ramps: NDArray[np.int16], cells: int, sampled: int
) -> NDArray[np.int32]: ...
def from_components(components: NDArray[np.int64], cells: int) -> NDArray[np.int32]: ...
