"""The classifiers that the paper sets against its SVM (section 4.1)."""

import math
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from pickglass.tasks.parts.prediction import squared_distances
from pickglass.tasks.parts.window import Floats
from pickglass.training.records import Indices

# Fits to points and their classes, and predicts the classes of other points. The last argument is a seed.
Baseline = Callable[[Floats, Indices, Floats, int], Indices]


def nearest_neighbours(points: Floats, classes: Indices, others: Floats, seed: int) -> Indices:
    """The vote of the five nearest neighbours."""
    return KNeighborsClassifier(min(5, len(points))).fit(points, classes).predict(others)


def neural_network(points: Floats, classes: Indices, others: Floats, seed: int) -> Indices:
    """A perceptron with one hidden unit more than there are classes, as in the paper's 3-4-3 network."""
    net = MLPClassifier((len(set(classes)) + 1,), "tanh", solver="lbfgs", max_iter=150, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return net.fit(points, classes).predict(others)


def self_organising_map(points: Floats, classes: Indices, others: Floats, seed: int) -> Indices:
    """A batch self-organising map (Kohonen), with about four neurons a class. Each takes its commonest class."""
    side = math.ceil(2 * math.sqrt(len(set(classes))))
    grid = np.array(np.divmod(np.arange(side * side), side), np.float64).T
    neurons = points[np.random.default_rng(seed).integers(len(points), size=len(grid))]
    for radius in np.geomspace(side / 2, 0.2, 30):
        winners = squared_distances(points, neurons).argmin(axis=1)
        neighbourhood = np.exp(-squared_distances(grid, grid) / (2 * radius**2))[winners] + 1e-12
        neurons = neighbourhood.T @ points / neighbourhood.sum(axis=0)[:, None]
    wins = np.zeros((len(grid), classes.max() + 1))
    np.add.at(wins, (squared_distances(points, neurons).argmin(axis=1), classes), 1)
    used = wins.any(axis=1)
    return wins[used].argmax(axis=1)[squared_distances(others, neurons[used]).argmin(axis=1)]


BASELINES: dict[str, Baseline] = {
    "5 nearest neighbours": nearest_neighbours,
    "neural network": neural_network,
    "self-organising map": self_organising_map,
}
