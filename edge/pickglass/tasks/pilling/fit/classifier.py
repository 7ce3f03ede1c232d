"""Fitting T2FCMACs to features: a simple start that HGSABC refines, and the measure that fuses several."""

from typing import NamedTuple

import numpy as np

from pickglass.kernels.pilling import t2fcmac
from pickglass.tasks.pilling.classifier import GRADE, ONE, SIGMAS, Grader, Ints, bounds, fused, scaled
from pickglass.tasks.pilling.fit import bee_colony
from pickglass.tasks.pilling.fit.bee_colony import Floats

HEADROOM = 0.2  # of the taught range, on each side, before an input saturates
PRIOR = 1.0  # the straight line counts as this many specimens of each grade
SLOPE = 0.2  # the share of the straight line's slope that each consequent starts with
LEASH = 4.0  # grades squared over the number of specimens: the price of moving every gene to the end of its reach
FEW = 100  # specimens, below which the leash tightens faster still: their labels are noisier than the start is wrong
WIDE = 1.6  # a hypercube's sigma over its grade's scatter: the features partly repeat each other


class Effort(NamedTuple):
    cubes: int = 6
    bees: int = bee_colony.BEES
    evaluations: int = 3000
    grouped: bool = True


class Lesson(NamedTuple):
    """The graded pictures. Those of one specimen share a weight of 1."""

    grades: Floats
    weights: Floats

    @property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    def scatter(self, values: Floats, taught: Floats, means: Floats) -> Floats:
        """Each row's standard deviation about the `grade_means`."""
        return np.sqrt((values - means[..., np.searchsorted(-taught, -self.grades)]) ** 2 @ self.shares)


def fit_grader(features: Ints, lesson: Lesson, ordered: bool, effort: Effort, seed: int) -> Grader:
    """A network for each member's features.

    If `ordered`, no feature can raise the grade by growing: the hypercubes share their sigmas and spreads, lie in
    order along every input, and have falling consequents. The Choquet integral keeps that order.
    """
    ranges = np.stack([_ranges(own) for own in features])
    networks = [
        _fit_network(scaled(own, limits), lesson, ordered, effort, np.random.default_rng([seed, k]))
        for k, (own, limits) in enumerate(zip(features, ranges, strict=True))
    ]
    grader = Grader(ranges, np.stack(networks), np.empty(0, np.int32))
    return grader._replace(measure=_fit_measure(grader.opinions(features), lesson))


def grade_means(values: Floats, lesson: Lesson) -> tuple[Floats, Floats]:
    """The taught grades, best first, and each row's mean at each. Few specimens lean on a straight line."""
    taught = np.unique(lesson.grades)[::-1]
    member = (lesson.grades[:, None] == taught) * lesson.weights[:, None]
    share = lesson.shares
    offset = lesson.grades - lesson.grades @ share
    slope = values @ (offset * share) / (offset**2 @ share + 1e-9)
    line = (values @ share)[..., None] + slope[..., None] * (taught - lesson.grades @ share)
    return taught, (values @ member + PRIOR * line) / (member.sum(0) + PRIOR)


def _ranges(features: Ints) -> Ints:
    low, high = features.min(1), features.max(1)
    room = (HEADROOM * (high - low)).astype(np.int32) + 64
    return np.stack([low - room, high + room], 1)


def _start(inputs: Floats, lesson: Lesson, ordered: bool, cubes: int) -> Floats:
    """A hypercube on each grade's mean, as wide as that grade's scatter, tilted like the best straight line."""
    taught, means = grade_means(inputs, lesson)
    share = lesson.shares
    scatter = lesson.scatter(inputs, taught, means)
    steps = np.linspace(0, len(taught) - 1, cubes)
    steps = steps.round() if len(taught) <= cubes else steps
    centres = np.array([np.interp(steps, range(len(taught)), row) for row in means]).T
    grades = np.interp(steps, range(len(taught)), taught)

    centred = inputs - (inputs @ share)[:, None]
    covariance = (centred * share) @ centred.T
    ridge = np.diag(covariance.diagonal() * (0.02 + 2 / lesson.weights.sum()) + 1e-6)
    slopes = SLOPE * np.linalg.solve(covariance + ridge, (centred * share) @ lesson.grades)
    slopes = np.minimum(slopes, 0) if ordered else slopes
    # A feature that scatters more than the best one gets a wider hypercube still, and so less say.
    noise = scatter / (np.ptp(means, axis=1) + 1e-6) + 0.01
    sigmas = np.clip(WIDE * scatter * (noise / noise.min()) ** 2, *SIGMAS)
    # Hypercubes that share a grade share its strength, through the recurrent weights.
    twins = (steps[:, None] == steps).sum(1)
    every = np.ones((cubes, 1))
    return np.hstack([
        centres * ONE, every * 0.2 * np.minimum(sigmas, 1) * ONE, every * 256 / sigmas, every * slopes * GRADE,
        (grades - centres @ slopes)[:, None] * GRADE, (1 - 1 / twins)[:, None] * every.T * ONE,
    ])  # fmt: skip


def _fit_network(inputs: Ints, lesson: Lesson, ordered: bool, effort: Effort, rng: np.random.Generator) -> Ints:
    width, cubes = len(inputs), effort.cubes
    start = _start(inputs / ONE, lesson, ordered, cubes)
    low, high = (np.tile(limit, (cubes, 1)) for limit in bounds(width, cubes))
    reach = np.tile(
        np.repeat([0.06 * ONE, 0.03 * ONE, 0, 0.3 * GRADE, 0.3 * GRADE, 0.3 * ONE], [width] * 4 + [1, cubes]),
        (cubes, 1),
    )
    reach[:, 2 * width : 3 * width] = 0.9 * start[:, 2 * width : 3 * width]
    places = np.arange(start.size).reshape(start.shape)
    if ordered:
        places[:, width : 4 * width] = places[0, width : 4 * width]
        high[:, 3 * width : 4 * width] = 0
    genes, places = np.unique(places, return_inverse=True)
    layout = places.reshape(start.shape).astype(np.int32)
    start, low, high, reach = start.take(genes), low.take(genes), high.take(genes), reach.take(genes)
    truth = np.round(lesson.grades * GRADE).astype(np.int32)
    weights = np.ceil(lesson.weights * 1024).astype(np.int32)
    specimens = lesson.weights.sum()
    leash = LEASH / specimens * (1 + FEW / specimens) / len(genes)

    def expressed(bees: Floats) -> Floats:
        return np.minimum(np.maximum(start + bees * reach, low), high)

    def rmse(bees: Floats) -> Floats:
        squares = np.empty(len(bees))
        t2fcmac.errors(expressed(bees), layout, ordered, inputs, truth, weights, squares)
        return np.sqrt(squares + leash * np.einsum("ij,ij->i", bees, bees))

    best = bee_colony.search(rmse, len(genes), effort.evaluations, rng, bees=effort.bees, grouped=effort.grouped)
    network = np.empty(layout.shape, np.int32)
    t2fcmac.express(expressed(best), layout, ordered, network)
    return network


def _fit_measure(opinions: Ints, lesson: Lesson) -> Ints:
    """A Sugeno lambda-measure whose densities follow each member's accuracy; lambda is the one that errs least."""

    def error(grades: Ints) -> Floats:
        return np.average((grades / GRADE - lesson.grades) ** 2, -1, lesson.weights)

    # Without the constant, luck on a few specimens would hand one member the whole say.
    worth = 1 / (error(opinions) + 0.5 / lesson.weights.sum()) ** 2
    sets = np.arange(1 << len(opinions))[:, None] >> np.arange(len(opinions)) & 1
    additive = sets @ worth / worth.sum()

    def measure(power: float) -> Ints:
        return np.round(ONE * (np.expm1(power * additive) / np.expm1(power) if power else additive)).astype(np.int32)

    def cost(power: float) -> float:
        return float(error(fused(opinions, measure(power)))) + 0.05 * power**2 / lesson.weights.sum()

    return measure(min((0, -1, 1, -2, 2, -4, 4), key=cost))
