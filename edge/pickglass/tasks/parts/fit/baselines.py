"""The classifiers that the paper sets against its SVM (section 4.1)."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from pickglass.tasks.parts.classifier import distances
from pickglass.tasks.parts.close_up import Floats
from pickglass.training.records import Indices

# Learns from points and their classes, with a seed, and names other points.
Rival = Callable[[Floats, Indices, Floats, int], Indices]


def neighbours(points: Floats, classes: Indices, others: Floats, seed: int) -> Indices:
    return KNeighborsClassifier(min(5, len(points))).fit(points, classes).predict(others)


def network(points: Floats, classes: Indices, others: Floats, seed: int) -> Indices:
    """One hidden unit more than there are classes, as in the paper's 3-4-3 network."""
    net = MLPClassifier((len(set(classes)) + 1,), "tanh", solver="lbfgs", max_iter=150, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return net.fit(points, classes).predict(others)


def kohonen(points: Floats, classes: Indices, others: Floats, seed: int) -> Indices:
    """A square map with about four neurons a class. Each takes the commonest class of the points that it wins."""
    side = math.ceil(2 * math.sqrt(len(set(classes))))
    grid = np.array(np.divmod(np.arange(side * side), side), np.float64).T
    neurons = points[np.random.default_rng(seed).integers(len(points), size=len(grid))]
    for reach in np.geomspace(side / 2, 0.2, 30):
        pull = np.exp(-distances(grid, grid) / (2 * reach**2))[distances(points, neurons).argmin(axis=1)] + 1e-12
        neurons = pull.T @ points / pull.sum(axis=0)[:, None]
    wins = np.zeros((len(grid), classes.max() + 1))
    np.add.at(wins, (distances(points, neurons).argmin(axis=1), classes), 1)
    used = wins.any(axis=1)
    return wins[used].argmax(axis=1)[distances(others, neurons[used]).argmin(axis=1)]


RIVALS: dict[str, Rival] = {
    "5 nearest neighbours": neighbours,
    "neural network": network,
    "self-organising map": kohonen,
}
