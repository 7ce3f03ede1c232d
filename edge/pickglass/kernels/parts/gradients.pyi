import numpy as np
from numpy.typing import NDArray

def split(planes: NDArray[np.uint8], belt: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    """From blue, green and red: their mean; then 128 plus twice the blue, and red, that the `belt`'s hue would lack."""

def level_rim(planes: NDArray[np.uint8], depth: int) -> None:
    """Evens out any of the outermost `depth` rows and columns whose median differs from that of the next one in.

    A pixel takes its inner neighbour's level, unless it differs from that by twice as much as the medians do.
    """

def measure(planes: NDArray[np.uint8], sharp: bool, out: NDArray[np.uint8]) -> None:
    """The largest difference between a pixel's two neighbours, across or down, in any plane.

    With `sharp`, what the difference gains between the next two pixels out is taken off, so a ramp gives 0.
    """

def raise_excess(
    size: NDArray[np.uint8],
    belt: NDArray[np.uint8],
    least: float,
    unit: int,
    most: int,
    excess: NDArray[np.uint8],
    largest: NDArray[np.uint8],
) -> None:
    """Raises `largest` to `size`, and `excess` to unit * (size / least - 1), up to `most`, where `belt` is 255."""
