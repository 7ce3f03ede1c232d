"""Noise, slopes and shadows on float pictures, for the simulators of pilled cloth."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float32]


def blurred(field: NDArray[np.floating], sigma: float, sigma_y: float | None = None) -> Field:
    """By a Gaussian of `sigma` px."""
    return np.asarray(cv2.GaussianBlur(field, (0, 0), sigma, sigmaY=sigma_y or sigma), np.float32)


def smooth_noise(rng: np.random.Generator, size: tuple[int, int], grain: float, grain_y: float | None = None) -> Field:
    """Smooth noise of unit spread, with blotches of about `grain` px."""
    steps = max(1.0, grain), max(1.0, grain_y or grain)
    coarse = rng.standard_normal((int(size[1] / steps[1]) + 3, int(size[0] / steps[0]) + 3), np.float32)
    coarse = blurred(coarse, grain / steps[0], (grain_y or grain) / steps[1])
    return np.asarray(cv2.resize(coarse / coarse.std(), size, interpolation=cv2.INTER_CUBIC), np.float32)


def slope_towards(heights: Field, towards: tuple[float, float]) -> Field:
    """The rise for each px along the unit vector `towards`."""
    down, across = np.gradient(heights)
    return np.asarray(across * towards[0] + down * towards[1])


def cast_shadow(bumps: Field, towards: tuple[float, float], radius: float, elevation: float = 30.0) -> Field:
    """How far each point is hidden from a lamp so many degrees above the cloth, 0 to 1."""
    hidden = np.zeros_like(bumps)
    for distance in np.linspace(0.3, 2.4, 8) * radius:
        shift = np.array([[1, 0, -distance * towards[0]], [0, 1, -distance * towards[1]]])
        ahead = cv2.warpAffine(bumps, shift, bumps.shape[::-1], flags=cv2.INTER_NEAREST)
        hidden = np.maximum(hidden, ahead - bumps - distance * math.tan(math.radians(elevation)))
    return blurred(np.clip(hidden / (0.25 * radius), 0, 1), 0.25 * radius)
