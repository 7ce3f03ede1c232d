"""HGSABC, the hybrid of group strategy and artificial bee colony (equations 19-28)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pickglass.kernels.pilling.t2fcmac import group

Floats = NDArray[np.float64]

BEES = 30
PATIENCE = 40  # fruitless tries, after which a bee turns scout
MOVED = 0.4  # the share of its coordinates that a bee changes in one try


def search(
    rmse: Callable[[Floats], Floats],
    dimensions: int,
    evaluations: int,
    rng: np.random.Generator,
    *,
    bees: int = BEES,
    grouped: bool = True,
) -> Floats:
    """The best point found in -1..1, where the first bee starts at 0. Without `grouped`, this is plain ABC.

    `rmse` takes a row a bee. All bees fly at once, so that one call into the kernel serves a whole round.
    """

    def fitness_of(places: Floats) -> Floats:
        return 1 / (1 + rmse(places))  # eq. 22

    def anywhere(count: int) -> Floats:
        return rng.uniform(-1, 1, (count, dimensions))  # eq. 19

    everyone = np.arange(bees)
    places = anywhere(bees)
    places[0] = 0
    fitness, tries, leaders = fitness_of(places), np.zeros(bees, int), np.empty(bees, np.intp)
    for _ in range(evaluations // bees - 1):
        best = fitness.argmax()
        pull, push, chance = rng.random((3, bees, dimensions))
        pull, push = 2 * pull - 1, 2 * push - 1
        owners = everyone
        if grouped:
            group(places, fitness, leaders)
            employed = leaders == everyone
            others = np.where(employed, (everyone + rng.integers(1, bees, bees)) % bees, leaders)
            # A leader flies by eq. 27, its onlookers by eq. 28.
            step = push * (places - places[others]) + employed[:, None] * pull * (places[best] - places)
        else:
            # Half are employed; the other half look on, and choose their source by roulette (eq. 21).
            sources = bees // 2
            shares = fitness[:sources] / fitness[:sources].sum()
            owners = np.concatenate([everyone[:sources], rng.choice(sources, bees - sources, p=shares)])
            step = push * (places[owners] - places[(owners + rng.integers(1, sources, bees)) % sources])  # eq. 20
        trials = np.clip(places[owners] + step * (chance < MOVED), -1, 1)
        scouts = (tries[owners] > PATIENCE) & (owners != best)
        trials[scouts] = anywhere(int(scouts.sum()))
        found = fitness_of(trials)
        np.add.at(tries, owners, 1)
        kept = np.flatnonzero(scouts | (found > fitness[owners]))
        kept = kept[found[kept].argsort(kind="stable")]  # of two finds for one source, the better is written last
        places[owners[kept]], fitness[owners[kept]], tries[owners[kept]] = trials[kept], found[kept], 0
    return places[fitness.argmax()]
