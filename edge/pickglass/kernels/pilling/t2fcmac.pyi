from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAX_HYPERCUBES: int
MAX_MEMBERS: int

def infer(features: NDArray[np.int32], ranges: NDArray[np.int32], networks: NDArray[np.int32]) -> NDArray[np.int32]: ...
def scale(features: NDArray[np.int32], ranges: NDArray[np.int32], inputs: NDArray[np.int32]) -> None: ...
def choquet(grades: NDArray[np.int32], measure: NDArray[np.int32], fused: NDArray[np.int32]) -> None: ...
def grade(
    features: Sequence[Sequence[int]],
    ranges: NDArray[np.int32],
    networks: NDArray[np.int32],
    measure: NDArray[np.int32],
) -> int: ...
def decode(
    parameters: NDArray[np.float64], layout: NDArray[np.int32], monotonic: bool, network: NDArray[np.int32]
) -> None: ...
def mean_squared_errors(
    candidates: NDArray[np.float64],
    layout: NDArray[np.int32],
    monotonic: bool,
    inputs: NDArray[np.int32],
    truth: NDArray[np.int32],
    weights: NDArray[np.int32],
    out: NDArray[np.float64],
) -> None: ...
def assign_leaders(positions: NDArray[np.float64], fitness: NDArray[np.float64], leaders: NDArray[np.intp]) -> None: ...
