import numpy as np
import pytest
from msgspec import structs

from pickglass.finding import Finding
from pickglass.mqtt.messages import Mark
from pickglass.rolls.seams import is_in_seam
from pickglass.station.line.context import StandingContext, name_after
from pickglass.station.stops.settings import SeamSettings
from tests.rigs.marked_web import FRAME_MM, WIDTH_MM, Spot, frames, tally, trial, watched

BAND = Mark(3000, 0, 20, WIDTH_MM)
SEAMS = SeamSettings(length_mm=(10, 60))


def rules_of(outcome):
    return [stop.rule for stop in outcome.stops]


def repeats(pitch, count, start=1000, across=450, size=(5, 5)):
    return [Mark(start + number * pitch, across, *size) for number in range(count)]


def changed(shown, when, **fields):
    """The frames, with other fields in the findings for which `when(camera, cloth)` holds."""
    for camera, finding, cloth in shown:
        yield camera, structs.replace(finding, **fields) if when(camera, cloth) else finding, cloth


@pytest.mark.parametrize("seed", range(2))
def test_each_fault_stops_once_and_in_time_and_lint_never(seed):
    faults, stops, seen_mm = trial(seed)
    assert tally(faults, stops, seen_mm, FRAME_MM) == (20, 20, 0)
    pitches = [stop.pitch_mm for stop in stops if stop.pitch_mm]
    assert pitches == pytest.approx([fault.pitch_mm for fault in faults if fault.pitch_mm], rel=0.01)


def test_a_failure_that_only_allowed_regions_are_given_for_fills_its_frame_as_on_the_sheet():
    shown = frames([Spot(Mark(1000, 100, 2, 2), allowed=True)], 2000)
    assert rules_of(watched(changed(shown, lambda _, cloth: cloth.marks, verdict="fail"), points=3, running_mm=0)) == [
        "points"
    ]


def test_thick_lint_makes_no_chain():
    lint = np.random.default_rng(0).uniform((0, 0, 1, 1), (20_000, WIDTH_MM, 6, 6), (2000, 4))
    assert not watched(frames([Mark(*speck) for speck in lint.tolist()], 20_000), repeats=2).stops


def test_a_short_streak_and_three_marks_are_let_through():
    assert not watched(frames([Mark(1000, 100, 480, 2), *repeats(400, 3)], 6000)).stops


def test_a_streak_that_fades_and_wanders_is_one_running_fault():
    pieces = [Mark(1000 + 130 * number, 430 + 6 * number, 100, 8) for number in range(20)]
    assert rules_of(watched(frames(pieces, 6000))) == ["running"]


@pytest.mark.parametrize("seed", range(5))
def test_a_streak_that_is_outlined_in_short_pieces_stops_once_and_in_time(seed):
    starts = np.cumsum(np.random.default_rng(seed).choice([32, 48, 64], 40)) + 1000
    outcome = watched(frames([Mark(float(start), 100, 16, 3) for start in starts], 5000))
    assert outcome.seen_mm == [pytest.approx(1600, abs=400)]


def test_a_bar_across_a_streak_does_not_hide_the_next_fault():
    marks = [Mark(2800, 100, 3000, 2), Mark(3000, 0, 4, WIDTH_MM), Mark(3500, 300, 1000, 2)]
    assert [round(stop.place.across_mm) for stop in watched(frames(marks, 7000)).stops] == [100, 300]


def test_a_repeat_that_was_missed_does_not_break_the_chain_and_the_roller_is_named():
    marks = repeats(314, 5)
    listed = {"take-down roller": 316, "feed wheel": 628}
    (stop,) = watched(frames(marks[:2] + marks[3:], 5000), pitches_mm=listed).stops
    assert stop.pitch_mm == 314
    assert "every 314 mm" in stop.message
    assert stop.message.endswith("check take-down roller (316 mm)")


def test_a_bar_that_repeats_across_all_cameras_is_one_fault():
    bars = repeats(700, 7, across=0, size=(4, WIDTH_MM))
    assert rules_of(watched(frames(bars, 8000, np.random.default_rng(0)))) == ["repeating"]


def test_dirt_on_the_lens_is_suspected():
    (stop,) = watched(frames(repeats(240, 10, start=100, across=100), 3000)).stops
    assert "clean the lens" in stop.message


@pytest.mark.parametrize("marks", [[Mark(1000, 450, 14_000, 2)], repeats(500, 29)], ids=["running", "repeating"])
def test_a_fault_that_goes_on_stops_again_after_the_grace_but_not_while_it_holds(marks):
    assert len(watched(frames(marks, 16_000), acknowledges=False).stops) == 1
    first, second, *_ = watched(frames(marks, 16_000)).seen_mm
    assert 5000 < second - first < 7500


def test_a_new_fault_in_the_lane_of_one_that_has_ended_stops():
    marks = [Mark(1000, 450, 800, 2), Mark(4000, 450, 800, 2)]
    assert rules_of(watched(frames(marks, 6000), acknowledges=False)) == ["running"] * 2


def test_winding_back_over_a_fault_does_not_stop_again():
    marks = [Mark(1000, 450, 900, 2), Spot(Mark(2500, 100, 5, 5), "hole"), *repeats(300, 4, across=900)]
    shown = [*frames(marks, 4000), *frames(marks, 5000, start_mm=100)]
    assert sorted(rules_of(watched(shown, kinds=("hole",)))) == ["kind", "repeating", "running"]


def test_points_count_a_defect_once_and_only_within_the_stretch():
    marks = [Mark(along, 450, 100, 5) for along in (1000, 2150, 4700, 9000, 10_100, 11_000)]  # 2 points each
    (stop,) = watched(frames(marks, 13_000), points=5, points_within_mm=3000).stops
    assert stop.message.startswith("too many points: 6 between 9.00 and 11.")


def test_allowed_marks_count_only_for_a_rule_that_names_their_kind():
    marks = [Spot(mark, "lint", allowed=True) for mark in (Mark(500, 100, 2000, 2), *repeats(300, 6))]
    marks.append(Spot(Mark(4100, 450, 5, 5), "Oil Spot", allowed=True))
    assert not watched(frames(marks, 6000), points=1).stops
    assert rules_of(watched(frames(marks, 6000), points=1, kinds=("oil spot",))) == ["kind"]


@pytest.mark.parametrize(("failing_until", "stops"), [(0, []), (1000, ["running"])])
def test_faint_marks_lengthen_a_fault_but_make_none(failing_until, stops):
    def is_faint(_, cloth):
        return cloth.marks and cloth.from_mm >= failing_until

    shown = changed(frames([Mark(1000, 100, 2000, 2)], 4000), is_faint, verdict="review", code="faint_defect")
    assert rules_of(watched(shown)) == stops


def test_cloth_that_one_camera_cannot_judge_stops_with_the_reason():
    def is_dark(camera, cloth):
        return camera == "c" and cloth.from_mm > 2000 and cloth.from_mm % 2400

    shown = changed(frames([], 7000), is_dark, verdict="invalid", reason="too dark; check the lamp")
    outcome = watched(shown, unjudged_mm=3000)
    assert outcome.stops[0].message.endswith("have gone by camera c: too dark; check the lamp")
    assert outcome.seen_mm == [pytest.approx(6500, abs=500)]


def test_a_silent_camera_holds_up_no_rule_and_is_itself_a_stop():
    shown = (frame for frame in frames([Spot(Mark(1000, 100, 5, 5), "hole")], 6000) if frame[0] != "d")
    assert rules_of(watched(shown, kinds=("hole",), unjudged_mm=3000)) == ["kind", "unjudged"]


def test_frames_that_fail_without_regions_are_a_running_fault():
    shown = ((camera, Finding(verdict="fail"), cloth) for camera, _, cloth in frames([], 2000, offsets={None: 0}))
    assert rules_of(watched(shown, cameras=[None])) == ["running"]


@pytest.mark.parametrize("seed", range(5))
def test_a_seam_is_found_in_its_pieces_and_stops_nothing(seed):
    skewed = [Spot(Mark(3000 + 7 * n + 47 * seed, 300 * n, 20, 300), "Seam") for n in range(6)]
    stitch = Spot(Mark(3020 + 47 * seed, 700, 3, 3), "hole")
    shown = list(frames([*skewed, stitch], 5000, np.random.default_rng(seed)))
    outcome = watched(shown, seam=SEAMS, points=1, kinds=("hole",))
    assert not outcome.stops
    assert all(is_in_seam(mark, outcome.seams) for *_, cloth in shown for mark in cloth.marks)
    assert not is_in_seam(Mark(3400, 700, 3, 3), outcome.seams)


@pytest.mark.parametrize(
    ("spot", "seam", "is_seam"),
    [
        (Spot(BAND, "seam"), SeamSettings(), False),
        (Spot(BAND), SEAMS, False),
        (Spot(BAND, "weft bar"), SEAMS, False),
        (Spot(Mark(3000, 0, 20, 900), "seam"), SEAMS, False),
        (Spot(Mark(3000, 0, 150, WIDTH_MM), "seam"), SEAMS, False),
        (Spot(Mark(3000, 0, 3, WIDTH_MM), "seam"), SEAMS, False),
        (Spot(BAND), structs.replace(SEAMS, any_band=True), True),
    ],
)
def test_what_is_no_seam_scores(spot, seam, is_seam):
    outcome = watched(frames([spot], 5000), seam=seam, points=3)
    assert (bool(outcome.seams), rules_of(outcome)) == (is_seam, [] if is_seam else ["points"])


def test_a_streak_through_a_seam_still_stops():
    outcome = watched(frames([Spot(BAND, "seam"), Mark(2700, 100, 700, 2)], 5000), seam=SEAMS)
    assert (len(outcome.seams), rules_of(outcome)) == (1, ["running"])


def test_bars_that_follow_a_seam_closely_are_no_seams_whatever_their_label():
    bars = [Spot(mark, "seam") for mark in repeats(700, 6, across=0, size=(20, WIDTH_MM))]
    outcome = watched(frames(bars, 6000), seam=SEAMS)
    assert (len(outcome.seams), rules_of(outcome)) == (1, ["repeating"])


def test_the_roll_after_a_seam_takes_no_other_rolls_name():
    assert [name_after(name) for name in ("R-7", "R-7+1", "R-7+9", "")] == ["R-7+1", "R-7+2", "R-7+10", "roll+1"]


def test_the_piece_after_a_seam_keeps_the_terms_and_a_name_that_was_given_meanwhile_stands(tmp_path):
    context, terms = StandingContext(tmp_path, {}), {"width_mm": 1400, "limit": 28}
    context.update({"roll": "R-7", **terms})
    exposed_under = context.keys
    context.update({"next_roll": "R-8"})
    context.start_next_roll(exposed_under)
    assert context.keys == {"roll": "R-8", **terms}
    context.update({"next_roll": "r-8"})
    context.start_next_roll(exposed_under)
    assert context.keys["roll"] == "R-8"
    context.start_next_roll(context.keys)
    assert context.keys == {"roll": "R-8+1", **terms}
