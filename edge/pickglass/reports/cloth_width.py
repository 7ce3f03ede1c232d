"""The width of the cloth, from its two edges, which different cameras may have seen."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.mqtt.messages import Cloth

PAIRED_MM = 1000.0  # readings of the two edges give a width if they lie this near along the roll. It is a choice
TOLERANCE_MM = 2.0  # a width is under the stated one if it lacks more. It allows for a few pixels at each edge


class MeasuredWidth(NamedTuple):
    """In mm."""

    least: float
    mean: float
    most: float
    least_at_mm: float  # along the roll

    def is_under(self, stated_mm: float) -> bool:
        """Whether the cloth is anywhere narrower than that."""
        return self.least < stated_mm - TOLERANCE_MM


class EdgeReadings:
    """Where one station saw each edge: pairs of a place along the roll and one across it."""

    def __init__(self) -> None:
        self.sides = array("d"), array("d")

    def add(self, cloth: Cloth) -> None:
        """Takes a frame that was judged."""
        for readings, edge in zip(self.sides, cloth.edges_mm, strict=True):
            if edge is not None:
                readings.extend(((cloth.from_mm + cloth.to_mm) / 2, edge))


def measure_width(stations: Iterable[tuple[EdgeReadings, float]]) -> MeasuredWidth | None:
    """From each station's readings and its shift along the roll. None unless both edges were seen at one place."""
    stations = list(stations)
    left, right = (_in_order(stations, side) for side in (0, 1))
    if not (len(left) and len(right)):
        return None
    after = np.searchsorted(left[:, 0], right[:, 0]).clip(max=len(left) - 1)
    before = (after - 1).clip(min=0)
    distance = np.minimum(abs(left[after, 0] - right[:, 0]), abs(left[before, 0] - right[:, 0]))
    # Interpolation takes out the cloth's wandering between two readings.
    along, edge = right[distance <= PAIRED_MM].T
    widths = edge - np.interp(along, left[:, 0], left[:, 1])
    if not len(widths):
        return None
    return MeasuredWidth(*map(float, (widths.min(), widths.mean(), widths.max(), along[widths.argmin()])))


def _in_order(stations: Iterable[tuple[EdgeReadings, float]], side: int) -> NDArray[np.float64]:
    readings = np.concatenate(
        [np.reshape(each.sides[side], (-1, 2)) + np.array([shift, 0]) for each, shift in stations]
    )
    return readings[np.argsort(readings[:, 0], kind="stable")]
