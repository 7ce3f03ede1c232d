"""From frames on a moving roll to its sheet."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from pickglass.devices.cameras import Frame
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.reports.roll import roll_report
from pickglass.reports.roll_map import map_roll
from pickglass.simulation.knit import FABRICS, draw_knit
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.roll_book import RollBook
from pickglass.station.line.rolls import RollTracker
from pickglass.station.line.web_position import open_web_positions
from pickglass.station.link.delivery import shorter_results
from tests.rigs.cloth import INCH, YARD, Flaw, Scripted, inspected, journey, known_points, records, result

VIEW = (200, 1524)  # px of 1 mm: 60 in wide


def run(places, flaws=(), direction="up", width_mm=1524, last=None, **options):
    travel = Scripted()
    roll = RollTracker(RollSettings(width_mm=width_mm, direction=direction, mm_per_frame=1), travel, RollBook(last))
    return inspected(roll, travel, places, flaws, VIEW, direction, **options)


@pytest.mark.parametrize("direction", ["up", "down", "left", "right"])
def test_the_worked_example_on_a_line_that_stops_and_changes_speed(direction):
    flaws = [Flaw(9000 * number, 100 * number, inches * INCH, 3) for number, inches in enumerate((2, 5, 8, 12), 1)]
    flaws.append(Flaw(70_000, 1200, 8, 8, "hole"))
    roll = map_roll(run(journey(np.random.default_rng(1), 100 * YARD - 200, 180), flaws, direction), {})
    assert [scored.points for scored in roll.defects] == [1, 2, 3, 4, 4]
    assert [scored.defect[:4] for scored in roll.defects] == [pytest.approx(flaw[:4], abs=1.5) for flaw in flaws]
    assert (roll.points, roll.score, roll.outcome) == (14, pytest.approx(8.4, abs=0.001), "accepted")


def test_a_hole_before_a_standing_camera_is_one_result_and_one_defect():
    results = run([0, 150, *[300.0, 300.5] * 250, 450], [Flaw(400, 50, 10, 10, "hole")])
    assert [result.verdict for result in results] == ["pass", "pass", "fail", "pass"]
    assert len(map_roll(results + results[2:3] * 500, {}).defects) == 1


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_each_defect_is_counted_once_however_the_line_runs(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([6, 40, 110, 190, 280], 12)
    flaws = [Flaw(300 + 430 * n + 5, 120 * rng.integers(12), size, 6) for n, size in enumerate(sizes)]
    roll = map_roll(run(journey(rng, 6000, 190), flaws), {})
    assert [scored.defect[:4] for scored in roll.defects] == [pytest.approx(flaw[:4], abs=1.5) for flaw in flaws]
    assert (roll.points, roll.gaps) == (known_points(flaws), [])


def test_a_running_defect_does_not_swallow_its_neighbours():
    flaws = [Flaw(0, 700, 5000, 3), Flaw(1000, 0, 4, 1500), Flaw(3000, 100, 20, 20)]
    assert [scored.defect.length_mm for scored in map_roll(run(range(0, 5000, 150), flaws), {}).defects] == [5000, 20]


def test_cloth_that_was_not_judged_is_uninspected_and_does_not_dilute_the_score():
    places = [*range(0, 5000, 100), *range(6000, 9801, 100)]
    roll = map_roll(run(places, [Flaw(100, 5, 9, 9)], dark=(2000, 3000)), {}, length_mm=12_000)
    unseen = "went by unseen"
    assert roll.gaps == [(2100, 3000, "too dark"), (5100, 6000, unseen), (10_000, 12_000, unseen)]
    assert (roll.outcome, roll.score) == ("incomplete", pytest.approx(3600 / (8200 / YARD * 60)))


def test_cloth_beside_the_picture_is_uninspected():
    roll = map_roll(run(range(0, 1000, 100), width_mm=2000), {})
    assert (roll.outcome, roll.unseen_width_mm) == ("incomplete", 476)


def test_a_roll_that_was_never_seen_has_no_score():
    results = run(range(0, 1000, 100), dark=(0, 1000))
    sheet = roll_report(records(results), None, {}, None)
    assert "incomplete, no score" in sheet.summary
    assert b"None of the roll could be inspected" in sheet.page()


def test_a_picture_that_fails_as_a_whole_is_a_defect_and_one_in_doubt_is_unseen():
    results = run(range(0, 1000, 200))
    results[1] = structs.replace(results[1], verdict="fail")
    results[3] = structs.replace(results[3], verdict="review", reason="unlike the taught cloth")
    roll = map_roll(results, {"limit": 1})
    assert [scored.defect for scored in roll.defects] == [(200, 0, 200, 1524, "defect")]
    assert (roll.gaps, roll.outcome) == ([(600, 800, "unlike the taught cloth")], "rejected")


def test_a_person_can_name_the_holes_that_the_model_cannot():
    results = records(run(range(0, 3000, 100), [Flaw(100, 5, 9, 9, "defect"), Flaw(2000, 5, 9, 9, "defect")]))
    assert "2 points" in roll_report(results, None, {}, None).summary
    assert "2 defects of unknown kind" in roll_report(results, None, {}, None).summary
    assert "5 points" in roll_report(results, None, {}, None, holes=[2]).summary
    with pytest.raises(PickglassError, match="no defect 0"):
        roll_report(results, None, {}, None, holes=[0])


def test_a_defect_in_doubt_counts_nothing_but_can_hold_back_acceptance():
    results = run(range(0, 3000, 200), [Flaw(1050, 5, 9, 9)])
    results = [structs.replace(each, verdict="review") if each.regions else each for each in results]
    roll = map_roll(results, {})
    assert (roll.points, roll.points_in_doubt, roll.gaps, roll.outcome) == (0, 1, [], "accepted")
    assert map_roll(results, {"limit": 18}).outcome == "incomplete"
    assert b"it would be 18.3" in roll_report(records(results), None, {}, None).page()


def test_a_result_that_was_cut_down_for_the_broker_loses_no_defect():
    results = run([0], [Flaw(10, 5, 9, 9), Flaw(10, 500, 9, 9)])
    *placed, bare = shorter_results(results[0])
    assert [len(map_roll([form], {}).defects) for form in placed] == [2, 2, 2, 2, 1, 1, 1]
    assert (bare.cloth, bare.verdict) == (None, "fail")  # its stretch of the roll then counts as uninspected


def test_a_finished_roll_is_not_spoilt_by_the_empty_frame_or_the_next_morning_s_start():
    results = run(range(0, 2001, 100), dark=(1801, 3000))
    assert map_roll(results, {}).outcome == "incomplete"
    assert map_roll(results, {}, length_mm=2000).outcome == "accepted"
    whole = run(range(0, 1001, 100))
    assert map_roll(whole + run([0], last=whole[-1], dark=(0, 1)), {}).outcome == "accepted"


def test_a_restart_goes_on_with_the_roll_and_says_so():
    before = run(range(0, 1001, 100))
    roll = map_roll(before + run(range(50, 551, 100), last=before[-1]), {})
    assert (roll.length_mm, roll.restarts, roll.outcome) == (1700, [1000], "incomplete")


def test_a_new_name_starts_a_new_roll():
    travel = Scripted()
    roll = RollTracker(RollSettings(width_mm=1524, direction="up", mm_per_frame=1), travel, None)
    flaws = [Flaw(1500, 5, 9, 9)]
    results = inspected(roll, travel, range(0, 1001, 100), flaws, VIEW, context={"roll": 7})
    results += inspected(roll, travel, range(1000, 2001, 100), flaws, VIEW, context={"roll": "=8"}, first_seq=12)
    assert "0 defects" in roll_report(records(results), "7", {}, None).summary
    assert list(roll_report(records(results), None, {}, None).rows())[2][:6] == ["=8", "defect", 1, "slub", 0.5, 0.509]
    with pytest.raises(PickglassError, match="no result is of roll '9'; the latest are '=8', '7'"):
        roll_report(records(results), "9", {}, None)
    with pytest.raises(PickglassError, match=r"\[roll\]"):
        roll_report(records([result(1)]), None, {}, None)


@pytest.mark.parametrize("fabric", list(FABRICS)[:3])
def test_at_a_set_speed_the_picture_tells_a_stop_but_a_frozen_camera_is_none(fabric):
    rng = np.random.default_rng(0)
    strip = draw_knit(0, 5, FABRICS[fabric], size=(128, 2000))
    settings = RollSettings(width_mm=128, direction="up", speed_m_per_min=6)  # 100 mm a second
    roll = RollTracker(settings, open_web_positions(settings, live=True)[0], None)

    def view(row):
        return np.clip(strip[row : row + 128] + rng.normal(0, 1.5, strip[:128].shape), 0, 255).astype(np.uint8)

    rows = [0, 100, 200, 200, 200, 200, *range(300, 1800, 100)]
    views = [view(row) for row in rows]
    places = []
    for second, pixels in enumerate([*views, views[-1]]):
        frame = Frame(pixels, second, "")
        if not roll.is_unmoved(frame, {}):
            places.append(roll.place(frame, Finding(verdict="pass"), {}, 1.0).from_mm)
    assert places == list(range(0, 1900, 100))


def test_an_encoder_that_may_have_dropped_edges_makes_the_roll_incomplete():
    travel = Scripted()
    roll = RollTracker(RollSettings(width_mm=1524, direction="up", mm_per_frame=1), travel, None)
    results = inspected(roll, travel, range(0, 1001, 100), (), VIEW)
    assert map_roll(results, {}).outcome == "accepted"
    travel.overruns = 3
    results += inspected(roll, travel, range(1100, 2001, 100), (), VIEW, first_seq=12)
    assert (map_roll(results, {}).restarts, map_roll(results, {}).outcome) == ([1100], "incomplete")
