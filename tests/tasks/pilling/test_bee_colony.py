import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.kernels.pilling import t2fcmac
from pickglass.tasks.pilling.fit import bee_colony
from tests.reference import pilling as reference

seeds = st.integers(0, 2**31)


@given(seeds)
def test_bees_group_as_in_the_paper(seed):
    rng = np.random.default_rng(seed)
    positions, fitness, leaders = rng.normal(size=(30, 7)), rng.random(30), np.empty(30, np.intp)
    t2fcmac.assign_leaders(positions, fitness, leaders)
    assert (leaders == reference.leaders(positions, fitness)).all()


@pytest.mark.parametrize("grouped", [True, False])
def test_the_colony_finds_a_minimum_within_its_budget(grouped):
    goal, spent = np.linspace(-0.7, 0.7, 6), []

    def distance(positions):
        spent.append(len(positions))
        return np.linalg.norm(positions - goal, axis=1)

    assert bee_colony.minimise(distance, 6, 3000, np.random.default_rng(0), grouped=grouped) == pytest.approx(
        goal, abs=0.05
    )
    assert sum(spent) == 3000
