"""Learns the kinds of defect from labelled pictures, and how far to trust the network that names them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.labels import GOOD
from pickglass.tasks.defects.classifier import Network
from pickglass.tasks.defects.decision import Opinion, Optics, suspicion
from pickglass.tasks.defects.features import Floats, survey
from pickglass.tasks.defects.fit.normal_model import fit_tail
from pickglass.tasks.defects.normal_model import Norms, Tail, measured
from pickglass.tasks.defects.patch_features import close_up, traits
from pickglass.tasks.defects.regions import spots
from pickglass.tasks.defects.segmentation import Box
from pickglass.training.parallel import each
from pickglass.training.statistics import auroc

HIDDEN = 96
ROUNDS, BATCH = 16, 128
ROUND_SIZES = (1280, 6400)  # examples drawn in a round: eight for each taught one, within these bounds
NOISE = 0.5  # standard deviations, added to each trait
SHARES = (0.5, 0.1, 0.9)  # of the false alarms that the network may have; the first wins a tie
_FLIPS = ((1, 1), (-1, -1), (1, -1), (-1, 1))  # never a quarter turn: a broken end is not a broken pick


Views = NDArray[np.float32]  # [flip, trait] of a window's oddest place; the first is as the station would see it


def views_of(window: Image, norms: Norms, optics: Optics) -> Views:
    return np.array([_traits(window, flip, norms, optics) for flip in _FLIPS])


def _traits(window: Image, flip: tuple[int, int], norms: Norms, optics: Optics) -> NDArray[np.float32]:
    window = np.ascontiguousarray(window[:: flip[0], :: flip[1]])
    seen, whole = survey(window, optics.reach, optics.colour), Box(0, 0, window.shape[1], window.shape[0])
    spot = next(spots(seen, measured(seen, optics.reach), norms, whole))
    return traits(close_up(window, whole, spot), spot, optics.reach, optics.colour).astype(np.float32)


def fit_networks(
    inputs: Views, classes: NDArray[np.intp], taught: Sequence[NDArray[np.bool_]], count: int, seed: int
) -> list[Network]:
    """One for each mask of rows to learn from."""
    from threadpoolctl import threadpool_limits

    def fit(fold: int) -> Network:
        return _fit_network(inputs[taught[fold]], classes[taught[fold]], count, (seed + fold) % 2**32)

    with threadpool_limits(1):  # the sums then fall in one order, and a seed gives one file
        return each(fit, range(len(taught)), "learning the kinds")


def _fit_network(inputs: NDArray[np.float32], classes: NDArray[np.intp], count: int, seed: int) -> Network:
    """`inputs` is [example, flip, trait]. Every class is drawn equally often, however rare."""
    from sklearn.neural_network import MLPClassifier  # slow to import, and good cloth alone does not need it

    rng = np.random.default_rng(seed)
    chance = 1 / np.bincount(classes, minlength=count)[classes]
    chance /= chance.sum()
    mean, deviation = inputs.mean(axis=(0, 1)), inputs.std(axis=(0, 1)) + np.float32(0.01)
    size = int(np.clip(8 * len(inputs), *ROUND_SIZES))
    noise = NOISE * rng.standard_normal((size, inputs.shape[2]), np.float32)
    model = MLPClassifier((HIDDEN,), alpha=0.3, batch_size=BATCH, learning_rate_init=2e-3, random_state=seed)
    late = []
    for number in range(ROUNDS):
        drawn = rng.choice(len(inputs), size, p=chance)
        batch = (inputs[drawn, rng.integers(inputs.shape[1], size=size)] - mean) / deviation
        model.partial_fit(batch + noise, classes[drawn], classes=range(count))
        if number >= ROUNDS // 2:  # the mean of the late weights is steadier than the last
            late.append([part.astype(np.float64) for part in (*model.coefs_, *model.intercepts_)])
    hidden, output, hidden_biases, output_biases = (np.mean(parts, axis=0) for parts in zip(*late, strict=True))
    if count == 2:  # scikit-learn then keeps only the log odds
        output, output_biases = np.pad(output, ((0, 0), (1, 0))), np.pad(output_biases, (1, 0))
    hidden = (hidden / deviation[:, None]).astype(np.float16).astype(np.float64)  # few digits, so that it packs small
    return Network(hidden, hidden_biases - mean @ hidden, output, output_biases)


def weigh(oddness: Floats, outputs: Floats, good: NDArray[np.bool_]) -> tuple[Tail, float]:
    """From held-out windows: the tail of the network's suspicion, and the share that best tells good from flawed."""
    odds = suspicion(outputs)
    tail = fit_tail(odds[good], prior=0)
    known = np.array([tail.rarity(value) for value in odds])

    def merit(share: float) -> float:
        scores = np.maximum(oddness + math.log(1 - share), known + math.log(share))
        return round(auroc(scores[~good].tolist(), scores[good].tolist()) or 0.0, 3)

    return tail, max(SHARES, key=merit)


def review_limit(opinions: Sequence[Opinion], truth: Sequence[str], limit: float, most: float) -> float:
    """The score from which a person should look: the best for balanced accuracy that holds `most` good frames."""
    scores, named = map(np.array, zip(*opinions, strict=True))
    labels = np.array(truth)
    good, right = labels == GOOD, named == labels
    _, places, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    weights = 1 / (sizes[places] * len(sizes))
    lowest = max(math.log10(1 / most), float(np.quantile(scores[good], 1 - most))) if most else limit
    trials = np.linspace(limit, min(lowest, limit), 21)
    merits = np.array([weights @ np.where(scores > trial, right, good) for trial in trials])
    return round(float(trials[merits.argmax()]), 4) if merits.max() > merits[0] + 0.02 else limit
