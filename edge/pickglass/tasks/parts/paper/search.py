"""Fits the paper's classifier: PCA for each class, the search up the ladder of accuracies, then C and gamma."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.svm import SVC

from pickglass.tasks.parts.fit.training_set import PartsTrainingSet
from pickglass.tasks.parts.paper.classifier import (
    MAX_COMPONENTS,
    MAX_SUPPORT_VECTORS,
    ClassPca,
    FeatureChoice,
    OneVsOneSvm,
    PaperClassifier,
)
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, reduce_to
from pickglass.tasks.parts.window import Floats

LADDER = tuple(percent / 100 for percent in range(90, 100))
CHOICES = [FeatureChoice(family, n) for family, details in PAPER_FAMILIES.items() for n in details.counts]
# Every other power of two in the paper's table 2, and two wider kernels that standardised indicators can use.
GRID = list(itertools.product(2.0 ** np.arange(3, 14, 2), 2.0 ** np.arange(1, -14, -2)))
MIN_EIGENVALUE, MIN_COMMUNALITY = 1, 0.5  # the paper's rules for keeping a component and a feature

# These were set by trial. docs/accuracy.md says on which pictures.
SEARCH_PICTURES, SEARCH_PER_CLASS = 720, 6  # the search takes whichever gives more
SEARCH_C, SEARCH_GAMMA = 2.0**7, 0.25  # while features are compared; gamma is divided by the number of classes
FOLDS = 3
HOLD_OUT_PICTURES = 300  # with more, one fold is enough
MIN_RELATIVE_STD = 0.05  # of the mean over features, since one that never varied in a few pictures is not exact
STD_OFFSET = 0.01  # added to an indicator's standard deviation
LIMIT_QUANTILE = 0.98  # of held-out pictures' indicators in their own class


class FeatureCandidate(NamedTuple):
    """A choice of features for each class, and its recognition rate."""

    choices: Sequence[FeatureChoice]
    rate: float
    shared: FeatureChoice | None = None  # what all classes use; None if each has its own

    @property
    def title(self) -> str:
        """Its name in the report."""
        return f"{self.shared.family}, n = {self.shared.n}" if self.shared else "a family for each class"


class PaperSearch(NamedTuple):
    """What the search tried and chose."""

    candidates: Sequence[FeatureCandidate]
    chosen: FeatureCandidate
    rung: float | None  # the highest accuracy of LADDER that was passed
    c: float
    gamma: float
    data: PartsTrainingSet  # the pictures searched on
    points: Floats  # their indicators, each from models that never saw it


def fit_class_pca(features: Floats, choice: FeatureChoice) -> ClassPca:
    """PCA of one class's standardised features, fitted again without the features of low communality."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    scale = 1 / np.maximum(deviation, MIN_RELATIVE_STD * deviation.mean() + 1e-4)
    eigenvalues, axes = _components((features - mean) * scale)
    communal = eigenvalues @ np.square(axes) > MIN_COMMUNALITY
    if communal.any() and not communal.all():
        scale = scale * communal
        _, axes = _components((features - mean) * scale)
    return ClassPca(choice, mean, scale, axes)


def _components(standard: Floats) -> tuple[Floats, Floats]:
    _, singular, axes = np.linalg.svd(standard, full_matrices=False)
    eigenvalues = np.square(singular) / len(standard)
    count = min(int(np.sum(eigenvalues > MIN_EIGENVALUE + 1e-9)), MAX_COMPONENTS)
    return eigenvalues[:count], axes[:count]


def _fit_models(data: PartsTrainingSet, choices: Sequence[FeatureChoice]) -> list[ClassPca]:
    models = []
    for number, choice in enumerate(choices):
        rows = data.features[choice.family]
        own = rows[data.classes == number]
        models.append(fit_class_pca(reduce_to(own if len(own) else rows, *choice), choice))
    return models


def held_out_indicators(data: PartsTrainingSet, choices: Sequence[FeatureChoice]) -> Floats:
    """(pictures, classes), by cross-validation: a picture's residual in a model that was fitted to it is too small."""
    indicators = np.empty((len(data), len(choices)))
    for train, held in data.folds(FOLDS):
        features, models = data.take(held).features, _fit_models(data.take(train), choices)
        indicators[held] = np.transpose([model.indicator(features) for model in models])
    return indicators


def _standardise(indicators: Floats) -> Floats:
    return (indicators - indicators.mean(axis=0)) / (indicators.std(axis=0) + STD_OFFSET)


def recognition_rate(
    data: PartsTrainingSet, indicators: Floats, c: float = SEARCH_C, gamma: float | None = None
) -> float:
    """The paper's equation 16. A large set gets its single hold-out; a small one needs every fold."""
    points, right = _standardise(indicators), []
    for train, held in data.folds(FOLDS)[: 1 if len(data) > HOLD_OUT_PICTURES else FOLDS]:
        if len(set(data.classes[train])) > 1:
            svm = SVC(C=c, gamma=gamma or SEARCH_GAMMA / points.shape[1]).fit(points[train], data.classes[train])
            right += list(svm.predict(points[held]) == data.classes[held])
    return float(np.mean(right or [0]))


def climb_ladder(candidates: Sequence[FeatureCandidate]) -> tuple[FeatureCandidate, float | None]:
    """The first candidate above the highest rung that any passes; with no rung, the best."""
    best = max(candidates, key=lambda candidate: candidate.rate)
    rung = max((rung for rung in LADDER if best.rate > rung), default=None)
    return next((c for c in candidates if rung and c.rate > rung), best), rung


def export_svm(svm: SVC, classes: int) -> OneVsOneSvm:
    """The SVM's arrays, for all the classes. One that it never saw loses every pairwise decision."""
    seen = svm.classes_.tolist()
    vector_classes = np.repeat(svm.classes_, svm.n_support_).astype(np.int32)
    sign = -1 if len(seen) == 2 else 1  # scikit-learn negates LIBSVM's numbers for two classes
    duals = np.zeros((classes - 1, len(vector_classes)))
    for vector, own in enumerate(vector_classes):
        duals[[other - (other > own) for other in seen if other != own], vector] = sign * svm.dual_coef_[:, vector]
    known = dict(zip(itertools.combinations(seen, 2), sign * svm.intercept_, strict=True))
    pairs = itertools.combinations(range(classes), 2)
    intercepts = np.array([known.get(pair, 1.0 if pair[0] in seen else -1.0) for pair in pairs])
    return OneVsOneSvm(svm.support_vectors_, vector_classes, duals, intercepts, float(svm.gamma))


def fit_paper_classifier(data: PartsTrainingSet) -> tuple[PaperClassifier, PaperSearch]:
    """Chooses the features, then C and gamma, and fits the classifier and each class's limit."""
    count = len(data.names)
    sample = data.stratified(max(SEARCH_PICTURES, SEARCH_PER_CLASS * count))
    indicators = {choice: held_out_indicators(sample, [choice] * count) for choice in CHOICES}
    candidates = [
        FeatureCandidate([choice] * count, recognition_rate(sample, own), choice) for choice, own in indicators.items()
    ]
    # As in the paper's table 8, each class may have the family whose indicator sets it apart best.
    suited = [max(CHOICES, key=lambda c: _separation(indicators[c][:, k], sample.classes == k)) for k in range(count)]

    def columns(choices: Sequence[FeatureChoice]) -> Floats:
        return np.transpose([indicators[choice][:, k] for k, choice in enumerate(choices)])

    candidates.append(FeatureCandidate(suited, recognition_rate(sample, columns(suited))))
    chosen, rung = climb_ladder(candidates)
    searched = columns(chosen.choices)
    c, gamma = max(GRID, key=lambda pair: recognition_rate(sample, searched, *pair))

    taught = data.stratified(MAX_SUPPORT_VECTORS)
    held = held_out_indicators(taught, chosen.choices)
    svm = export_svm(SVC(C=c, gamma=gamma).fit(_standardise(held), taught.classes), count)
    own = held[np.arange(len(taught)), taught.classes]
    means = np.bincount(taught.classes, own, count) / np.maximum(np.bincount(taught.classes, minlength=count), 1)
    limits = means + np.quantile(own - means[taught.classes], LIMIT_QUANTILE)
    classifier = PaperClassifier(
        _fit_models(data, chosen.choices), held.mean(axis=0), held.std(axis=0) + STD_OFFSET, limits, svm
    )
    return classifier, PaperSearch(candidates, chosen, rung, float(c), float(gamma), sample, _standardise(searched))


def _separation(indicators: Floats, own: NDArray[np.bool_]) -> float:
    """The chance that another class's picture has the higher indicator: the AUROC, with ties counted as misses."""
    return float(np.searchsorted(np.sort(indicators[own]), indicators[~own]).sum() / max(1, own.sum() * (~own).sum()))
