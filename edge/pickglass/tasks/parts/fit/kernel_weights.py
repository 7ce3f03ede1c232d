"""Chooses the weight of each feature family's kernel, by greedy stepwise selection under cross-validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pickglass.tasks.parts.classifier import rbf
from pickglass.tasks.parts.features import SHAPE_FAMILIES
from pickglass.tasks.parts.fit.classifier import RIDGE, Weights, fit_whitening, gamma_for, principal_axes, solve
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet
from pickglass.tasks.parts.prediction import squared_distances
from pickglass.tasks.parts.window import Floats

# These were set by trial. docs/accuracy.md says on which pictures.
SEARCH_PICTURES = 700
ROUNDS = 3  # over all the families, at most
ADDED_WEIGHT = 0.5  # of a new family, beside the others' total of 1
STRESS = 3  # the factor by which a weight may grow in one step
MIN_GAIN = 0.003  # in mean loss
MIN_SIZE_GAIN = 0.015  # size ties the model to one camera, so it must gain more
SIGMOID_WIDTH = 0.16  # of the smooth 0-1 loss, as a margin
HINGE_MARGIN, HINGE_WEIGHT = 0.7, 0.1
SURFACE = ("colour", "patterns", "roughness", "relief")
TEXTURE = ("patterns", "grain", "roughness", "streaks")


class SelectionStep(NamedTuple):
    """A change that the search kept, and how it then did on held-out pictures."""

    change: str
    accuracy: float
    loss: float


class KernelCrossValidation:
    """Cross-validates any weighting of the families, from kernel matrices that are computed once."""

    def __init__(self, data: PartsTrainingSet, fold_count: int = 4) -> None:
        self.families, self.folds = list(data.features), data.folds(fold_count)
        classes = np.unique(data.classes, return_inverse=True)[1]
        # The spare column scores 0, so that a margin always has another class to beat.
        self._targets = np.eye(classes.max() + 2, dtype=np.float32)[classes]
        axes = {family: principal_axes(matrix) for family, matrix in data.features.items()}
        self._kernels = []
        for train, _ in self.folds:
            kernels = np.empty((len(axes), len(data), len(train)), np.float32)
            for out, (family, matrix) in zip(kernels, data.features.items(), strict=True):
                points = fit_whitening(matrix[train], data.classes[train], axes[family]).transform(matrix)
                out[:] = rbf(squared_distances(points, points[train]), gamma_for(data))
            self._kernels.append(kernels)

    def margins(self, weights: Weights) -> Floats:
        """For each picture when held out: its own class's score, less the highest other."""
        vector = np.array([weights.get(family, 0) for family in self.families], np.float32)
        margins = np.empty(len(self._targets))
        for (train, held), kernels in zip(self.folds, self._kernels, strict=True):
            kernel, own = np.tensordot(vector, kernels, 1), self._targets[held] > 0
            dual = solve(kernel[train] + RIDGE * np.eye(len(train), dtype=np.float32), self._targets[train])
            scores = kernel[held] @ dual
            margins[held] = scores[own] - scores.max(axis=1, where=~own, initial=-np.inf)
        return margins


def margin_loss(margins: Floats) -> Floats:
    """For each picture, a smooth 0-1 loss, and a little squared hinge loss for a narrow margin."""
    hinge = np.maximum(1 - margins / HINGE_MARGIN, 0)
    return (1 - np.tanh(margins / SIGMOID_WIDTH)) / 2 + HINGE_WEIGHT * np.square(hinge)


def is_significant(new: Floats, old: Floats, standard_errors: float = 2.0, min_gain: float = MIN_GAIN) -> bool:
    """A paired test that the mean loss fell. Without it, one of dozens of tries would often win by luck."""
    gain = old - new
    return bool(gain.mean() > max(standard_errors * gain.std() / np.sqrt(len(gain)), min_gain))


def equal_weights(families: Sequence[str]) -> Weights:
    """The same weight for each, with a sum of 1."""
    return dict.fromkeys(families, 1 / len(families))


def initial_weights(families: Sequence[str]) -> dict[str, Weights]:
    """Where the search may begin, in order of preference: colour and contrast depend most on light and wear."""
    groups = {
        "outline, patterns and relief": (*SHAPE_FAMILIES, "patterns", "relief"),
        "the outline": SHAPE_FAMILIES,
        "the surface": SURFACE,
        "outline and surface": (*SHAPE_FAMILIES, *SURFACE, "thread"),
        "appearance and colour": ("appearance", "colour"),
    }
    if not set(families) & set(SHAPE_FAMILIES):
        groups = {"the texture": TEXTURE, "texture and colour": (*TEXTURE, "colour")}
    return {name: equal_weights([family for family in group if family in families]) for name, group in groups.items()}


def select_weights(data: PartsTrainingSet) -> tuple[Weights, list[SelectionStep]]:
    """From the best start, adds, drops or stresses one family at a time while the loss falls significantly."""
    validation = KernelCrossValidation(data.for_search(SEARCH_PICTURES))
    weights: Weights = {}
    losses: Floats = np.empty(0)
    steps: list[SelectionStep] = []

    def attempt(change: str, tried: Weights) -> bool:
        nonlocal weights, losses
        margins = validation.margins(tried)
        min_gain = MIN_SIZE_GAIN if tried.get("size") and not weights.get("size") else MIN_GAIN
        if weights and not is_significant(margin_loss(margins), losses, min_gain=min_gain):
            return False
        weights, losses = tried, margin_loss(margins)
        steps.append(SelectionStep(change, float(np.mean(margins > 0)), float(losses.mean())))
        return True

    for name, start in initial_weights(validation.families).items():
        attempt(f"start from {name}", start)
    for _ in range(ROUNDS):
        kept = len(steps)
        for family in validation.families:
            weight = weights.get(family, 0)
            if not weight:
                attempt(f"add {family}", _normalised(weights | {family: ADDED_WEIGHT}))
            # A family that has nearly all the weight can be neither dropped nor stressed.
            elif weight < 0.99 and not attempt(f"drop {family}", _normalised(weights | {family: 0})):
                attempt(f"stress {family}", _normalised(weights | {family: STRESS * weight}))
        if len(steps) == kept:
            break
    return {family: round(weights.get(family, 0.0), 4) for family in validation.families}, steps


def _normalised(weights: Weights) -> Weights:
    return {family: weight / sum(weights.values()) for family, weight in weights.items()}
