"""Scale, tilt and distortion from one picture of a target that lies where the cloth will lie.

The model is a homography followed by radial distortion with two terms (Brown, 1966), fitted by Gauss-Newton. One view
cannot give a focal length, and none is needed: only that one plane is ever measured.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.calibration.profile import MAX_RISE, SUBPIXEL, Profile, ProfileCard
from pickglass.calibration.target import Points
from pickglass.errors import PickglassError
from pickglass.kernels.corrections import MESH_MARGIN, MESH_STEP

# These are choices, checked only on simulated cameras.
LEAST_COVERAGE = 0.4  # of the view; from less, distortion at the edges would be a guess
LEAST_VARIATION = 0.01  # a scale that varies less than this is not worth resampling, which softens the picture
MOST_VARIATION = 0.5  # of the scale; a view with more is refused
ERROR_FLOOR_PX, MOST_ERROR = 0.5, 1 / 1000  # the fit's RMS error may be the first, plus the second times the diagonal
ITERATIONS = 20
WARM_UP = 6  # iterations before any corner is rejected
OUTLIER_MEDIANS = 4  # a corner whose residual exceeds this many medians is rejected
LEAST_INLIERS = 0.95  # with a smaller share, the target is buckled, and every residual counts as error
ZOOMS = np.arange(1.15, 0.6, -0.0005)  # the fields of view to try, widest first
# The L2 penalty of each parameter. Without distortion its centre is undefined, and the second radial term matters only
# beyond the target, so both are held near 0.
RIDGE = (0,) * 8 + (1e-3, 1e-2, 1e-2, 1e-2)

_Parameters = NDArray[np.float64]  # 8 of the homography, 2 radial ones, and the centre of distortion


class LensFit(NamedTuple):
    """The new profile, and how well the target supports it."""

    profile: Profile
    coverage: float  # the share of the view that the target's corners span
    error_px: float  # root mean square, of the corners about the fit
    scale_variation: float  # by how much the scale varied over the view before correction, as a share


def with_lens(profile: Profile, on_target: Points, in_picture: Points) -> LensFit:
    """Fits the model to corners, given in mm on the target and in px in the picture.

    The profile gains the scale, and the meshes that undo the distortion if that is both known and worth undoing.
    """
    card = profile.card
    centre = np.array([card.width - 1, card.height - 1]) / 2
    radius = float(np.hypot(*centre))
    coverage = cv2.contourArea(cv2.convexHull(in_picture.astype(np.float32))) / (card.width * card.height)
    observed = (in_picture - centre) / radius
    plane, mm_per_unit = _similarity_fit(on_target, observed)
    params, error = _gauss_newton(plane, observed)
    if not error * radius <= ERROR_FLOOR_PX + MOST_ERROR * 2 * radius:
        raise PickglassError(
            f"the target's corners lie {error * radius:.1f} px off any lens's pattern",
            "tape the target flat, hold it still, and focus",
        )
    scale_only = profile.with_arrays(across=None, down=None).with_scale(_rounded(mm_per_unit / radius))
    if coverage < LEAST_COVERAGE:
        return LensFit(scale_only, coverage, error * radius, _scale_variation(params, plane))

    # The corrected picture keeps the middle of the view, and the largest field that has no empty edge.
    origin = np.zeros(2)
    for _ in range(ITERATIONS):  # a fixed-point iteration for the point that projects to the centre
        origin -= _project(params, origin[None])[0]
    probes = _grid(np.linspace(-1, 1, 17), np.linspace(-1, 1, 17)) * centre / radius
    fits = (zoom for zoom in ZOOMS if _inside(params, origin + zoom * probes, centre / radius))
    zoom = next(fits, math.nan)
    scale_variation = _scale_variation(params, origin + zoom * probes)
    if scale_variation < LEAST_VARIATION:
        return LensFit(scale_only, coverage, error * radius, scale_variation)

    def source(points: Points) -> Points:
        return _project(params, origin + zoom * (points - centre) / radius) * radius + centre

    if scale_variation <= MOST_VARIATION:
        across, down = _meshes(card, source)
        if np.abs(np.diff(down)).max() <= MAX_RISE * SUBPIXEL:
            corrected = profile.with_arrays(across=across, down=down).with_scale(_rounded(zoom * mm_per_unit / radius))
            return LensFit(corrected, coverage, error * radius, scale_variation)
    raise PickglassError("the view is too distorted to correct", "point the camera straight down, or use a longer lens")


def _similarity_fit(on_target: Points, observed: Points) -> tuple[Points, float]:
    """The target's points after the least-squares similarity transform onto `observed`, and the mm in one unit."""
    sheet, picture = (points @ np.array([1, 1j]) for points in (on_target, observed))
    sheet -= sheet.mean()
    similarity = np.vdot(sheet, picture) / np.vdot(sheet, sheet)
    moved = similarity * sheet + picture.mean()
    return np.column_stack([moved.real, moved.imag]), float(1 / abs(similarity))


def _project(params: _Parameters, plane: Points) -> Points:
    homography = np.eye(3) + np.append(params[:8], 0).reshape(3, 3)
    rays = plane @ homography[:, :2].T + homography[:, 2]
    offset = rays[:, :2] / rays[:, 2:] - params[10:]
    squared = (offset**2).sum(axis=1, keepdims=True)
    return params[10:] + offset * (1 + params[8] * squared + params[9] * squared**2)


def _gauss_newton(plane: Points, observed: Points) -> tuple[_Parameters, float]:
    """The parameters and the RMS residual. The Jacobian is by finite differences, and outliers are rejected."""
    params, inliers = np.zeros(12), np.ones(len(plane), bool)
    ridge = np.diag(RIDGE)
    for step in range(ITERATIONS):
        predicted = _project(params, plane)
        residuals = np.hypot(*(observed - predicted).T)
        if step >= WARM_UP:
            inliers = residuals <= OUTLIER_MEDIANS * np.median(residuals) + 1e-6
        jacobian = np.stack(
            [(_project(params + 1e-7 * unit, plane) - predicted)[inliers].ravel() for unit in np.eye(12)], 1
        )
        wanted = np.concatenate([(observed - predicted)[inliers].ravel(), -ridge @ params])
        params = params + np.linalg.lstsq(np.vstack([jacobian * 1e7, ridge]), wanted, rcond=None)[0]
    return params, math.sqrt(np.mean((residuals[inliers] if inliers.mean() > LEAST_INLIERS else residuals) ** 2))


def _inside(params: _Parameters, plane: Points, half_size: NDArray[np.float64]) -> bool:
    return bool((np.abs(_project(params, plane)) <= half_size).all())


def _scale_variation(params: _Parameters, plane: Points) -> float:
    here = _project(params, plane)
    jacobian = np.stack([_project(params, plane + step) - here for step in 1e-6 * np.eye(2)], axis=2)
    if not np.isfinite(jacobian).all():
        return math.inf
    scales = np.linalg.svd(jacobian, compute_uv=False)
    return float(scales.max() / scales.min() - 1)


def _meshes(card: ProfileCard, source: Callable[[Points], Points]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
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
