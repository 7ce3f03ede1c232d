import numpy as np
from numpy.typing import NDArray

def resample_contour(contour: NDArray[np.int32], points: NDArray[np.float64]) -> float:
    """Fills `points` (n, 2) at even steps along the closed, smoothed contour, and gives its length."""

def count_chords(points: NDArray[np.float64], by_angles: NDArray[np.float64], by_arc: NDArray[np.float64]) -> None:
    """Adds each pair of 96 `points`, whose RMS radius is 1, to two histograms with linear sharing between bins.

    An angle lies between the pair's chord and the tangent at one end of it, and is binned by its sine.
    `by_angles` (8, 5, 5): chord length, angle at the earlier point, angle at the later.
    `by_arc` (96, 8, 5): steps from one point to the other, chord length, angle at the first; both ways round.
    """
