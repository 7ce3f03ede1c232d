"""The paper's five feature families, each measured in full. `first` keeps n columns, patterns or levels."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.io.pictures import Image
from pickglass.tasks.parts.close_up import Floats, Window, grey_of
from pickglass.tasks.parts.segmentation import CLOSE_UP, Part

LEVELS = 6
SIDE = 2**LEVELS


def pixels(part: Part) -> Floats:
    """PIS: the segmented picture, from 0 to 1, as 32 columns of 32 pixels."""
    return _segmented(part).reshape(32, CLOSE_UP // 32, 32, -1).mean(axis=(1, 3)).T.ravel() / 255


def edge_patterns(part: Part) -> Floats:
    """EFD: the shares of seven 3x3 patterns among the edge's pixels.

    The edge runs straight through (across, down, or along either diagonal), or turns by 45, by 90 or by more degrees.
    """
    points = part.chain.reshape(-1, 2)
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


def wavelets(part: Part) -> Floats:
    """DWT: the root energy of each of the three bands, at six levels."""
    return _energies(Window(0, 0, CLOSE_UP / (2 * SIDE), 2 * SIDE, 2 * SIDE).cut(_segmented(part))[0] / 255)


def _sphere() -> np.ndarray[tuple[int, ...], np.dtype[np.intp]]:
    """The close-up's pixel under each of 64 x 64 cells of equal area on a hemisphere, by stereographic projection."""
    height = 1 - (np.arange(SIDE)[:, None] + 0.5) / SIDE
    plane = np.sqrt((1 - height) / (1 + height)) * np.exp(2j * np.pi * (np.arange(SIDE) + 0.5) / SIDE)
    x, y = ((CLOSE_UP / 2 * (1 + axis)).astype(np.intp) for axis in (plane.real, plane.imag))
    return y * CLOSE_UP + x


_SPHERE = _sphere()


def spherical_wavelets(part: Part) -> Floats:
    """SWT: the same for spherical Haar wavelets. On nested cells of equal area, they are the plane's sums again."""
    return _energies(_segmented(part).take(_SPHERE) / 255)


def invariants(part: Part) -> Floats:
    """INV: Hu's seven moment invariants of the region, each taken to the root of its degree."""
    hu = cv2.HuMoments(cv2.moments(part.mask, binaryImage=True)).ravel()
    return np.sign(hu) * np.abs(hu) ** (1 / np.array([1, 2, 2, 2, 4, 3, 4]))


def _segmented(part: Part) -> Image:
    return grey_of(part.planes) * part.mask


class PaperFamily(NamedTuple):
    measure: Callable[[Part], Floats]
    counts: tuple[int, ...]  # the values of n that the search tries
    each: int  # features per column, pattern or level


PAPER_FAMILIES = {
    "PIS": PaperFamily(pixels, (1, 2, 4, 8, 16, 32), 32),
    "EFD": PaperFamily(edge_patterns, tuple(range(1, 8)), 1),
    "DWT": PaperFamily(wavelets, tuple(range(1, LEVELS + 1)), 3),
    "SWT": PaperFamily(spherical_wavelets, tuple(range(1, LEVELS + 1)), 3),
    "INV": PaperFamily(invariants, tuple(range(1, 8)), 1),
}


def describe_as_paper(part: Part, families: Collection[str]) -> dict[str, Floats]:
    return {family: PAPER_FAMILIES[family].measure(part) for family in families}


def first(features: Floats, family: str, count: int) -> Floats:
    """From rows of a family's features. Fewer columns of pixels are wider ones, so that they still span the part."""
    if family == "PIS":
        return features.reshape(len(features), count, -1, 32).mean(axis=2).reshape(len(features), -1)
    return features[:, : count * PAPER_FAMILIES[family].each]
