"""Drawn parts that touch are cut apart where they meet, and a small one on a long one breaks its symmetry."""

import math

import cv2
import numpy as np
import pytest

from pickglass.tasks.parts.mixture import MatchedFilter
from pickglass.tasks.parts.segmentation import find_blobs, segment, thumbnail_of, trace
from pickglass.tasks.parts.symmetry import lobe
from pickglass.tasks.parts.touching import clusters

SIDE = 320
ANGLES = range(0, 90, 13)


def ring(x, y=160):
    return cv2.circle(
        cv2.circle(np.zeros((SIDE, SIDE), np.uint8), (x, y), 28, 1, cv2.FILLED), (x, y), 11, 0, cv2.FILLED
    )


def bar(left, top, width, height):
    return cv2.rectangle(np.zeros((SIDE, SIDE), np.uint8), (left, top, width, height), 1, cv2.FILLED)


def shown(mask, angle):
    turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), angle, 1)
    return cv2.warpAffine(mask * 160, turn, (SIDE, SIDE)) + 40


BOLT = bar(80, 148, 130, 24) | bar(210, 136, 18, 48)
PAIRS = {
    "two rings": (ring(132), ring(188)),
    "a nail at right angles": (ring(110), bar(138, 158, 100, 4)),
    "a ring on a bolt": (ring(130, 120), BOLT),
    "a ring on a ragged shank": (
        ring(75),
        sum(bar(x, 144, 14, 32) | bar(x + 14, 154, 10, 12) for x in range(103, 230, 24)),
    ),
}


def cut(image):
    thumbnail = thumbnail_of(image, False)
    return thumbnail, list(clusters(image, thumbnail, find_blobs(thumbnail, "contrast")[0], "contrast", 50))


@pytest.mark.parametrize("angle", ANGLES)
@pytest.mark.parametrize(("pair", "way"), [*((pair, 0) for pair in PAIRS), ("a ring on a ragged shank", 1)])
def test_the_pieces_can_be_put_together_as_the_parts(pair, way, angle):
    one, other = PAIRS[pair]
    image, truths = shown(one | other, angle), [shown(mask, angle) > 120 for mask in (one, other)]
    thumbnail, ways = cut(image)
    cluster = ways[way]

    def overlap(group):
        """With the part that it is most like, as intersection over union. It stands in for a classifier."""
        left, top, step, *_ = (part := trace(image, thumbnail, cluster.blob(group), "contrast")).window
        matrix = np.array([[step, 0, left + step / 2 - 0.5], [0, step, top + step / 2 - 0.5]])
        mask = cv2.warpAffine(part.mask, matrix, (SIDE, SIDE)) > 0
        return max((mask & truth).sum() / (mask | truth).sum() for truth in truths)

    groups, mean = cluster.best_partition(overlap)
    assert len(groups) == 2 and mean > 0.85


@pytest.mark.parametrize(("gap", "islands"), [(0, 1), (5, 2)])
def test_parts_with_belt_between_them_are_not_cut(gap, islands):
    _, (cluster, _) = cut(shown(ring(132) | ring(188 + gap), 0))
    assert len(cluster.islands) == islands
    assert cluster.blob(frozenset([1])).is_cut == (not gap)


def test_the_grooves_of_a_thread_on_one_side_are_no_lobe():
    grooves = sum(bar(x, 160, 3, 12) for x in range(84, 205, 6))
    part = segment(shown(BOLT - grooves, 20), "contrast", False)
    assert (lobe(MatchedFilter((1.0,), (2.0, 2.0)), part) or [0])[0] < 0.5


@pytest.mark.parametrize("angle", ANGLES)
def test_a_small_part_against_a_bolt_has_no_mirror_image(angle):
    matched, small = MatchedFilter((1.0,), (2.0, 2.0)), bar(130, 128, 16, 20)
    assert (lobe(matched, segment(shown(BOLT, angle), "contrast", False)) or [0])[0] < 0.5
    part = segment(shown(BOLT | small, angle), "contrast", False)
    strength, hull = lobe(matched, part)
    middle = np.argwhere(shown(small, angle) > 120).mean(axis=0)[::-1]
    assert strength > 1 and math.dist(part.window.to_frame(hull).mean(axis=0), middle) < 12
