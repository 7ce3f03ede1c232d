"""Round parts that differ only in their stamping, on a cluttered ground."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.io.pictures import png_bytes
from pickglass.labels import Classes
from pickglass.tasks.parts.appearance import Gallery, relief_of
from pickglass.tasks.parts.rims import find_rims
from pickglass.tasks.parts.segmentation import segment
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset
from pickglass.vision.alignment import correlations

SIDE, RADIUS = 144, 48
STAMPS = ["25", "52", "26"]


def gravel(random, side=SIDE):
    """Stones of every shade, the token's too."""
    ground = np.full((side, side), 128, np.uint8)
    for centre in random.integers(side, size=(side * side // 120, 2)):
        cv2.fillConvexPoly(
            ground, (centre + random.integers(-9, 10, (3, 2))).astype(np.int32), int(random.integers(40, 230))
        )
    return ground


def token(stamp, seed, angle=None):
    """Stamped in relief, and lit from any side."""
    random, relief = np.random.default_rng(seed), np.zeros((SIDE, SIDE), np.uint8)
    centre = SIDE / 2 + random.uniform(-12, 12, 2)
    cv2.putText(relief, stamp, (43, 87), cv2.FONT_HERSHEY_SIMPLEX, 1.5, 255, 4)
    matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), random.uniform(0, 360) if angle is None else angle, 1)
    matrix[:, 2] += centre - SIDE / 2
    down, across = np.gradient(cv2.GaussianBlur(cv2.warpAffine(relief, matrix, (SIDE, SIDE)) / 255, (0, 0), 1))
    lamp = random.uniform(0, 2 * np.pi)
    face = random.uniform(110, 150) + 150 * (across * np.cos(lamp) + down * np.sin(lamp))
    distance = np.hypot(*(np.indices((SIDE, SIDE))[::-1] - centre[:, None, None]))
    picture = np.where(distance < RADIUS, np.where(distance < RADIUS - 2, face, 0.6 * face), gravel(random))
    return (cv2.GaussianBlur(picture, (3, 3), 0.6) + random.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.slow
def test_stampings_are_told_apart_on_a_cluttered_ground(tmp_path):
    for number, stamp in enumerate(STAMPS):
        (tmp_path / stamp).mkdir()
        for seed in range(12):
            (tmp_path / stamp / f"{seed}.png").write_bytes(png_bytes(token(stamp, 100 * number + seed)))
    model = teach("parts", list_dataset(tmp_path, Classes)).model
    assert model.judge.scene.segmenter == "round rims" and model.judge.classifier.hyperparameters.weights["appearance"]
    findings = [(stamp, model.inspect(token(stamp, 1000 + seed))) for stamp in STAMPS for seed in range(20)]
    assert all(finding.label == stamp for stamp, finding in findings)
    assert sum(finding.verdict == "pass" for _, finding in findings) >= 48
    assert not any(model.inspect(token("71", seed)).verdict == "pass" for seed in range(10))
    tray = np.block([[token("25", 5200 + 5 * row + column) for column in range(5)] for row in range(4)])
    assert sum(model.inspect(tray).counts.values()) == 20
    assert not any(model.inspect(gravel(np.random.default_rng(seed))).verdict == "pass" for seed in range(10))


@pytest.fixture(scope="module")
def gallery():
    taught = [token(stamp, 2000 + number, 0) for stamp in STAMPS for number in range(8)]
    return Gallery(np.array([relief_of(segment(image, "round rims")) for image in taught]))


@given(st.integers(0, 1000), st.floats(0, 360))
def test_a_stamping_matches_its_own_kind_best_at_any_turn_and_light(gallery, seed, angle):
    matches = gallery.matches(relief_of(segment(token(STAMPS[0], seed, angle), "round rims")))
    assert matches.reshape(len(STAMPS), -1).mean(axis=1).argmax() == 0 and 0.5 < matches.max() < 1


def test_each_rim_is_found_once_within_a_pixel():
    ground, circles = gravel(np.random.default_rng(1), 300), [(60, 70, 40), (135, 70, 35), (200, 210, 60)]
    for x, y, radius in circles:
        cv2.circle(cv2.circle(ground, (x, y), radius, 20, cv2.FILLED), (x, y), radius // 2, 200, cv2.FILLED)
    # Stones may form a very small ring, which the search drops for its size.
    found = sorted((rim for rim in find_rims(ground[None]) if rim.radius > 10), key=lambda rim: rim.points[0, 0])
    for rim, (x, y, radius) in zip(found, circles, strict=True):
        assert abs(np.hypot(*(rim.points - (x, y)).T) - radius).max() < 1


@pytest.mark.parametrize(("side", "pitch"), [(144, 36), (400, 80)])
def test_every_one_of_many_rims_is_found(side, pitch):
    ground = gravel(np.random.default_rng(2), side)
    centres = [(x, y) for x in range(pitch // 2, side, pitch) for y in range(pitch // 2, side, pitch)]
    for centre in centres:
        cv2.circle(ground, centre, pitch // 3, 10, cv2.FILLED, cv2.LINE_AA)
    found = np.array([rim.centre for rim in find_rims(ground[None])])
    assert all(np.hypot(*(found - centre).T).min() < 1.5 for centre in centres)


def test_correlations_over_all_turns_equal_the_plain_sums():
    rings, templates = np.random.default_rng(0).normal(size=(4, 16)), np.random.default_rng(1).normal(size=(3, 4, 16))
    plain = [[np.sum(rings * np.roll(template, turn, axis=1)) for template in templates] for turn in range(16)]
    assert np.allclose(correlations(np.fft.rfft(rings).T, np.fft.rfft(templates).transpose(2, 0, 1), 16), plain)
