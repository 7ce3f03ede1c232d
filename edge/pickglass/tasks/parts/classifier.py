"""The default classifier: kernel ridge regression on one-hot targets, with novelty detection.

This is a least-squares SVM (Suykens and Vandewalle, 1999) without its bias term, so far from every training picture
all class scores fall to zero. The kernel is a weighted sum of one RBF kernel for each whitened feature family.
fit/classifier.py fits it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.parts.appearance import Gallery, load_gallery
from pickglass.tasks.parts.features import FAMILIES, extract_features
from pickglass.tasks.parts.prediction import (
    MIN_CONFIDENCE,
    Features,
    Prediction,
    confidence_at,
    stored_floats,
)
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.whitening import ExemplarSpace, Whitening, load_whitening, whitening_arrays
from pickglass.tasks.parts.window import Floats

MAX_EXEMPLARS = 1000
RUNNER_UP_ALLOWANCE = 0.35  # set by trial; the second class's score counts against the first only above this
MAX_SQUARED_DISTANCE = 12  # caps the kernel's argument, since products of tinier values are subnormal and slow
NO_EXEMPLAR = 1e6  # the squared distance to a class that has none
LOG_OFFSET = 1e-3  # keeps the logarithm of a distance finite


class Hyperparameters(Struct, frozen=True, forbid_unknown_fields=True, tag="default"):
    """The kernel and the two rejection thresholds, as the model file stores them."""

    weights: dict[str, Annotated[float, Meta(ge=0, le=1)]]  # a family of weight 0 serves only to detect novelty
    gamma: Annotated[float, Meta(gt=0, le=2)]
    min_score: Annotated[float, Meta(ge=0.01, le=0.99)] = field(name="least_belief")
    max_novelty: Annotated[float, Meta(ge=1, le=1e3)] = field(name="most_strangeness")
    # By name: a lower `min_score`, for a class that varies more than the others.
    lower_scores: dict[str, Annotated[float, Meta(ge=0.01, le=0.99)]] = {}


class ClassScores(NamedTuple):
    """The classifier's raw output, with a row for each picture."""

    best: NDArray[np.intp]
    runner_up: NDArray[np.intp]
    score: Floats  # of the best class: about 1 for a typical part, and 0 for one unlike all
    log_distances: Floats  # (pictures, families): the log squared distance to the best class's nearest exemplar


def rbf(squared_distances: NDArray[np.floating[Any]], gamma: float) -> Floats:
    """The radial basis function kernel."""
    return np.exp(-gamma * np.minimum(squared_distances, MAX_SQUARED_DISTANCE))


@dataclass(frozen=True)
class KernelRidgeClassifier:
    """Names a part, and rejects it if its class score is low or its novelty score is high."""

    hyperparameters: Hyperparameters
    whitenings: Mapping[str, Whitening]  # by family
    exemplars: Features  # the stored training pictures, whitened
    exemplar_classes: NDArray[np.int32]
    dual_coefficients: Floats  # (exemplars, classes)
    distance_mean: Floats  # (classes, families): the mean log distance of held-out pictures
    distance_std: Floats  # (families,): its standard deviation
    gallery: Gallery | None = None  # for the family `appearance`

    @property
    def uses_size(self) -> bool:
        """Whether a part's size in pixels has a say in its name."""
        return self.hyperparameters.weights.get("size", 0) > 0

    def extract(self, part: Segment) -> Features:
        """The features that `predict` needs."""
        return extract_features(part, self.whitenings, self.gallery)

    def predict(self, features: Features, names: Sequence[str], same_scale: bool) -> Prediction:
        """Classifies one part. Without `same_scale`, its size in pixels does not count toward its novelty."""
        scores = self.class_scores({family: features[family][None] for family in self.whitenings})
        best = int(scores.best[0])
        # The novelty score is the largest z-score, over the families, of the distance to the best class.
        z_scores = ((scores.log_distances[0] - self.distance_mean[best]) / self.distance_std).tolist()
        novelty, family = max(
            (z, family) for z, family in zip(z_scores, self.whitenings, strict=True) if same_scale or family != "size"
        )
        limit = self.hyperparameters.max_novelty
        min_score = self.hyperparameters.lower_scores.get(names[best], self.hyperparameters.min_score)
        by_score = confidence_at(float(scores.score[0]), 0, min_score, 1)
        by_novelty = confidence_at(novelty, 2 * limit, limit, limit / 2)
        rejection = None
        if by_novelty < MIN_CONFIDENCE:
            rejection = Reason("unlike_taught", f"unlike any taught {names[best]}, in its {family}")
        elif by_score < MIN_CONFIDENCE:
            nearest = f"{names[best]} and {names[scores.runner_up[0]]}"
            rejection = Reason("no_clear_match", f"no clear match; nearest are {nearest}")
        return Prediction(best, min(by_score, by_novelty), rejection, by_score)

    def class_scores(self, features: Features) -> ClassScores:
        """Evaluates the kernel expansion for each row of features."""
        distances = self._space.squared_distances(features).astype(np.float64)
        weights = np.array([self.hyperparameters.weights[family] for family in self.whitenings])
        kernels = rbf(distances[weights > 0], self.hyperparameters.gamma).reshape(-1, distances[0].size)
        scores = (weights[weights > 0] @ kernels).reshape(distances[0].shape) @ self.dual_coefficients
        order = np.argsort(-scores, axis=1, kind="stable")[:, :2]
        first, second = scores[np.arange(len(order))[:, None], order].T
        nearest = distances.min(axis=2, where=order[:, :1] == self.exemplar_classes, initial=NO_EXEMPLAR)
        score = first - np.maximum(second - RUNNER_UP_ALLOWANCE, 0)
        return ClassScores(order[:, 0], order[:, 1], score, np.log(nearest.T + LOG_OFFSET))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays of the model file, under their stored names."""
        floats = {"votes": self.dual_coefficients, "usual": self.distance_mean, "spread": self.distance_std}
        floats |= whitening_arrays(self.whitenings, self.exemplars)
        others = {"owners": self.exemplar_classes} | ({"gallery": self.gallery.reliefs} if self.gallery else {})
        return {name: array.astype(np.float32) for name, array in floats.items()} | others

    @cached_property
    def _space(self) -> ExemplarSpace:
        return ExemplarSpace(self.whitenings, self.exemplars)


def load_classifier(hyperparameters: Hyperparameters, arrays: Arrays, classes: int) -> KernelRidgeClassifier:
    """From a model file's contents. Raises ValueError if they do not fit together."""
    weights = hyperparameters.weights
    families = [family for family in FAMILIES if family in weights]
    if len(families) != len(weights) or not set(families) - {"size"} or not any(weights.values()):
        raise ValueError("its feature families are unknown or missing")
    exemplar_classes = take(arrays, "owners", np.int32, (None,))
    count = len(exemplar_classes)
    if not 0 < count <= MAX_EXEMPLARS or exemplar_classes.min() < 0 or exemplar_classes.max() >= classes:
        raise ValueError("its exemplars are out of range")
    whitenings, exemplars = {}, {}
    for family in families:
        whitenings[family], exemplars[family] = load_whitening(arrays, family, count)
    std = stored_floats(arrays, "spread", len(families))
    if std.min() < 0.01:
        raise ValueError("its array spread is out of range")
    dual, mean = stored_floats(arrays, "votes", count, classes), stored_floats(arrays, "usual", classes, len(families))
    gallery = load_gallery(arrays) if "appearance" in weights else None
    return KernelRidgeClassifier(hyperparameters, whitenings, exemplars, exemplar_classes, dual, mean, std, gallery)
