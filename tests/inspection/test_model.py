import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations

import cv2
import numpy as np
import pytest
from msgspec import structs

import pickglass
from pickglass.errors import PickglassError
from pickglass.finding import Finding, Region
from pickglass.inspection import gate
from pickglass.inspection.model import Judgement
from pickglass.simulation.knit import draw_knit

CLOTH = [draw_knit(200 + grade, grade) for grade in (1, 3, 5)]


@pytest.fixture(scope="module")
def model(pilling_model):
    return pickglass.load(pilling_model)


class Answering:
    """A judge that gives one finding, and notes what it was shown."""

    def __init__(self, finding):
        self.finding, self.shown = finding, []

    def judge(self, image, mm_per_px):
        self.shown.append((image.shape, mm_per_px))
        return Judgement(self.finding)


def with_judge(model, judge):
    return replace(
        model, judge=judge, mm_per_px=0.1, card=structs.replace(model.card, mm_per_px=0.1, gate=gate.GateLimits())
    )


def test_strides_and_a_padding_channel_change_nothing(model):
    image = CLOTH[1]
    frozen = image.copy()
    frozen.flags.writeable = False
    padded = np.concatenate([image, image], axis=1)[:, :288]
    forms = [
        frozen,
        padded,
        np.asfortranarray(image),
        image[::-1].copy()[::-1],
        cv2.cvtColor(image, cv2.COLOR_BGR2BGRA),
    ]
    assert [model.inspect(form) for form in forms] == [model.inspect(image)] * len(forms)
    assert model.inspect(image[..., 1:2]) == model.inspect(image[..., 1].copy())
    assert np.array_equal(image, frozen)


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (None, "NoneType"),
        (CLOTH[0].astype(np.float32), "float32"),
        (CLOTH[0][..., :2], "(288, 288, 2)"),
        (CLOTH[0][0, :, 0], "(288,)"),
        (CLOTH[0][:0], "288x0"),
        (CLOTH[0][:15], "288x15"),
        (np.broadcast_to(np.uint8(9), (10**5, 10**5)), "64 megapixels"),
    ],
)
def test_what_is_no_picture_is_invalid_with_its_cause(model, image, words):
    finding = model.inspect(image)
    assert (finding.verdict, finding.grade, finding.task, finding.model) == ("invalid", None, "pilling", model.sha256)
    assert words in finding.reason


def test_threads_get_the_findings_of_one(model):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.inspect, CLOTH * 40)) == list(map(model.inspect, CLOTH)) * 40


def test_views_in_any_order_and_one_bad_view_spoils_them(model):
    assert len({model.inspect(*views).score for views in permutations(CLOTH)}) == 1
    assert model.inspect(CLOTH[2], CLOTH[2] // 40).verdict == "invalid"


@pytest.mark.parametrize("fields", [{"score": math.nan}, {"score": math.inf}, {"measures": {"pills": math.nan}}])
def test_a_judge_that_gives_no_number_never_passes(model, fields):
    assert with_judge(model, Answering(Finding(verdict="pass", **fields))).inspect(CLOTH[0]).verdict == "invalid"


def test_a_finer_camera_is_judged_at_the_taught_scale_and_regions_come_back_in_its_pixels(model):
    judge = Answering(Finding(verdict="fail", regions=[Region(x=10, y=140, width=5, height=4)]))
    finding = with_judge(model, judge).at_scale(0.05).inspect(CLOTH[0])
    assert judge.shown == [((144, 144, 3), 0.1)]
    assert finding.regions == [Region(x=20, y=280, width=10, height=8)]


@pytest.mark.parametrize("mm_per_px", [0.02, 0.12, 0, -0.1, math.nan])
def test_other_optics_are_refused(model, mm_per_px):
    with pytest.raises(PickglassError, match=r"other optics|no scale"):
        with_judge(model, None).at_scale(mm_per_px)


def test_the_overlay_is_a_marked_colour_copy(model):
    grey = CLOTH[0][..., 1].copy()
    overlay = model.overlay(grey, model.inspect(grey))
    assert overlay.shape == (288, 288, 3)
    assert (overlay[40:, :, 0] != overlay[40:, :, 2]).any()
    assert np.array_equal(grey, CLOTH[0][..., 1])
