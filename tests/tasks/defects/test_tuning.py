"""What a least size, an allowed kind, a rate for rolls and an added mask let pass, and what they must not."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.pass_rule import loosening, mask_of, options_like
from pickglass.io.pictures import png_bytes
from pickglass.simulation import weave
from pickglass.simulation.planted import Defect, plant
from pickglass.tasks.defects.masks import MIN_GAP, AddedMask
from pickglass.tasks.teaching import teach
from pickglass.tasks.tuning import Tuner, Tuning
from pickglass.vision.boxes import frame_of
from tests.rigs.swaps import variant
from tests.tasks.defects.cloths import dataset_of, flawed, tiles

SPECK = Defect("speck", 5, 0.7)
MIN_SIZE_MM, MIN_SIZE_PX = 5, 20


@pytest.fixture(scope="module")
def tuner(good_only):
    return Tuner(good_only.content)


@pytest.fixture(scope="module")
def sized(tuner):
    return tuner.tuned(Tuning(min_size=MIN_SIZE_MM)).model


def with_defects(rng, *placed):
    image = weave.cloth(rng)
    for defect, at in placed:
        plant(image, defect, at, rng)
    return image


def disc():
    return cv2.circle(np.zeros((256, 256), np.uint8), (120, 130), 50, (255,), -1)


def test_small_defects_are_reported_and_pass(model, sized, rng):
    image = with_defects(rng, (SPECK, (60, 70)), (SPECK, (190, 200)))
    before, after = model.inspect(image), sized.inspect(image)
    assert (before.verdict, after.verdict, after.label) == ("fail", "pass", "good")
    assert [region.allowed for region in after.regions] == [True, True] and after.score <= 2 < after.regions[0].score
    assert not np.array_equal(sized.overlay(image, after, caption=False), model.overlay(image, after, caption=False))


@pytest.mark.parametrize(
    ("placed", "verdict"),
    [
        ([(Defect("hole", 8, 1.0), (60, 60)), (Defect("line", 96, 0.35), (170, 170))], "fail"),
        ([(Defect("line", 96, 0.35), (130, 130)), (Defect("hole", 6, 1.0), (130, 130))], "fail"),
        ([(Defect("stain", 64, 0.2), (120, 120)), (Defect("hole", 6, 1.0), (120, 120))], "fail"),
        ([(Defect("line", MIN_SIZE_PX + 4, 0.6), (100, 90))], "fail"),
        ([(SPECK, (30 + 36 * n, 120)) for n in range(6)], "review"),
        ([(Defect("hole", 10, 1.0), (0, 90))], "review"),
    ],
    ids=["beside a speck", "through a speck", "round a speck", "a streak at any angle", "many pieces", "cut"],
)
def test_nothing_large_hides_behind_a_least_size(sized, rng, placed, verdict):
    for _ in range(6):
        finding = sized.inspect(with_defects(rng, *placed))
        assert (finding.verdict, finding.code) == (verdict, "unsure_allowed" if verdict == "review" else None)
        assert not finding.regions[0].allowed


def test_the_least_size_is_in_millimetres_at_any_scale(sized, rng):
    image = cv2.resize(with_defects(rng, (Defect("hole", 10, 1.0), (100, 90))), None, fx=2, fy=2)
    assert [region.allowed for region in sized.at_scale(0.125).inspect(image).regions] == [True]


def test_the_stated_sensitivity_stays_true(tuner, rng):
    model = tuner.tuned(Tuning(min_size=MIN_SIZE_MM, false_alarms=0.001)).model
    claims = [own for own in model.card.sensitivity if own.smallest and own.kind in ("speck", "hole", "line", "stain")]
    assert len(claims) > 4 and min(own.smallest for own in claims) == MIN_SIZE_PX
    images = [with_defects(rng, (Defect(own.kind, own.smallest, own.contrast), (120, 130))) for own in claims * 5]
    assert np.mean([model.inspect(image).verdict == "fail" for image in images]) >= 0.9


def test_a_rate_for_rolls_sends_faint_defects_to_review_and_passes_no_more(tuner, model, rng):
    strict = tuner.tuned(Tuning(false_alarms=1e-5))
    rolls = Tuner(strict.content).tuned(Tuning(per_100m=0.1))
    assert rolls.model.card.labels.limit == 2 and "back at 0.01" in rolls.notes[0]
    images = [weave.plant(rng, weave.cloth(rng), "knot", strength, (99, 99))[0] for strength in np.linspace(0, 1, 25)]
    pairs = [(model.inspect(image), rolls.model.inspect(image)) for image in images]
    limit = np.log10(100_000 / (0.1 * 256 * 0.25))
    for before, after in pairs:
        assert after.verdict == ("pass" if before.score <= 2 else "review" if before.score <= limit else "fail")
        assert after.regions == before.regions
    assert {after.verdict for _, after in pairs} == {"pass", "review", "fail"}
    assert rolls.model.inspect(weave.cloth(rng, article=weave.CANVAS)).verdict in ("fail", "invalid")


def test_a_mask_on_a_model_that_was_taught_without_one(tuner, rng):
    mask = disc()
    model = tuner.tuned(Tuning(ignore=png_bytes(mask))).model
    for at in (120, 70), (60, 130), (163, 173):  # 10 px from the mask
        image = weave.cloth(rng)
        findings = [model.inspect(np.where(mask, np.uint8(level), image)) for level in (0, 255)]
        assert findings[0] == findings[1] and findings[0].verdict == "pass"
        plant(image, SPECK, at, rng)
        assert model.inspect(image).verdict == "fail"
    assert 80 < findings[0].measures["cloth_percent"] < 88
    assert model.inspect(weave.cloth(rng, 320, 256)).code == "frame_size"
    assert model.inspect(weave.cloth(rng, article=weave.CANVAS)).verdict != "pass"


@given(st.lists(st.tuples(*[st.integers(0, 95)] * 4, st.integers(1, 30)), min_size=1, max_size=4))
def test_an_added_mask_s_windows_cover_all_that_it_claims_to_judge(strokes):
    painted = np.zeros((96, 120), np.uint8)
    for x, y, to_x, to_y, width in strokes:
        cv2.line(painted, (x, y), (to_x, to_y), (1,), width)
    mask, covered = AddedMask(painted), np.zeros_like(painted)
    for window in mask.windows_within(frame_of(painted)):
        assert min(window[2:]) >= MIN_GAP
        window.of(covered)[:] = 1
    assert np.array_equal(covered, 1 - mask.area) and not (painted > mask.area).any()
    assert not covered.any() or not mask.filled(mask.area).any()


def test_a_window_never_has_an_odd_side(model, rng):
    assert model.judge.view(weave.cloth(rng, 255, 161)).clear_cloth == [(0, 0, 254, 160)]


def test_an_allowed_kind_passes_but_no_hole_in_it_or_beside_it(labelled, rng):
    model = Tuner(labelled.content).tuned(Tuning(allow=("Stain",))).model
    stained = [weave.plant(rng, weave.cloth(rng, 128, 128), "stain", 1.2, (60, 60))[0] for _ in range(10)]
    findings = list(map(model.inspect, stained))
    assert sum(f.verdict == "pass" and f.regions[0].allowed and f.regions[0].label == "stain" for f in findings) >= 7
    for at in (62, 66), (110, 110):
        assert "pass" not in {model.inspect(weave.plant(rng, image, "hole", 1.2, at)[0]).verdict for image in stained}


@pytest.mark.parametrize(
    ("on", "off", "words"),
    [
        ({"false_alarms": 0.001}, {"false_alarms": 0.01}, "the defect limit rises"),
        ({"min_size": 2}, {"min_size": 0}, "the least size rises from 0 to 2 mm"),
        ({"per_100m": 1}, {"per_100m": 0}, "go to review in place of failing"),
        ({"ignore": png_bytes(disc())}, {"ignore": b""}, "would no longer be judged"),
    ],
)
def test_each_setting_is_looser_and_can_be_taken_off(tuner, on, off, words):
    tuned = tuner.tuned(Tuning(**on))
    assert words in loosening(tuner.model.card, tuned.model.card)
    back = Tuner(tuned.content).tuned(Tuning(**off))
    assert back.content == tuner.content and [change.is_looser for change in back.changes] == [False]


def test_a_limit_at_which_it_would_be_blind_is_refused(good_only):
    weak = [structs.replace(own, scores=(4.0,) * len(own.sizes)) for own in good_only.model.card.sensitivity]
    tuner = Tuner(variant(good_only.content, sensitivity=tuple(weak)))
    with pytest.raises(PickglassError, match=r"would pass a hole.*above 0\.0001"):
        tuner.tuned(Tuning(false_alarms=1e-5))


@pytest.mark.slow
def test_training_like_a_tuned_model_keeps_its_rule(cli, tmp_path, rng):
    pictures = {"good": tiles(rng, 20), "knot": [flawed(rng, "knot")[0] for _ in range(8)]}
    trained = teach("defects", dataset_of(tmp_path / "data", pictures, 0.25))
    tuning = Tuning(false_alarms=0.005, per_100m=2, min_size=1.5, allow=("knot",), ignore=png_bytes(disc()))
    old = Tuner(trained.content).tuned(tuning).model
    old.save(tmp_path / "old.npz")
    printed = cli("train", "defects", tmp_path / "data", "--like", tmp_path / "old.npz", "-o", tmp_path / "new.npz")
    tuner = Tuner((tmp_path / "new.npz").read_bytes())
    assert "The pass rule is that of" in printed.stdout and options_like(tuner.model.card) == options_like(old.card)
    assert min(own.smallest or 99 for own in tuner.model.card.sensitivity) == 6

    # That mask is now a taught one, which can grow but cannot be taken off.
    with pytest.raises(PickglassError, match="trained with its mask"):
        tuner.tuned(Tuning(ignore=b""))
    corner = cv2.rectangle(np.zeros((256, 256), np.uint8), (0, 0, 40, 40), (255,), -1)
    grown = tuner.tuned(Tuning(ignore=png_bytes(corner)))
    assert np.array_equal(mask_of(grown.model.card), (corner | disc()) > 0)
    assert grown.model.inspect(np.where(corner | disc(), np.uint8(0), weave.cloth(rng))).verdict == "pass"
    assert np.array_equal(mask_of(Tuner(grown.content).tuned(Tuning(ignore=b"")).model.card), disc() > 0)
