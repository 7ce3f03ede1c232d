import math

import numpy as np
import pyit2fls
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.kernels.pilling import log_features
from pickglass.tasks.pilling.classifier import ONE_GRADE, Q14_ONE, T2fcmacEnsemble, choquet_integral, parameter_bounds
from pickglass.tasks.pilling.fit.classifier import T2fcmacHyperparameters, fit_ensemble
from pickglass.tasks.pilling.fit.training_set import WeightedGrades
from tests.reference import pilling as reference

seeds = st.integers(0, 2**31)


def random_network(rng, input_count, hypercubes):
    network = rng.integers(
        *parameter_bounds(input_count, hypercubes), (hypercubes, 4 * input_count + 1 + hypercubes), endpoint=True
    ).astype(np.int32)
    network[:, 3 * input_count : 4 * input_count] //= 8
    network[:, 4 * input_count] = rng.integers(ONE_GRADE, 5 * ONE_GRADE, hypercubes)
    return network


def grades(network, inputs):
    ranges = np.array([[(0, Q14_ONE)] * len(inputs)], np.int32)
    return (
        T2fcmacEnsemble(ranges, network[None], np.array([0, Q14_ONE], np.int32)).predict(
            np.ascontiguousarray(inputs[None])
        )
        / ONE_GRADE
    )


@given(seeds, st.integers(1, 8), st.integers(1, 16), st.integers(1, 150))
def test_fixed_point_is_within_a_hundredth_of_a_grade(seed, input_count, hypercubes, count):
    rng = np.random.default_rng(seed)
    network, inputs = (
        random_network(rng, input_count, hypercubes),
        rng.integers(0, Q14_ONE + 1, (input_count, count), np.int32),
    )
    assert abs(grades(network, inputs) - reference.t2fcmac(network, inputs / Q14_ONE)[0]).max() < 0.01


def test_memberships_and_consequents_agree_with_pyit2fls():
    rng = np.random.default_rng(1)
    network = random_network(rng, 3, 4)
    network[:, 6:9], network[:, 13:] = 800, 0
    inputs = rng.integers(0, Q14_ONE, (3, 1), np.int32)
    x = inputs[:, 0] / Q14_ONE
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
    network[:, 16:24], network[1, :8], network[:, 32] = 24 * 256, Q14_ONE // 10, (4 * ONE_GRADE, 2 * ONE_GRADE)
    extremes = np.array([[-(2**31), 0, Q14_ONE, 2**31 - 1]] * 8, np.int32)
    assert grades(network, extremes).tolist() == [4, 4, 2, 2]


def test_no_state_passes_from_one_specimen_to_the_next():
    rng = np.random.default_rng(2)
    network, inputs = random_network(rng, 4, 6), rng.integers(0, Q14_ONE, (4, 200), np.int32)
    order = rng.permutation(200)
    assert (grades(network, inputs)[order] == grades(network, inputs[:, order])).all()
    fresh, state = reference.t2fcmac(network, inputs / Q14_ONE)
    assert abs(reference.t2fcmac(network, inputs / Q14_ONE, state[..., order])[0] - fresh).max() > 0.5


@given(st.integers(1, 2**64 - 1))
def test_log2(number):
    assert -0.01 < 1024 * math.log2(number) - log_features.log2(number) < 1.01


@given(seeds, st.integers(1, 5))
def test_fusion_is_the_choquet_integral(seed, members):
    rng = np.random.default_rng(seed)
    measure = np.array([0, *rng.integers(0, Q14_ONE, 2**members - 2), Q14_ONE], np.int32)
    predictions = rng.integers(ONE_GRADE, 5 * ONE_GRADE, (members, 9), np.int32)
    assert (
        abs(
            choquet_integral(predictions, measure)
            - [reference.choquet(own, measure / Q14_ONE) for own in predictions.T]
        ).max()
        <= 0.5
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_feature_can_raise_the_grade_even_after_noisy_labels(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(1, 6, 25).astype(float)
    features = (3000 * rng.normal(size=(3, 4, 25)) - 2000 * truth).astype(np.int32)
    ensemble = fit_ensemble(
        features, WeightedGrades(truth, np.ones(25)), True, T2fcmacHyperparameters(evaluations=900), seed
    )
    before = rng.integers(-20_000, 8000, (3, 4, 5000), np.int32)
    after = before + rng.integers(0, 1500, before.shape, np.int32) * (rng.random(before.shape) < 0.3)
    assert (ensemble.predict(after) - ensemble.predict(before)).max() <= 0.005 * ONE_GRADE
    assert np.ptp(ensemble.predict(before)) > ONE_GRADE
    assert [ensemble.predict_one(own.tolist()) for own in before.transpose(2, 0, 1)] == ensemble.predict(
        before
    ).tolist()
