"""Texture and colour descriptors of a part's surface, each relative to the light.

They draw on local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002), local ternary patterns (Tan and Triggs,
2010), the Laplacian pyramid (Burt and Adelson, 1983) and Fourier spectra in polar coordinates. Plain factors bring the
features to a like range. All the numbers are part of each feature's definition: stored models depend on them.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import count_patterns, levels_below
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.shape_features import equivalent_disc
from pickglass.tasks.parts.window import Floats
from pickglass.vision.local_binary_patterns import DIHEDRAL, UNIFORM

DARK_OFFSET = 8.0  # grey levels added before a ratio is taken, so that noise on black stays small
SLOPE_OFFSET = 2.0  # the same for a gradient
MID_GREY = 128  # the zero of a signed picture that is held in bytes
TERNARY_DIVISOR = 28  # the mean grey level over the threshold of the ternary patterns
OCTAVES = 4
RINGS, SPOKES = 12, 64
_DETAIL_QUANTILES = (0.002, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.998)
_COLOUR_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
STRIP_ROWS, STRIP_FFT = 48, 256  # px across the part's long axis, and the padded length along it
_PITCH_BANDS = np.arange(-1.5, 9)[:, None] / 3  # octaves above one cycle in the part's width
_FREQUENCIES = np.log2(np.arange(1, STRIP_FFT // 2 + 1) / STRIP_FFT)
_POLAR_GRID = (np.arange(RINGS)[:, None] + 0.7) / RINGS * np.exp(2j * np.pi * np.arange(SPOKES) / SPOKES)


def _hellinger(counts: Floats) -> Floats:
    """Square roots of smoothed shares, so that Euclidean distance between histograms is the Hellinger distance."""
    return 2 * np.sqrt((counts + 0.1) / (counts.sum(axis=2, keepdims=True) + 1)).ravel()


def _image(array: cv2.typing.MatLike) -> Image:
    return np.asarray(array, np.uint8)


def texture_pyramid(grey: Image, mask: Image) -> tuple[NDArray[np.int32], Floats]:
    """For each octave: the counts of binary and ternary patterns, and quantiles of the Laplacian (`roughness`)."""
    level = cv2.mean(grey, mask)[0] + DARK_OFFSET
    counts, quantiles = np.zeros((OCTAVES, 3, 256), np.int32), []
    for octave in range(OCTAVES):
        count_patterns(grey, mask, max(1, round(level / TERNARY_DIVISOR)), counts[octave])
        smaller = _image(cv2.pyrDown(grey))
        blurred = cv2.pyrUp(smaller, dstsize=grey.shape[::-1]) if min(grey.shape) > 1 else grey
        laplacian = _image(cv2.addWeighted(grey, 2, blurred, -2, MID_GREY))
        quantiles.append(levels_below(laplacian, mask, _DETAIL_QUANTILES))
        grey, mask = smaller, np.ascontiguousarray(mask[::2, ::2])
    return counts, np.arcsinh((np.array(quantiles).ravel() - MID_GREY) * (15 / level)) / 3


def uniform_patterns(counts: NDArray[np.int32]) -> Floats:
    """The family `patterns`: histograms of the rotation-invariant uniform patterns."""
    return _hellinger(counts @ UNIFORM)


def dihedral_patterns(counts: NDArray[np.int32]) -> Floats:
    """The family `grain`: for three octaves, histograms of patterns pooled only over quarter turns and mirrors."""
    return _hellinger(counts[:3] @ DIHEDRAL)


def streaks(grey: Image) -> Floats:
    """At two octaves, quantiles of the high-pass picture's means along rows and along columns, the stronger first."""
    level, quantiles = cv2.mean(grey)[0] + DARK_OFFSET, []
    for _ in range(2):
        grey = _image(cv2.pyrDown(grey))
        high_pass, everywhere = cv2.addWeighted(grey, 4, cv2.blur(grey, (9, 9)), -4, MID_GREY), np.ones_like(grey)
        means = (_image(cv2.blur(high_pass, line)) for line in ((1, 15), (15, 1)))
        by_direction = [levels_below(mean, everywhere, _DETAIL_QUANTILES) for mean in means]
        quantiles += sorted(by_direction, key=lambda levels: levels[1] - levels[-2])
    return np.arcsinh((np.ravel(quantiles) - MID_GREY) * (10 / level)) / 3


def colour(part: Segment, grey: Image, mask: Image) -> Floats:
    """Quantiles of brightness over the belt's and over the part's own median, and of two opponent chromaticities."""
    levels = np.array(levels_below(grey, mask, _COLOUR_QUANTILES)) + DARK_OFFSET
    brightness = np.log(levels / (sum(part.belt_colour.tolist()) / len(part.planes) + DARK_OFFSET)) / 3
    chroma: Floats = np.zeros((2, len(_COLOUR_QUANTILES)))
    if len(part.planes) == 3 and len(inside := np.flatnonzero(mask[::3, ::3])):
        blue, green, red = part.planes[:, ::3, ::3].reshape(3, -1).take(inside, axis=1).astype(np.float64)
        total = blue + green + red + 3 * DARK_OFFSET
        ranks = (_COLOUR_QUANTILES * len(inside)).astype(int)
        chroma = 3 * np.sort([(red - blue) / total, (2 * green - red - blue) / total])[:, ranks]
    return np.concatenate([brightness, np.log(levels / levels[2]) / 3, chroma], axis=None)


def polar_spectra(part: Segment, grey: Image) -> Floats:
    """The family `relief`: Fourier magnitudes of gradient and brightness round rings about the centroid.

    Cross-spectra between rings add how the rings are turned against each other.
    """
    centre, radius = equivalent_disc(part)
    grid = _POLAR_GRID * radius + centre
    x, y = np.minimum(np.maximum(np.rint([grid.real, grid.imag]).astype(np.intp), 0), len(grey) - 1)
    at: NDArray[np.intp] = y * len(grey) + x
    smooth = cv2.GaussianBlur(grey, (5, 5), 0)
    # The morphological gradient is the same whichever side the light comes from.
    gradient = cv2.blur(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _DISC), (3, 3))
    inside = part.filled.take(at)
    level, slope = smooth.take(at) + DARK_OFFSET, gradient.take(at) + SLOPE_OFFSET
    weight = inside / max(1, int(np.count_nonzero(inside)))
    mean_slope, mean_level = (max(SLOPE_OFFSET, float(np.vdot(values, weight))) for values in (slope, level))
    rings = inside * np.array([np.sqrt(slope / mean_slope), level / mean_level])
    spectra = np.fft.rfft(rings)[..., :11] / SPOKES
    cross = spectra[0, 2:, 1:7] * spectra[0, :-2, 1:7].conj()
    cross /= np.sqrt(np.abs(cross) + 1e-4)
    return 4 * np.concatenate([np.abs(spectra[0]), np.abs(spectra[1, :, :5]), cross.real, cross.imag], axis=None)


def axial_spectrum(part: Segment, grey: Image) -> Floats:
    """The family `thread`: the power spectrum along the principal axis, in bands of cycles to the part's width."""
    moments = cv2.moments(part.filled_contour)
    angle = math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    axes = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    points = part.contour[:, 0] @ axes
    start, (length, breadth) = points.min(axis=0), np.ptp(points, axis=0) + 1
    row_step = max(1.0, breadth / STRIP_ROWS)
    size = int(length) + 1, int(breadth / row_step) + 1
    matrix, flags = np.column_stack([axes * (1, row_step), axes @ start]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cover, strip = (cv2.warpAffine(plane, matrix, size, flags=flags) for plane in (part.mask * 255, grey))
    level = cv2.mean(strip, cover)[0] + DARK_OFFSET
    width = max(2.0, float(np.sort(cover.sum(axis=0))[size[0] // 2]) * row_step / 255)
    along = cover.sum(axis=1)
    shank = along >= along.max() / 2
    rows = strip[shank].astype(np.float32)
    rows -= cv2.blur(rows, (int(1.7 * width) | 1, 1))
    spectra = np.fft.rfft(rows * cover[shank] * (np.hanning(size[0]) / 255), STRIP_FFT)[:, 1:]
    power = (spectra.real**2 + spectra.imag**2).mean(axis=0) / (size[0] * level**2 * len(_FREQUENCIES))
    bands = np.exp(-8 * np.minimum((_FREQUENCIES + math.log2(width) - _PITCH_BANDS) ** 2, 4)) @ power + 1e-6
    return np.append(np.sqrt(bands / bands.sum()), math.log(bands.sum()) / 8)
