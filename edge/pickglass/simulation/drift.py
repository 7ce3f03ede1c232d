"""Ordinary drift: how good cloth of one article differs from roll to roll, and from one day to the next."""

import math

import cv2
import numpy as np

from pickglass.io.pictures import Image

# What a tended line is assumed to stay within. Each is drawn evenly from its range.
SKEW = 3.0  # degrees
TENSION = 0.025  # the share by which the cloth is narrower or wider, and shorter or longer
SOFTNESS = 0.2, 0.6  # px: the deviation of a Gaussian blur, from one that changes nothing
GAIN = 0.7, 1.25  # of the light, as far as the picture does not clip
GRADIENT = 0.12  # the share by which the light at a side of the picture differs from that in its middle
SHADE = 0.04  # the share by which red and blue change against green, with the dye lot or the lamp's age
NOISE = 0.012  # of the brightness: the deviation that a camera's higher gain adds


def drifted(image: Image, rng: np.random.Generator, stretch: float = 1.0, border: int = cv2.BORDER_REFLECT) -> Image:
    """A copy of the same size, of cloth that lies a little differently and is seen on another day.

    `stretch` is down the picture, as a line camera without an encoder stretches a slow web. It is negative for a web
    that runs the other way. `border` says how OpenCV fills what lay outside the picture.
    """
    height, width = image.shape[:2]
    angle = math.radians(rng.uniform(-SKEW, SKEW))
    scales = (1 + rng.uniform(-TENSION, TENSION, (2, 1))) * [[1], [stretch]]
    linear = scales * [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
    middle = np.array([width - 1, height - 1]) / 2
    matrix = np.column_stack([linear, middle - linear @ middle])
    return retaken(cv2.warpAffine(image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=border), rng)


def retaken(image: cv2.typing.MatLike, rng: np.random.Generator, gradient: float = GRADIENT) -> Image:
    """A copy in which nothing has moved, but the focus, the light, the shade and the noise have drifted."""
    scene = np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), rng.uniform(*SOFTNESS)), np.float32)
    if gradient:
        down, across = (np.linspace(-1, 1, side) * rng.uniform(-gradient, gradient) for side in scene.shape[:2])
        light = (1 + down[:, None] + across).astype(np.float32)
        scene *= light[..., None] if scene.ndim == 3 else light
    scene *= np.float32(min(rng.uniform(*GAIN), 255 / max(float(scene.max()), 1)))
    if scene.ndim == 3:
        scene *= (1 + rng.uniform(-SHADE, SHADE, 3) * [1, 0, 1]).astype(np.float32)
    noise = rng.standard_normal(scene.shape[:2], np.float32) * np.float32(rng.uniform(0, NOISE) * scene.mean())
    return np.clip(np.rint(scene + (noise[..., None] if scene.ndim == 3 else noise)), 0, 255).astype(np.uint8)
