"""Where an object lies and how far it is turned, by circular correlation of its polar picture with a taught one.

It is all integer arithmetic, or rounded to it, so every processor finds the same pose.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.uint8]
Polar = NDArray[np.int8]  # [ring, turn]: greys less their ring's mean, halved
Spectra = NDArray[np.complexfloating]

RINGS, TURNS = 16, 256
BITS = 14  # after the point of a sine
COSINES, SINES = (
    np.rint(f(np.arange(TURNS) * 2 * np.pi / TURNS) * (1 << BITS)).astype(np.int32) for f in (np.cos, np.sin)
)
TEMPLATE_ROUNDS = 3


class Pose(NamedTuple):
    """An object's centre in px, and its turn from the taught one in 1 / TURNS of a circle."""

    x: int
    y: int
    turn: int


def foreground(image: NDArray[np.uint8]) -> Grey:
    """1 where the picture differs from its rim, by Otsu's threshold."""
    pixels = image.reshape(*image.shape[:2], -1)
    rim = np.sort(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0, kind="stable")
    ground = rim[len(rim) // 2].tolist()
    planes = (cv2.absdiff(plane, np.full_like(plane, own)) for plane, own in zip(cv2.split(image), ground, strict=True))
    difference = reduce(cv2.max, planes)
    return np.asarray(cv2.threshold(difference, 0, 1, cv2.THRESH_OTSU)[1], np.uint8)


def silhouette(image: NDArray[np.uint8]) -> Grey:
    """1 within the outline of the largest thing in the `foreground`."""
    outlines, _ = cv2.findContours(foreground(image), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros(image.shape[:2], np.uint8)
    if outlines:
        cv2.drawContours(mask, [max(outlines, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return mask


def centre_of(mask: Grey, zoom: int) -> tuple[int, int]:
    """The centroid in a picture `zoom` times larger, or the picture's middle if the mask is empty."""
    moments = cv2.moments(mask if mask.any() else np.ones_like(mask), binaryImage=True)
    area, across, down = (round(moments[name]) for name in ("m00", "m10", "m01"))
    return across * zoom // area, down * zoom // area


def polar_picture(grey: Grey, centre: tuple[int, int], radius: int, zoom: int = 1) -> Polar:
    """`centre` and `radius` are in px of a picture `zoom` times larger. Beyond its edge, the edge is repeated."""
    places = np.empty((RINGS, TURNS, 2), np.int16)
    for axis, offsets in enumerate(_ring_offsets(radius)):
        places[..., axis] = (offsets + (centre[axis] + zoom // 2)) // zoom
    rings = cv2.remap(grey, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return (rings - (rings.sum(axis=1, keepdims=True) // TURNS).astype(np.int16) >> 1).astype(np.int8)


def best_turn(polar: Polar, template: Polar) -> int:
    """The turn of the template that correlates best with the polar picture."""
    return int(turn_scores(polar, template).argmax())


def turn_scores(polar: Polar, template: Polar) -> NDArray[np.float64]:
    """Their correlation at each turn of the template, in whole numbers."""
    spectrum, other = (np.fft.rfft(own.astype(np.float64)).T for own in (polar, template))
    return np.rint(correlations(spectrum, other[:, None], TURNS)[:, 0], dtype=np.float64)


def correlations(spectrum: Spectra, templates: Spectra, turns: int) -> NDArray[np.floating]:
    """[turn, template], from Fourier coefficients: [frequency, ring] of a picture, and [frequency, template, ring]."""
    return np.fft.irfft((templates @ spectrum.conj()[..., None])[..., 0].conj(), turns, axis=0)


def mean_template(polars: Sequence[Polar]) -> Polar:
    """The mean of the polar pictures, each turned to match it (congealing, after Learned-Miller, 2006)."""
    template = polars[0]
    for _ in range(TEMPLATE_ROUNDS):
        upright = [np.roll(polar, -best_turn(polar, template), axis=1) for polar in polars]
        template = np.rint(np.mean(upright, axis=0)).astype(np.int8)
    return template


@lru_cache(maxsize=128)
def _ring_offsets(radius: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    radii = np.arange(1, RINGS + 1)[:, None] * radius
    across, down = (radii * ratios // RINGS + (1 << BITS - 1) >> BITS for ratios in (COSINES, SINES))
    return across.astype(np.int32), down.astype(np.int32)
