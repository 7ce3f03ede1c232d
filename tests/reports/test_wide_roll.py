"""One map from several cameras, or from several stations."""

from datetime import timedelta

import numpy as np
import pytest
from msgspec import structs

from pickglass.mqtt.messages import Acknowledgement, FourPoint, Mark, Stop
from pickglass.reports.lot import lot_report
from pickglass.reports.roll import find_roll, roll_report
from pickglass.reports.roll_map import map_roll
from pickglass.reports.shift import shift_report
from pickglass.reports.sources import open_roll
from pickglass.station.storage.journal import Journal
from tests.reports.test_accounting import history, outcome
from tests.rigs.cloth import YARD, Flaw, known_points, records
from tests.rigs.wide_roll import CAMERAS, FRAME, STEP, VIEW, WIDTH, failing, frame, frames, numbered, one_after_another


def mapped(fields, length_mm=None):
    return map_roll(numbered(fields), {}, length_mm)


def sheet(fields):
    return roll_report(records(numbered(fields)), None, {}, None)


def items(sheet, item):
    header, *rows = sheet.rows()
    return [dict(zip(header, row, strict=True)) for row in rows if row[1] == item]


def planted(rng, count):
    """Every third lies in the overlap of two cameras."""
    overlaps = [offset + 10 for offset in list(CAMERAS.values())[1:]]
    across = [rng.choice(overlaps) if number % 3 == 0 else rng.uniform(5, WIDTH - 200) for number in range(count)]
    sizes = rng.choice([6, 20, 110, 190], (count, 2))
    return [Flaw(400 + 700 * number + rng.uniform(0, 400), across[number], *sizes[number]) for number in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_a_defect_in_an_overlap_counts_once(seed):
    flaws = planted(np.random.default_rng(seed), 60)
    roll = mapped(frames(43_500, flaws, seed=seed))
    assert [scored.defect[:4] for scored in roll.defects] == [pytest.approx(flaw[:4], abs=0.2) for flaw in flaws]
    assert (roll.points, roll.is_complete) == (known_points(flaws), True)
    assert roll.score == pytest.approx(roll.points * 3600 / (roll.length_mm / YARD * WIDTH / 25.4))


@pytest.mark.parametrize(("silent", "cause"), [(False, "camera fault"), (True, "went by unseen")])
def test_the_strip_of_a_failed_camera_is_uninspected_and_named(silent, cause):
    fields = list(failing(frames(9000), "b", 2000, 6000, silent))
    roll, made = mapped(fields, 8000), sheet(fields)
    (strip,) = roll.strips
    assert strip == (pytest.approx(2150, abs=STEP), pytest.approx(6100, abs=STEP), 480, 390, cause, "camera b")
    assert (roll.outcome, roll.gaps, outcome(made)) == ("incomplete", [], "incomplete")
    assert roll.coverage.judged_mm2 == pytest.approx(roll.length_mm * WIDTH - roll.missed_mm2)
    assert f"not inspected by camera b ({cause})" in made.summary
    assert [row["camera"] for row in items(made, "uninspected")] == ["camera b"]
    assert b">camera b</text>" in made.page()


@pytest.mark.parametrize("silent", [False, True])
def test_a_camera_that_fails_for_a_whole_roll_is_named(silent):
    results = numbered(frames(1000), roll="R-0") if silent else []
    results += numbered(failing(frames(3000), "c", 0, 3000, silent), first=len(results) + 1)
    (strip,) = find_roll(records(results), "R-1", None).roll_map().strips
    assert (strip.across_mm, strip.width_mm, strip.cameras) == (925, 395, "camera c")


def test_a_named_station_that_lacks_the_roll_is_pointed_out(tmp_path, caplog):
    for name, roll in ("left", "R-1"), ("right", "R-l"):
        (tmp_path / name).mkdir()
        with Journal(tmp_path / name, writable=True) as journal:
            journal.write(numbered(frames(1000), name, roll=roll))
    with open_roll([tmp_path / "left", tmp_path / "right"], "R-1", None, None):
        assert caplog.messages == ["right has no result of roll 'R-1', so it adds nothing; check the name there"]


def test_a_gap_between_two_cameras_is_uninspected():
    made = sheet(frames(3000, cameras=CAMERAS | {"c": 930}))
    assert outcome(made) == "incomplete"
    assert "no camera saw 925 to 930 mm of the width (between the pictures of camera b and camera c)" in made.summary


@pytest.mark.parametrize(("start", "end"), [(0, 2 * STEP), (3000 - FRAME - 2 * STEP, 3000)])
def test_ragged_ends_are_no_gap_unless_a_camera_is_over_a_frame_short(start, end):
    assert all(mapped(frames(3000, seed=seed)).is_accepted for seed in range(5))
    assert not mapped(failing(frames(3000), "d", start, end, silent=True)).is_complete
    short = (start, start + STEP) if start == 0 else (end - FRAME - STEP, end)
    assert mapped(failing(frames(3000), "a", *short)).strips


def test_the_uninspected_area_is_that_of_a_raster():
    rng = np.random.default_rng(0)
    for _ in range(20):
        fields = [each for each in frames(4000, seed=1) if not 400 < each["cloth"].from_mm < 3200 or rng.random() < 0.6]
        roll, seen = mapped(fields), np.zeros((4000, WIDTH // 5), bool)
        for cloth in (each["cloth"] for each in fields):
            seen[
                int(cloth.from_mm) : int(cloth.to_mm), max(cloth.offset_mm, 0) // 5 : (cloth.offset_mm + VIEW) // 5
            ] = 1
        unseen = 5 * (~seen[FRAME:-600]).sum()
        assert roll.missed_mm2 + roll.uninspected_mm * WIDTH == pytest.approx(unseen, abs=2 * WIDTH)
        assert not roll.is_accepted


@pytest.mark.parametrize(("camera", "percent", "is_complete"), [("a", 91, True), ("a", 88, False), ("b", 97, False)])
def test_only_a_camera_at_an_edge_may_leave_out_a_selvedge(camera, percent, is_complete):
    fields = [
        each | {"measures": {"cloth_percent": percent if each["camera"] == camera else 100}} for each in frames(2000)
    ]
    assert mapped(fields).is_complete == is_complete


def test_the_width_is_measured_between_the_edges_that_two_cameras_saw():
    def wandering(start, narrow):
        drift = start / 1000
        return drift, WIDTH + drift + 4 - narrow * (3000 < start < 4000)

    def run(narrow):
        shots = ((each["camera"], each["cloth"]) for each in frames(8000))
        return [frame(name, at.offset_mm, at.from_mm, (), edges=wandering(at.from_mm, narrow)) for name, at in shots]

    assert mapped(run(0)).measured_width[:3] == pytest.approx([1804] * 3, abs=0.3)
    assert "under the stated" not in sheet(run(0)).summary
    narrow = sheet(run(14))
    assert [row["width_mm"] for row in items(narrow, "width")] == pytest.approx([1790, 1802, 1804], abs=0.5)
    assert "the cloth is 1,790 mm wide at 3." in narrow.summary
    assert b"under the stated 1,800 mm" in narrow.page()


@pytest.mark.parametrize(("real_width", "expected"), [(1200, "accepted"), (WIDTH, "incomplete")])
def test_cloth_that_goes_on_under_a_resting_camera_is_not_accepted(real_width, expected):
    awake = {name: CAMERAS[name] for name in "abc"}
    made = sheet(frames(3000, cameras=awake, edges=(0, real_width), width_mm=1200))
    assert outcome(made) == expected
    assert ("beyond the picture of camera c" in made.summary) == (expected == "incomplete")


@pytest.mark.parametrize(("again", "limit"), [({}, 28), ({"limit": 40}, 40)])
def test_a_roll_that_is_named_again_keeps_its_limit_unless_it_is_given_another(again, limit):
    first = numbered(frames(1000, terms=FourPoint(limit=28)), limit=28)
    assert map_roll(first + numbered(frames(1000), first=len(first) + 1, **again), {}).terms.limit == limit


def test_allowed_defects_are_listed_but_neither_score_nor_join_two_holes():
    flaws = [Flaw(500, 100, 2000, 2, "crease"), Flaw(600, 104, 8, 8, "hole"), Flaw(2000, 104, 8, 8, "hole")]
    roll = mapped(frames(4000, [*flaws, Flaw(3500, 450, 3, 3, "crease")], allowed=["crease"]))
    assert [(each.standing, each.counted) for each in roll.defects] == [
        ("allowed", 0),
        *[("defect", 4)] * 2,
        ("allowed", 0),
    ]
    assert len(items(sheet(frames(4000, flaws, allowed=["crease"])), "allowed")) == 1


def test_a_verdict_that_only_allowed_regions_explain_is_not_waved_through():
    lint = frame("a", 0, 0.0, [Flaw(50, 50, 3, 3, "lint")], allowed=["lint"], view=WIDTH)
    assert mapped([lint]).is_accepted
    assert mapped([lint | {"verdict": "fail"}]).points == 4
    assert mapped([lint | {"verdict": "review", "code": "defocus"}]).gaps


@pytest.mark.parametrize(
    ("along", "across", "standing"), [(100, 100, "unconfirmed"), (250, 100, "defect"), (100, 450, "defect")]
)
def test_a_defect_in_doubt_is_confirmed_by_a_second_frame_or_camera(along, across, standing):
    flaws = [Flaw(along, across, 6, 6), Flaw(along + 12, across, 6, 6)]
    shots = [("a", -20, 0.0), ("a", -20, 225.0), ("b", 425, 0.0)]
    (scored,) = mapped(frame(*shot, flaws, unsure=["slub"]) for shot in shots).defects
    assert (scored.standing, scored.counted) == (standing, int(standing == "defect"))


def test_lint_that_two_frames_cut_off_is_not_confirmed():
    lint = [Flaw(298, 450, 4, 3, "lint")]
    cut = [
        frame(*shot, lint, unsure=["lint"]) | {"code": "unsure_allowed"} for shot in (("a", -20, 0.0), ("b", 425, 0.0))
    ]
    assert [each.standing for each in mapped(cut).defects] == ["unconfirmed"]
    whole = frame("a", -20, 225.0, lint, allowed=["lint"])
    assert [each.standing for each in mapped([*cut, whole]).defects] == ["allowed"]


@pytest.mark.parametrize("gap", [1, 8, 40])
def test_a_seam_scores_nothing_but_a_hole_beside_it_does(gap):
    fields = list(frames(3000, [Flaw(1000, 0, 30, WIDTH, "defect"), Flaw(1030 + gap, 700, 6, 6, "hole")]))
    fields[-1]["cloth"] = structs.replace(fields[-1]["cloth"], seams=[Mark(1000, 0, 30, WIDTH)])
    roll = mapped(fields)
    assert [(each.standing, each.counted, each.defect.length_mm) for each in roll.defects] == [
        ("seam", 0, 30),
        ("defect", 4, 6),
    ]
    assert b'<rect class="seam"' in sheet(fields).page()


def test_stops_are_on_the_roll_s_sheet_and_the_shift_s_with_who_released_them():
    fields = list(frames(2000))
    for number in 1, 2:
        stop = Stop(number=number, rule="running", message="<a> runs on", time="", roll="R-1", place=Mark(9, 9, 500, 2))
        fields[10 * number]["stops"] = [stop]
    released = Acknowledgement(time="2024-03-01T06:05:00.000Z", numbers=[1], by="Ada")
    source = records(numbered(fields))._replace(acknowledgements={("", 1): released})
    for made in roll_report(source, None, {}, None), shift_report(source, None, None, timedelta(minutes=1)):
        for text in made.page().decode().replace("&lt;a&gt;", "<a>"), str(list(made.rows())):
            assert text.count("<a> runs on") == 2
            assert text.index("acknowledged by Ada") < text.index("no acknowledgement is on record")


def station(name, offset, flaws=(), shift=0.0, length=9000, seconds=0, terms=FourPoint(), **context):  # noqa: B008
    """One of two stations of one camera each, whose views overlap by 60 mm."""
    fields = frames(length, flaws, {None: offset}, view=930, shift=shift, terms=terms)
    return numbered(fields, name, seconds=seconds, **context)


SHARED = [Flaw(1500, 890, 9, 9), Flaw(3000, 100, 3, 1500), Flaw(5000, 1500, 9, 9), Flaw(7000, 860, 30, 30)]


@pytest.mark.parametrize("shift", [0, 137, 2500])
def test_stations_side_by_side_share_one_map_though_their_positions_differ(tmp_path, shift):
    parts = {"right": station("right", 870, SHARED, shift, lot="A7"), "left": station("left", 0, SHARED, lot="A7")}
    with history(tmp_path, **parts) as source:
        inspection = find_roll(source, "r-1", None)
        roll, made = inspection.roll_map(), roll_report(source, "R-1", {}, None)
        assert [scored.defect for scored in roll.defects] == SHARED
        assert (inspection.alignments["right"], roll.points, outcome(made)) == ((-shift, 3), 7, "accepted")
        assert b"<dd>left, right</dd>" in made.page()


def test_a_lot_passes_on_the_map_that_its_stations_share(tmp_path):
    with history(tmp_path, left=station("left", 0, lot="A7"), right=station("right", 870, lot="A7")) as source:
        assert outcome(lot_report(source, "lot", "A7")) == "passed"


@pytest.mark.parametrize(
    ("other", "expected", "why"),
    [
        ({}, "accepted", ""),
        ({"length": 5000}, "incomplete", "not inspected by right"),
        ({"offset": 935}, "incomplete", "between the pictures of left and right"),
        ({"seconds": 3600}, "incomplete", "also inspected at right"),
        ({"inspection": 2}, "incomplete", "also inspected at right"),
        ({"offset": 10}, "incomplete", "the camera saw 930 mm"),
        ({"flaws": SHARED[2:3], "terms": FourPoint(limit=1)}, "rejected", "limit of 1"),
    ],
)
def test_what_keeps_a_shared_roll_from_acceptance(tmp_path, other, expected, why):
    with history(tmp_path, left=station("left", 0), right=station("right", **{"offset": 870} | other)) as source:
        made = roll_report(source, "R-1", {}, None)
        assert (outcome(made), why in made.summary) == (expected, True)


def test_a_second_station_over_the_same_cloth_does_not_make_up_for_the_first(tmp_path):
    face, back = numbered(failing(frames(3000), "b", 1000, 2000), "face"), numbered(frames(3000), "back")
    with history(tmp_path, back=back, face=face) as source:
        assert "also inspected at face, where it is incomplete" in roll_report(source, "R-1", {}, None).summary


@pytest.mark.parametrize(
    ("between", "doubts"),
    [
        (lambda fields: fields, 0),
        (lambda fields: failing(fields, "c", 0, 3000, silent=True), 1),
        (lambda fields: failing(fields, "c", 1500, 3000, silent=True), 1),
        (lambda fields: [*fields, frame("d", 1320, 2700.0, [Flaw(2800, 1500, 5, 5)], began="other")], 1),
    ],
)
def test_every_camera_must_have_passed_what_went_by_under_another_name(between, doubts):
    parts = ("R-1", frames(2000)), ("R-2", between(frames(3000, began="other"))), ("R-1", frames(2000, began="again"))
    inspection = find_roll(records(one_after_another(parts)), "R-1", None)
    assert sum("went by under R-2" in doubt for doubt in inspection.roll_map().doubts) == doubts
    assert len(inspection.joins) == 1


def test_a_camera_that_lags_at_each_change_of_name_spoils_no_roll_but_its_lost_result_does():
    results = one_after_another((name, frames(6000, began=name)) for name in "ABCD")

    def accepted(held):
        source = records(held)._replace(last_seqs={"": len(results)})
        return "".join(name for name in "ABCD" if find_roll(source, name, None).roll_map().is_accepted)

    assert (accepted(results), find_roll(records(results), "B", None).joins) == ("ABCD", [])
    assert accepted(results[5:]) == "BCD"
    last_of_b = [each for each in results if each.context["roll"] == "B"][-1]
    assert accepted([each for each in results if each is not last_of_b]) == "AD"


def test_nor_does_it_begin_an_inspection_or_change_the_model_back():
    results = one_after_another(("R-1", frames(2000, began=number)) for number in "123")
    results = [
        structs.replace(each, model=64 * each.cloth.began, context=each.context | {"inspection": each.cloth.began})
        for each in results
    ]
    assert [find_roll(records(results), None, number).roll_map().outcome for number in (1, 2, 3)] == ["accepted"] * 3
    assert "model changes: 2" in shift_report(records(results), None, None, timedelta(minutes=1)).summary


def test_a_frame_that_fails_but_was_not_all_judged_scores_and_leaves_a_gap():
    fields = list(frames(4000, [Flaw(2000, 200, 8, 8)]))
    soft = [each | {"code": "soft_patch"} if each["verdict"] == "fail" else each for each in fields]
    assert [row["what"] for row in items(sheet(soft), "uninspected")] == ["soft patch"]
    assert not items(sheet(fields), "uninspected")
    assert items(sheet(soft), "defect") == items(sheet(fields), "defect") != []
