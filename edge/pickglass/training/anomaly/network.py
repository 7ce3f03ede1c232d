"""Trains the networks of one level to tell planted defects from good cells.

The loss is logistic. A defect counts by its best cell (multiple-instance learning), and good cells are drawn by how
much they look like defects, with importance weights (hard-negative mining). scikit-learn's perceptron has neither.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.anomaly.detector import LOGIT_UNIT, CellNetwork
from pickglass.inspection.anomaly.levels import Shorts
from pickglass.kernels.anomaly.scoring import Bits, Size
from pickglass.training.anomaly.mixture import room_in

Floats = NDArray[np.float32]

UNITS = Size.HIDDEN - 1
MOMENTUM, VARIANCE_MEMORY = 0.9, 0.99  # of Adam
MAX_HIDDEN_SCALE = 256  # keeps a hidden unit's value within 16 bits
# Set by trial.
STEPS = 50  # of a round, for each of which the hard cells are sought again
DEFECTS_PER_STEP, GOOD_PER_STEP = 96, 192
LEARNING_RATE, L2_PENALTY = 0.02, 0.01
WARM_UP = 1.03  # the good cells' weight grows by this factor a step, so that the first steps learn the defects
STD_FLOOR = 6  # in the features' units, about 5%
STANDARDISING_CELLS = 10_000


class Examples(NamedTuple):
    """The inputs of one level: a cell's features, then its parent's."""

    defects: Shorts  # [defect, one of its cells, input]; the cell that changed most comes first
    defect_folds: NDArray[np.intp]
    good: Shorts  # [cell, input]
    good_folds: NDArray[np.intp]


def fit_networks(
    examples: Examples, folds: int, good_weight: float, rounds: int, rng: np.random.Generator
) -> list[CellNetwork]:
    """A network without each fold, then one with all. All the good cells weigh `good_weight` times all the defects."""
    some = examples.good[:: -(-len(examples.good) // STANDARDISING_CELLS)]
    mean, std = some.mean(axis=0, dtype=np.float32), some.std(axis=0, dtype=np.float32) + STD_FLOOR
    defects, good = (_standardised(part, mean, std) for part in (examples.defects, examples.good))
    count, inputs = folds + 1, good.shape[1]
    # For each network: a row of weights for each input and for the bias, and one more for the outputs.
    weights = (rng.standard_normal((count, inputs + 1, Size.HIDDEN)) / (2 * inputs**0.5)).astype(np.float32)
    weights[:, -1] = rng.normal(0, 0.2, Size.HIDDEN)
    learns, decays = np.ones_like(weights[0]), np.full_like(weights[0], L2_PENALTY)
    weights[:, :inputs, UNITS], learns[:inputs, UNITS], decays[-2], decays[-1, UNITS] = 0, 0, 0, 0
    weights[:, -2, UNITS] = 1
    velocity, variance = np.zeros_like(weights), np.zeros_like(weights)
    targets = np.repeat(np.array([1, 0], np.float32), [DEFECTS_PER_STEP, GOOD_PER_STEP])
    for turn in range(rounds):
        draws = [_draw(own if turn else None, defects, good, examples, fold, rng) for fold, own in enumerate(weights)]
        batches, importances = (np.stack(parts, axis=1) for parts in zip(*draws, strict=True))
        for step, (batch, importance) in enumerate(zip(batches, importances, strict=True), turn * STEPS + 1):
            importance[:, DEFECTS_PER_STEP:] *= min(good_weight, WARM_UP**step)
            hidden = np.maximum(batch @ weights[:, :-1], 0)
            errors = (_sigmoid((hidden @ weights[:, -1, :, None])[..., 0]) - targets) * importance
            backward = errors[..., None] * weights[:, -1:] * (hidden > 0)
            gradient = np.concatenate([batch.swapaxes(1, 2) @ backward, errors[:, None] @ hidden], axis=1)
            gradient = gradient * learns + decays * weights
            velocity += (1 - MOMENTUM) * (gradient - velocity)
            variance += (1 - VARIANCE_MEMORY) * (gradient * gradient - variance)
            rate = LEARNING_RATE * min(1, 2 - 2 * step / (rounds * STEPS))
            rate *= (1 - VARIANCE_MEMORY**step) ** 0.5 / (1 - MOMENTUM**step)
            weights -= rate * velocity / (np.sqrt(variance) + 1e-8)
    return [_quantised(own, mean, std) for own in weights]


def _standardised(inputs: Shorts, mean: Floats, std: Floats) -> Floats:
    """With a constant 1 as the last input."""
    standard = np.ones((*inputs.shape[:-1], len(mean) + 1), np.float32)
    np.subtract(inputs, mean, out=standard[..., :-1])
    standard[..., :-1] /= std
    return standard


def _sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))


def _draw(
    weights: Floats | None, defects: Floats, good: Floats, examples: Examples, fold: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A round's batches for the network that leaves out `fold`, and the weight of each example in them."""

    def logits(inputs: Floats) -> Floats:
        if weights is None:
            return np.zeros(inputs.shape[:-1], np.float32)
        return (np.maximum(inputs.reshape(-1, inputs.shape[-1]) @ weights[:-1], 0) @ weights[-1]).reshape(
            inputs.shape[:-1]
        )

    usable = np.flatnonzero(examples.defect_folds != fold)
    chosen = rng.choice(usable, (STEPS, DEFECTS_PER_STEP))
    is_usable = examples.good_folds != fold
    hardness = (_sigmoid(logits(good)) + 1e-6) * is_usable
    cumulative = hardness.cumsum(dtype=np.float64)
    drawn = np.searchsorted(cumulative, (1 - rng.random((STEPS, GOOD_PER_STEP))) * cumulative[-1])
    importance = cumulative[-1] / (hardness[drawn] * is_usable.sum() * GOOD_PER_STEP)
    batches = np.concatenate([defects[chosen, logits(defects).argmax(axis=1)[chosen]], good[drawn]], axis=1)
    return batches, np.hstack([np.full(chosen.shape, 1 / DEFECTS_PER_STEP), importance]).astype(np.float32)


def _quantised(weights: Floats, mean: Floats, std: Floats) -> CellNetwork:
    """Folds the standardisation into the first layer, and scales each hidden unit to use the kernel's range."""
    first = (weights[:-2] / std[:, None]).reshape(2, Size.FEATURES, Size.HIDDEN).swapaxes(1, 2).astype(np.float64)
    scales = np.minimum(room_in(first).min(axis=0) / (1 << Bits.HIDDEN_BITS), MAX_HIDDEN_SCALE)
    first = np.rint(first * scales * (1 << Bits.HIDDEN_BITS))
    centre = np.einsum("khf,kf->h", first, mean.reshape(2, -1)) / (1 << Bits.HIDDEN_BITS)
    biases = np.rint(weights[-2] * scales[:, 0] - centre + 1)  # 1 makes up for the kernel's two roundings down
    outputs = weights[-1] * LOGIT_UNIT / scales[:, 0]
    outputs = np.rint(outputs * min(1, float(room_in(outputs).min())))
    return CellNetwork(np.ascontiguousarray(first, np.int16), biases.astype(np.int32), outputs.astype(np.int16))
