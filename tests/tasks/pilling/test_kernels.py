"""Each fast path against a plain one, at odd sizes and offsets."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import label

from pickglass.io.pictures import as_grey
from pickglass.kernels.pilling import blobs, foreground, pill_maps, pyramid
from pickglass.simulation.knit import draw_knit
from pickglass.tasks.pilling.detectors import PillDetector
from pickglass.tasks.pilling.features import ResponseFeatures
from pickglass.tasks.pilling.paper.features import GlobalThresholdFeatures
from pickglass.tasks.pilling.pyramid import ClothPyramid
from pickglass.tasks.pilling.segmentation import find_cloth
from tests.reference import segmentation
from tests.reference.pilling import fft_low_pass

seeds, sides = st.integers(0, 2**31), st.integers(8, 75)
INNER = (slice(pill_maps.PAD, -pill_maps.PAD),) * 2


def crop(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, (shape[0] + 1, shape[1] + 3, *shape[2:]), np.uint8)[1:, 3:]


def block_sums(values):
    height, width = values.shape[0] // 2, values.shape[1] // 2
    return values[: 2 * height, : 2 * width].reshape(height, 2, width, 2).sum((1, 3))


def ragged(rng, height, width):
    spans = np.sort(rng.integers(0, width + 1, (height, 2)), 1).astype(np.int32)
    return spans, (np.arange(width) >= spans[:, :1]) & (np.arange(width) < spans[:, 1:])


def pyramid_of(image):
    return ClothPyramid(image, find_cloth(image))


@given(seeds, sides, st.integers(8, 300), st.integers(1, 3))
def test_pooling_is_the_rounded_mean_of_equation_1(seed, height, width, times):
    bgr = crop(seed, height, width, 3)
    assert abs(pyramid.pool(bgr, 1) - block_sums(bgr @ [0.114, 0.587, 0.299]) / 4).max() < 0.55
    expected = grey = crop(seed, height, width)
    for _ in range(times):
        expected = (block_sums(expected.astype(int)) + 2) // 4
    assert np.array_equal(pyramid.pool(grey[..., None], times), expected)
    assert np.array_equal(pyramid.pool(np.dstack([grey] * 3), times), expected)


@given(seeds, sides, sides)
def test_halving_blur_and_roughness_are_their_filters(seed, height, width):
    grey = crop(seed, height, width)
    plane, smooth = pyramid.downsample(grey)
    filtered = ndimage.correlate(grey.astype(int), np.outer([1, 3, 3, 1], [1, 3, 3, 1]), mode="nearest")
    assert (plane == (filtered[1::2, 1::2] + 2) // 4).all()
    assert np.array_equal(smooth, pyramid.blur(plane))
    binomial = np.array([1, 4, 6, 4, 1]) / 16
    assert abs(smooth - ndimage.correlate(plane / 1, np.outer(binomial, binomial), mode="nearest")).max() <= 1
    apart = abs(16 * grey[: height // 2 * 2, : width // 2 * 2].astype(int) - smooth.repeat(2, 0).repeat(2, 1))
    assert (pyramid.roughness(grey, smooth) == block_sums(apart) // 4).all()


@pytest.mark.parametrize("passes", [1, 2])
@pytest.mark.parametrize("cell", [2, 4, 8])
def test_the_low_pass_is_the_papers_fft_filter(cell, passes):
    grey, detector = as_grey(draw_knit(1, 1, size=(256, 256))), PillDetector("above", cell, passes)
    literal = fft_low_pass(grey, detector.sigma)
    at_centres = block_sums(literal[cell // 2 - 1 :, cell // 2 - 1 :])[:: cell // 2, :: cell // 2] / 4
    assert abs(pyramid_of(grey).low_pass(cell, passes) / 16 - at_centres)[5:-5, 5:-5].max() < 1.2


@given(seeds, sides, sides, st.integers(1, 4095), st.booleans())
def test_threshold_opening_and_labelling_match_scikit_image(seed, height, width, level, dark):
    rng = np.random.default_rng(seed)
    plane = rng.integers(0, 4081, (height, width), np.uint16)
    spans, inside = ragged(rng, height, width)
    mask = np.empty(plane.shape, np.uint8)
    blobs.threshold_and_open(plane, spans, level, dark, mask)
    assert (mask == ndimage.binary_opening(((plane >= level) != dark) & inside, np.ones((2, 2)))).all()
    for binary in mask, (plane >= level).view(np.uint8):
        assert blobs.count_components(binary) == (label(binary, connectivity=2).max(), binary.sum())


@given(seeds, sides, st.integers(8, 300), st.integers(1, 400))
def test_ramp_sums_are_the_clipped_responses(seed, height, width, low):
    rng = np.random.default_rng(seed)
    spans, inside = ragged(rng, height, width)
    values = (rng.normal(0, 12, (height, width)).round() * 10 * inside).astype(np.int16)
    # A peak is the highest of its 3x3; of equals, the first.
    order = values.astype(int) * values.size - np.arange(values.size).reshape(values.shape)
    peaks = order == ndimage.maximum_filter(order, 3)
    inside[:2] = inside[-2:] = inside[:, :2] = inside[:, -2:] = False
    third = inside & (np.arange(height) % 3 == 0)[:, None]
    ramps = np.array([(1, low, low + 30), (0, low + 5, 3 * low + 9), (0, 0, low)], np.int16)
    sums, *cells = pill_maps.ramp_sums(np.pad(values, pill_maps.PAD), spans, ramps)
    assert cells == [inside.sum(), third.sum()]
    for total, (_, start, end), where in zip(sums, ramps, (inside & peaks, inside, third), strict=True):
        assert total == (values.clip(start, end) - start)[where].sum()


@pytest.mark.parametrize("gain", [0.15, 1, 2])
def test_contrast_is_the_band_pass_over_the_local_mean(gain):
    grey = cv2.convertScaleAbs(as_grey(draw_knit(2, 2, size=(301, 203))), alpha=gain)
    extractor, detector = ResponseFeatures(pyramid_of(grey)), PillDetector("highlight", 2, 1)
    smooth = extractor.pyramid.low_pass(2, 1) / 1
    plain = smooth / ndimage.gaussian_filter(smooth, 4.5) - 1
    assert abs(extractor.response(detector)[INNER] / 1024 - plain)[8:-8, 8:-8].max() < 0.012


def test_a_coarse_weave_is_cancelled_and_a_shadow_is_not():
    y, x = np.indices((240, 240))
    shadow = 1 - 0.3 * np.exp(-((x - 121) ** 2 + (y - 121) ** 2) / 32)
    extractor = ResponseFeatures(pyramid_of((100 * (1 + 0.5 * np.sin((x + 0.4 * y) / 3)) * shadow).astype(np.uint8)))
    before, after = (extractor.response(PillDetector(cue, 2, 1))[INNER][12:-12, 12:-12] for cue in ("shadow", "weave"))
    assert after[:30].std() < 0.15 * before[:30].std()
    assert np.hypot(*(np.array(np.unravel_index(after.argmax(), after.shape)) - 48)) <= 2


def test_the_body_cue_is_a_shadow_plus_its_best_neighbour():
    rng = np.random.default_rng(0)
    shadows, texture = np.pad(rng.integers(-900, 900, (2, 21, 37), np.int16), ((0, 0), (6, 6), (6, 6)))
    body = -(0.375 * shadows + 7 / 32 * texture)
    out = pill_maps.body_response(shadows, texture.copy(), np.array([(0, 37)] * 21, np.int32))
    ring = [(0, 3), (0, -3), (3, 0), (-3, 0), (2, 2), (2, -2), (-2, 2), (-2, -2)]
    plain = (shadows + np.max([np.roll(body, step, (0, 1)) for step in ring], 0))[INNER]
    assert abs(out[INNER] - plain + 1.5 * plain[2::5].mean()).max() < 5


def test_clean_cloth_has_defined_features():
    flat = pyramid_of(np.full((64, 64), 90, np.uint8))
    paper = GlobalThresholdFeatures(flat).measure(PillDetector("above", 2, 1), (2000,))
    assert paper.table.tolist() == [[7168, 9216, 9216, 9216, 7168, 0, 0]]
    default = ResponseFeatures(flat).measure(PillDetector("body", 2, 1), (50,))
    assert default.table[0, [0, 1, 2, 4, 5]].tolist() == [7168, 9216, 6144, 0, 0]


@given(seeds, sides, sides)
def test_every_map_is_zero_off_the_cloth(seed, height, width):
    rng = np.random.default_rng(seed)
    spans, inside = ragged(rng, height, width)
    contrast = pill_maps.local_contrast(rng.integers(0, 4081, (height, width), np.uint16), spans)
    residual = pill_maps.weave_residual(contrast, spans)
    for own in contrast, residual, pill_maps.body_response(residual, contrast.copy(), spans):
        assert not own[~np.pad(inside, pill_maps.PAD)].any()


@settings(max_examples=300)
@given(seeds, st.integers(4, 45), st.integers(4, 70))
def test_the_cloth_is_found_as_by_opencv(seed, rows, columns):
    rng, (y, x) = np.random.default_rng(seed), np.indices((rows, columns))
    piece = np.hypot(y / rows - rng.uniform(0.3, 0.7), x / columns - rng.uniform(0.3, 0.7)) < rng.uniform(0.1, 0.7)
    grey, roughness = (
        rng.normal(np.where(piece, *rng.uniform(0, most, 2)), rng.uniform(0, most / 8)).clip(0, 255).astype(np.uint8)
        for most in (255, 60)
    )
    mask, expected = foreground.find(grey, roughness), segmentation.foreground(grey, roughness)
    if expected is None:
        assert mask is None
        return
    expected = cv2.morphologyEx(expected, cv2.MORPH_OPEN, segmentation.SQUARE)
    assert np.array_equal(mask, expected)
    shares = sorted(side.mean() for side in segmentation.sides_of(expected))
    is_darker = cv2.mean(grey)[0] > cv2.mean(grey, expected)[0]
    assert foreground.shrink(mask, grey) == (expected.sum(), shares[2], is_darker)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    assert np.array_equal(mask, cv2.erode(expected, disc, borderValue=(0,)))
