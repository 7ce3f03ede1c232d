"""Fits the default classifier: which families count and how much, and where doubt begins."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from pickglass.tasks.parts.classifier import (
    MOST_COMPONENTS,
    MOST_EXEMPLARS,
    Lens,
    Machine,
    Reading,
    Recipe,
    distances,
    likeness,
)
from pickglass.tasks.parts.close_up import Floats
from pickglass.tasks.parts.fit.training_set import Lesson
from pickglass.training.records import Indices

RIDGE = 0.02
SHRINKAGE = 0.15  # of the covariance within classes, toward a sphere
NOISE = 0.005  # in a feature's own unit: differences below this are never magnified
SEARCH_PICTURES = 700
CALIBRATION_PICTURES = 2500
# Of held-out taught parts, at most. A fold is taught less than the final machine, which stops about a fifth fewer.
REVIEW_SHARE = 0.06
BELIEF_RANGE = (0.25, 0.6)
STRANGENESS = 4.0  # standard deviations
LEAST_GAIN, SIZE_GAIN = 0.003, 0.015  # in mean loss
OUTLINE = ("proportions", "bends", "echoes", "chords", "bulk")
SURFACE = ("colour", "patterns", "roughness", "relief")
TEXTURE = ("patterns", "grain", "roughness", "streaks")

Weights = dict[str, float]


class Step(NamedTuple):
    """A change that the search kept."""

    change: str
    accuracy: float
    loss: float


def principal_axes(features: Floats) -> Floats:
    centred = features - features.mean(axis=0)
    if len(centred) < centred.shape[1]:
        # With few pictures, the eigenproblem between pictures is the smaller one.
        between = np.linalg.eigh(centred @ centred.T)[1][:, : -MOST_COMPONENTS - 1 : -1]
        return np.linalg.qr(centred.T @ between)[0]
    return np.linalg.eigh(centred.T @ centred)[1][:, : -MOST_COMPONENTS - 1 : -1]


def fit_lens(features: Floats, classes: NDArray[np.intp], axes: Floats) -> Lens:
    mean = features.mean(axis=0)
    places = (features - mean) @ axes
    members = classes[:, None] == np.unique(classes)
    scatter = places - members @ (members.T @ places / members.sum(axis=0)[:, None])
    variances, turn = np.linalg.eigh(scatter.T @ scatter / len(scatter))
    variances = np.append(variances, variances.mean())
    scales = ((1 - SHRINKAGE) * variances + SHRINKAGE * variances[-1] + NOISE**2) ** -0.5
    total = ((places @ turn).var(axis=0) * scales[:-1] ** 2).sum()
    return Lens(mean, axes @ turn, scales / np.sqrt(total + 1))


def _gamma(lesson: Lesson) -> float:
    """A lens puts two pictures at a mean squared distance of about 2. Surfaces drift from batch to batch: wider."""
    return 1.5 if set(lesson.table) & set(OUTLINE) else 0.6


def _solve(matrix: NDArray[np.floating[Any]], targets: NDArray[np.floating[Any]]) -> Floats:
    return cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), targets, check_finite=False)


class Trials:
    """Cross-validation of any weighting of the families, from kernels worked out once."""

    def __init__(self, lesson: Lesson, count: int = 4) -> None:
        self.lesson, self.folds = lesson, lesson.folds(count)
        self.families = list(lesson.table)
        axes = {family: principal_axes(features) for family, features in lesson.table.items()}
        self.kernels = []
        for train, _ in self.folds:
            kernels = np.empty((len(axes), len(lesson), len(train)), np.float32)
            for out, (family, features) in zip(kernels, lesson.table.items(), strict=True):
                places = fit_lens(features[train], lesson.classes[train], axes[family]).look(features)
                out[:] = likeness(distances(places, places[train]), _gamma(lesson))
            self.kernels.append(kernels)

    def margins(self, weights: Weights) -> Floats:
        """For each picture when held out: its own class's output, less the strongest other."""
        vector = np.array([weights.get(family, 0) for family in self.families], np.float32)
        classes = np.unique(self.lesson.classes, return_inverse=True)[1]
        targets, margins = np.eye(classes.max() + 2, dtype=np.float32)[classes], np.empty(len(classes))
        for (train, held), kernels in zip(self.folds, self.kernels, strict=True):
            kernel = np.tensordot(vector, kernels, 1)
            outputs = kernel[held] @ _solve(
                kernel[train] + RIDGE * np.eye(len(train), dtype=np.float32), targets[train]
            )
            margins[held] = (outputs * targets[held]).sum(axis=1) - (outputs - 9 * targets[held]).max(axis=1)
        return margins


def losses(margins: Floats) -> Floats:
    """A smooth count of errors, and a little for each narrow margin."""
    return (1 - np.tanh(margins / 0.16)) / 2 + 0.1 * np.square(np.maximum(1 - margins / 0.7, 0))


def clearly_less(new: Floats, old: Floats, errors: float = 2.0, least: float = LEAST_GAIN) -> bool:
    """Whether the mean loss falls by more than that many standard errors. Among dozens of tries, one is often luck."""
    gain = old - new
    return bool(gain.mean() > max(errors * gain.std() / np.sqrt(len(gain)), least))


def evenly(families: Sequence[str]) -> Weights:
    return dict.fromkeys(families, 1 / len(families))


def starts(families: Sequence[str]) -> dict[str, Weights]:
    """Where the search may begin, in order of preference: colour and contrast depend most on light and wear."""
    groups = {
        "outline, patterns and relief": (*OUTLINE, "patterns", "relief"),
        "the outline": OUTLINE,
        "the surface": SURFACE,
        "outline and surface": OUTLINE + SURFACE,
    }
    if not set(families) & set(OUTLINE):
        groups = {"the texture": TEXTURE, "texture and colour": (*TEXTURE, "colour")}
    return {name: evenly([family for family in group if family in families]) for name, group in groups.items()}


def choose_weights(lesson: Lesson) -> tuple[Weights, list[Step]]:
    """Climbs from the best start, a change at a time, while held-out pictures clearly gain."""
    trials = Trials(lesson.some(SEARCH_PICTURES))
    weights: Weights = {}
    margins = np.full(len(trials.lesson), -np.inf)
    steps: list[Step] = []

    def attempt(change: str, tried: Weights) -> bool:
        nonlocal weights, margins
        found = trials.margins(tried)
        # Size ties the model to one camera, so it has to be worth more than another family.
        least = SIZE_GAIN if tried.get("size") and not weights.get("size") else LEAST_GAIN
        if weights and not clearly_less(losses(found), losses(margins), least=least):
            return False
        weights, margins = tried, found
        steps.append(Step(change, float(np.mean(found > 0)), float(losses(found).mean())))
        return True

    for name, start in starts(trials.families).items():
        attempt(f"start from {name}", start)
    for _ in range(3):
        kept = len(steps)
        for family in trials.families:
            weight = weights.get(family, 0)
            if not weight:
                attempt(f"add {family}", _shares(weights | {family: 0.5}))
            elif weight < 0.99 and not attempt(f"drop {family}", _shares(weights | {family: 0})):
                attempt(f"stress {family}", _shares(weights | {family: 3 * weight}))
        if len(steps) == kept:
            break
    return {family: round(weights.get(family, 0.0), 4) for family in trials.families}, steps


def _shares(weights: Weights) -> Weights:
    return {family: weight / sum(weights.values()) for family, weight in weights.items()}


def fit_machine(lesson: Lesson, weights: Weights, axes: dict[str, Floats]) -> Machine:
    """With no limits yet. Beyond MOST_EXEMPLARS, every picture still shapes the votes (the Nystrom method)."""
    lenses = {family: fit_lens(rows, lesson.classes, axes[family]) for family, rows in lesson.table.items()}
    kept = lesson.spread(MOST_EXEMPLARS)
    exemplars = {family: lens.look(lesson.table[family][kept]) for family, lens in lenses.items()}

    def kernel(rows: Indices) -> Floats:
        total = np.zeros((len(rows), len(kept)))
        for family in filter(weights.get, lenses):
            places = lenses[family].look(lesson.table[family][rows])
            total += weights[family] * likeness(distances(places, exemplars[family]), _gamma(lesson))
        return total

    targets, among = np.eye(len(lesson.names))[lesson.classes], kernel(kept)
    if len(kept) == len(lesson):
        votes = _solve(among + RIDGE * np.eye(len(kept)), targets)
    else:
        normal, right = RIDGE * among + 1e-5 * np.eye(len(kept)), np.zeros((len(kept), len(lesson.names)))
        for rows in np.array_split(np.arange(len(lesson)), len(lesson) // 1000 + 1):
            block = kernel(rows)
            normal += block.T @ block
            right += block.T @ targets[rows]
        votes = _solve(normal, right)
    usual, spread = np.zeros((len(lesson.names), len(lenses))), np.ones(len(lenses))
    recipe = Recipe(weights, _gamma(lesson), BELIEF_RANGE[0], STRANGENESS)
    return Machine(recipe, lenses, exemplars, lesson.classes[kept].astype(np.int32), votes, usual, spread)


def learn(lesson: Lesson) -> tuple[Machine, list[Step]]:
    """Chooses the weights, sets the limits on held-out pictures, and fits the machine to all."""
    weights, steps = choose_weights(lesson)
    sample = lesson.take(lesson.spread(CALIBRATION_PICTURES))
    axes = {family: principal_axes(rows) for family, rows in sample.table.items()}
    # With few pictures a class, a fold must hold out few, or the limits come out too wide.
    folds = sample.folds(10 if len(sample) < 20 * len(lesson.names) else 4)
    readings = [fit_machine(sample.take(train), weights, axes).read(sample.take(held).table) for train, held in folds]
    reading = Reading(*map(np.concatenate, zip(*readings, strict=True)))
    right = reading.best == np.concatenate([sample.classes[held] for _, held in folds])

    usual, spread = _usual_remoteness(reading, right, len(lesson.names))
    strangeness = ((reading.remoteness - usual[reading.best]) / spread).max(axis=1)
    # Less half a standard error, since few pictures measure the share poorly.
    share = max(REVIEW_SHARE - 0.5 * np.sqrt(REVIEW_SHARE / len(sample)), 0)
    least = np.quantile(np.where(strangeness > STRANGENESS, 0, reading.belief), share, method="weibull")
    recipe = Recipe(weights, _gamma(lesson), round(float(np.clip(least, *BELIEF_RANGE)), 4), STRANGENESS)
    machine = fit_machine(lesson, weights, axes)
    return Machine(recipe, machine.lenses, machine.exemplars, machine.owners, machine.votes, usual, spread), steps


def _usual_remoteness(reading: Reading, right: NDArray[np.bool_], classes: int) -> tuple[Floats, Floats]:
    """Each class's mean, drawn toward that of all classes as if by three more pictures; and the spread about it."""
    counted = right if right.any() else ~right
    remoteness, members = reading.remoteness[counted], reading.best[counted] == np.arange(classes)[:, None]
    usual = (members @ remoteness + 3 * remoteness.mean(axis=0)) / (members.sum(axis=1, keepdims=True) + 3)
    excess = remoteness - usual[reading.best[counted]]
    # A family with a long tail gets the spread that keeps its tail inside the limit.
    return usual, np.maximum(excess.std(axis=0) + 0.1, 1.15 * np.quantile(excess, 0.997, axis=0) / STRANGENESS)
