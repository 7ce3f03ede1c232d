"""Scale, tilt and distortion from one picture of a target that lies where the cloth will lie.

The model is a homography followed by Brown's radial distortion with two terms. One view cannot give a focal length,
and none is needed: only that one plane is ever measured.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.calibration.profile import MAX_RISE, SUBPIXEL, Card, Profile
from pickglass.calibration.target import Points
from pickglass.errors import PickglassError
from pickglass.kernels.corrections import MESH_MARGIN, MESH_STEP

LEAST_COVER = 0.4  # of the view; from less, distortion at the edges would be a guess
NEGLIGIBLE = 0.01  # a scale that varies less than this is not worth resampling, which softens the picture
MOST_UNEVEN = 0.5
MOST_ERROR = 1 / 1000  # of the picture's diagonal, beyond half a pixel

_Terms = NDArray[np.float64]  # 8 of the homography, 2 radial ones, and the centre of distortion


class Survey(NamedTuple):
    profile: Profile
    cover: float  # the share of the view that the target's corners span
    error_px: float  # root mean square, of the corners about the fit
    uneven: float  # by how much the scale varied over the view before correction, as a share


def with_lens(profile: Profile, on_sheet: Points, in_picture: Points) -> Survey:
    card = profile.card
    middle = np.array([card.width - 1, card.height - 1]) / 2
    radius = float(np.hypot(*middle))
    cover = cv2.contourArea(cv2.convexHull(in_picture.astype(np.float32))) / (card.width * card.height)
    seen = (in_picture - middle) / radius
    plane, mm_per_unit = _aligned(on_sheet, seen)
    terms, error = _fitted(plane, seen)
    if not error * radius <= 0.5 + MOST_ERROR * 2 * radius:
        raise PickglassError(
            f"the target's corners lie {error * radius:.1f} px off any lens's pattern",
            "tape the target flat, hold it still, and focus",
        )
    plain = profile.with_arrays(across=None, down=None).with_scale(_rounded(mm_per_unit / radius))
    if cover < LEAST_COVER:
        return Survey(plain, cover, error * radius, _unevenness(terms, plane))

    # The corrected picture keeps the middle of the view, and the largest field that has no empty edge.
    origin = np.zeros(2)
    for _ in range(20):
        origin -= _projected(terms, origin[None])[0]
    probes = _grid(np.linspace(-1, 1, 17), np.linspace(-1, 1, 17)) * middle / radius
    fits = (zoom for zoom in np.arange(1.15, 0.6, -0.0005) if _inside(terms, origin + zoom * probes, middle / radius))
    zoom = next(fits, math.nan)
    uneven = _unevenness(terms, origin + zoom * probes)
    if uneven < NEGLIGIBLE:
        return Survey(plain, cover, error * radius, uneven)

    def source(points: Points) -> Points:
        return _projected(terms, origin + zoom * (points - middle) / radius) * radius + middle

    if uneven <= MOST_UNEVEN:
        across, down = _meshes(card, source)
        if np.abs(np.diff(down)).max() <= MAX_RISE * SUBPIXEL:
            straight = profile.with_arrays(across=across, down=down).with_scale(_rounded(zoom * mm_per_unit / radius))
            return Survey(straight, cover, error * radius, uneven)
    raise PickglassError("the view is too distorted to correct", "point the camera straight down, or use a longer lens")


def _aligned(on_sheet: Points, seen: Points) -> tuple[Points, float]:
    """The sheet's points turned, scaled and shifted to lie nearest to where they were seen, and the mm in a unit."""
    sheet, picture = (points @ np.array([1, 1j]) for points in (on_sheet, seen))
    sheet -= sheet.mean()
    turn = np.vdot(sheet, picture) / np.vdot(sheet, sheet)
    moved = turn * sheet + picture.mean()
    return np.column_stack([moved.real, moved.imag]), float(1 / abs(turn))


def _projected(terms: _Terms, plane: Points) -> Points:
    homography = np.eye(3) + np.append(terms[:8], 0).reshape(3, 3)
    rays = plane @ homography[:, :2].T + homography[:, 2]
    offset = rays[:, :2] / rays[:, 2:] - terms[10:]
    squared = (offset**2).sum(axis=1, keepdims=True)
    return terms[10:] + offset * (1 + terms[8] * squared + terms[9] * squared**2)


def _fitted(plane: Points, seen: Points) -> tuple[_Terms, float]:
    """Gauss-Newton, which leaves out the odd misplaced corner. Gives the terms and the error that remains."""
    terms, kept = np.zeros(12), np.ones(len(plane), bool)
    # Without distortion its centre is undefined, and the second term matters only beyond the target: hold both near 0.
    restraint = np.diag([0] * 8 + [1e-3, 1e-2, 1e-2, 1e-2])
    for step in range(20):
        guess = _projected(terms, plane)
        miss = np.hypot(*(seen - guess).T)
        if step > 5:
            kept = miss <= 4 * np.median(miss) + 1e-6
        slopes = np.stack([(_projected(terms + 1e-7 * unit, plane) - guess)[kept].ravel() for unit in np.eye(12)], 1)
        wanted = np.concatenate([(seen - guess)[kept].ravel(), -restraint @ terms])
        terms = terms + np.linalg.lstsq(np.vstack([slopes * 1e7, restraint]), wanted, rcond=None)[0]
    # Many strays are no accident, but a buckled sheet.
    return terms, math.sqrt(np.mean((miss[kept] if kept.mean() > 0.95 else miss) ** 2))


def _inside(terms: _Terms, plane: Points, half_size: NDArray[np.float64]) -> bool:
    return bool((np.abs(_projected(terms, plane)) <= half_size).all())


def _unevenness(terms: _Terms, plane: Points) -> float:
    here = _projected(terms, plane)
    slopes = np.stack([_projected(terms, plane + step) - here for step in 1e-6 * np.eye(2)], axis=2)
    if not np.isfinite(slopes).all():
        return math.inf
    scales = np.linalg.svd(slopes, compute_uv=False)
    return float(scales.max() / scales.min() - 1)


def _meshes(card: Card, source: Callable[[Points], Points]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    y, x = (np.arange(count, dtype=np.float64) * MESH_STEP for count in card.nodes)
    wider = np.arange(-2, len(x) + 2, dtype=np.float64) * MESH_STEP
    lines = source(_grid(wider, y)).reshape(len(y), len(wider), 2)
    across = lines[:, 2:-2, 0]
    down = np.array([np.interp(x, line[:, 0], line[:, 1]) for line in lines])

    def stored(mesh: NDArray[np.float64], side: int) -> NDArray[np.int32]:
        return np.rint(np.clip(mesh, -MESH_MARGIN, side + MESH_MARGIN) * SUBPIXEL).astype(np.int32, order="C")

    return stored(across, card.width), stored(down, card.height)


def _grid(x: NDArray[np.float64], y: NDArray[np.float64]) -> Points:
    return np.stack(np.meshgrid(x, y), axis=2).reshape(-1, 2)


def _rounded(scale: float) -> float:
    return float(f"{scale:.5g}")
