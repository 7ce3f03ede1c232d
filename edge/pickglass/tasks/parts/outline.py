"""Feature families from a part's outline. None changes when the part moves or turns, and only `size` with its size."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.kernels.parts import outlines
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.segmentation import Chain, Part

POINTS = 96
_SPANS = np.array([[2], [4], [8], [14], [24]])  # points to each side of a bend
_AHEAD, _BEHIND = (np.arange(POINTS) + _SPANS) % POINTS, (np.arange(POINTS) - _SPANS) % POINTS
_PAIRS = np.triu_indices(1 + 2 * len(_SPANS), 1)
_RANKS = np.linspace(1, POINTS - 2, 9).round().astype(int)
# Shares out the steps between two points over six bins, which are finer for near neighbours.
_STEPS = np.sqrt(np.arange(1, POINTS // 2 + 1) / (POINTS // 2))
_ARC_BINS = np.maximum(0, 1 - np.abs(5 * _STEPS - np.arange(6)[:, None]))
_BEARINGS = np.array([f(np.arange(64) * (2 * np.pi / 64)) for f in (np.cos, np.sin)])
_OPPOSITE = np.roll(np.arange(64), 32)  # of each bearing
_HARMONICS = np.arange(2, 10) ** 1.5  # so that a hull's corners count as much as its length


class Trace(NamedTuple):
    points: Floats  # (POINTS, 2), about their mean, with an RMS radius of 1
    step: float  # between neighbours, in that unit


def trace(chain: Chain) -> Trace:
    points = np.empty((POINTS, 2))
    length = outlines.space_evenly(chain.reshape(-1, 2), points)
    points -= points.sum(axis=0) / POINTS
    radius = math.sqrt(np.vdot(points, points) / POINTS) + 1e-6
    return Trace(points / radius, (length + 1e-6) / radius / POINTS)


def bends(outline: Trace) -> tuple[Floats, Floats]:
    """Of the radius, and of triangles and chords at five spans along the outline: percentiles and spectra, and
    how each goes with every other."""
    z = outline.points.view(np.complex128)[:, 0]
    ahead, behind, arc = z[_AHEAD] - z, z[_BEHIND] - z, _SPANS * outline.step
    signals = np.concatenate([[np.abs(z)], (ahead.conj() * behind).imag / arc**2, np.abs(ahead - behind) / arc])
    spectra = np.sqrt(np.abs(np.fft.rfft(signals)[:, 1:11]) / POINTS + 0.003)
    centred = signals - signals.sum(axis=1, keepdims=True) / POINTS
    covariance = centred @ centred.T / POINTS
    deviations = np.sqrt(covariance.diagonal() + 1e-4)  # so that a circle's noise correlates with nothing
    echoes = (covariance / deviations / deviations[:, None])[_PAIRS]
    return np.concatenate([np.sort(signals)[:, _RANKS], spectra], axis=None), echoes / 2


def chords(outline: Trace) -> tuple[Floats, Floats]:
    """Histograms over all pairs of points: what a mirror keeps, and what it reverses."""
    facing, along = np.zeros((8, 5, 5)), np.zeros((POINTS, 8, 5))
    outlines.count_pairs(outline.points, facing, along)
    steps = along.reshape(POINTS, -1) / POINTS**2
    forward = np.sqrt(_ARC_BINS @ steps[1 : POINTS // 2 + 1] + 1e-5)
    backward = np.sqrt(_ARC_BINS @ steps[: POINTS // 2 - 1 : -1] + 1e-5)
    either_way = np.sqrt((facing + facing.transpose(0, 2, 1)) / POINTS**2 + 1e-5)
    return 8 * np.concatenate([either_way, (forward + backward) * 0.7], axis=None), 8 * (forward - backward).ravel()


def extent(chain: Chain) -> tuple[float, float]:
    """(length, width) between outer pixel centres: the least width that calipers find, and the length across it."""
    hull = cv2.convexHull(chain).reshape(-1, 2).astype(np.float64)
    z = hull.view(np.complex128)[:, 0]
    sides = np.concatenate([z[1:], z[:1]]) - z
    turned = z * (sides.conj() / np.maximum(np.abs(sides), 1e-9))[:, None]
    widths = (turned.imag.max(axis=1) - turned.imag.min(axis=1)).round(6)
    narrowest = widths.argmin()
    along = turned.real[narrowest]
    return float(along.max() - along.min()), float(widths[narrowest])


def proportions(part: Part) -> Floats:
    """Solidity, holes, roundness, moment invariants and the spectrum of the convex hull."""
    hull = cv2.convexHull(part.body_chain)
    area, hull_area = cv2.contourArea(part.chain) + 1, cv2.contourArea(hull) + 1
    filled = cv2.countNonZero(part.mask)
    whole = area + len(part.chain) / 2  # Pick's theorem: the pixels in and on the outline
    hull_length = cv2.arcLength(hull, True) + 1
    spread, *others = cv2.HuMoments(cv2.moments(part.chain)).ravel()[:4].tolist()
    spread = max(spread, 0.15)
    moments = [math.sqrt(abs(value) / spread**power) for value, power in zip(others, (2, 3, 3), strict=True)]
    ratios = [area / hull_area, filled / whole, 4 * math.pi * hull_area / hull_length**2]
    corners = hull.reshape(-1, 2).astype(np.float64) @ _BEARINGS
    reach = corners.max(axis=0)
    widths = reach + reach[_OPPOSITE] + 1
    spectrum = np.sqrt(np.abs(np.fft.rfft(reach)[2:10]) * _HARMONICS / widths.sum() + 0.003)
    profile = np.log(np.sort(widths)[::9] / widths.mean()) / 2
    return np.concatenate([ratios, [math.log(spread) / 2], moments, spectrum, profile])


def size(part: Part) -> Floats:
    """Logarithms of three lengths, in the frame's pixels."""
    length, width = extent(part.chain)
    lengths = np.array([math.sqrt(cv2.countNonZero(part.mask) + 1), max(length, width) + 1, width + 1])
    return np.log(lengths * part.window.step)
