"""The model of good cloth: a robust z-score for each map's peak, and Mahalanobis distances for the signature."""

from dataclasses import dataclass, fields

import numpy as np

from pickglass.io.npz import Arrays, take
from pickglass.tasks.defects.features import SIGNATURE_LENGTH, SIGNATURE_PARTS, Floats
from pickglass.tasks.defects.filter_bank import maps_of

# Set by trial.
SPREAD_EXPONENT = 0.75  # a peak is divided by its own window's spread to this power
TOP_MAPS = 3  # a defect shows in several maps, and noise usually in one

_PART_STARTS = np.array([part.start for part in SIGNATURE_PARTS])


@dataclass(frozen=True)
class NormalModel:
    """Statistics of the taught windows, in log units. The fields' names are those of the model file's arrays."""

    least_spread: Floats  # [map]. Spreads are clipped, or a flaw that fills the window would normalise itself away
    most_spread: Floats
    centre: Floats  # [map, bright or dark]: the median of the normalised peaks
    scale: Floats  # a range between two of their quantiles
    signature: Floats  # the mean
    whitening: Floats  # block diagonal: the inverse square root of each part's covariance

    def z_scores(self, peaks: Floats, spreads: Floats) -> Floats:
        """[..., map, bright or dark]: how far each normalised peak lies above the taught centre, in `scale`s."""
        spreads = np.minimum(np.maximum(spreads, self.least_spread), self.most_spread)
        return (peaks - SPREAD_EXPONENT * spreads[..., None] - self.centre) / self.scale

    def mahalanobis(self, signature: Floats) -> Floats:
        """The distance from the taught signature in each of SIGNATURE_PARTS. NaN terms count as no difference."""
        difference = signature - self.signature
        difference[np.isnan(difference)] = 0
        whitened = difference @ self.whitening
        return np.sqrt(np.add.reduceat(whitened * whitened, _PART_STARTS, axis=-1))


def open_normal_model(arrays: Arrays, colour: bool) -> NormalModel:
    """From a model file's arrays. Raises ValueError if they are out of range."""
    maps, length = len(maps_of(colour)), SIGNATURE_LENGTH
    shapes = (maps,), (maps,), (maps, 2), (maps, 2), (length,), (length, length)
    parts = [take(arrays, f.name, np.float64, shape) for f, shape in zip(fields(NormalModel), shapes, strict=True)]
    model = NormalModel(*parts)
    if model.scale.min() < 1e-3 or any(abs(part).max() > 1e3 for part in parts):
        raise ValueError("its norms are out of range")
    return model


def window_z_score(z_scores: Floats) -> Floats:
    """One z-score for each window: the mean of its TOP_MAPS highest."""
    flat = z_scores.reshape(*z_scores.shape[:-2], -1)
    return np.sort(flat)[..., -TOP_MAPS:].sum(axis=-1) / TOP_MAPS
