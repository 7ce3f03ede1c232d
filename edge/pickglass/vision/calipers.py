"""The dimensions of an outline: its Feret diameters, and the diameter of a round hole."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.vision.subpixel_edges import SHARP, Edge, Points, median, normals_of, smoothed

# These were set on the drawn parts of benchmarks/accuracy_gauging.py. Lengths along an outline are in its points.
DENOISING_SIGMA = 2.5
DENOISING_REACH = 2.0  # standard deviations of the noise; a point moves no further, so that a thread keeps its height
CORNER_REACH = 3  # each side of a corner, that blur has rounded
FLANKS = ((7, 38), (4, 18), (3, 10))  # from and to, each side of a corner. The first that is straight is used
MIN_TURN, MAX_TURN = math.radians(25), math.radians(150)  # of a corner
CORNER_SLACK = 1.5  # times what blur takes off a sharp corner; one that lacks more is round
STRAIGHT = 0.05  # px, beyond the noise, by which the points of a flank may scatter about its line
NEARLY_LEAST = 1.02  # times the least width
MAX_OUT_OF_ROUND = 0.1  # the scatter of a hole's edge about its circle, over the radius
OUTLIER = 3.0  # median distances from the circle
# An uncertainty is at least the first, in pixels, and grows by so many times the edge's noise and its excess blur.
# These cover the errors on drawn parts, and 19 in 20 of those on bevelled steel.
LEAST_UNCERTAINTY, NOISE_FACTOR, BLUR_FACTOR = 0.25, 6.0, 0.5


class Size(NamedTuple):
    """A dimension, in pixels. The true one lies within the uncertainty of the value, either way."""

    value: float
    uncertainty: float


def size_of(values: Sequence[float], edge: Edge) -> Size:
    """From the value that each reading of an edge gives. The first is that of `edge`, the likeliest."""
    doubt = max(abs(value - values[0]) for value in values)
    softness = max(edge.blur - SHARP, 0.0)
    return Size(values[0], LEAST_UNCERTAINTY + NOISE_FACTOR * edge.noise + BLUR_FACTOR * softness + doubt)


def feret_extents(points: NDArray[np.int32] | NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each side of the convex hull of points (x, y): the extent along that side, and the extent across it."""
    z = cv2.convexHull(points).reshape(-1, 2).astype(np.float64).view(np.complex128)[:, 0]
    sides = np.concatenate([z[1:], z[:1]]) - z
    rotated = z * (sides.conj() / np.maximum(np.abs(sides), 1e-9))[:, None]  # a row for each side, laid level
    return np.ptp(rotated.real, axis=1), np.ptp(rotated.imag, axis=1).round(6)


def length_and_width(edge: Edge) -> tuple[float, float]:
    """In pixels: the width is the least that calipers would find, and the length is at right angles to it.

    A bolt is as narrow over its head at a slight tilt as when it lies level. So of the directions that give nearly the
    least width, the length is taken in the one with the smallest enclosing rectangle.
    """
    points = _with_sharp_corners(edge)
    along, across = feret_extents((points - points[0]).astype(np.complex64).view(np.float32).reshape(-1, 2))
    lengths, widths = np.append(along, across), np.append(across, along)
    areas = np.where(widths <= NEARLY_LEAST * widths.min(), lengths * widths, np.inf)
    return float(lengths[areas.argmin()]), float(widths.min())


def circle_diameter(edge: Edge) -> float | None:
    """In pixels, of the least-squares circle (Kasa, 1976), fitted again without outliers. None: it is not round."""
    points = edge.points - edge.points.mean()
    is_used = np.ones(len(points), np.bool_)
    for _ in range(2):
        used = points[is_used]
        terms = np.column_stack([2 * used.real, 2 * used.imag, np.ones(len(used))])
        x, y, _ = np.linalg.lstsq(terms, np.abs(used) ** 2, rcond=None)[0]
        distances = np.abs(points - complex(x, y))
        radius = float(distances[is_used].mean())
        errors = np.abs(distances - radius)
        is_used = errors <= OUTLIER * median(errors)
    # A straight edge lies on a vast circle.
    if np.sqrt(np.mean(errors**2)) > MAX_OUT_OF_ROUND * radius or not 0 < radius < np.abs(points).max() * 2:
        return None
    # Blur moves the steepest point of a curved edge towards its centre.
    return 2 * radius + edge.blur**2 / radius


def _denoised(edge: Edge) -> Points:
    """Calipers rest on the highest points, so noise would always add to a size.

    Smoothing shrinks a curve, so the smoothed residual is added back: Tukey's twicing. The picture's own blur
    shrinks it too, in proportion to its variance.
    """
    even = smoothed(edge.points, DENOISING_SIGMA)
    shrinkage = smoothed(edge.points - even, DENOISING_SIGMA)
    normals, reach = normals_of(even), DENOISING_REACH * edge.noise
    moves = np.clip(((even + shrinkage - edge.points) * normals.conj()).real, -reach, reach)
    return edge.points + moves * normals + (edge.blur / (DENOISING_SIGMA * edge.unit)) ** 2 * shrinkage


def _with_sharp_corners(edge: Edge) -> Points:
    """The denoised outline. Blur rounds a corner off, so the point where its straight flanks meet stands for it."""
    points, count = edge.points, len(edge.points)
    ahead = np.roll(points, -2 * CORNER_REACH) - points
    turns = np.angle(ahead * np.roll(ahead, 2 * CORNER_REACH).conj())
    around = (np.arange(count)[:, None] + np.arange(-CORNER_REACH, CORNER_REACH + 1)) % count
    at = np.flatnonzero((turns > MIN_TURN / 2) & (turns >= turns[around].max(axis=1)))
    is_kept, corners = np.ones(count, np.bool_), []
    for start, end in FLANKS:
        if len(at):
            tips, is_sharp = _corners(edge, at, np.arange(start, end))
            corners.append(tips[is_sharp])
            is_kept[(at[is_sharp, None] + np.arange(-end, end + 1)) % count] = False
            at = at[~is_sharp]
    return np.concatenate([_denoised(edge)[is_kept], *corners])


def _corners(edge: Edge, at: NDArray[np.intp], steps: NDArray[np.intp]) -> tuple[Points, NDArray[np.bool_]]:
    """Where the flanks, so many steps each side of these places, meet; and whether that is a sharp corner."""
    points = edge.points
    flanks = points[(at[:, None] + np.array([-steps[::-1], steps])[:, None]) % len(points)]  # (2, places, points)
    centres, directions = flanks.mean(axis=2), flanks @ (steps - steps.mean())
    directions /= np.abs(directions) + 1e-9
    scatter = ((flanks - centres[..., None]) * directions.conj()[..., None]).imag.std(axis=2).max(axis=0)
    turn = np.angle(directions[1] * directions[0].conj())
    is_corner = (turn > MIN_TURN) & (turn < MAX_TURN) & (scatter < STRAIGHT + 1.5 * edge.noise)
    reach = ((centres[0] - centres[1]) * directions[1].conj()).imag / np.sin(np.where(is_corner, turn, 1))
    tips = centres[0] + reach * directions[0]
    rounded = points[(at[:, None] + np.arange(-CORNER_REACH, CORNER_REACH + 1)) % len(points)]
    outwards = np.exp(1j * np.angle(directions[0] - directions[1]))
    lack = ((tips[:, None] - rounded) * outwards.conj()[:, None]).real.min(axis=1)
    # A Gaussian blur takes sqrt(2 / pi) of its sigma, times the flanks' slope, off the tip.
    taken = math.sqrt(2 / math.pi) * edge.blur * np.tan(turn / 2)
    return tips, is_corner & (lack < CORNER_SLACK * taken + 2 * edge.noise)
