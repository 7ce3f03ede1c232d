"""Feature families from a part's surface. Each is relative to the light, and does not change when the part turns."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.local_patterns import count_patterns, levels_below
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.segmentation import Part
from pickglass.vision.local_binary_patterns import DIHEDRAL, UNIFORM

DARK = 8.0  # grey levels added before a ratio is taken, so that noise on black stays small
OCTAVES = 4
RINGS, SPOKES = 12, 64
_TAILS = (0.002, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.998)
_SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_POLAR = (np.arange(RINGS)[:, None] + 0.7) / RINGS * np.exp(2j * np.pi * np.arange(SPOKES) / SPOKES)


def _root_shares(kinds: Floats) -> Floats:
    return 2 * np.sqrt((kinds + 0.1) / (kinds.sum(axis=2, keepdims=True) + 1)).ravel()


def _image(array: cv2.typing.MatLike) -> Image:
    return np.asarray(array, np.uint8)


def textures(grey: Image, mask: Image) -> tuple[Floats, Floats, Floats]:
    """At four scales: histograms of local patterns, coarse and fine, and percentiles of the detail's contrast."""
    level = cv2.mean(grey, mask)[0] + DARK
    counts, details = np.zeros((OCTAVES, 3, 256), np.int32), []
    for octave in range(OCTAVES):
        count_patterns(grey, mask, max(1, round(level / 28)), counts[octave])
        smaller = _image(cv2.pyrDown(grey))
        blurred = cv2.pyrUp(smaller, dstsize=grey.shape[::-1]) if min(grey.shape) > 1 else grey
        detail = _image(cv2.addWeighted(grey, 2, blurred, -2, 128))
        details.append(levels_below(detail, mask, _TAILS))
        grey, mask = smaller, np.ascontiguousarray(mask[::2, ::2])
    roughness = np.arcsinh((np.array(details).ravel() - 128) * (15 / level)) / 3
    return _root_shares(counts @ UNIFORM), _root_shares(counts[:3] @ DIHEDRAL), roughness


def streaks(grey: Image) -> Floats:
    """At two scales: percentiles of the detail's long thin means along rows and columns, the stronger way first."""
    level, found = cv2.mean(grey)[0] + DARK, []
    for _ in range(2):
        grey = _image(cv2.pyrDown(grey))
        detail, everywhere = cv2.addWeighted(grey, 4, cv2.blur(grey, (9, 9)), -4, 128), np.ones_like(grey)
        ways = [levels_below(_image(cv2.blur(detail, line)), everywhere, _TAILS) for line in ((1, 15), (15, 1))]
        found += sorted(ways, key=lambda levels: levels[1] - levels[-2])
    return np.arcsinh((np.ravel(found) - 128) * (10 / level)) / 3


def colour(part: Part, grey: Image, mask: Image) -> Floats:
    """Percentiles of brightness against the belt's, and of two hues."""
    shades = np.array(levels_below(grey, mask, _SHARES)) + DARK
    brightness = np.log(shades / (part.belt + DARK)) / 3
    hues: Floats = np.zeros((2, len(_SHARES)))
    inside = np.flatnonzero(mask[::3, ::3])
    if len(part.planes) == 3 and len(inside):
        blue, green, red = part.planes[:, ::3, ::3].reshape(3, -1).take(inside, axis=1).astype(np.float64)
        total = blue + green + red + 3 * DARK
        ranks = (_SHARES * len(inside)).astype(int)
        hues = 3 * np.sort([(red - blue) / total, (2 * green - red - blue) / total])[:, ranks]
    return np.concatenate([brightness, np.log(shades / shades[2]) / 3, hues], axis=None)


def relief(part: Part, grey: Image) -> Floats:
    """How slopes and shades lie in rings about the centre: their spectra round each ring, and between rings."""
    moments = cv2.moments(part.body_chain)
    area = max(moments["m00"], 1.0)
    radius = math.sqrt(2 * abs(moments["mu20"] + moments["mu02"]) / area)
    places = _POLAR * radius + complex(moments["m10"], moments["m01"]) / area
    x, y = np.minimum(np.maximum(np.rint([places.real, places.imag]).astype(np.intp), 0), len(grey) - 1)
    at: NDArray[np.intp] = y * len(grey) + x
    smooth = cv2.GaussianBlur(grey, (5, 5), 0)
    # The range in a small disc: the same whichever side the light comes from.
    slopes = cv2.blur(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, _DISC), (3, 3))
    inside = part.body.take(at)
    shade, slope = smooth.take(at) + DARK, slopes.take(at) + 2.0
    weight = inside / max(1, int(np.count_nonzero(inside)))
    rings = inside * np.array(
        [np.sqrt(slope / max(2.0, float(np.vdot(slope, weight)))), shade / max(2.0, float(np.vdot(shade, weight)))]
    )
    spectra = np.fft.rfft(rings)[..., :11] / SPOKES
    twists = spectra[0, 2:, 1:7] * spectra[0, :-2, 1:7].conj()
    twists /= np.sqrt(np.abs(twists) + 1e-4)
    return 4 * np.concatenate([np.abs(spectra[0]), np.abs(spectra[1, :, :5]), twists.real, twists.imag], axis=None)
