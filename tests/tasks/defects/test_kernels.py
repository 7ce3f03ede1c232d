import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.feature import graycomatrix, graycoprops

from pickglass.kernels.defects import self_difference
from pickglass.simulation import weave
from pickglass.tasks.defects.features import LOG, RING, survey
from pickglass.tasks.defects.filter_bank import CHANNELS, DIRECTIONS, LINE_LEVELS
from pickglass.tasks.defects.paper import judge
from pickglass.tasks.defects.segmentation import Layout, windows
from tests.reference import defects as reference
from tests.tasks.defects.cloths import lit

SHAPES = [(16, 16), (17, 31), (64, 64), (97, 80), (131, 273), (256, 256), (320, 17)]


def maps_of(seen, channel, shape, level):
    chosen = [entry for entry in seen.plan.maps if entry[:3] == (channel, shape, level)]
    return [entry.plane.view(seen.arena).astype(int) for entry in chosen]


def shade_of(seen):
    _, _, start, _, width, height, stride = seen.plan.steps[0, :7]
    return seen.arena[start : start + height * stride].reshape(height, stride)[:, :width].astype(int)


def pictures(rng, shape):
    """Cloth, and two that drive every sum as far as it goes; each a view into a wider picture."""
    stripes = np.broadcast_to(np.arange(shape[1] + 3) // 8 % 2 * 255, (shape[0], shape[1] + 3)).astype(np.uint8, "C")
    noise = rng.integers(0, 2, stripes.shape, np.uint8) * 255
    return [image[:, 3:] for image in (weave.cloth(rng, shape[1] + 3, shape[0]), stripes, noise)]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_map_equals_the_plain_one(rng, shape):
    for image in pictures(rng, shape):
        seen = survey(image, 16, False)
        shade, (residue,) = shade_of(seen), maps_of(seen, "residue", "patch", 0)
        assert abs(residue - reference.less_partners(shade, seen.repeats)).max() <= 1.5
        bases = {"shade": (shade, 0), "residue": (residue, 0)}
        bases |= {name: (maps_of(seen, name, "patch", 1)[0], 1) for name in ("disorder", "relief")}
        for name, (base, first) in bases.items():
            expected = {}
            for level in CHANNELS[name].spots:
                patch = reference.reduced(base, level - first, level - first)
                expected["patch", level], expected["spot", level] = [patch], [reference.spot(patch)]
            for level in CHANNELS[name].lines:
                expected["line", level] = [
                    reference.line(*expected["spot", level], 22.5 * k) for k in range(DIRECTIONS)
                ]
            for level in CHANNELS[name].threads:
                warps = [reference.reduced(base, level - first, length - first) for length in LINE_LEVELS]
                wefts = [reference.reduced(base, length - first, level - first) for length in LINE_LEVELS]
                expected["warp", level] = [reference.thread(plane, "x") for plane in warps]
                expected["weft", level] = [reference.thread(plane, "y") for plane in wefts]
            if name == "shade":
                expected["bar", 3] = [reference.bar(warps[-1], "x"), reference.bar(wefts[-1], "y")]
            for key, planes in expected.items():
                for found, plane in zip(maps_of(seen, name, *key), planes, strict=True):
                    np.testing.assert_array_equal(found, plane, err_msg=f"{name} {key}")


@pytest.mark.parametrize("shape", SHAPES)
def test_readings_are_those_of_the_maps(rng, shape):
    for image in pictures(rng, shape):
        seen = survey(image, 16, False)
        for entry, (high, low, mean, spread) in zip(seen.plan.maps, seen.readings / 16, strict=True):
            values = entry.plane.view(seen.arena).astype(int)
            sizes = abs(values if len(values) < 96 else values[np.arange(len(values)) % 24 < 8])
            assert (high, low) == (max(values.max(), 0), max(-values.min(), 0))
            assert mean == pytest.approx(sizes.mean(), abs=1 / 16)
            assert spread == pytest.approx(np.minimum(sizes, int(2 * mean) + 1).mean(), abs=1 / 16)


@pytest.mark.parametrize(("side", "degree"), [(96, 1), (250, 2)])
def test_levelling_is_least_squares_on_good_cloth(rng, side, degree):
    image = lit(weave.cloth(rng, side, side), np.linspace(0.7, 1.2, side))
    seen = survey(image, 16, False)
    shade = shade_of(seen)
    assert abs(shade - reference.levelled(LOG[image].astype(float), degree)).max() < 4
    for name, lags in (("disorder", seen.repeats), ("relief", RING)):
        energy = reference.reduced(np.rint(abs(reference.less_partners(shade, lags))).astype(int), 1, 1)
        assert abs(maps_of(seen, name, "patch", 1)[0] - reference.levelled(energy, degree)).max() < 4


def test_a_large_hole_does_not_bend_the_levelling(rng):
    image = weave.cloth(rng)
    sound = shade_of(survey(image, 16, False))
    holed = shade_of(survey(cv2.circle(image.copy(), (100, 120), 50, 0, -1), 16, False))
    assert abs(holed - sound)[:, 160:].mean() < 0.03 * 1024  # least squares would leave 20%


@given(st.integers(16, 70), st.integers(16, 150), st.integers(0, 7), st.integers(0, 99))
def test_differences_equal_the_plain_ones(height, width, reach, seed):
    window = np.random.default_rng(seed).integers(0, 256, (height, width + 1), np.uint8)[:, 1:]
    sums = np.empty((reach + 1, 2 * reach + 1), np.int32)
    self_difference.differences(window, sums)
    np.testing.assert_array_equal(sums, reference.differences(window, reach))


def test_the_repeats_of_a_pattern_are_found_and_cancel_it(rng):
    seen = survey(np.tile(rng.integers(60, 200, (5, 7), np.uint8), (30, 20)), 16, False)
    assert not (seen.repeats % (7, 5)).any()
    assert abs(maps_of(seen, "residue", "patch", 0)[0]).max() < 0.01 * abs(shade_of(seen)).max()


@given(st.integers(16, 1500), st.integers(16, 1500), st.integers(32, 256))
def test_windows_cover_every_pixel_and_overlap(height, width, side):
    cloth = np.broadcast_to(np.arange(width, dtype=np.uint8) % 2 * 60 + 90, (height, width))
    covered = np.zeros((height, width), bool)
    for x, y, across, down in windows(cloth, Layout(side, level=136, roughness=0.4, edged=True)):
        assert 16 <= min(across, down) <= max(across, down) <= side * 1.25 + 16
        assert x + across <= width and y + down <= height
        rim = side // 16  # each pixel lies this far inside some window, or near the frame's edge
        top, bottom = y + rim * (y > 0), y + down - rim * (y + down < height)
        covered[top:bottom, x + rim * (x > 0) : x + across - rim * (x + across < width)] = True
    assert covered.all()


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=300), fill=st.integers(0, 255)), st.integers(1, 8)
)
def test_cooccurrences_equal_scikit_images(grey, levels):
    # Its rows run the other way from MATLAB's.
    theirs = graycomatrix(
        (grey[::-1].astype(int) * levels >> 8).astype(np.uint8), [1], np.arange(4) * np.pi / 4, levels
    )
    np.testing.assert_array_equal(judge.cooccurrences(grey, levels), theirs[:, :, 0].transpose(2, 0, 1))


def test_properties_are_matlabs(rng):
    counts = judge.cooccurrences(weave.cloth(rng, 90, 70), 8)
    theirs = counts.transpose(1, 2, 0)[:, :, None]
    contrast, correlation, energy, homogeneity = judge.properties(counts)
    np.testing.assert_allclose(contrast, graycoprops(theirs, "contrast")[0])
    np.testing.assert_allclose(correlation, graycoprops(theirs, "correlation")[0])
    np.testing.assert_allclose(energy, graycoprops(theirs, "ASM")[0])  # its "energy" is the root of this
    assert (homogeneity != graycoprops(theirs, "homogeneity")[0]).all()  # it squares the difference of the levels


def test_properties_worked_out_on_paper():
    counts = judge.cooccurrences(np.array([[0, 192, 0], [0, 192, 0]], np.uint8), 4)  # levels 0, 3, 0
    across, _, down, _ = judge.properties(counts).T
    np.testing.assert_allclose(across, [9, -1, 1 / 2, 1 / 4])
    np.testing.assert_allclose(down, [0, 1, 5 / 9, 1])


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_flat_picture_has_features(grey):
    np.testing.assert_array_equal(judge.features(np.full((40, 50), grey, np.uint8)), np.repeat([0, 1, 1, 1], 4))
