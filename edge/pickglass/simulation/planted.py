"""Synthetic defects planted in real pictures of good cloth or sound parts, to measure what a model can see.

The displaced pattern follows CutPaste (Li et al., 2021).
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image

Kind = Literal["speck", "hole", "line", "stain", "shade", "colour", "displaced", "missing", "chip"]
Plane = NDArray[np.floating]

LINE_WIDTH = 2.0  # px
MAX_BEND = 0.15  # the most that a line or a streak sags, as a share of its length
BLACK, WHITE = 10, 245  # what shows through a hole
MIN_LEVEL = 50  # grey: on darker ground a contrast is a share of this, or it would vanish in the noise
STAIN_REACH = 2  # a stain fades out within this many times its radius
NOISE_KNOTS = 7  # across a defect, between which its ragged outline and its mottling are smooth


class Defect(NamedTuple):
    """What to plant."""

    kind: Kind
    size: int  # px: its length. A stain is half as dark there as in its middle
    contrast: float  # the share by which it changes the brightness; of a hole or a pattern fault, its opacity
    aspect: float = 1.0  # its length over its width. A line is LINE_WIDTH wide, whatever this is
    ragged: float = 0.0  # from 0, a smooth and even shape, to 1, a jagged and mottled one


def plant(image: Image, defect: Defect, centre: tuple[int, int], rng: np.random.Generator) -> None:
    """Draws the defect into the picture at (x, y). Its angle, and whether it is lighter or darker, are random."""
    reach = round(defect.size * (STAIN_REACH / 2 if defect.kind == "stain" else 0.6)) + 2
    x, y = centre
    left, top = max(x - reach, 0), max(y - reach, 0)
    part = image[top : y + reach + 1, left : x + reach + 1]
    dx = np.arange(part.shape[1], dtype=np.float32) + (left - x)
    dy = np.arange(part.shape[0], dtype=np.float32) + (top - y)
    angle = rng.uniform(0, math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    opacity = _opacity(defect, dx * cos + dy[:, None] * sin, dy[:, None] * cos - dx * sin, rng)[..., None]
    pixels = part.reshape(*part.shape[:2], -1).astype(np.float32)
    change = _CHANGES[defect.kind](pixels, image, rng) * np.float32(defect.contrast)
    part[:] = np.clip(np.rint(pixels + opacity * change), 0, 255).reshape(part.shape)


def _opacity(defect: Defect, along: Plane, across: Plane, rng: np.random.Generator) -> Plane:
    """From 0 to 1, given each pixel's distance from the centre along the defect's axis and across it."""
    length = defect.size / 2
    width = LINE_WIDTH / 2 if defect.kind == "line" else max(length / defect.aspect, LINE_WIDTH / 2)
    noise = cv2.resize(rng.standard_normal((NOISE_KNOTS, NOISE_KNOTS, 2), np.float32), along.shape[::-1])
    wobble, mottle = defect.ragged * noise[..., 0], defect.ragged * noise[..., 1]
    sag = rng.uniform(-MAX_BEND, MAX_BEND) * 2 * (length - width)
    across = across - sag * (along / length) ** 2 + wobble * (length / NOISE_KNOTS)
    distance = np.hypot(np.maximum(abs(along) - (length - width), 0), across)  # from the middle line
    if defect.kind == "stain":
        radii = (distance / width) ** 2
        return np.exp2(-radii * (1 + (radii / STAIN_REACH**2) ** 2)) * np.clip(1 + mottle / 2, 0, 1)
    return np.clip(width - distance + 0.5, 0, 1) * np.clip(1 + mottle / 2, 0, 1)


def _grey_of(pixels: Plane) -> float:
    """The brightness at the middle of the defect."""
    y, x = len(pixels) // 2, pixels.shape[1] // 2
    return float(pixels[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].mean())


def _lighter_or_darker(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """Darker on light ground and lighter on dark, where the other way would not show."""
    grey = _grey_of(pixels)
    is_darker = grey > WHITE - MIN_LEVEL or (grey > MIN_LEVEL and rng.random() < 0.5)
    return -pixels if is_darker else np.full_like(pixels, max(grey, MIN_LEVEL))


def _stained(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """Darker, but for dark ground, on which a stain that shows is a pale one."""
    return -pixels if _grey_of(pixels) > MIN_LEVEL else np.full_like(pixels, MIN_LEVEL)


def _holed(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """Black or white, whichever shows, and either on a middle grey."""
    return (BLACK if _grey_of(pixels) > rng.uniform(1.5 * MIN_LEVEL, WHITE - 2 * MIN_LEVEL) else WHITE) - pixels


def _tinted(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """Towards a random hue, at about the same brightness. The picture has colour."""
    hue = np.cos(rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3, dtype=np.float32)
    return hue * np.maximum(pixels[..., 1:2], MIN_LEVEL)


def _displaced(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """Another place of the same picture: of a few, the one that differs most."""
    height, width = pixels.shape[:2]
    corners = rng.integers((len(image) - height + 1, image.shape[1] - width + 1), size=(4, 2))
    changes = [image[y : y + height, x : x + width].reshape(pixels.shape) - pixels for y, x in corners]
    middle = np.s_[height // 4 : height - height // 4, width // 4 : width - width // 4]
    return max(changes, key=lambda change: float(abs(change[middle]).sum()))


def _missing(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """The pattern and the texture are wiped out, and their mean colour is left."""
    return np.array(cv2.mean(pixels)[: pixels.shape[2]], np.float32) - pixels


def _chipped(pixels: Plane, image: Image, rng: np.random.Generator) -> Plane:
    """The ground shows, whose colour is that of the picture's corner."""
    return image[0, 0] - pixels


# Each gives the change to the pixels at a contrast of 1.
_CHANGES: dict[Kind, Callable[[Plane, Image, np.random.Generator], Plane]] = {
    "speck": _lighter_or_darker,
    "hole": _holed,
    "line": _lighter_or_darker,
    "stain": _stained,
    "shade": _lighter_or_darker,
    "colour": _tinted,
    "displaced": _displaced,
    "missing": _missing,
    "chip": _chipped,
}


def kinds_for(colour: bool) -> list[Kind]:
    """The kinds that a model which judges colour, or does not, could see in any picture. A chip needs a part's rim."""
    return [kind for kind in _CHANGES if kind != "chip" and (colour or kind != "colour")]
