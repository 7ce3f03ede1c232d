"""Trains the network that names the kinds: Adam on class-balanced draws, with flips and Gaussian input noise.

The weights of the last half of the epochs are averaged (Polyak and Juditsky, 1992).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pickglass.tasks.defects.classifier import Network
from pickglass.training.parallel import each
from pickglass.training.records import Indices

# Set by trial.
HIDDEN_UNITS = 96
EPOCHS, BATCH_SIZE = 16, 128
LEARNING_RATE, L2_PENALTY = 2e-3, 0.3
DRAWS_PER_EXAMPLE, EPOCH_SIZES = 8, (1280, 6400)  # an epoch's draws, within these bounds
INPUT_NOISE = 0.5  # standard deviations
STD_FLOOR = np.float32(0.01)


def fit_networks(
    inputs: NDArray[np.float32], classes: Indices, subsets: Sequence[NDArray[np.bool_]], class_count: int, seed: int
) -> list[Network]:
    """A network for each mask of examples in `subsets`. `inputs` is [example, flip, feature]."""
    from threadpoolctl import threadpool_limits

    def fit(fold: int) -> Network:
        return _fit_network(inputs[subsets[fold]], classes[subsets[fold]], class_count, (seed + fold) % 2**32)

    with threadpool_limits(1):  # one thread adds in a fixed order, so a seed always gives the same file
        return each(fit, range(len(subsets)), "learning the kinds")


def _fit_network(inputs: NDArray[np.float32], classes: Indices, class_count: int, seed: int) -> Network:
    from sklearn.neural_network import MLPClassifier  # slow to import, and good cloth alone does not need it

    rng = np.random.default_rng(seed)
    probabilities = 1 / np.bincount(classes, minlength=class_count)[classes]
    probabilities /= probabilities.sum()
    mean, std = inputs.mean(axis=(0, 1)), inputs.std(axis=(0, 1)) + STD_FLOOR
    size = int(np.clip(DRAWS_PER_EXAMPLE * len(inputs), *EPOCH_SIZES))
    noise = INPUT_NOISE * rng.standard_normal((size, inputs.shape[2]), np.float32)
    model = MLPClassifier(
        (HIDDEN_UNITS,), alpha=L2_PENALTY, batch_size=BATCH_SIZE, learning_rate_init=LEARNING_RATE, random_state=seed
    )
    snapshots = []
    for epoch in range(EPOCHS):
        drawn = rng.choice(len(inputs), size, p=probabilities)
        batch = (inputs[drawn, rng.integers(inputs.shape[1], size=size)] - mean) / std
        model.partial_fit(batch + noise, classes[drawn], classes=range(class_count))
        if epoch >= EPOCHS // 2:
            snapshots.append([part.astype(np.float64) for part in (*model.coefs_, *model.intercepts_)])
    hidden, output, hidden_biases, output_biases = (np.mean(parts, axis=0) for parts in zip(*snapshots, strict=True))
    if class_count == 2:  # scikit-learn then has a single output, the logit
        output, output_biases = np.pad(output, ((0, 0), (1, 0))), np.pad(output_biases, (1, 0))
    hidden = (hidden / std[:, None]).astype(np.float16).astype(np.float64)  # few digits, so that the file compresses
    return Network(hidden, hidden_biases - mean @ hidden, output, output_biases)
