import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.kernels import local_patterns
from pickglass.kernels.parts import outlines
from pickglass.tasks.parts.background import Background, fit_background
from pickglass.tasks.parts.belt_pattern import deviations
from pickglass.tasks.parts.mixture import mixed
from pickglass.tasks.parts.window import Window
from tests.reference import parts as reference

sides, seeds, channels = st.integers(1, 70), st.integers(0, 2**16), st.sampled_from([1, 3])
places = st.integers(-80, 300).map(lambda quarters: quarters / 4)


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


@given(seeds, sides, sides, channels, places, places, st.sampled_from([0.25, 0.5, 1, 2]), sides)
def test_a_window_is_the_mean_of_each_square(seed, height, width, count, left, top, step, across):
    image = noise(seed, height, width, count)
    expected = reference.box_means(image, left, top, step, across, 9)
    assert np.abs(Window(left, top, step, across, 9).resample(image) - expected).max() <= 0.5


@pytest.mark.parametrize("step", [1.3, 2.9, 3.5, 11])
def test_any_step_follows_a_ramp(step):
    image = np.add.outer(np.arange(120), np.arange(120)).astype(np.uint8)[..., None]
    expected = reference.box_means(image, 3, 5, step, 10, 10)
    assert np.abs(Window(3, 5, step, 10, 10).resample(image) - expected).max() <= 1.5


@given(seeds, st.integers(1, 6), sides, st.integers(0, 255))
def test_patterns(seed, height, width, margin):
    grey, mask, counts = noise(seed, height, width), noise(seed + 1, height, width) & 3, np.zeros((3, 256), np.int32)
    local_patterns.count_patterns(grey, mask, margin, counts)
    assert (counts == reference.pattern_counts(grey, mask, margin)).all()


@given(seeds, sides, sides)
def test_levels_are_quantiles(seed, height, width):
    grey, mask, shares = noise(seed, height, width), noise(seed + 1, height, width) & 1, [0.125, 0.5, 1]
    expected = np.quantile(grey[mask > 0], shares, method="inverted_cdf").tolist() if mask.any() else [0, 0, 0]
    assert local_patterns.levels_below(grey, mask, shares) == expected


@given(seeds, sides, channels, st.sampled_from([0, 0.4]))
def test_difference(seed, width, count, shadow):
    planes = noise(seed, count, 5, width)
    terms = np.random.default_rng(seed).random((6, count)) * np.array([[150, 1, 1, 0.003, 0.003, 0.003]]).T
    found = Background(terms.astype(np.float32), 0).difference(planes, shadow)
    assert np.abs(found - reference.difference(planes, terms, shadow)).max() < 1.01


@given(seeds, sides, channels)
def test_the_mixture_the_surface_and_the_deviations_from_it(seed, width, count):
    planes, random = noise(seed, count, 5, width), np.random.default_rng(seed)
    weights = random.uniform(-1, 1, count)
    assert np.abs(mixed(tuple(weights), planes) - np.tensordot(weights, planes, 1)).max() < 1e-3
    terms = random.uniform(-0.2, 1, (6, count)) * np.array([[150, 1, 1, 0.003, 0.003, 0.003]]).T
    background, surface = Background(terms.astype(np.float32), 0), reference.surface(terms, 5, width)
    assert np.abs(background.surface((5, width)) - surface).max() < 1e-3
    belt, seen = np.maximum(surface, 0) + 8, planes + 8.0
    level, grey = belt.mean(axis=0), seen.mean(axis=0)
    changes = [grey - level, *(seen - belt * grey / level)[::2]][:count]
    expected = np.clip([sign * 256 * change / (level + 24) for change in changes for sign in (1, -1)], 0, 255)
    assert np.abs(deviations(planes, background) - expected).max() < 1.01


def test_the_background_ignores_a_large_part():
    terms = np.array([[120, 0.9, 0.2, -0.007, 0.001, -0.004]]).T
    belt = reference.surface(terms, 90, 120)
    planes = belt.round().astype(np.uint8)
    planes[:, 20:75, 25:100] = 30
    background = fit_background(planes, np.ones((90, 120), np.uint8), np.array([125], np.uint8))
    assert np.abs(reference.surface(background.coefficients, 90, 120) - belt).max() < 1
    assert background.noise < 1


def test_points_are_evenly_spaced_round_a_square():
    side = [(x, 0) for x in range(100)] + [(100, y) for y in range(100)]
    contour, points = np.array(side + [(100 - x, 100 - y) for x, y in side], np.int32), np.empty((8, 2))
    assert outlines.resample_contour(contour, points) == pytest.approx(400, rel=0.01)
    square = [(0, 0), (50, 0), (100, 0), (100, 50), (100, 100), (50, 100), (0, 100), (0, 50)]
    assert np.abs(points - square).max() < 0.5


def test_chords():
    points, by_angles, by_arc = np.random.default_rng(0).normal(size=(96, 2)), np.zeros((8, 5, 5)), np.zeros((96, 8, 5))
    outlines.count_chords(points, by_angles, by_arc)
    for found, expected in zip((by_angles, by_arc), reference.chord_counts(points), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-2)


@pytest.mark.parametrize("value", [0, np.nan, np.inf, -1e300])
def test_every_pair_lands_in_the_histogram(value):
    by_angles, by_arc = np.zeros((8, 5, 5)), np.zeros((96, 8, 5))
    outlines.count_chords(np.full((96, 2), float(value)), by_angles, by_arc)
    assert by_angles.sum() == pytest.approx(96 * 95 / 2)
