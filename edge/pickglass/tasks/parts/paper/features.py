"""The paper's five feature families, each measured in full. `reduce_to` keeps n columns, patterns or levels."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.tasks.parts.segmentation import CLOSE_UP, Segment
from pickglass.tasks.parts.window import Floats, Window, grey_of

LEVELS = 6
SIDE = 2**LEVELS
COLUMNS = 32  # of PIS, and the pixels in each


def pixels(part: Segment) -> Floats:
    """PIS: the segmented picture, from 0 to 1, as 32 columns of 32 pixels."""
    return _segmented(part).reshape(COLUMNS, CLOSE_UP // COLUMNS, COLUMNS, -1).mean(axis=(1, 3)).T.ravel() / 255


def edge_patterns(part: Segment) -> Floats:
    """EFD: the shares of seven 3x3 patterns among the edge's pixels.

    The edge runs straight through (across, down, or along either diagonal), or turns by 45, by 90 or by more degrees.
    """
    points = part.contour.reshape(-1, 2)
    dx, dy = (np.roll(points, -1, axis=0) - points).T
    heading = np.array([[5, 6, 7], [4, 0, 0], [3, 2, 1]])[dy + 1, dx + 1]  # Freeman's chain code
    turn = np.abs((np.roll(heading, -1) - heading + 4) % 8 - 4)
    return np.bincount(np.where(turn, 3 + np.minimum(turn, 3), heading % 4), minlength=7) / len(points)


def haar(picture: Floats) -> list[tuple[Floats, Floats, Floats]]:
    """The horizontal, vertical and diagonal details of the orthonormal Haar transform, finest level first."""
    details = []
    for _ in range(LEVELS):
        a, b, c, d = picture[::2, ::2], picture[::2, 1::2], picture[1::2, ::2], picture[1::2, 1::2]
        details.append(((a + b - c - d) / 2, (a - b + c - d) / 2, (a - b - c + d) / 2))
        picture = (a + b + c + d) / 2
    return details


def _energies(picture: Floats) -> Floats:
    return np.sqrt([np.square(band).sum() / picture.size for level in haar(picture) for band in level])


def wavelets(part: Segment) -> Floats:
    """DWT: the root energy of each of the three bands, at six levels."""
    return _energies(Window(0, 0, CLOSE_UP / (2 * SIDE), 2 * SIDE, 2 * SIDE).resample(_segmented(part))[0] / 255)


def _sphere() -> NDArray[np.intp]:
    """The close-up's pixel under each of 64 x 64 cells of equal area on a hemisphere, by stereographic projection."""
    height = 1 - (np.arange(SIDE)[:, None] + 0.5) / SIDE
    plane = np.sqrt((1 - height) / (1 + height)) * np.exp(2j * np.pi * (np.arange(SIDE) + 0.5) / SIDE)
    x, y = ((CLOSE_UP / 2 * (1 + axis)).astype(np.intp) for axis in (plane.real, plane.imag))
    return y * CLOSE_UP + x


_SPHERE = _sphere()


def spherical_wavelets(part: Segment) -> Floats:
    """SWT: the same energies for spherical Haar wavelets, which on cells of equal area reduce to the plane's."""
    return _energies(_segmented(part).take(_SPHERE) / 255)


def invariants(part: Segment) -> Floats:
    """INV: Hu's seven moment invariants of the region, each taken to the root of its degree."""
    hu = cv2.HuMoments(cv2.moments(part.mask, binaryImage=True)).ravel()
    return np.sign(hu) * np.abs(hu) ** (1 / np.array([1, 2, 2, 2, 4, 3, 4]))


def _segmented(part: Segment) -> Image:
    return grey_of(part.planes) * part.mask


class PaperFamily(NamedTuple):
    """One of the paper's families."""

    extract: Callable[[Segment], Floats]
    counts: tuple[int, ...]  # the values of n that the search tries
    length: int  # features per column, pattern or level


PAPER_FAMILIES = {
    "PIS": PaperFamily(pixels, (1, 2, 4, 8, 16, COLUMNS), COLUMNS),
    "EFD": PaperFamily(edge_patterns, tuple(range(1, 8)), 1),
    "DWT": PaperFamily(wavelets, tuple(range(1, LEVELS + 1)), 3),
    "SWT": PaperFamily(spherical_wavelets, tuple(range(1, LEVELS + 1)), 3),
    "INV": PaperFamily(invariants, tuple(range(1, 8)), 1),
}


def extract_paper_features(part: Segment, families: Collection[str]) -> dict[str, Floats]:
    """The full feature vector of each of those families."""
    return {family: PAPER_FAMILIES[family].extract(part) for family in families}


def reduce_to(features: Floats, family: str, count: int) -> Floats:
    """Keeps `count` patterns or levels of each row. Columns of pixels are merged, so that they still span the part."""
    if family == "PIS":
        return features.reshape(len(features), count, -1, COLUMNS).mean(axis=2).reshape(len(features), -1)
    return features[:, : count * PAPER_FAMILIES[family].length]
