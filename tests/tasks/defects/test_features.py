import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.kernels.defects import self_difference
from pickglass.simulation import weave
from pickglass.tasks.defects.features import LOG_GREY, NEIGHBOURS, filter_window
from pickglass.tasks.defects.filter_bank import CHANNELS, DIRECTIONS, THREAD_LEVELS
from tests.reference import defects as reference
from tests.tasks.defects.cloths import lit

SHAPES = [(16, 16), (17, 31), (64, 64), (97, 80), (131, 273), (256, 256), (320, 17)]


def maps_of(responses, channel, shape, level):
    chosen = [entry for entry in responses.plan.maps if entry[:3] == (channel, shape, level)]
    return [entry.plane.view(responses.arena).astype(int) for entry in chosen]


def intensity_of(responses):
    _, _, start, _, width, height, stride = responses.plan.steps[0, :7]
    return responses.arena[start : start + height * stride].reshape(height, stride)[:, :width].astype(int)


def pictures(rng, shape):
    """Cloth, and two that drive every sum as far as it goes; each a view into a wider picture."""
    stripes = np.broadcast_to(np.arange(shape[1] + 3) // 8 % 2 * 255, (shape[0], shape[1] + 3)).astype(np.uint8, "C")
    noise = rng.integers(0, 2, stripes.shape, np.uint8) * 255
    return [image[:, 3:] for image in (weave.cloth(rng, shape[1] + 3, shape[0]), stripes, noise)]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_map_equals_the_plain_one(rng, shape):
    for image in pictures(rng, shape):
        responses = filter_window(image, 16, False)
        intensity, (residual,) = intensity_of(responses), maps_of(responses, "residual", "lowpass", 0)
        assert abs(residual - reference.less_lagged_mean(intensity, responses.repeats)).max() <= 1.5
        bases = {"intensity": (intensity, 0), "residual": (residual, 0)}
        bases |= {
            name: (maps_of(responses, name, "lowpass", 1)[0], 1) for name in ("residual_energy", "texture_energy")
        }
        for name, (base, first) in bases.items():
            expected = {}
            for level in CHANNELS[name].isotropic:
                lowpass = reference.reduced(base, level - first, level - first)
                expected["lowpass", level], expected["bandpass", level] = [lowpass], [reference.bandpass(lowpass)]
            for level in CHANNELS[name].lines:
                expected["line", level] = [
                    reference.line(*expected["bandpass", level], 22.5 * k) for k in range(DIRECTIONS)
                ]
            for level in CHANNELS[name].threads:
                warps = [reference.reduced(base, level - first, length - first) for length in THREAD_LEVELS]
                wefts = [reference.reduced(base, length - first, level - first) for length in THREAD_LEVELS]
                expected["warp", level] = [reference.thread(plane, "x") for plane in warps]
                expected["weft", level] = [reference.thread(plane, "y") for plane in wefts]
            if name == "intensity":
                expected["edge", 3] = [reference.edge(warps[-1], "x"), reference.edge(wefts[-1], "y")]
            for key, planes in expected.items():
                for found, plane in zip(maps_of(responses, name, *key), planes, strict=True):
                    np.testing.assert_array_equal(found, plane, err_msg=f"{name} {key}")


@pytest.mark.parametrize("shape", SHAPES)
def test_statistics_are_those_of_the_maps(rng, shape):
    for image in pictures(rng, shape):
        responses = filter_window(image, 16, False)
        for entry, (high, low, mean, spread) in zip(responses.plan.maps, responses.statistics / 16, strict=True):
            values = entry.plane.view(responses.arena).astype(int)
            sizes = abs(values if len(values) < 96 else values[np.arange(len(values)) % 24 < 8])
            assert (high, low) == (max(values.max(), 0), max(-values.min(), 0))
            assert mean == pytest.approx(sizes.mean(), abs=1 / 16)
            assert spread == pytest.approx(np.minimum(sizes, int(2 * mean) + 1).mean(), abs=1 / 16)


@pytest.mark.parametrize(("side", "degree"), [(96, 1), (250, 2)])
def test_detrending_is_least_squares_on_good_cloth(rng, side, degree):
    image = lit(weave.cloth(rng, side, side), np.linspace(0.7, 1.2, side))
    responses = filter_window(image, 16, False)
    intensity = intensity_of(responses)
    assert abs(intensity - reference.detrended(LOG_GREY[image].astype(float), degree)).max() < 4
    for name, lags in (("residual_energy", responses.repeats), ("texture_energy", NEIGHBOURS)):
        energy = reference.reduced(np.rint(abs(reference.less_lagged_mean(intensity, lags))).astype(int), 1, 1)
        assert abs(maps_of(responses, name, "lowpass", 1)[0] - reference.detrended(energy, degree)).max() < 4


def test_a_large_hole_does_not_bend_the_detrending(rng):
    image = weave.cloth(rng)
    sound = intensity_of(filter_window(image, 16, False))
    holed = intensity_of(filter_window(cv2.circle(image.copy(), (100, 120), 50, 0, -1), 16, False))
    assert abs(holed - sound)[:, 160:].mean() < 0.03 * 1024  # least squares would leave 20%


@given(st.integers(16, 70), st.integers(16, 150), st.integers(0, 7), st.integers(0, 99))
def test_differences_equal_the_plain_ones(height, width, max_shift, seed):
    window = np.random.default_rng(seed).integers(0, 256, (height, width + 1), np.uint8)[:, 1:]
    sums = np.empty((max_shift + 1, 2 * max_shift + 1), np.int32)
    self_difference.differences(window, sums)
    np.testing.assert_array_equal(sums, reference.differences(window, max_shift))


def test_the_repeats_of_a_pattern_are_found_and_cancel_it(rng):
    responses = filter_window(np.tile(rng.integers(60, 200, (5, 7), np.uint8), (30, 20)), 16, False)
    assert not (responses.repeats % (7, 5)).any()
    assert abs(maps_of(responses, "residual", "lowpass", 0)[0]).max() < 0.01 * abs(intensity_of(responses)).max()
