"""HGSABC: the artificial bee colony (ABC; Karaboga, 2005) with the paper's group strategy (equations 19-28)."""

from collections.abc import Callable

import numpy as np

from pickglass.kernels.pilling.t2fcmac import assign_leaders
from pickglass.tasks.pilling.fit.training_set import Floats

BEES = 30
# Both were set by trial, as the values in classifier.py were.
ABANDONMENT_LIMIT = 40  # trials without improvement, after which a bee becomes a scout and starts again at random
MODIFICATION_RATE = 0.4  # the share of its coordinates that a bee changes in one trial


def minimise(
    loss: Callable[[Floats], Floats],
    dimensions: int,
    evaluations: int,
    rng: np.random.Generator,
    *,
    bees: int = BEES,
    grouped: bool = True,
) -> Floats:
    """The best position found in -1..1, where the first bee starts at 0. Without `grouped`, this is plain ABC.

    `loss` takes a row for each bee. All bees move at once, so that one call into the kernel serves a whole round.
    """

    def fitness_of(positions: Floats) -> Floats:
        return 1 / (1 + loss(positions))  # eq. 22

    def random_positions(count: int) -> Floats:
        return rng.uniform(-1, 1, (count, dimensions))  # eq. 19

    indices = np.arange(bees)
    positions = random_positions(bees)
    positions[0] = 0
    fitness, trials, leaders = fitness_of(positions), np.zeros(bees, int), np.empty(bees, np.intp)
    for _ in range(evaluations // bees - 1):
        best = fitness.argmax()
        best_factor, partner_factor, chance = rng.random((3, bees, dimensions))
        best_factor, partner_factor = 2 * best_factor - 1, 2 * partner_factor - 1
        sources = indices  # the food source, or position, that each bee tries to improve
        if grouped:
            assign_leaders(positions, fitness, leaders)
            is_leader = leaders == indices
            partners = np.where(is_leader, (indices + rng.integers(1, bees, bees)) % bees, leaders)
            # A leader moves by eq. 27, and its onlookers by eq. 28.
            step = partner_factor * (positions - positions[partners])
            step += is_leader[:, None] * best_factor * (positions[best] - positions)
        else:
            # Half are employed bees. The others are onlookers, which choose a source by roulette wheel (eq. 21).
            employed = bees // 2
            shares = fitness[:employed] / fitness[:employed].sum()
            sources = np.concatenate([indices[:employed], rng.choice(employed, bees - employed, p=shares)])
            partners = (sources + rng.integers(1, employed, bees)) % employed
            step = partner_factor * (positions[sources] - positions[partners])  # eq. 20
        candidates = np.clip(positions[sources] + step * (chance < MODIFICATION_RATE), -1, 1)
        scouts = (trials[sources] > ABANDONMENT_LIMIT) & (sources != best)
        candidates[scouts] = random_positions(int(scouts.sum()))
        new_fitness = fitness_of(candidates)
        np.add.at(trials, sources, 1)
        accepted = np.flatnonzero(scouts | (new_fitness > fitness[sources]))
        # Of two candidates for one source, the better is written last.
        accepted = accepted[new_fitness[accepted].argsort(kind="stable")]
        replaced = sources[accepted]
        positions[replaced], fitness[replaced], trials[replaced] = candidates[accepted], new_fitness[accepted], 0
    return positions[fitness.argmax()]
