"""The family `appearance`: how well a part's relief matches each of some taught parts, at whichever turn fits best.

The matches are the features, which is a dissimilarity representation (Pękalska and Duin, 2005). Relief is the
structure tensor, in which an edge counts alike whichever side the light comes from. All the numbers are part of the
feature's definition, and were chosen by cross-validation on coins.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.npz import Arrays, take
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.shape_features import equivalent_disc
from pickglass.tasks.parts.window import Floats, grey_of
from pickglass.vision import alignment
from pickglass.vision.alignment import RINGS, TURNS

Relief = NDArray[np.int8]  # [frequency, ring and component, real or imaginary]

MAX_GALLERY = 256  # parts
FREQUENCIES, TURNS_TRIED = 24, 72  # round a ring
LIGHT_FREQUENCIES = 3  # the first so many show the lamp more than the part
REACH = 0.93  # of the part's equivalent radius, which keeps clear of a round part's rim
COMPRESSION = 0.35  # the power of the gradient's magnitude, so that a glint does not outweigh a shallow stamp
SMOOTHING = 0.9  # px of the halved close-up
BYTE_SCALE = 24  # brings the tensor to the range of a byte
SHAPE = FREQUENCIES, 2 * RINGS, 2

# Takes the tensor's doubled angle from each ring's own direction, and weighs a ring by the root of its length.
_TO_RADIAL = (np.sqrt(np.arange(1, RINGS + 1))[:, None] * np.exp(-4j * np.pi * np.arange(TURNS) / TURNS)).astype(
    np.complex64
)


def relief_of(part: Segment) -> Relief:
    """The Fourier coefficients of the structure tensor, round rings about the part's centroid."""
    dx, dy = (own.astype(np.float32) for own in cv2.spatialGradient(cv2.GaussianBlur(grey_of(part.planes), (3, 3), 0)))
    xx, yy = dx * dx, dy * dy
    gain = cv2.pow(xx + yy + 1, COMPRESSION / 2 - 1) * part.filled
    centre, radius = equivalent_disc(part)
    rings = []
    for component in ((xx - yy) * gain, 2 * dx * dy * gain):
        smooth = cv2.convertScaleAbs(cv2.GaussianBlur(cv2.pyrDown(component), (5, 5), SMOOTHING), None, BYTE_SCALE, 128)
        at = round(centre.real), round(centre.imag)
        rings.append(alignment.polar_picture(np.asarray(smooth, np.uint8), at, round(REACH * radius), zoom=2))
    tensor = (rings[0] + np.complex64(1j) * rings[1]) * _TO_RADIAL
    spectrum = np.fft.rfft(np.concatenate([tensor.real, tensor.imag]))[:, :FREQUENCIES].T
    spectrum[:LIGHT_FREQUENCIES] = 0
    parts = np.stack([spectrum.real, spectrum.imag], axis=-1)
    return np.rint(parts * (127 / max(float(abs(parts).max()), 1))).astype(np.int8)


@dataclass(frozen=True)
class Gallery:
    """The taught parts that every part is matched with."""

    reliefs: NDArray[np.int8]  # [part, *SHAPE]

    def matches(self, relief: Relief) -> Floats:
        """The highest correlation with each. The best counts as the next best, since it may be the same picture."""
        best = alignment.correlations(_unit_spectra(relief), self._spectra, TURNS_TRIED).max(axis=0)
        return np.minimum(best, np.sort(best)[-2]).astype(np.float64) * (TURNS_TRIED / 2)

    @cached_property
    def _spectra(self) -> NDArray[np.complex64]:
        return np.ascontiguousarray(_unit_spectra(self.reliefs).swapaxes(0, 1))


def load_gallery(arrays: Arrays) -> Gallery:
    """From a model file's arrays. Raises ValueError if it is out of range."""
    reliefs = take(arrays, "gallery", np.int8, (None, *SHAPE))
    if not 2 <= len(reliefs) <= MAX_GALLERY:
        raise ValueError("its gallery is out of range")
    return Gallery(reliefs)


def _unit_spectra(reliefs: NDArray[np.int8]) -> NDArray[np.complex64]:
    parts = reliefs.astype(np.float32)
    parts /= np.sqrt(np.square(parts).sum(axis=(-3, -2, -1), keepdims=True) + 1)
    return parts.view(np.complex64)[..., 0]
