"""Moves a rough outline onto the edge that the picture shows, to a fraction of a pixel.

Probes run along the outline's normals, as in the caliper tool of a vision system. A first pass takes the outermost
sharp step, or where the part's own colour ends. A second projects the colours by Fisher's linear discriminant, so that
the shading of a bevel counts for little, and takes the steepest point. Points are (x, y), with the first pixel's centre
at (0.5, 0.5).
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.vision.colour_outlines import colour_outlines

Image = NDArray[np.uint8]
Points = NDArray[np.complex128]  # x + iy, round a closed outline
Profiles = NDArray[np.float32]  # (probes, samples, channels), from the part outwards

# These were set on the drawn and the simulated parts of benchmarks/accuracy_gauging.py.
MIN_PROBES, MAX_PROBES = 12, 6000
ROUGH_PROBES = 400  # at most, in the first pass
STRONG = (0.4, 0.2, 0.7)  # of a probe's sharpest gradient: in the likeliest reading, and in the others
SAME_EDGE = 1.2  # steps; a reading that reaches no further from the first would be refined to the same edge
CONFIRMED = 2.0  # steps; the same, of a reading by shade and one by colour, which lies further out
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
STRAY = 0.5  # units; a point that is further from its neighbours' median is put there, as by Hampel's filter
MAX_LOST = 0.3  # the share of probes that may have none
MAX_SCATTER = 0.75  # of the edge points about their neighbours, in units


class Edge(NamedTuple):
    """An outline as it was measured."""

    points: Points  # about a `unit` apart; clockwise on the screen round a part, and the other way round a hole
    unit: float  # px: 1, or more for a soft edge
    blur: float  # px, the sigma of the edge's profile
    noise: float  # px, the standard deviation of a point


def find_edges(
    image: Image,
    outline: Points,
    inward: float,
    outward: float,
    step: float,
    is_hole: bool = False,
    seams: bool = False,
) -> list[Edge]:
    """The edge of a part, or of its hole, near an outline that was traced at `step` pixels. Empty: it is not clear.

    It is sought up to `inward` pixels into the part, and `outward` pixels away from it. The first is the likeliest.
    Any others are as the picture could also be read: with a seam as a burr, or a bevel as a shadow. `seams`: the belt
    has some.
    """
    step = max(1.0, step)
    by_shade, blur = _outermost_edges(image, _oriented(outline, is_hole), inward, outward, step)
    traced = (_oriented(own, is_hole) for own in colour_outlines(image, outline, inward, outward, step, is_hole, seams))
    # A contour runs through the outermost pixels, and a bevel that reflects the belt lies beyond those.
    # That of a hole runs through the belt's pixels already.
    first, *others = [own + (0 if is_hole else step) * normals_of(smoothed(own, 1.5)) for own in traced] or by_shade
    others = [own for own in others if _differ(own, first, SAME_EDGE * step)]
    # At a fine step the probes keep a corner better than a mask does, so their reading stands if colour confirms it.
    first = first if seams or step > STAGE or _differ(by_shade[0], first, CONFIRMED * step) else by_shade[0]
    edges = [_refined(image, rough, blur, step) for rough in (first, *others)]
    return [edge for edge in edges if edge] if edges[0] else []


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


def _oriented(outline: Points, is_hole: bool) -> Points:
    return outline[::-1].copy() if (np.vdot(outline, np.roll(outline, -1)).imag < 0) != is_hole else outline


def _differ(one: Points, other: Points, slack: float) -> bool:
    """Whether two rough outlines are of different edges, by how far each reaches in several directions."""
    first, second = ((points[:, None] * _DIRECTIONS).real.max(axis=0) for points in (one, other))
    return bool(np.abs(first - second).max() > slack)


def _refined(image: Image, rough: Points, blur: float, step: float) -> Edge | None:
    """A coarse trace cuts the corners, so it is refined by stages."""
    while (step := step / STAGE) > 1 and (finer := _steepest_edge(image, rough, step, math.inf)):
        rough, blur = finer.points, min(blur, finer.blur)
    return _steepest_edge(image, rough, max(1.0, blur / SHARP), STRAY)


def _outermost_edges(
    image: Image, outline: Points, inward: float, outward: float, step: float
) -> tuple[list[Points], float]:
    """The first pass: points on the edge for each share in STRONG, and its blur in pixels."""
    bases = smoothed(_resampled(outline, step, ROUGH_PROBES), 1.0)
    normals, pitch = normals_of(smoothed(bases, 1.5)), max(PITCH, step / 8)
    offsets = np.arange(-inward, outward + pitch, pitch)
    slopes = _slopes(_profiles(image, bases, normals, offsets))
    strength = np.sqrt(np.einsum("psc,psc->ps", slopes, slopes))
    sharp = strength - cv2.GaussianBlur(strength, (0, 1), SOFT * step / pitch)
    readings = []
    for share in STRONG:
        is_peak = sharp >= share * sharp.max(axis=1, keepdims=True)
        is_peak[:, 1:] &= strength[:, 1:] >= strength[:, :-1]
        at = np.clip(len(offsets) - 1 - is_peak[:, ::-1].argmax(axis=1), 1, len(offsets) - 2)
        readings.append(bases + _median_round(offsets[at] + pitch * _peaks(strength, at)[0]) * normals)
    sigma = median(_peaks(strength, 1 + strength[:, 1:-1].argmax(axis=1))[1])
    return readings, pitch * math.sqrt(max(sigma**2 - DERIVATIVE_SIGMA**2, 0))


def _steepest_edge(image: Image, rough: Points, unit: float, stray: float) -> Edge | None:
    """The second pass. `stray` is as STRAY; in a coarse stage, the tip of a sharp corner would count as one."""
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
    usual = _median_round(offsets, 1)
    points = bases + np.where(np.abs(offsets - usual) > stray * unit, usual, offsets) * normals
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


_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)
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


def _median_round(values: NDArray[np.float64], reach: int = 2) -> NDArray[np.float64]:
    """The median of the neighbours within reach, which drops a probe that met a speck or a seam."""
    around = (np.arange(len(values))[:, None] + np.arange(-reach, reach + 1)) % len(values)
    return np.sort(values[around], axis=1)[:, reach]
