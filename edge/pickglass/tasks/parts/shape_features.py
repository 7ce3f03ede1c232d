"""Shape descriptors of a part's contour. All are invariant to translation and rotation, and all but `size` to scale.

They draw on the triangle-area representation (Alajlan and others, 2007), Fourier descriptors, chord distributions
and moment invariants (Hu, 1962). Small constants under roots and in divisors keep noise from being magnified, and plain
factors bring the features to a like range. They are part of each feature's definition: stored models depend on them.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.kernels.parts import outlines
from pickglass.tasks.parts.segmentation import Contour, Segment
from pickglass.tasks.parts.window import Floats
from pickglass.vision.calipers import feret_extents

POINTS = 96  # on a resampled contour
LENGTH_BINS, ANGLE_BINS = 8, 5  # of the chord histograms; the kernel fixes these, and POINTS
_SPANS = np.array([[2], [4], [8], [14], [24]])  # points from a triangle's apex to each of its other corners
_AHEAD, _BEHIND = (np.arange(POINTS) + _SPANS) % POINTS, (np.arange(POINTS) - _SPANS) % POINTS
_SIGNATURE_PAIRS = np.triu_indices(1 + 2 * len(_SPANS), 1)
_QUANTILE_RANKS = np.linspace(1, POINTS - 2, 9).round().astype(int)
# Weights that pool the arc length between two points into six overlapping bins, which are finer for short arcs.
_ROOT_ARCS = np.sqrt(np.arange(1, POINTS // 2 + 1) / (POINTS // 2))
_ARC_BINS = np.maximum(0, 1 - np.abs(5 * _ROOT_ARCS - np.arange(6)[:, None]))
_DIRECTIONS = np.array([f(np.arange(64) * (2 * np.pi / 64)) for f in (np.cos, np.sin)])
_OPPOSITE = np.roll(np.arange(64), 32)  # the index of each direction's opposite
_HARMONIC_GAINS = np.arange(2, 10) ** 1.5  # lift the high harmonics, which a hull's corners give
_MIN_HU1 = 0.15  # just under a disc's first invariant, 1 / (2 pi), which is the least that a shape can have


class NormalisedContour(NamedTuple):
    """POINTS evenly spaced points, centred on their mean, with an RMS radius of 1."""

    points: Floats  # (POINTS, 2)
    spacing: float  # the arc length between neighbours


def normalise(contour: Contour) -> NormalisedContour:
    """Smooths and resamples a contour, and takes out its position and scale."""
    points = np.empty((POINTS, 2))
    length = outlines.resample_contour(contour.reshape(-1, 2), points)
    points -= points.sum(axis=0) / POINTS
    radius = math.sqrt(np.vdot(points, points) / POINTS) + 1e-6
    return NormalisedContour(points / radius, (length + 1e-6) / radius / POINTS)


def shape_signatures(contour: NormalisedContour) -> tuple[Floats, Floats]:
    """The families `bends` and `echoes`: the quantiles and Fourier magnitudes of 11 signatures, and their correlations.

    The signatures are the distance from the centroid, and the triangle area and chord length at each of five spans.
    """
    z = contour.points.view(np.complex128)[:, 0]
    ahead, behind, arc = z[_AHEAD] - z, z[_BEHIND] - z, _SPANS * contour.spacing
    signatures = np.concatenate([[np.abs(z)], (ahead.conj() * behind).imag / arc**2, np.abs(ahead - behind) / arc])
    spectra = np.sqrt(np.abs(np.fft.rfft(signatures)[:, 1:11]) / POINTS + 0.003)
    centred = signatures - signatures.sum(axis=1, keepdims=True) / POINTS
    covariance = centred @ centred.T / POINTS
    deviations = np.sqrt(covariance.diagonal() + 1e-4)  # so that a circle's noise correlates with nothing
    correlations = (covariance / deviations / deviations[:, None])[_SIGNATURE_PAIRS]
    return np.concatenate([np.sort(signatures)[:, _QUANTILE_RANKS], spectra], axis=None), correlations / 2


def chord_histograms(contour: NormalisedContour) -> tuple[Floats, Floats]:
    """The families `chords` and `handedness`: square roots of histograms of length and angle over all chords.

    The first is the same for a mirror image, and the second changes sign.
    """
    by_angles, by_arc = np.zeros((LENGTH_BINS, ANGLE_BINS, ANGLE_BINS)), np.zeros((POINTS, LENGTH_BINS, ANGLE_BINS))
    outlines.count_chords(contour.points, by_angles, by_arc)
    arcs = by_arc.reshape(POINTS, -1) / POINTS**2
    forward = np.sqrt(_ARC_BINS @ arcs[1 : POINTS // 2 + 1] + 1e-5)
    backward = np.sqrt(_ARC_BINS @ arcs[: POINTS // 2 - 1 : -1] + 1e-5)
    symmetric = np.sqrt((by_angles + by_angles.transpose(0, 2, 1)) / POINTS**2 + 1e-5)
    return 8 * np.concatenate([symmetric, (forward + backward) * 0.7], axis=None), 8 * (forward - backward).ravel()


def feret_size(contour: Contour) -> tuple[float, float]:
    """(length, width) in pixels, between centres: the minimum Feret diameter is the width, and the length is across."""
    lengths, widths = feret_extents(contour)
    narrowest = widths.argmin()
    return float(lengths[narrowest]), float(widths[narrowest])


def proportions(part: Segment) -> Floats:
    """Solidity, share without holes, circularity, four Hu invariants, and the hull's support function and widths."""
    hull = cv2.convexHull(part.filled_contour)
    area, hull_area = cv2.contourArea(part.contour) + 1, cv2.contourArea(hull) + 1
    enclosed_pixels = area + len(part.contour) / 2  # by Pick's theorem
    hull_length = cv2.arcLength(hull, True) + 1
    hu1, *others = cv2.HuMoments(cv2.moments(part.contour)).ravel()[:4].tolist()
    hu1 = max(hu1, _MIN_HU1)
    moments = [math.sqrt(abs(value) / hu1**power) for value, power in zip(others, (2, 3, 3), strict=True)]
    ratios = [area / hull_area, cv2.countNonZero(part.mask) / enclosed_pixels, 4 * math.pi * hull_area / hull_length**2]
    support = (hull.reshape(-1, 2).astype(np.float64) @ _DIRECTIONS).max(axis=0)
    widths = support + support[_OPPOSITE] + 1
    spectrum = np.sqrt(np.abs(np.fft.rfft(support)[2:10]) * _HARMONIC_GAINS / widths.sum() + 0.003)
    width_quantiles = np.log(np.sort(widths)[::9] / widths.mean()) / 2
    return np.concatenate([ratios, [math.log(hu1) / 2], moments, spectrum, width_quantiles])


def size(part: Segment) -> Floats:
    """The logarithms of the root of the area, the length and the width, in the frame's pixels."""
    length, width = feret_size(part.contour)
    lengths = np.array([math.sqrt(cv2.countNonZero(part.mask) + 1), max(length, width) + 1, width + 1])
    return np.log(lengths * part.window.step)


def equivalent_disc(part: Segment) -> tuple[complex, float]:
    """The centroid, and the radius of a disc with the same second moment, in the close-up's pixels."""
    moments = cv2.moments(part.filled_contour)
    area = max(moments["m00"], 1.0)
    return complex(moments["m10"], moments["m01"]) / area, math.sqrt(2 * abs(moments["mu20"] + moments["mu02"]) / area)
