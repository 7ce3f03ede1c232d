"""The pill network and the matched filter: their kernels against plain arithmetic, and what they mark."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from pickglass.kernels.pilling import convolution, matched_filter
from pickglass.kernels.pilling.matched_filter import TYPICAL
from pickglass.kernels.pilling.pill_maps import PAD
from pickglass.simulation.knit import FABRICS, Light
from pickglass.simulation.specimens import Ball, drawn_cloth, photograph, with_balls
from pickglass.tasks.pilling import network
from pickglass.tasks.pilling.detectors import PillDetector
from pickglass.tasks.pilling.drawing import PILL_COLOUR, draw_outlines
from pickglass.tasks.pilling.features import ResponseFeatures, template_parts
from pickglass.tasks.pilling.fit.templates import learn_look, sightings
from pickglass.tasks.pilling.pyramid import cloth_pyramid

seeds = st.integers(0, 2**31)
PLACES = [(40, 45), (120, 38), (78, 100), (150, 140), (45, 152)]


def plain_layer(padded, layer, weights, biases, shift):
    filters, size, stride, dilation = layer
    span = dilation * (size - 1) + 1
    windows = sliding_window_view(padded, (span, span), (0, 1))[::stride, ::stride, :, ::dilation, ::dilation]
    kernels = weights[:, : size * size * padded.shape[2]].reshape(filters, size, size, -1)
    sums = np.einsum("yxcij,fijc->yxf", windows.astype(float), kernels, optimize=True).astype(int)
    return (sums + biases >> shift).clip(0, 4095)


@given(seeds, st.sampled_from(network.LAYERS), st.integers(1, 9), st.integers(1, 9), st.sampled_from([3, 16]))
def test_a_layer_is_a_plain_convolution(seed, layer, rows, columns, channels):
    rng, (filters, size, stride, dilation) = np.random.default_rng(seed), layer
    span = dilation * (size - 1) + 1
    maps = rng.integers(-999, 999, ((rows - 1) * stride + span, (columns - 1) * stride + span, channels), np.int16)
    weights = rng.integers(-99, 99, (filters, size * size * channels), np.int16)
    biases, out = rng.integers(0, 9999, filters, np.int32), np.empty((rows, columns, filters), np.int16)
    convolution.convolve(maps, weights, biases, size, stride, dilation, 7, out)
    assert np.array_equal(out, plain_layer(maps, layer, weights, biases, 7))


@pytest.mark.parametrize(("height", "width"), [(1, 1), (9, 8), (75, 83), (301, 170), (31, 1421)])
def test_the_network_in_bands_is_its_plain_convolutions(height, width):
    rng, stored = np.random.default_rng(width), dict(np.load(Path(network.__file__).with_name(network.WEIGHTS_FILE)))
    inputs = rng.laplace(0, 300, (height, width, 3)).astype(np.int16)
    maps = np.pad(inputs, ((0, height % 2), (0, width % 2), (0, 0)))
    for k, layer in enumerate(network.LAYERS):
        padded = np.pad(maps, ((layer.padding,) * 2, (layer.padding,) * 2, (0, 0)))
        maps = plain_layer(padded, layer, stored[f"weights{k}"], stored[f"biases{k}"], stored["shifts"][k])
    logits = maps.reshape(*maps.shape[:2], 2, 2).swapaxes(1, 2).reshape(2 * len(maps), -1)[:height, :width]
    expected = np.rint(network.CERTAIN * special.expit((logits - network.LOGIT_ZERO) / network.LOGIT_ONE))
    spans = np.sort(rng.integers(0, width + 1, (height, 2)), 1).astype(np.int32)
    spans[::2] = 0, width
    inside = (np.arange(width) >= spans[:, :1]) & (np.arange(width) < spans[:, 1:])
    bordered = np.pad(inputs, ((PAD, PAD), (PAD, PAD), (0, 0)))
    assert np.array_equal(network.logits(bordered), maps)
    assert np.array_equal(network.pill_probability(bordered, spans), np.pad(expected * inside, PAD))


@given(seeds, st.integers(36, 45), st.integers(30, 45), st.sampled_from([1, 2]))
def test_the_matched_filter_gives_a_planted_template_its_strength_under_stripes(seed, rows, columns, spacing):
    rng, (y, x) = np.random.default_rng(seed), np.indices((5, 5)) - 2
    template = np.rint(-200 * (x + 0.4) * np.exp(-(x * x + y * y) / 3)).astype(int)
    cells = 150 * np.sin(np.arange(columns) * rng.uniform(0.5, 1) / spacing + np.zeros((rows, 1)))
    for at in 8, 20:
        taps = slice(at - 2 * spacing, at + 2 * spacing + 1, spacing)
        cells[taps, taps] += template
    padded, spans = np.pad(cells, PAD).astype(np.int16), np.tile(np.int32([0, columns]), (rows, 1))
    parts = template_parts(tuple(template.ravel()), False)
    # Where the edge cuts the stripes they may outweigh two pills, and turn the template.
    inner = np.pad(np.ones((rows - 8, columns - 8), np.int16), PAD + 4)
    out = matched_filter.respond(padded, spans, spacing, parts, inner, 0)
    assert out[PAD + 20, PAD + 20] == pytest.approx(TYPICAL, rel=0.2)
    assert np.abs(out[PAD + 29 : -PAD - 4, PAD + 4 : -PAD - 4]).max(initial=0) < TYPICAL / 4


@given(seeds)
def test_a_confirmed_response_is_the_geometric_mean(seed):
    likely, matches = np.random.default_rng(seed).integers([[[0]], [[-900]]], 641, (2, 13, 21), np.int16)
    expected = np.sqrt(likely / 640 * TYPICAL * matches.clip(0, 600))
    matched_filter.confirm(likely, 640, 600, matches)
    assert abs(matches + 0.5 - expected).max() < 0.501


def striped(seed, direction, places=PLACES, stripes=0.55):
    rng = np.random.default_rng(seed)
    cloth = drawn_cloth(rng, FABRICS["twill"], (192, 192))
    cloth = replace(cloth, colour=1.5 * cloth.colour * np.float32(1 - stripes * (np.arange(192) // 23 % 2))[:, None])
    pilled = with_balls(rng, cloth, [Ball(x, y, 5) for x, y in places])
    return photograph(rng, pilled, Light(direction=direction))


def measured(image, templates=None):
    return ResponseFeatures(cloth_pyramid([image], True), templates)


@pytest.fixture(scope="module")
def look():
    extractors = [measured(striped(seed, 180, PLACES[: 5 * (seed > 1)])) for seed in range(5)]
    return learn_look([{cell: sightings(one, cell) for cell in (2, 4)} for one in extractors])


def test_the_look_and_size_of_a_pill_are_learnt(look):
    template = np.reshape(look.templates[2, 2], (5, 5))
    assert look.spacing == 4
    assert template.argmax() % 5 < 2 < template.argmin() % 5  # lit from the left


@pytest.mark.parametrize("direction", [180, 90, 0])
@pytest.mark.parametrize(
    ("cue", "threshold", "stripes"), [("network", 320, 0.55), ("confirmed", 200, 0.55), ("shadow", 110, 0)]
)
def test_outlines_lie_on_the_pills_and_not_on_their_shadows_or_on_stripes(look, direction, cue, threshold, stripes):
    image, detector = striped(9, direction, stripes=stripes), PillDetector(cue, 2, 2)
    extractor, canvas = measured(image, look.templates), np.zeros_like(image)
    draw_outlines(canvas, extractor.pyramid, detector, extractor.pill_mask(detector, threshold))
    marks, count = ndimage.label(ndimage.binary_fill_holes(canvas[..., 1] > PILL_COLOUR[1] / 4))
    centres = np.array(ndimage.center_of_mass(marks > 0, marks, range(1, count + 1)))[:, ::-1]
    assert count == len(PLACES)
    assert np.linalg.norm(centres[:, None] - PLACES, axis=-1).min(0).max() < 3.5
