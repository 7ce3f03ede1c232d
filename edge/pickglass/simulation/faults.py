"""Turns a good picture into a bad one, as a lamp, a lens or an empty stage would."""

import math
from typing import Literal, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image

Fault = Literal["lamp-off", "dim", "cap", "glare", "defocus", "motion", "no-cloth", "dirt"]
FAULTS: tuple[Fault, ...] = get_args(Fault)

# At strength 1:
DIM_LIGHT = 0.1  # the share of the light that is left
DEFOCUS_RADIUS = 12.0  # px
MOTION_LENGTH = 40.0  # px
DIRT_SHADE = 0.4  # the share of the light that the speck takes at its centre

_Field = NDArray[np.float32]


def spoil(
    image: Image,
    fault: Fault,
    strength: float = 1.0,
    *,
    seed: int = 0,
    angle: float = 30.0,
    share: float = 1.0,
    noise: float = 2.0,
) -> Image:
    """A copy of the picture with the fault, which is absent at `strength` 0 and gross at 1.

    `angle` is the direction of motion, in degrees clockwise from +x. A `share` below 1 spoils only that much of the
    picture, on the side that `angle` points to. `noise` is the sensor's at mid grey, in grey levels: it is added after
    the fault, so it is as sharp as ever. `seed` changes only the noise, so that a fault stays put from frame to frame.
    """
    scene = image.astype(np.float32).reshape(*image.shape[:2], -1)
    spoilt = _spoilt(scene, fault, strength, angle)
    if share < 1:
        spoilt = scene + (spoilt - scene) * _side(scene, share, angle)
    # Read noise is the same at every level, and shot noise grows with the light.
    spread = noise * np.sqrt(0.25 + np.clip(spoilt, 0, None) * (0.75 / 128))
    sensed = spoilt + spread * np.random.default_rng(seed).standard_normal(spoilt.shape, np.float32)
    return np.clip(sensed + 0.5, 0, 255).astype(np.uint8).reshape(image.shape)


def _spoilt(scene: _Field, fault: Fault, strength: float, angle: float) -> _Field:
    left = max(0.0, 1 - strength)
    match fault:
        case "lamp-off":  # a little of the room's light remains
            return scene * (0.02 + 0.98 * left)
        case "dim":
            return scene * np.float32(DIM_LIGHT**strength)
        case "cap":
            return scene * left + 1
        case "glare":  # a reflection of the lamp adds light, and carries none of the cloth's texture
            return scene + 400 * strength * _spot(scene, (0.54, 0.46), 0.25)
        case "defocus":
            return _filtered(scene, _disc(DEFOCUS_RADIUS * strength))
        case "motion":
            return _filtered(scene, _streak(MOTION_LENGTH * strength, angle))
        case "no-cloth":  # a bare stage, as bright as the cloth, so that brightness alone cannot tell
            stage = np.float32(np.clip(scene.mean(), 60, 200)) * (0.85 + 0.2 * _spot(scene, (0.5, 0.5), 0.6))
            return scene * left + stage * (1 - left)
        case "dirt":  # far out of focus, so a soft shadow
            return scene * (1 - DIRT_SHADE * strength * _spot(scene, (0.42, 0.58), 0.06))


def _spot(scene: _Field, centre: tuple[float, float], spread: float) -> _Field:
    """A Gaussian of height 1. `centre` is in shares of the width and height, `spread` in shares of the shorter."""
    height, width = scene.shape[:2]
    across, down = (
        np.exp(-0.5 * ((np.arange(side) - middle * side) / (spread * min(width, height))) ** 2).astype(np.float32)
        for side, middle in zip((width, height), centre, strict=True)
    )
    return np.outer(down, across)[..., None]


def _side(scene: _Field, share: float, angle: float) -> _Field:
    """1 on that share of the picture and 0 on the rest, with a short ramp between."""
    y, x = np.ogrid[: scene.shape[0], : scene.shape[1]]
    along = x * math.cos(math.radians(angle)) + y * math.sin(math.radians(angle))
    edge = np.quantile(along[::4, ::4], 1 - share)
    ramp = np.asarray(0.5 + (along - edge) / (0.04 * min(scene.shape[:2])), np.float32)
    return np.clip(ramp, 0, 1)[..., None]


def _disc(radius: float) -> _Field:
    reach = math.ceil(radius)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    return np.clip(max(radius, 0.5) + 0.5 - np.hypot(x, y), 0, 1).astype(np.float32)


def _streak(length: float, angle: float) -> _Field:
    reach = math.ceil(length / 2)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    along = np.clip(max(length, 1) / 2 + 0.5 - np.abs(x * cos + y * sin), 0, 1)
    return (along * np.clip(1 - np.abs(y * cos - x * sin), 0, 1)).astype(np.float32)


def _filtered(scene: _Field, kernel: _Field) -> _Field:
    return np.asarray(cv2.filter2D(scene, -1, kernel / kernel.sum()), np.float32).reshape(scene.shape)
