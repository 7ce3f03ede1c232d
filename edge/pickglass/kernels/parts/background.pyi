import numpy as np
from numpy.typing import NDArray

def fit_quadratic(
    planes: NDArray[np.uint8], mask: NDArray[np.uint8], colour: NDArray[np.uint8], terms: NDArray[np.float32]
) -> float:
    """Fits `terms` (6, channels), of 1, x, y, x*x, x*y and y*y, to `planes` (1 or 3, height, width).

    It starts from pixels in `mask` that are near `colour`, drops outliers in rounds, and gives the median residual.
    """

def difference(planes: NDArray[np.uint8], terms: NDArray[np.float32], shadow: float, out: NDArray[np.uint8]) -> None:
    """Each pixel's distance in grey and colour from that surface, which a shadow may dim by the share `shadow`."""

def surface(terms: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Fills `out` (channels, height, width) with that surface."""

def mix(planes: NDArray[np.uint8], weights: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """The sum of the planes, each times its weight."""

def deviations(
    planes: NDArray[np.uint8], belt: NDArray[np.float32], dark: float, offset: float, out: NDArray[np.uint8]
) -> None:
    """Lighter and darker than `belt`, and in colour more and less blue and red, in 256ths of its level plus `offset`.

    `dark` is added to both before a ratio is taken.
    """
