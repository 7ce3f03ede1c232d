import numpy as np
from numpy.typing import NDArray

def split_chroma(planes: NDArray[np.uint8], belt: NDArray[np.uint8], out: NDArray[np.uint8]) -> None:
    """Turns blue, green and red into brightness and two chroma channels, which are about 128 on the `belt`'s hue.

    A chroma is 128 plus twice the blue, or red, beyond what that hue has at the same brightness.
    """

def flatten_border(planes: NDArray[np.uint8], depth: int) -> None:
    """Evens out any of the outermost `depth` rows and columns whose median differs from that of the next one in.

    A pixel takes its inner neighbour's level, unless it differs from that by twice as much as the medians do.
    """

def gradient_magnitude(planes: NDArray[np.uint8], sharp: bool, out: NDArray[np.uint8]) -> None:
    """The largest difference between a pixel's two neighbours, across or down, in any plane.

    With `sharp`, what the difference gains between the next two pixels out is taken off, so a ramp gives 0.
    """

def accumulate_response(
    magnitude: NDArray[np.uint8],
    belt: NDArray[np.uint8],
    threshold: float,
    unit: int,
    cap: int,
    response: NDArray[np.uint8],
    largest: NDArray[np.uint8],
) -> None:
    """Adds one channel to the running maxima `largest`, of `magnitude`, and `response`.

    A response is unit * (magnitude / threshold - 1), up to `cap`. It is 0 unless `belt` is 255.
    """
