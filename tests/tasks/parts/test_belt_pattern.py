"""The ribs and seams of a simulated modular belt are learnt, and hide no object."""

import cv2
import numpy as np
import pytest

from pickglass.inspection.overlay import COLOURS
from pickglass.io.pictures import as_grey
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.simulation.belt import Placed
from pickglass.tasks.parts.belt_pattern import opened
from pickglass.tasks.parts.fit.belt import learn_pattern
from pickglass.tasks.parts.segmentation import segments, thumbnail_of
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset

pytestmark = pytest.mark.slow

SIZE = (320, 240)
NAMES = ["bolt", "nut", "washer"]
NUT = Placed("nut", (0.25, 0.5))


def photo(*parts, seed=0, surface="ribbed"):
    return belt.photograph(*parts, seed=seed, size=SIZE, surface=surface)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = belt.write_set(tmp_path_factory.mktemp("ribbed"), NAMES, 10, size=SIZE, surface="ribbed")
    return teach("parts", list_dataset(folder, Classes), expect="nut").model


@pytest.mark.parametrize("surface", ["belt", "table", "paper"])
def test_a_plain_ground_has_no_pattern(surface):
    pictures = [photo(name, seed=seed, surface=surface) for seed, name in enumerate(NAMES * 3)]
    assert learn_pattern([thumbnail_of(picture, True) for picture in pictures]) is None


def test_in_grey_a_part_is_told_from_a_darker_seam_by_its_width():
    pictures = [as_grey(photo(seed=seed)) for seed in range(12)]
    for seed, picture in enumerate(pictures):
        cv2.circle(picture, (60 + 17 * seed, 120), 18, (70,), cv2.FILLED)
    pattern = learn_pattern([thumbnail_of(picture, False) for picture in pictures[:8]])
    for picture in pictures[8:]:
        (disc,) = segments(picture, "contrast", False, pattern)
        assert np.ptp(disc.window.to_frame(disc.contour), axis=0) == pytest.approx([36, 36], abs=3)


def test_ribs_and_seams_are_not_parts(model):
    assert {model.inspect(photo(seed=seed)).code for seed in range(6)} == {"no_part"}
    findings = [model.inspect(photo(name, seed=seed)) for seed, name in enumerate(NAMES * 8)]
    assert [finding.counts for finding in findings] == [{name: 1} for name in NAMES * 8]
    assert [finding.verdict for finding in findings[1::3]].count("pass") >= 7


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("contrast", [1, 0.33, 0.15])
def test_a_faint_part_among_the_ribs_is_found(model, contrast, seed):
    good, bare = photo(NUT, seed=seed), photo(seed=seed)
    other = cv2.blur(photo(Placed("washer", (0.7, 0.5)), seed=seed).astype(np.float32) - bare, (3, 3))
    other[:, :190] = other[:, 260:] = other[:85] = other[155:] = 0
    assert model.inspect(good).verdict == "pass"
    assert model.inspect((good + contrast * other).clip(0, 255).astype(np.uint8)).verdict != "pass"


@pytest.mark.parametrize("place", [np.s_[:14], np.s_[100:112, 220:236]])
def test_a_dark_object_of_the_belts_own_hue_is_found(model, place):
    image = photo(NUT)
    image[place] = image[place] // 3
    assert model.inspect(image).verdict != "pass"


def test_the_overlay_of_a_pass_marks_nothing_as_not_judged(model):
    for seed in range(4):
        image = photo(NUT, seed=seed)
        assert not (model.overlay(image, model.inspect(image)) == COLOURS["review"]).all(axis=2).any()


@pytest.mark.parametrize("width", [2, 3, 5])
def test_an_opening_keeps_a_bar_of_its_width_in_place(width):
    plane = np.zeros((20, 20), np.uint8)
    plane[:, 3 : 3 + width] = plane[:, 12 : 11 + width] = 9
    assert (opened(plane, width) == plane * (np.arange(20) < 10)).all()
