import numpy as np
from numpy.typing import NDArray

def space_evenly(chain: NDArray[np.int32], points: NDArray[np.float64]) -> float:
    """Fills `points` (n, 2) at even steps along the closed, smoothed chain of pixels, and gives its length."""

def count_pairs(points: NDArray[np.float64], facing: NDArray[np.float64], along: NDArray[np.float64]) -> None:
    """Adds each pair of 96 `points`, whose RMS radius is 1, to two histograms with linear sharing between bins.

    A slant is the sine of the angle between the outline at one end of the pair's chord, and that chord.
    `facing` (8, 5, 5): chord length, slant at the earlier point, slant at the later.
    `along` (96, 8, 5): steps from one point to the other, chord length, slant at the first; both ways round.
    """
