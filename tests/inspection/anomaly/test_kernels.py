import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from pickglass import spare_cores
from pickglass.inspection.anomaly.detector import LOGIT_UNIT, CellNetwork, Detector, Normality, Scene
from pickglass.inspection.anomaly.exposure import GAIN_STEPS, NO_GAIN, fit_exposure, grey_histogram
from pickglass.inspection.anomaly.levels import LOG_UNIT, LOGS, MAX_TONE, Pyramid, measure_levels, shrunk
from pickglass.inspection.anomaly.mixture import Mixture
from pickglass.inspection.anomaly.places import Places, place_indices
from pickglass.kernels.anomaly import cells
from pickglass.kernels.anomaly.cells import Feature
from pickglass.simulation.prints import printed
from pickglass.training.anomaly import mixture, network
from pickglass.vision.alignment import Pose
from tests.reference import anomaly as reference

sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))


def planes(size, seed):
    rng = np.random.default_rng(seed)
    grid = [-(-side // 4) for side in size]
    tones = rng.integers(0, MAX_TONE + 1, (2, *size), np.int16)
    return tones, rng.integers(-900, 900, (*grid, 2), np.int16), np.zeros((*grid, Feature.FEATURES), np.int16)


@given(sizes, st.integers(0, 99))
def test_the_features_equal_the_plain_ones(size, seed):
    (tone, _), chroma, found = planes(size, seed)
    cells.measure(tone, chroma, None, LOGS, found)
    for name, expected in reference.features(tone, chroma).items():
        np.testing.assert_array_equal(found[..., Feature[name]], expected, name)


@given(sizes, st.integers(0, 99))
def test_the_mismatches_equal_the_plain_ones(size, seed):
    (tone, predicted), _, found = planes(size, seed)
    cells.compare(tone, predicted, LOGS, found)
    for name, expected in reference.mismatches(tone, predicted).items():
        np.testing.assert_array_equal(found[..., Feature[name]], expected, name)


@given(sizes, st.none() | st.builds(Pose, st.integers(0, 99), st.integers(0, 99), st.integers(0, 255)))
def test_the_deviations_are_from_what_was_taught_at_each_cell_s_place(size, pose):
    rng = np.random.default_rng(size)
    found = rng.integers(0, 1000, (*size, Feature.FEATURES), np.int16)
    taught, (y, x) = Places(*rng.integers(0, 900, (2, 14, 18, 4), np.int16)), np.indices(size) + 0.5
    if pose:
        across, down = reference.on_object(pose, 8 * x, 8 * y)
        expected = down / 8 + 7, across / 8 + 9
    else:
        expected = y * 14 / size[0], x * 18 / size[1]
    places = np.divmod(place_indices(size, (14, 18), 1, pose), 18)
    for own, exact, count in zip(places, expected, (14, 18), strict=True):
        np.testing.assert_allclose(own + 0.5, exact.clip(0.5, count - 0.5), atol=0.51)
    taught.add_deviations(found, 1, pose)
    expected = reference.deviations(found, *(part[places] for part in taught))
    np.testing.assert_array_equal(found[..., Feature.PLACE :], expected)


def test_a_kernel_refuses_planes_that_do_not_match():
    (tone, _), chroma, found = planes((16, 16), 0)
    for arguments in ((tone[:8], chroma, None), (tone, chroma[1:], None), (tone, chroma, found)):
        with pytest.raises(ValueError, match="match"):
            cells.measure(*arguments, LOGS, found)


def test_the_fixed_point_distance_is_the_mahalanobis_distance(monkeypatch):
    monkeypatch.setattr(mixture, "COMPONENTS", 1)
    rng = np.random.default_rng(0)
    level = measure_levels(printed(rng), Pyramid(0, 1, True, NO_GAIN))[0]
    rows = mixture.sample_patches(level, 10**6, rng)
    fitted = mixture.fit_mixture([rows], mixture.COMPONENTS, rng)
    fitted.add_distances(level)
    codes = np.hstack([rows[:, :96] @ fitted.basis[:22].T.astype(float) / 4096, rows[:, 96:]])
    inverse = np.linalg.inv(np.cov(codes.T) + mixture.NOISE**2 * np.eye(24))
    expected = np.sort([mahalanobis(code, codes.mean(axis=0), inverse) for code in codes])
    found = np.sort(np.exp(level.features[..., Feature.DISTANCE] / LOG_UNIT) / 16 - 1, axis=None)
    np.testing.assert_allclose(found, expected, rtol=0.03, atol=0.15)


def random_detector(rng, colour):
    def shorts(size, *shape):
        return rng.integers(-size, size, shape, np.int16)

    def ints(size, *shape):
        return rng.integers(-size, size, shape, np.int32)

    mixtures = [
        Mixture(
            shorts(150, 24, 96),
            shorts(900, count, 32),
            ints(10**5, count),
            shorts(300, count, 24, 32),
            ints(99, count, 24),
        )
        for count in (48, 20)
    ]
    networks = [CellNetwork(shorts(900, 2, 24, 32), ints(500, 24), shorts(900, 24)) for _ in mixtures]
    return Detector(Scene(Pyramid(0, 2, colour, NO_GAIN), None, False), Normality(mixtures, [], None), networks)


@given(st.integers(1, 40), st.integers(1, 150), st.booleans(), st.integers(0, 99))
def test_the_distances_and_logits_equal_the_plain_ones(height, width, colour, seed):
    rng = np.random.default_rng(seed)
    detector, image = random_detector(rng, colour), rng.integers(0, 256, (height, width, 3), np.uint8)
    (own, parents, _), (logits, _) = detector.maps(image)
    level = measure_levels(image, detector.scene.pyramid)[0]
    expected = reference.distances(level, own[..., Feature.ENERGY :][..., :2], *detector.normality.mixtures[0])
    np.testing.assert_array_equal(own[..., Feature.DISTANCE], expected)
    np.testing.assert_array_equal(logits, reference.logits(own, parents, *detector.networks[0]))


@pytest.mark.parametrize("size", [(9, 50), (203, 77), (330, 61)])
def test_a_picture_taken_in_bands_gives_the_same_maps(size, monkeypatch):
    rng = np.random.default_rng(0)
    detector, image = random_detector(rng, True), rng.integers(0, 256, (*size, 3), np.uint8)
    whole = detector.maps(image)
    monkeypatch.setattr(spare_cores, "SHARED_FROM", 1)
    np.testing.assert_equal(tuple(detector.maps(image)), tuple(whole))


def test_the_fixed_point_network_gives_the_floating_one_s_logits():
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.2, (66, 24)).astype(np.float32)
    mean, std = rng.uniform(0, 600, 64).astype(np.float32), rng.uniform(6, 200, 64).astype(np.float32)
    own, parents = (
        np.rint(rng.normal(mean[part], std[part], (*grid, 32))).astype(np.int16)
        for part, grid in ((slice(32), (5, 7)), (slice(32, 64), (3, 4)))
    )
    inputs = (np.dstack([own, parents.repeat(2, 0).repeat(2, 1)[:5, :7]]) - mean) / std
    expected = np.maximum(inputs @ weights[:64] + weights[64], 0) @ weights[65]
    found = network._quantised(weights, mean, std).logits(own, parents) / LOGIT_UNIT
    np.testing.assert_allclose(found, expected, atol=0.1)


@pytest.mark.parametrize("light", [0.6, 1.0, 1.3])
@pytest.mark.parametrize("pale", [0.05, 0.4, 0.7])
def test_the_gain_follows_the_light_and_not_the_share_of_a_pale_motif(light, pale):
    rng = np.random.default_rng(0)

    def picture(share, gain):
        greys = np.where(np.arange(96) < 96 * share, 180, 70) * rng.normal(gain, 0.03, (96, 96))
        return grey_histogram(greys.clip(0, 255).astype(np.uint8))

    exposure = fit_exposure([picture(share, 1) for share in np.linspace(0.1, 0.4, 9)])
    assert np.exp(-exposure.gain_step(picture(pale, light)) / GAIN_STEPS) == pytest.approx(light, rel=0.06)


@given(sizes, st.sampled_from([np.s_[...], np.s_[..., 0], np.s_[::-1, ::-1], np.s_[:50, :41]]), st.booleans())
def test_a_halved_picture_is_opencv_s(size, part, is_stark):
    image = np.random.default_rng(size).integers(0, 256, (*size, 3), np.uint8)
    image = (np.uint8(255) * (image > 30) if is_stark else image)[part]
    np.testing.assert_array_equal(shrunk(image, 1), cv2.pyrDown(image))
