"""A part on a ribbed green belt is traced in the mixture of the channels, which cancels shade."""

import cv2
import numpy as np
import pytest

from pickglass.tasks.parts.fit.belt import for_tracing, learn_matched_filter, learn_pattern
from pickglass.tasks.parts.matched_filter import in_hole
from pickglass.tasks.parts.segmentation import HUE, segment, thumbnail_of

GREEN, STEEL, RADIUS = np.array([110, 200, 60]), (190, 175, 160), 24


def photo(seed, colour=STEEL, shadow=1.0):
    random = np.random.default_rng(seed)
    light = np.ones((240, 320))
    light[:, (np.arange(320) + 7 * seed) % 40 < 3] = 0.35
    centre = random.integers(90, 150, 2).tolist()
    light *= cv2.circle(np.ones_like(light), (centre[0] + 14, centre[1] + 8), RADIUS, shadow, cv2.FILLED)
    image = cv2.circle(light[..., None] * GREEN, centre, RADIUS, colour, cv2.FILLED)
    return (cv2.GaussianBlur(image, (0, 0), 0.8) + random.normal(0, 1, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def taught():
    pictures = [photo(seed) for seed in range(8)]
    thumbnails = [thumbnail_of(picture, True) for picture in pictures]
    pattern = learn_pattern(thumbnails)
    parts = [[segment(picture, "no soft shadows", True, pattern)] for picture in pictures]
    shown = list(zip(thumbnails, parts, strict=True))
    return pattern, for_tracing(learn_matched_filter(shown), shown)


def extent(part):
    return np.ptp(part.window.to_frame(part.contour), axis=0)


@pytest.mark.parametrize("seed", range(10, 14))
def test_a_deep_shadow_is_no_part_of_the_outline(taught, seed):
    assert extent(segment(photo(seed, shadow=0.4), HUE, True, *taught)) == pytest.approx([2 * RADIUS] * 2, abs=3)


def test_a_part_of_a_colour_that_the_mixture_cancels_is_still_traced(taught):
    unseen = np.cross(taught[1].weights, (0, 1, 0))
    colour = GREEN + 130 * unseen / unseen[abs(unseen).argmax()]
    part = segment(photo(10, colour.tolist()), HUE, True, *taught)
    assert part.mask.sum() * part.window.step**2 == pytest.approx(np.pi * RADIUS**2, rel=0.1)


@pytest.mark.parametrize("has_pin", [False, True])
def test_a_faint_pin_shows_in_a_hole(taught, has_pin):
    image = photo(10, GREEN.tolist())
    cv2.circle(image, (220, 120), 30, STEEL, 18)
    if has_pin:
        cv2.line(image, (212, 112), (228, 128), (0.7 * GREEN + 0.3 * np.array(STEEL)).tolist(), 2)
    strength, _ = in_hole(taught[1], segment(image, HUE, True, *taught))
    assert (strength > 1) == has_pin
