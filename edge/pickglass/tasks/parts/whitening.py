"""Whitens each feature family, and measures distances to the stored training pictures in the whitened space."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.io.npz import Arrays
from pickglass.tasks.parts.appearance import load_gallery
from pickglass.tasks.parts.features import FAMILIES
from pickglass.tasks.parts.prediction import Features, squared_norms, stored_floats
from pickglass.tasks.parts.window import Floats

MAX_COMPONENTS = 64


class Whitening(NamedTuple):
    """PCA of one family, whitened by the covariance within classes. The model file names arrays after these fields."""

    mean: Floats
    axes: Floats  # (features, components), orthonormal
    scales: Floats  # of each component, and last of the residual

    def transform(self, features: Floats) -> Floats:
        """For each row, its scaled components and then the scaled length of what they leave unexplained."""
        points = StackedWhitenings({"": self}).transform({"": features})[0]
        return np.delete(points, np.s_[self.axes.shape[1] : -1], axis=1)


class StackedWhitenings:
    """Several families' whitenings, padded to one size, so that a part takes few calls of NumPy."""

    def __init__(self, whitenings: Mapping[str, Whitening]) -> None:
        self._families, self._axes = list(whitenings), [own.axes for own in whitenings.values()]
        self._mean = np.concatenate([own.mean for own in whitenings.values()])
        self._starts = np.cumsum([0, *map(len, self._axes[:-1])]).tolist()
        self._scales = np.array([_padded(own.scales) for own in whitenings.values()])[:, None]

    def transform(self, features: Features) -> Floats:
        """(families, pictures, MAX_COMPONENTS + 1), with each residual last."""
        centred = np.concatenate([features[family] for family in self._families], axis=1) - self._mean
        points = np.zeros((len(self._axes), len(centred), MAX_COMPONENTS + 1))
        for own, start, axes in zip(points, self._starts, self._axes, strict=True):
            np.matmul(centred[:, start : start + len(axes)], axes, out=own[:, : axes.shape[1]])
        unexplained = np.add.reduceat(centred * centred, self._starts, axis=1).T - squared_norms(points)
        points[..., -1] = np.sqrt(np.maximum(unexplained, 0))
        return points * self._scales


class ExemplarSpace:
    """The exemplars of all families, ready for distances."""

    def __init__(self, whitenings: Mapping[str, Whitening], exemplars: Mapping[str, NDArray[Any]]) -> None:
        self._whitenings = StackedWhitenings(whitenings)
        points = np.array([_padded(exemplars[family]) for family in whitenings], np.float32)
        self._norms, self._doubled = squared_norms(points)[:, None], np.ascontiguousarray(2 * points.swapaxes(1, 2))

    def squared_distances(self, features: Features) -> NDArray[np.float32]:
        """(families, pictures, exemplars)."""
        points = self._whitenings.transform(features).astype(np.float32)
        return np.maximum(self._norms + squared_norms(points)[..., None] - points @ self._doubled, 0, dtype=np.float32)


def _padded(points: NDArray[Any]) -> NDArray[Any]:
    """With zeros before the residual, for the components that a family lacks."""
    return np.insert(points, [-1] * (MAX_COMPONENTS + 1 - points.shape[-1]), 0, axis=-1)


def whitening_arrays(
    whitenings: Mapping[str, Whitening], exemplars: Mapping[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    """Each family's whitening and exemplars, under their stored names."""
    return {
        f"{family}.{name}": array
        for family, whitening in whitenings.items()
        for name, array in (whitening._asdict() | {"exemplars": exemplars[family]}).items()
    }


def load_whitening(arrays: Arrays, family: str, count: int) -> tuple[Whitening, Floats]:
    """One family's whitening, and its so many exemplars. Raises ValueError if they do not fit together."""
    length = FAMILIES[family].length or len(load_gallery(arrays).reliefs)
    axes = stored_floats(arrays, f"{family}.axes", length, None)
    if axes.shape[1] > MAX_COMPONENTS:
        raise ValueError(f"it has too many components of {family}")
    scales = stored_floats(arrays, f"{family}.scales", axes.shape[1] + 1)
    whitening = Whitening(stored_floats(arrays, f"{family}.mean", length), axes, scales)
    return whitening, stored_floats(arrays, f"{family}.exemplars", count, len(scales))
