import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from pickglass.kernels.defects import colours, outlines, self_difference
from pickglass.kernels.defects.self_difference import Role
from pickglass.simulation import weave
from pickglass.tasks.defects import arenas
from pickglass.tasks.defects.features import LAGS, LOG_GREY, NEIGHBOURS, SIGNATURE_PARTS, filter_window, window_features
from pickglass.tasks.defects.filter_bank import CHANNELS, DIRECTIONS, THREAD_LEVELS
from pickglass.tasks.defects.normal_model import SPREAD_EXPONENT, NormalModel, window_z_score
from tests.reference import defects as reference
from tests.tasks.defects.cloths import lit

SHAPES = [(16, 16), (17, 31), (64, 64), (97, 80), (131, 273), (256, 256), (320, 17), (33, 124), (40, 201)]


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


@given(st.integers(16, 90), st.integers(16, 190), st.integers(4, 15), st.sampled_from([2, 256]), st.integers(0, 99))
def test_the_search_gives_up_no_shift_that_the_plain_one_picks(height, width, max_shift, greys, seed):
    rng, max_shift = np.random.default_rng(seed), min(max_shift, min(height, width) // 4)
    pattern = np.tile(rng.integers(0, greys, rng.integers(2, 9, 2), np.uint8), (45, 96))[:height, : width + 1]
    window = np.where(rng.random(pattern.shape) < rng.choice([0, 0.3, 1]), rng.permuted(pattern), pattern)[:, 1:]
    expected = reference.differences(window, max_shift)
    roles = rng.choice(np.arange(4, dtype=np.uint8), expected.shape, p=[0.05, 0.75, 0.1, 0.1])
    sums, repeats = np.empty(expected.shape, np.int32), np.empty((LAGS, 2), np.int32)
    self_difference.search(window, roles, sums, repeats)
    candidates = np.flatnonzero(roles & Role.CANDIDATE)
    best = candidates[np.argsort(expected.ravel()[candidates], kind="stable")[:LAGS]]
    assert [(dy, dx + max_shift) for dx, dy in repeats.tolist()] == [divmod(place, sums.shape[1]) for place in best]
    np.testing.assert_array_equal(sums[roles >= Role.WHOLE], expected[roles >= Role.WHOLE])


@pytest.mark.parametrize(("shape", "max_shift"), [((256, 256), 16), ((131, 273), 32), ((97, 111), 32), ((64, 65), 32)])
def test_the_features_equal_the_plain_ones(rng, shape, max_shift):
    image = weave.cloth(rng, shape[1], shape[0])
    responses, whole = (filter_window(image, max_shift, False, all_differences=every) for every in (False, True))
    np.testing.assert_array_equal(whole.differences, reference.differences(image, whole.max_shift))
    np.testing.assert_array_equal(responses.repeats, whole.repeats)
    peaks, spreads, signature = window_features(responses, max_shift)
    logs = np.log(whole.statistics + np.array([32, 32, 8, 8]))
    np.testing.assert_allclose(np.column_stack([peaks, spreads]), logs[:, [0, 1, 3]])
    fine = [entry.level <= 1 and entry.filter in ("lowpass", "bandpass") for entry in whole.plan.maps]
    np.testing.assert_allclose(signature, reference.signature(whole.differences, max_shift, logs[fine, 3]), atol=1e-12)


def test_the_z_scores_and_distances_equal_the_plain_ones(rng):
    least, (centre, scale), mean = rng.random(9), rng.random((2, 9, 2)) + 0.1, rng.random(47)
    model = NormalModel(least, least + 0.5, centre, scale, mean, rng.normal(size=(47, 47)))
    logs, signatures = 2 * rng.random((5, 9, 4)), np.where(rng.random((5, 47)) < 0.2, np.nan, rng.random((5, 47)))
    z_scores = model.z_scores(logs[..., :2], logs[..., 3])
    expected = (logs[..., :2] - SPREAD_EXPONENT * logs[..., 3].clip(least, least + 0.5)[..., None] - centre) / scale
    np.testing.assert_allclose(z_scores, expected)
    np.testing.assert_allclose(window_z_score(z_scores), np.sort(expected.reshape(5, -1))[:, -3:].mean(axis=1))
    whitened = np.nan_to_num(signatures - mean) @ model.whitening
    distances = [np.linalg.norm(whitened[:, part], axis=1) for part in SIGNATURE_PARTS]
    np.testing.assert_allclose(model.mahalanobis(signatures), np.transpose(distances))


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, -1]), st.integers(0, 99))
def test_an_outline_is_the_peak_s_connected_region(height, width, sign, seed):
    arena = np.random.default_rng(seed).integers(-40, 40, 5 + height * (width + 3), np.int16)
    values = arena[5:].reshape(height, -1)[:, :width] * sign
    row, column = np.unravel_index(values.argmax(), values.shape)
    high = values >= min(values.max() // 2, values.max())
    regions = ndimage.label(high, np.ones((3, 3)))[0]
    own = regions == regions[row, column]
    expected = column, row, values.max(), cv2.boundingRect(own.view(np.uint8)), own.sum() / high.sum()
    assert outlines.outline(arena, (5, width, height, width + 3), sign) == expected


@given(st.integers(1, 60), st.sampled_from([1, -1]), st.integers(0, 99))
def test_a_thread_s_run_is_the_best_of_all_runs(length, sign, seed):
    profile = np.random.default_rng(seed).integers(-9, 9, (length, 2), np.int16)[:, 0]
    assert outlines.thread_run(profile, sign, 7) == reference.thread_run(profile * sign, 7)


def test_the_repeats_of_a_pattern_are_found_and_cancel_it(rng):
    responses = filter_window(np.tile(rng.integers(60, 200, (5, 7), np.uint8), (30, 20)), 16, False)
    assert not (responses.repeats % (7, 5)).any()
    assert abs(maps_of(responses, "residual", "lowpass", 0)[0]).max() < 0.01 * abs(intensity_of(responses)).max()


def test_windows_of_all_sizes_take_turns_in_one_arena(monkeypatch):
    windows = [np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in SHAPES]
    expected = []
    for window in windows:
        monkeypatch.setattr(arenas, "_free", [])
        expected.append(filter_window(window, 16, False).statistics)
    for index in [*range(len(SHAPES)), 2, 5, 0]:
        np.testing.assert_array_equal(filter_window(windows[index], 16, False).statistics, expected[index])
    assert len(arenas._free) == 1


@pytest.mark.parametrize("shape", SHAPES[:4])
def test_the_colour_channels_are_log_ratios_to_green(shape):
    bgr = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    planes, logs = np.empty((2, *shape), np.int16), LOG_GREY[bgr].astype(int)
    expected = np.array([logs[..., 2] - logs[..., 1], logs[..., 0] - logs[..., 1]]) // 2
    assert colours.log_ratios(bgr, LOG_GREY, *planes) == tuple(expected.sum(axis=(1, 2)))
    np.testing.assert_array_equal(planes, expected)
