"""Trains the paper's network (sections 3 and 4.2)."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects.classifier import Network
from pickglass.tasks.defects.features import Floats
from pickglass.tasks.defects.paper import judge
from pickglass.training.learner import Description, Fitted
from pickglass.training.parallel import each
from pickglass.training.records import Indices, Outcome, Sample, Section
from pickglass.wording import percent

LEARNING_RATE, MOMENTUM = 0.01, 0.9  # the paper's
UPDATES, MAX_EPOCHS, BATCH_SIZE = 3000, 500, 64  # set by trial
PAPERS_SIZES = (6, 7, 10)  # pictures a class


class GlcmLearner:
    """Fits the network to each picture's co-occurrence features."""

    fold_count = 5

    def __init__(self, samples: Sequence[Sample], names: tuple[str, ...], seed: int) -> None:
        self._samples, self._labels, self._seed = samples, Flaws(names, judge.LIMIT), seed
        self._classes = np.array([(GOOD, *names).index(sample.label) for sample in samples])
        if not 2 <= np.count_nonzero(self._classes) <= len(samples) - 2:
            raise PickglassError(
                "the paper's method needs at least 2 good pictures and 2 of defects",
                "add them, or use the default method, which learns from good cloth alone",
            )
        self._inputs = np.array(each(lambda sample: judge.features(sample.read()), samples, "measuring"))

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        """Whether there are both good and flawed pictures."""
        return len({sample.label == GOOD for sample in samples}) == 2

    def fit(self, rows: Indices) -> Fitted:
        """Trains the network on these rows."""
        network = fit_network(self._inputs[rows], self._classes[rows], len(self._labels.names) + 1, self._seed)
        return Fitted(judge.GlcmSettings(), asdict(network), self._labels, rows, None)

    def describe(self, fitted: Fitted, held_out: Sequence[Outcome]) -> Description:
        """A self-test picture, a caution, and the paper's experiment for the report."""
        good = next(sample for sample in self._samples if sample.label == GOOD)
        note = "The paper's method has no false-alarm limit, and may pass a small defect or a kind it was not taught."
        return Description(np.ascontiguousarray(good.read()[: judge.SIDE, : judge.SIDE]), [note], self._sections)

    def _sections(self) -> list[Section]:
        rows = [(str(n), percent(experiment(self._inputs, self._classes, n, self._seed))) for n in PAPERS_SIZES]
        text = (
            "The network is taught from a few pictures of each class, drawn at random, and tested on all the others. "
            "The figure is the mean over the classes and over five draws. The paper reports 91% to 100% on its denim."
        )
        return [Section("The paper's experiment", text, [("pictures a class", "named correctly"), *rows])]


def fit_network(inputs: Floats, classes: NDArray[np.intp], class_count: int, seed: int) -> Network:
    """Back-propagation of the squared error with momentum (equation 6), on equally many examples of each class."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    sizes = np.bincount(classes, minlength=class_count)
    drawn = np.concatenate([np.resize(np.flatnonzero(classes == k), sizes.max()) for k in np.flatnonzero(sizes)])
    inputs, targets = inputs[drawn], np.eye(class_count)[classes[drawn]]
    mean, std = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    batch = min(len(drawn), BATCH_SIZE)
    model = MLPRegressor(
        hidden_layer_sizes=(2 * judge.FEATURES,),
        activation="tanh",
        solver="sgd",
        alpha=0,
        batch_size=batch,
        learning_rate_init=LEARNING_RATE,
        momentum=MOMENTUM,
        nesterovs_momentum=False,
        max_iter=max(1, min(UPDATES * batch // len(drawn), MAX_EPOCHS)),
        tol=0,
        n_iter_no_change=UPDATES,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit((inputs - mean) / std, (targets - targets.mean()) / targets.std())
    (hidden, output), (hidden_biases, output_biases) = model.coefs_, model.intercepts_
    return Network(hidden / std[:, None], hidden_biases - mean / std @ hidden, output, output_biases)


def experiment(inputs: Floats, classes: NDArray[np.intp], size: int, seed: int, draws: int = 5) -> float | None:
    """Balanced accuracy after teaching from `size` pictures a class, or None if a class has none left to test."""
    members = [np.flatnonzero(classes == k) for k in range(classes.max() + 1)]
    if min(map(len, members)) <= size:
        return None
    rng = np.random.default_rng(seed)
    shares = []
    for _ in range(draws):
        shuffled = [rng.permutation(indices) for indices in members]
        taught = np.concatenate([indices[:size] for indices in shuffled])
        outputs = fit_network(inputs[taught], classes[taught], len(members), seed).outputs(inputs, relu=False)
        shares += [np.mean(outputs[indices[size:]].argmax(axis=1) == k) for k, indices in enumerate(shuffled)]
    return float(np.mean(shares))
