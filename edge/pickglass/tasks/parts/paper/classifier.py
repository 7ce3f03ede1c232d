"""The paper's classifier: a PCA model for each class, and an RBF SVM on their indicators.

A class's indicator is the squared reconstruction error of its PCA model, also known as the Q statistic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.codes import Reason
from pickglass.inspection.model_file import Arrays, take
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, extract_paper_features, reduce_to
from pickglass.tasks.parts.prediction import (
    MIN_CONFIDENCE,
    Features,
    Prediction,
    confidence_at,
    squared_distances,
    stored_floats,
)
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.window import Floats

MAX_COMPONENTS = 24
MAX_SUPPORT_VECTORS = 3000
LOG_OFFSET = 0.01  # keeps the logarithm of an indicator finite


class FeatureChoice(NamedTuple):
    """A family, and how many of its columns, patterns or levels are used."""

    family: str
    n: int


class PaperHyperparameters(Struct, frozen=True, forbid_unknown_fields=True, tag="paper"):
    """What the model file stores besides the arrays."""

    choices: list[FeatureChoice]  # one a class
    components: list[Annotated[int, Meta(ge=0, le=MAX_COMPONENTS)]]
    gamma: Annotated[float, Meta(gt=0, le=1e3)]


class ClassPca(NamedTuple):
    """One class's PCA model."""

    choice: FeatureChoice
    mean: Floats
    scale: Floats  # one over the standard deviation; 0 for a feature that the communality rule dropped
    axes: Floats  # (components, features)

    def indicator(self, features: Features) -> Floats:
        """The logarithm of I, the squared length of what the components leave unexplained."""
        standard = (reduce_to(features[self.choice.family], *self.choice) - self.mean) * self.scale
        return np.log(np.square(standard - standard @ self.axes.T @ self.axes).sum(axis=1) + LOG_OFFSET)


class OneVsOneSvm(NamedTuple):
    """A multi-class SVM with an RBF kernel, laid out as in LIBSVM."""

    support_vectors: Floats
    vector_classes: NDArray[np.int32]
    dual_coefficients: Floats  # (classes - 1, vectors)
    intercepts: Floats  # of the pairs (0, 1), (0, 2), ...
    gamma: float

    def decision_values(self, point: Floats) -> Floats:
        """(classes, classes): positive where the row's class beats the column's."""
        count = len(self.dual_coefficients) + 1
        weighted = self.dual_coefficients * np.exp(-self.gamma * squared_distances(point[None], self.support_vectors))
        sums = (self.vector_classes == np.arange(count)[:, None]) @ weighted.T
        low, high = np.triu_indices(count, 1)
        decisions = np.zeros((count, count))
        decisions[low, high] = sums[low, high - 1] + sums[high, low] + self.intercepts
        return decisions - decisions.T


@dataclass(frozen=True)
class PaperClassifier:
    """Names a part by the SVM's votes, and rejects it if its class's indicator is too high."""

    models: Sequence[ClassPca]  # one a class
    mean: Floats  # of the indicators, with `std` to standardise them for the SVM
    std: Floats
    limits: Floats  # each class's highest indicator
    svm: OneVsOneSvm
    uses_size = False

    @property
    def hyperparameters(self) -> PaperHyperparameters:
        """The settings of the model file."""
        choices = [model.choice for model in self.models]
        return PaperHyperparameters(choices, [len(model.axes) for model in self.models], self.svm.gamma)

    def extract(self, part: Segment) -> Features:
        """The features that `predict` needs."""
        return extract_paper_features(part, {model.choice.family for model in self.models})

    def predict(self, features: Features, names: Sequence[str], same_scale: bool) -> Prediction:
        """Classifies one part. No feature depends on the scale."""
        rows = {family: row[None] for family, row in features.items()}
        indicators = np.concatenate([model.indicator(rows) for model in self.models])
        decisions = self.svm.decision_values((indicators - self.mean) / self.std)
        best = int((decisions > 0).sum(axis=1).argmax())
        by_margin = confidence_at(float(np.delete(decisions[best], best).min()), -1, 0, 1)
        by_residual = confidence_at(float(indicators[best] - self.limits[best]), 2, 0, -1)
        confidence = min(by_margin, by_residual)
        unlike = Reason("unlike_taught", f"unlike any taught {names[best]}")
        return Prediction(best, confidence, unlike if confidence < MIN_CONFIDENCE else None)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays of the model file, under their stored names."""
        floats = {"centre": self.mean, "spread": self.std, "limits": self.limits}
        floats |= {
            "vectors": self.svm.support_vectors,
            "duals": self.svm.dual_coefficients,
            "intercepts": self.svm.intercepts,
        }
        rows = [row for model in self.models for row in (model.mean, model.scale, *model.axes)]
        floats["indicators"] = np.concatenate(rows)
        return {name: array.astype(np.float32) for name, array in floats.items()} | {"owners": self.svm.vector_classes}


def load_paper_classifier(stored: PaperHyperparameters, arrays: Arrays, classes: int) -> PaperClassifier:
    """From a model file's contents. Raises ValueError if they do not fit together."""
    known = all(family in PAPER_FAMILIES and n in PAPER_FAMILIES[family].counts for family, n in stored.choices)
    if not known or not len(stored.choices) == len(stored.components) == classes:
        raise ValueError("its choice of features is out of range")
    lengths = [n * PAPER_FAMILIES[family].length for family, n in stored.choices]
    ends = np.cumsum([length * (2 + count) for length, count in zip(lengths, stored.components, strict=True)])
    blocks = np.split(stored_floats(arrays, "indicators", int(ends[-1])), ends[:-1])
    rows = [block.reshape(-1, length) for block, length in zip(blocks, lengths, strict=True)]
    models = [ClassPca(choice, own[0], own[1], own[2:]) for choice, own in zip(stored.choices, rows, strict=True)]
    vector_classes, std = take(arrays, "owners", np.int32, (None,)), stored_floats(arrays, "spread", classes)
    count = len(vector_classes)
    in_range = 0 < count <= MAX_SUPPORT_VECTORS and 0 <= vector_classes.min() <= vector_classes.max() < classes
    if not in_range or std.min() < 1e-3:
        raise ValueError("its support vectors are out of range")
    vectors, dual = stored_floats(arrays, "vectors", count, classes), stored_floats(arrays, "duals", classes - 1, count)
    intercepts = stored_floats(arrays, "intercepts", classes * (classes - 1) // 2)
    mean, limits = stored_floats(arrays, "centre", classes), stored_floats(arrays, "limits", classes)
    svm = OneVsOneSvm(vectors, vector_classes, dual, intercepts, stored.gamma)
    return PaperClassifier(models, mean, std, limits, svm)
