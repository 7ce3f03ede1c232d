"""Moves a rough outline onto the edge that the picture shows, to a fraction of a pixel.

Probes run along the outline's normals, as in the caliper tool of a vision system. A first pass takes the outermost
sharp step to the belt's colour. A second projects the colours by Fisher's linear discriminant, so that the shading of a
bevel counts for little, and takes the steepest point. Points are (x, y), with the first pixel's centre at (0.5, 0.5).
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
Points = NDArray[np.complex128]  # x + iy, round a closed outline
Profiles = NDArray[np.float32]  # (probes, samples, channels), from the part outwards

# These were set on the drawn and the simulated parts of benchmarks/accuracy_gauging.py.
MIN_PROBES, MAX_PROBES = 12, 6000
ROUGH_PROBES = 400  # at most, in the first pass
STRONG = 0.4  # of a probe's sharpest gradient
SOFT = 2.5  # steps; what a blur of this sigma leaves of a gradient is a shadow's, or shading
STAGE = 1.8  # the ratio of two stages' units
SHARP = 0.9  # px, the blur (sigma) of an edge in focus. For a softer one, the second pass grows in step
PITCH = 0.5  # between the samples of a probe, in such units
REACH, SEARCH = 10, 6  # samples each way: of a probe, and of where its edge may lie
DERIVATIVE_SIGMA = 2.0  # samples
NOISE_FLOOR = 2.0  # grey levels, added to the scatter of the colours in every direction
FAINT = 0.25  # of the median probe's slope; a probe with less has no edge
MIN_RISE = 5  # grey levels, across the median probe
MAX_SHADOW_SHIFT = 0.6  # samples; a steeper slope beside the edge is another edge
MAX_LOST = 0.3  # the share of probes that may have none
MAX_SCATTER = 0.75  # of the edge points about their neighbours, in units
# These three were set on the washers and nuts of the real conveyor's training half.
SATURATION = 0.7  # of the median probe's greatest distance from the belt's colour
COLOUR_NOISE, SHADING = 4.0, 0.3  # how the belt varies: in grey levels, and as a share of its brightness
OTHER_HUE = 12.0  # grey levels, at right angles to the belt's colour


class Edge(NamedTuple):
    """An outline as it was measured."""

    points: Points  # about a `unit` apart; clockwise on the screen round a part, and the other way round a hole
    unit: float  # px: 1, or more for a soft edge
    blur: float  # px, the sigma of the edge's profile
    noise: float  # px, the standard deviation of a point


def find_edge(
    image: Image, outline: Points, inward: float, outward: float, step: float, is_hole: bool = False
) -> Edge | None:
    """The edge of a part, or of its hole, near an outline that was traced at `step` pixels. None: it is not clear.

    It is sought up to `inward` pixels into the part, and `outward` pixels away from it.
    """
    if (np.vdot(outline, np.roll(outline, -1)).imag < 0) != is_hole:
        outline = outline[::-1]
    rough, blur = _outermost_edge(image, outline, inward, outward, step := max(1.0, step))
    # A coarse trace cuts the corners, so it is refined by stages.
    while (step := step / STAGE) > 1 and (finer := _steepest_edge(image, rough, step)):
        rough, blur = finer.points, min(blur, finer.blur)
    return _steepest_edge(image, rough, max(1.0, blur / SHARP))


def smoothed(points: Points, sigma: float) -> Points:
    """Gaussian smoothing round the outline. `sigma` is in points."""
    return _blurred_round(points.view(np.float64).reshape(-1, 2), sigma).view(np.complex128)[:, 0]


def median(values: NDArray[np.floating]) -> float:
    """The upper median of a short row. It takes a tenth of the time of numpy's."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def normals_of(points: Points) -> Points:
    """Unit vectors that point away from the part."""
    padded = np.concatenate([points[-1:], points, points[:1]])
    tangents = padded[2:] - padded[:-2]
    return -1j * tangents / (np.abs(tangents) + 1e-9)


def _outermost_edge(image: Image, outline: Points, inward: float, outward: float, step: float) -> tuple[Points, float]:
    """The first pass: points on the edge, and its blur in pixels."""
    bases = smoothed(_resampled(outline, step, ROUGH_PROBES), 1.0)
    normals, pitch = normals_of(smoothed(bases, 1.5)), max(PITCH, step / 8)
    offsets = np.arange(-inward, outward + pitch, pitch)
    profiles = _profiles(image, bases, normals, offsets)
    slopes = _slopes(profiles)
    strength = np.sqrt(np.einsum("psc,psc->ps", slopes, slopes))
    unlike = _unlikeness(profiles, round(inward / pitch))
    falls = strength if unlike is None else -_slopes(unlike[..., None])[..., 0]
    sharp = falls - cv2.GaussianBlur(falls, (0, 1), SOFT * step / pitch)
    is_peak = sharp >= STRONG * sharp.max(axis=1, keepdims=True)
    is_peak[:, 1:] &= falls[:, 1:] >= falls[:, :-1]
    at = np.clip(len(offsets) - 1 - is_peak[:, ::-1].argmax(axis=1), 1, len(offsets) - 2)
    found = _median_round(offsets[at] + pitch * _peaks(falls, at)[0])
    sigma = median(_peaks(strength, 1 + strength[:, 1:-1].argmax(axis=1))[1])
    return bases + found * normals, pitch * math.sqrt(max(sigma**2 - DERIVATIVE_SIGMA**2, 0))


def _unlikeness(profiles: Profiles, inner: int) -> NDArray[np.float32] | None:
    """The Mahalanobis distance of each sample from the belt's colour. None: the part differs from it only in shade.

    It saturates, so that the part's own highlights make no edges. So many samples of a probe lie within the outline.
    """
    colour = np.sort(profiles[:, -2], axis=0)[len(profiles) // 2]
    hue, inside = colour / (np.linalg.norm(colour) + 1), profiles[:, inner // 2 : inner]
    if median(np.linalg.norm(inside - (inside @ hue)[..., None] * hue, axis=2).max(axis=1)) < OTHER_HUE:
        return None
    scatter = COLOUR_NOISE**2 * np.eye(len(colour)) + SHADING**2 * np.outer(colour, colour)
    whitened = (profiles - colour) @ np.linalg.cholesky(np.linalg.inv(scatter)).astype(np.float32)
    distances = np.sqrt(np.einsum("psc,psc->ps", whitened, whitened))
    return np.asarray(np.minimum(distances, SATURATION * median(distances[:, :inner].max(axis=1))), np.float32)


def _steepest_edge(image: Image, rough: Points, unit: float) -> Edge | None:
    """The second pass."""
    bases = smoothed(_resampled(rough, unit, MAX_PROBES), 1.0)
    normals, pitch = normals_of(smoothed(bases, 1.5)), PITCH * unit
    profiles = _profiles(image, bases, normals, pitch * np.arange(-REACH, REACH + 1))
    levels = np.matmul(profiles, _discriminants(profiles)[..., None])
    slopes = _slopes(levels)[..., 0]
    at = REACH - SEARCH + slopes[:, REACH - SEARCH : REACH + SEARCH + 1].argmax(axis=1)
    shift, sigma, height = _peaks(slopes, at)
    is_found = (height > max(0.0, FAINT * median(height))) & (np.abs(at - REACH) < SEARCH)
    rise = median(levels[:, REACH + SEARCH, 0] - levels[:, REACH - SEARCH, 0])
    if is_found.mean() < 1 - MAX_LOST or rise < MIN_RISE:
        return None
    shift -= _shadow_shifts(levels[..., 0], median(sigma[is_found]), median(height))
    places = np.arange(len(bases))
    offsets = np.interp(places, places[is_found], (pitch * (at - REACH + shift))[is_found], period=len(bases))
    points = bases + offsets * normals
    # The second difference of white noise has six times its variance, and 0.6745 is the median of a unit normal's size.
    bends = ((np.roll(points, 1) + np.roll(points, -1) - 2 * points) * normals.conj()).real
    noise = median(np.abs(bends - median(bends))) / 0.6745 / math.sqrt(6)
    blur = pitch * math.sqrt(max(median(sigma[is_found]) ** 2 - DERIVATIVE_SIGMA**2, 0))
    return Edge(points, unit, blur, noise) if noise < MAX_SCATTER * unit else None


def _shadow_shifts(levels: NDArray[np.float32], sigma: float, height: float) -> NDArray[np.floating]:
    """In samples, how far the steepest points are moved by a shadow, whose slope lies on the belt's side only."""
    slopes = (levels[:, -1] - levels[:, -5]) / 4 * float(_DERIVATIVE[0] @ _TAPS)
    shifts = _blurred_round(slopes[:, None], 3.0)[:, 0] * sigma / (math.sqrt(2 * math.pi) * height)
    return np.where(np.abs(shifts) < MAX_SHADOW_SHIFT, shifts, 0)


def _discriminants(profiles: Profiles) -> NDArray[np.float32]:
    """For each probe, the weights of the channels that rise by 1 from the inside to the outside with least scatter."""
    channels = profiles.shape[2]
    inside, outside = profiles[:, 2 : REACH - 2], profiles[:, REACH + 3 : -2]
    scatter = NOISE_FLOOR**2 * np.eye(channels)
    for side in (inside, outside):
        colours = side.reshape(-1, channels)
        colours = colours - colours.mean(axis=0)
        scatter += colours.T @ colours / len(colours)
    steps = _blurred_round(outside.mean(axis=1) - inside.mean(axis=1), 2.0)
    weights = steps @ np.linalg.inv(scatter)
    return np.asarray(weights / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-9), np.float32)


def _peaks(heights: NDArray[np.float32], at: NDArray[np.intp]) -> tuple[NDArray[np.float64], ...]:
    """Fits a Gaussian to three samples of each row: its offset from `at` and its sigma, in samples, and its height."""
    around = heights[np.arange(len(at))[:, None], at[:, None] + (-1, 0, 1)].astype(np.float64)
    before, middle, after = np.log(np.maximum(around, 1e-3)).T
    curvature = np.maximum(2 * middle - before - after, 1e-3)
    return np.clip((after - before) / (2 * curvature), -1, 1), curvature**-0.5, around[:, 1]


def _profiles(image: Image, bases: Points, normals: Points, offsets: NDArray[np.floating]) -> Profiles:
    places = ((bases - (0.5 + 0.5j))[:, None] + normals[:, None] * offsets).astype(np.complex64)
    grid = places.view(np.float32).reshape(*places.shape, 2)
    sampled = cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(sampled, np.float32).reshape(*places.shape, -1)


_TAPS = np.arange(-6, 7)
_DERIVATIVE = (_TAPS * np.exp(-0.5 * (_TAPS / DERIVATIVE_SIGMA) ** 2)).astype(np.float32)[None]


def _slopes(profiles: Profiles) -> Profiles:
    slopes = cv2.filter2D(profiles, -1, _DERIVATIVE, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(slopes, np.float32).reshape(profiles.shape)


def _resampled(points: Points, spacing: float, most: int) -> Points:
    closed = np.append(points, points[0])
    along = np.append(0, np.cumsum(np.abs(np.diff(closed))))
    count = min(max(round(along[-1] / spacing), MIN_PROBES), most)
    return np.asarray(np.interp(np.arange(count) * (along[-1] / count), along, closed), np.complex128)


def _blurred_round(rows: NDArray[np.floating], sigma: float) -> NDArray[np.floating]:
    reach = min(math.ceil(3 * sigma), len(rows))
    padded = np.concatenate([rows[-reach:], rows, rows[:reach]])
    return np.asarray(cv2.GaussianBlur(padded, (1, 2 * reach + 1), 0, sigmaY=sigma), rows.dtype)[reach:-reach]


def _median_round(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The median of each five neighbours, which drops a probe that met a speck or a seam."""
    return np.sort(values[(np.arange(len(values))[:, None] + np.arange(-2, 3)) % len(values)], axis=1)[:, 2]
