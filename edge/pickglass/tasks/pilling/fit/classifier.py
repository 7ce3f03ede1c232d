"""Fitting the ensemble: T2FCMACs that start at the class means and are refined by HGSABC under an L2 penalty.

The fuzzy measure that fuses them is a lambda-measure (Sugeno, 1974).
"""

from typing import NamedTuple

import numpy as np

from pickglass.kernels.pilling import t2fcmac
from pickglass.tasks.pilling.classifier import (
    ONE_GRADE,
    Q8_ONE,
    Q14_ONE,
    SIGMA_LIMITS,
    Ints,
    T2fcmacEnsemble,
    choquet_integral,
    parameter_bounds,
)
from pickglass.tasks.pilling.detectors import OCTAVE
from pickglass.tasks.pilling.fit import bee_colony
from pickglass.tasks.pilling.fit.training_set import Floats, WeightedGrades

# All the tuned values here were set by trial on simulated cloth, the knit sets' training halves and the discs.

# An input saturates this far outside its training range: a share of that range, plus a fixed margin.
HEADROOM, MIN_HEADROOM = 0.2, OCTAVE // 16

# The initial network.
INITIAL_SLOPE = 0.2  # of a consequent, as a share of the ridge regression's slope
INITIAL_SPREAD = 0.2  # of the uncertain mean, as a share of sigma
SIGMA_PER_DEVIATION = 1.6  # sigma over the within-grade standard deviation; above 1, since the features are correlated
RIDGE, RIDGE_SPECIMENS = 0.02, 2  # each variance grows by the share RIDGE + RIDGE_SPECIMENS / specimens
NOISE_FLOOR = 0.01  # added to each feature's noise-to-signal ratio

# How far the search may move each parameter from its initial value.
CENTRE_RADIUS, SPREAD_RADIUS, RECURRENT_RADIUS = 0.06 * Q14_ONE, 0.03 * Q14_ONE, 0.3 * Q14_ONE
CONSEQUENT_RADIUS = 0.3 * ONE_GRADE
INVERSE_SIGMA_RADIUS = 0.9  # as a share of the initial value
L2_PENALTY = 4.0  # grades squared, divided by the number of specimens, for moving every parameter by its whole radius
FEW_SPECIMENS = 100  # below this the penalty grows faster still, since the search would mostly fit label noise

# The fuzzy measure. Both penalties are in grades squared, and are divided by the number of specimens.
ERROR_FLOOR = 0.5  # added to each member's error, so that luck on a few specimens cannot give one all the weight
INTERACTION_PENALTY = 0.05  # times the interaction squared
INTERACTIONS = (0, -1, 1, -2, 2, -4, 4)  # the values of log(1 + lambda) that are tried; 0 gives a weighted mean

WEIGHT_ONE = 1024  # a sample weight of 1, in the kernel's integers


class T2fcmacHyperparameters(NamedTuple):
    """The size of a network, and of the search that fits it."""

    hypercubes: int = 6
    bees: int = bee_colony.BEES
    evaluations: int = 3000
    grouped: bool = True  # HGSABC; otherwise plain ABC


def fit_ensemble(
    features: Ints, targets: WeightedGrades, monotonic: bool, hyperparameters: T2fcmacHyperparameters, seed: int
) -> T2fcmacEnsemble:
    """Fits a network for each member to features shaped (member, feature, picture), and then their fusion.

    If `monotonic`, no feature can raise the grade by growing: the hypercubes share their sigmas and spreads, lie in
    order along every input, and have falling consequents. The Choquet integral preserves that.
    """
    ranges = np.stack([_input_ranges(own) for own in features])
    inputs = np.empty_like(features)
    networks = []
    for member in range(len(features)):
        t2fcmac.scale(features[member], ranges[member], inputs[member])
        rng = np.random.default_rng([seed, member])
        networks.append(_fit_network(inputs[member], targets, monotonic, hyperparameters, rng))
    stacked = np.stack(networks)
    return T2fcmacEnsemble(ranges, stacked, _fit_measure(t2fcmac.infer(features, ranges, stacked), targets))


def _input_ranges(features: Ints) -> Ints:
    low, high = features.min(1), features.max(1)
    margin = (HEADROOM * (high - low)).astype(np.int32) + MIN_HEADROOM
    return np.stack([low - margin, high + margin], 1)


def _initial_network(inputs: Floats, targets: WeightedGrades, monotonic: bool, hypercubes: int) -> Floats:
    """A hypercube on each grade's mean, as wide as the within-grade deviation, and sloped like a ridge regression."""
    classes, means, deviations = targets.class_statistics(inputs)
    positions = np.linspace(0, len(classes) - 1, hypercubes)  # of the hypercubes, as indices into the classes
    positions = positions.round() if len(classes) <= hypercubes else positions
    centres = np.array([np.interp(positions, range(len(classes)), row) for row in means]).T
    grades = np.interp(positions, range(len(classes)), classes)

    centred = inputs - (inputs @ targets.shares)[:, None]
    weighted = centred * targets.shares
    covariance = weighted @ centred.T
    ridge = np.diag(covariance.diagonal() * (RIDGE + RIDGE_SPECIMENS / targets.specimens) + 1e-6)
    slopes = INITIAL_SLOPE * np.linalg.solve(covariance + ridge, weighted @ targets.grades)
    slopes = np.minimum(slopes, 0) if monotonic else slopes
    # A feature that is noisier than the best one gets a wider sigma still, and so less influence.
    noise = deviations / (np.ptp(means, axis=1) + 1e-6) + NOISE_FLOOR
    sigmas = np.clip(SIGMA_PER_DEVIATION * deviations * (noise / noise.min()) ** 2, *SIGMA_LIMITS)
    # Hypercubes on the same grade divide its firing strength among them, through the recurrent weights.
    copies = (positions[:, None] == positions).sum(1)
    ones = np.ones((hypercubes, 1))
    return np.hstack(
        [
            centres * Q14_ONE,
            ones * INITIAL_SPREAD * np.minimum(sigmas, 1) * Q14_ONE,
            ones * Q8_ONE / sigmas,
            ones * slopes * ONE_GRADE,
            (grades - centres @ slopes)[:, None] * ONE_GRADE,
            (1 - 1 / copies)[:, None] * ones.T * Q14_ONE,
        ]
    )


def _fit_network(
    inputs: Ints,
    targets: WeightedGrades,
    monotonic: bool,
    hyperparameters: T2fcmacHyperparameters,
    rng: np.random.Generator,
) -> Ints:
    """Minimises the penalised RMSE. A bee's position, from -1 to 1, is each free parameter's offset over its radius."""
    hypercubes, bees, evaluations, grouped = hyperparameters
    input_count = len(inputs)
    spreads, inverse_sigmas, slopes = (slice(k * input_count, (k + 1) * input_count) for k in (1, 2, 3))
    initial = _initial_network(inputs / Q14_ONE, targets, monotonic, hypercubes)
    low, high = (np.tile(bound, (hypercubes, 1)) for bound in parameter_bounds(input_count, hypercubes))
    radii = [CENTRE_RADIUS, SPREAD_RADIUS, 0, CONSEQUENT_RADIUS, CONSEQUENT_RADIUS, RECURRENT_RADIUS]
    radius = np.tile(np.repeat(radii, [input_count] * 4 + [1, hypercubes]), (hypercubes, 1))
    radius[:, inverse_sigmas] = INVERSE_SIGMA_RADIUS * initial[:, inverse_sigmas]
    # Entries of the network with the same index are tied to one free parameter.
    indices = np.arange(initial.size).reshape(initial.shape)
    if monotonic:
        for tied in spreads, inverse_sigmas, slopes:
            indices[:, tied] = indices[0, tied]
        high[:, slopes] = 0
    free, indices = np.unique(indices, return_inverse=True)
    layout = indices.reshape(initial.shape).astype(np.int32)
    initial, low, high, radius = initial.take(free), low.take(free), high.take(free), radius.take(free)
    truth = np.round(targets.grades * ONE_GRADE).astype(np.int32)
    weights = np.ceil(targets.weights * WEIGHT_ONE).astype(np.int32)
    penalty = L2_PENALTY / targets.specimens * (1 + FEW_SPECIMENS / targets.specimens) / len(free)

    def parameters(positions: Floats) -> Floats:
        return np.minimum(np.maximum(initial + positions * radius, low), high)

    def loss(positions: Floats) -> Floats:
        errors = np.empty(len(positions))
        t2fcmac.mean_squared_errors(parameters(positions), layout, monotonic, inputs, truth, weights, errors)
        return np.sqrt(errors + penalty * np.einsum("ij,ij->i", positions, positions))

    best = bee_colony.minimise(loss, len(free), evaluations, rng, bees=bees, grouped=grouped)
    network = np.empty(layout.shape, np.int32)
    t2fcmac.decode(parameters(best), layout, monotonic, network)
    return network


def _fit_measure(predictions: Ints, targets: WeightedGrades) -> Ints:
    """A lambda-measure whose densities follow each member's accuracy, with the lambda of least penalised error."""

    def mean_squared_error(grades: Ints) -> Floats:
        return np.average((grades / ONE_GRADE - targets.grades) ** 2, -1, targets.weights)

    importance = 1 / (mean_squared_error(predictions) + ERROR_FLOOR / targets.specimens) ** 2
    subsets = np.arange(1 << len(predictions))[:, None] >> np.arange(len(predictions)) & 1
    additive = subsets @ importance / importance.sum()

    def measure(interaction: float) -> Ints:
        values = np.expm1(interaction * additive) / np.expm1(interaction) if interaction else additive
        return np.round(Q14_ONE * values).astype(np.int32)

    def loss(interaction: float) -> float:
        error = float(mean_squared_error(choquet_integral(predictions, measure(interaction))))
        return error + INTERACTION_PENALTY * interaction**2 / targets.specimens

    return measure(min(INTERACTIONS, key=loss))
