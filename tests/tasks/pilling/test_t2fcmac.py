import math

import numpy as np
import pyit2fls
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.kernels.pilling import log_features, t2fcmac
from pickglass.labels import Grades
from pickglass.tasks.pilling.classifier import GRADE, ONE, Grader, bounds, fused
from pickglass.tasks.pilling.fit import bee_colony
from pickglass.tasks.pilling.fit.classifier import Effort, Lesson, fit_grader
from pickglass.tasks.pilling.verdicts import graded
from tests.reference import pilling as reference

seeds = st.integers(0, 2**31)
WHOLE, HALVES = Grades((1, 2, 3, 4, 5), 3.5), Grades(tuple(np.arange(2, 11) / 2), 3.5)


def random_network(rng, width, cubes):
    network = rng.integers(*bounds(width, cubes), (cubes, 4 * width + 1 + cubes), endpoint=True).astype(np.int32)
    network[:, 3 * width : 4 * width] //= 8
    network[:, 4 * width] = rng.integers(GRADE, 5 * GRADE, cubes)
    return network


def grades(network, inputs):
    ranges = np.array([[(0, ONE)] * len(inputs)], np.int32)
    return (
        Grader(ranges, network[None], np.array([0, ONE], np.int32)).grades(np.ascontiguousarray(inputs[None])) / GRADE
    )


@given(seeds, st.integers(1, 8), st.integers(1, 16), st.integers(1, 150))
def test_fixed_point_is_within_a_hundredth_of_a_grade(seed, width, cubes, count):
    rng = np.random.default_rng(seed)
    network, inputs = random_network(rng, width, cubes), rng.integers(0, ONE + 1, (width, count), np.int32)
    assert abs(grades(network, inputs) - reference.t2fcmac(network, inputs / ONE)[0]).max() < 0.01


def test_memberships_and_consequents_agree_with_pyit2fls():
    rng = np.random.default_rng(1)
    network = random_network(rng, 3, 4)
    network[:, 6:9], network[:, 13:] = 800, 0
    inputs = rng.integers(0, ONE, (3, 1), np.int32)
    x = inputs[:, 0] / ONE
    centres, spreads, sigmas, slopes, constants, _ = reference.parameters(network, 3)
    ends = []
    for membership in pyit2fls.gauss_uncert_mean_umf, pyit2fls.gauss_uncert_mean_lmf:
        firing = [
            math.prod(
                float(membership(np.array([v]), [m - d, m + d, s, 1])[0]) for v, m, d, s in zip(x, *cube, strict=True)
            )
            for cube in zip(centres, spreads, sigmas, strict=True)
        ]
        ends.append(np.average(constants + slopes @ x, weights=firing))
    assert grades(network, inputs)[0] == pytest.approx(np.clip(np.mean(ends), 1, 5), abs=0.01)


def test_far_from_every_hypercube_the_nearest_decides_and_inputs_saturate():
    network = np.zeros((2, 35), np.int32)
    network[:, 16:24], network[1, :8], network[:, 32] = 24 * 256, ONE // 10, (4 * GRADE, 2 * GRADE)
    extremes = np.array([[-(2**31), 0, ONE, 2**31 - 1]] * 8, np.int32)
    assert grades(network, extremes).tolist() == [4, 4, 2, 2]


def test_no_state_passes_from_one_specimen_to_the_next():
    rng = np.random.default_rng(2)
    network, inputs = random_network(rng, 4, 6), rng.integers(0, ONE, (4, 200), np.int32)
    order = rng.permutation(200)
    assert (grades(network, inputs)[order] == grades(network, inputs[:, order])).all()
    fresh, state = reference.t2fcmac(network, inputs / ONE)
    assert abs(reference.t2fcmac(network, inputs / ONE, state[..., order])[0] - fresh).max() > 0.5


@given(st.integers(1, 2**64 - 1))
def test_log2(number):
    assert -0.01 < 1024 * math.log2(number) - log_features.log2(number) < 1.01


@given(seeds, st.integers(1, 5))
def test_fusion_is_the_choquet_integral(seed, members):
    rng = np.random.default_rng(seed)
    measure = np.array([0, *rng.integers(0, ONE, 2**members - 2), ONE], np.int32)
    opinions = rng.integers(GRADE, 5 * GRADE, (members, 9), np.int32)
    assert abs(fused(opinions, measure) - [reference.choquet(own, measure / ONE) for own in opinions.T]).max() <= 0.5


@given(seeds)
def test_bees_group_as_in_the_paper(seed):
    rng = np.random.default_rng(seed)
    places, fitness, leaders = rng.normal(size=(30, 7)), rng.random(30), np.empty(30, np.intp)
    t2fcmac.group(places, fitness, leaders)
    assert (leaders == reference.leaders(places, fitness)).all()


@pytest.mark.parametrize("grouped", [True, False])
def test_the_colony_finds_a_minimum_within_its_budget(grouped):
    goal, spent = np.linspace(-0.7, 0.7, 6), []

    def distance(places):
        spent.append(len(places))
        return np.linalg.norm(places - goal, axis=1)

    assert bee_colony.search(distance, 6, 3000, np.random.default_rng(0), grouped=grouped) == pytest.approx(
        goal, abs=0.05
    )
    assert sum(spent) == 3000


@pytest.mark.parametrize("seed", range(4))
def test_no_feature_can_raise_the_grade_even_after_noisy_labels(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(1, 6, 25).astype(float)
    features = (3000 * rng.normal(size=(3, 4, 25)) - 2000 * truth).astype(np.int32)
    grader = fit_grader(features, Lesson(truth, np.ones(25)), True, Effort(evaluations=900), seed)
    before = rng.integers(-20_000, 8000, (3, 4, 5000), np.int32)
    after = before + rng.integers(0, 1500, before.shape, np.int32) * (rng.random(before.shape) < 0.3)
    assert (grader.grades(after) - grader.grades(before)).max() <= 0.005 * GRADE
    assert np.ptp(grader.grades(before)) > GRADE


@pytest.mark.parametrize(
    ("score", "reach", "labels", "verdict", "grade", "band"),
    [
        (3.9, 0.65, WHOLE, "pass", 4, (3.9, 4)),
        (3.6, 0.65, WHOLE, "review", 4, (3, 4)),
        (2.5, 0.65, WHOLE, "fail", 2, (2, 3)),
        (3.45, 0.33, HALVES, "pass", 3.5, (3.5, 3.5)),
        (3.3, 0.33, HALVES, "review", 3.5, (3, 3.5)),
        (5.0, 1.2, HALVES, "pass", 5, (4, 5)),
    ],
)
def test_review_is_a_band_with_a_passing_and_a_failing_grade(score, reach, labels, verdict, grade, band):
    finding = graded(score, reach, labels)
    assert (finding.verdict, finding.grade, finding.band) == (verdict, grade, band)
    assert (finding.reason is not None) == (verdict == "review")
