"""Fits the paper's classifier: PCA for each class, the search up the ladder of accuracies, then C and gamma."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.fit.training_set import Lesson
from pickglass.tasks.parts.paper.classifier import MOST_COMPONENTS, MOST_VECTORS, Choice, Indicator, PaperMachine, Svm
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, first

LADDER = tuple(percent / 100 for percent in range(90, 100))
CHOICES = [Choice(family, n) for family, details in PAPER_FAMILIES.items() for n in details.counts]
# Every other power of two in the paper's table 2, and two wider kernels that standardised indicators can use.
GRID = list(itertools.product(2.0 ** np.arange(3, 14, 2), 2.0 ** np.arange(1, -14, -2)))
SEARCH_PICTURES = 720
FOLDS = 3


class Candidate(NamedTuple):
    title: str
    choices: Sequence[Choice]
    rate: float


class Search(NamedTuple):
    candidates: Sequence[Candidate]
    chosen: Candidate
    rung: float | None
    c: float
    gamma: float
    lesson: Lesson  # the pictures searched on
    points: Floats  # their indicators, each from models that never saw it


def fit_indicator(features: Floats, choice: Choice) -> Indicator:
    """Keeps components whose eigenvalue is above 1, and features whose communality in them is above 0.5."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    # A feature that never varied in a few pictures is not infinitely precise.
    scale = 1 / np.maximum(deviation, 0.05 * deviation.mean() + 1e-4)
    eigenvalues, axes = _components((features - mean) * scale)
    communal = eigenvalues @ np.square(axes) > 0.5
    if communal.any() and not communal.all():
        scale = scale * communal
        _, axes = _components((features - mean) * scale)
    return Indicator(choice, mean, scale, axes)


def _components(standard: Floats) -> tuple[Floats, Floats]:
    _, singular, axes = np.linalg.svd(standard, full_matrices=False)
    eigenvalues = np.square(singular) / len(standard)
    count = min(int(np.sum(eigenvalues > 1 + 1e-9)), MOST_COMPONENTS)
    return eigenvalues[:count], axes[:count]


def _indicators(lesson: Lesson, choices: Sequence[Choice]) -> list[Indicator]:
    models = []
    for number, choice in enumerate(choices):
        rows = lesson.table[choice.family]
        own = rows[lesson.classes == number]
        models.append(fit_indicator(first(own if len(own) else rows, *choice), choice))
    return models


def held_out_indicators(lesson: Lesson, choices: Sequence[Choice]) -> Floats:
    """A picture's residual in a model made from it is too small, so the SVM learns from held-out ones."""
    values = np.empty((len(lesson), len(choices)))
    for train, held in lesson.folds(FOLDS):
        table = lesson.take(held).table
        values[held] = np.transpose([model.of(table) for model in _indicators(lesson.take(train), choices)])
    return values


def _standard(values: Floats) -> Floats:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 0.01)


def recognition_rate(lesson: Lesson, values: Floats, c: float = 2.0**7, gamma: float | None = None) -> float:
    """Equation 16. A large lesson gets the paper's single hold-out; a small one needs every fold."""
    points, right = _standard(values), []
    for train, held in lesson.folds(FOLDS)[: 1 if len(lesson) > 300 else FOLDS]:
        if len(set(lesson.classes[train])) > 1:
            svm = SVC(C=c, gamma=gamma or 0.25 / points.shape[1]).fit(points[train], lesson.classes[train])
            right += list(svm.predict(points[held]) == lesson.classes[held])
    return float(np.mean(right or [0]))


def climb(candidates: Sequence[Candidate]) -> tuple[Candidate, float | None]:
    """The first candidate above the highest rung that any passes; with no rung, the best."""
    best = max(candidates, key=lambda candidate: candidate.rate)
    rung = max((rung for rung in LADDER if best.rate > rung), default=None)
    return next((c for c in candidates if rung and c.rate > rung), best), rung


def export(svm: SVC, classes: int) -> Svm:
    """For all the classes: one that the SVM never saw loses every duel."""
    seen = svm.classes_.tolist()
    owners = np.repeat(svm.classes_, svm.n_support_).astype(np.int32)
    sign = -1 if len(seen) == 2 else 1  # scikit-learn negates LIBSVM's numbers for two classes
    duals = np.zeros((classes - 1, len(owners)))
    for vector, owner in enumerate(owners):
        duals[[other - (other > owner) for other in seen if other != owner], vector] = sign * svm.dual_coef_[:, vector]
    known = dict(zip(itertools.combinations(seen, 2), sign * svm.intercept_, strict=True))
    pairs = itertools.combinations(range(classes), 2)
    intercepts = np.array([known.get(pair, 1.0 if pair[0] in seen else -1.0) for pair in pairs])
    return Svm(svm.support_vectors_, owners, duals, intercepts, float(svm.gamma))


def learn_as_paper(lesson: Lesson) -> tuple[PaperMachine, Search]:
    count, sample = len(lesson.names), lesson.take(lesson.spread(max(SEARCH_PICTURES, 6 * len(lesson.names))))
    values = {choice: held_out_indicators(sample, [choice] * count) for choice in CHOICES}
    candidates = [
        Candidate(f"{choice.family}, n = {choice.n}", [choice] * count, recognition_rate(sample, own))
        for choice, own in values.items()
    ]
    # As in the paper's table 8, each class may have the family whose indicator sets it apart best.
    suited = [max(CHOICES, key=lambda c: _separation(values[c][:, k], sample.classes == k)) for k in range(count)]

    def columns(choices: Sequence[Choice]) -> Floats:
        return np.transpose([values[choice][:, k] for k, choice in enumerate(choices)])

    candidates.append(Candidate("a family for each class", suited, recognition_rate(sample, columns(suited))))
    chosen, rung = climb(candidates)
    searched = columns(chosen.choices)
    c, gamma = max(GRID, key=lambda pair: recognition_rate(sample, searched, *pair))

    taught = lesson.take(lesson.spread(MOST_VECTORS))
    held = held_out_indicators(taught, chosen.choices)
    svm = export(SVC(C=c, gamma=gamma).fit(_standard(held), taught.classes), count)
    own = held[np.arange(len(taught)), taught.classes]
    usual = np.bincount(taught.classes, own, count) / np.maximum(np.bincount(taught.classes, minlength=count), 1)
    limits = usual + np.quantile(own - usual[taught.classes], 0.98)
    machine = PaperMachine(_indicators(lesson, chosen.choices), held.mean(axis=0), held.std(axis=0) + 0.01, limits, svm)
    return machine, Search(candidates, chosen, rung, float(c), float(gamma), sample, _standard(searched))


def _separation(values: Floats, own: np.ndarray[tuple[int, ...], np.dtype[np.bool_]]) -> float:
    """The chance that a picture of another class has the higher indicator."""
    return float(np.searchsorted(np.sort(values[own]), values[~own]).sum() / max(1, own.sum() * (~own).sum()))
