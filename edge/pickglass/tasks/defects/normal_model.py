"""The model of good cloth: a robust z-score for each map's peak, and Mahalanobis distances for the signature."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from pickglass.io.npz import Arrays, take
from pickglass.kernels.defects import scores
from pickglass.tasks.defects.features import SIGNATURE_LENGTH, Floats
from pickglass.tasks.defects.filter_bank import maps_of

SPREAD_EXPONENT = 0.75  # a peak is divided by its own window's spread to this power; set by trial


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
        out, maps = np.empty(peaks.shape), len(self.centre)
        scores.z_scores(
            peaks.reshape(-1, maps, 2),
            spreads.reshape(-1, maps),
            self._norms,
            SPREAD_EXPONENT,
            out.reshape(-1, maps, 2),
        )
        return out

    def distances(self, signature: Floats) -> list[float]:
        """A window's Mahalanobis distance from the taught signature, by part. NaN terms count as no difference."""
        return scores.distances(signature, *self._whitening)

    def mahalanobis(self, signatures: Floats) -> Floats:
        """[window, part]: the `distances` of many."""
        return np.array([self.distances(signature) for signature in np.ascontiguousarray(signatures)])

    @cached_property
    def _norms(self) -> Floats:
        return np.ascontiguousarray(np.column_stack([self.least_spread, self.most_spread, self.centre, self.scale]))

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        return np.ascontiguousarray(self.signature), np.ascontiguousarray(self.whitening)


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
    """One z-score for each of many windows: the mean of its few highest."""
    return np.array([scores.top_mean(window) for window in z_scores])
