"""A sheet says Passed or accepted only if every result is counted and all of it was seen."""

import random
from contextlib import closing
from datetime import timedelta

import pytest
from msgspec import structs

from pickglass.history import database
from pickglass.history.recorder import HistoryWriter
from pickglass.labels import Classes, Flaws, Grades
from pickglass.mqtt.messages import Status, timestamp
from pickglass.reports.corrections import apply_review
from pickglass.reports.lot import lot_report
from pickglass.reports.roll import roll_report
from pickglass.reports.shift import shift_report
from pickglass.reports.sources import open_records
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.context import StandingContext
from pickglass.station.line.names import FirstResult, NameRegister
from pickglass.station.line.roll_book import RollBook
from pickglass.station.line.rolls import RollTracker
from pickglass.station.link.delivery import shorter_results
from tests.rigs.cloth import Flaw, Scripted, inspected, records, result

GRADES = Grades((1.0, 2.0, 3.0, 4.0, 5.0), 3.5)
FLAWS = Flaws(("hole", "slub"), 3.0)
VERDICTS = {None: "invalid", 2: "fail", 3: "review", 4: "pass"}
WHOLE = [("A7", 1, 500, 4), ("A7", 2, 500, 4), ("A7", 1, 2000, 4), ("A7", 2, 2000, 4)]
HOLES = [Flaw(500 + 1000 * number, 50, 9, 9, "hole") for number in range(4)]


def bench(rows):
    """From (lot, specimen, rubs, grade)."""
    contexts = [dict(zip(("lot", "specimen", "rubs"), row, strict=False)) for row in rows]
    return [
        result(seq, verdict=VERDICTS[row[3]], grade=row[3], context=context)
        for seq, (row, context) in enumerate(zip(rows, contexts, strict=True), 1)
    ]


def held(results, last=None):
    return records(results)._replace(last_seqs={"": last or results[-1].seq})


def outcome(sheet):
    """The one on which the page, the CSV and the summary agree."""
    header, first, *_ = sheet.rows()
    word = first[header.index("outcome" if "outcome" in header else "what")]
    assert f"; {word}" in sheet.summary or f": {word}," in sheet.summary
    assert f"<strong>{word.capitalize()}</strong>".encode() in sheet.page()
    return word


class Frame:
    """An inspection frame 60 in wide, on which the cloth keeps running while names change."""

    def __init__(self, flaws=(), folder=None, width_mm=1524):
        self.results, self.place, self._flaws, self._folder, self._width = [], 0, flaws, folder, width_mm
        self._register = None
        self.restart()

    def restart(self):
        if self._register:
            self._register.close()
        self._register, self._travel = self._folder and NameRegister(self._folder), Scripted()
        settings = RollSettings(width_mm=self._width, direction="up", mm_per_frame=1)
        self._roll = RollTracker(
            settings, self._travel, RollBook(self.results[-1] if self.results else None, self._register)
        )
        return self

    def run(self, name, mm, **context):
        places, self.place = range(self.place, self.place + mm, 100), self.place + mm
        options = {"context": {"roll": name, **context}, "first_seq": len(self.results) + 1}
        self.results += inspected(self._roll, self._travel, places, self._flaws, (200, 1524), **options)
        return self

    def sheet(self, name="R-1", **options):
        return roll_report(held(self.results), name, {}, None, **options)


@pytest.mark.parametrize(
    ("more", "expected", "why"),
    [
        ([], "passed", ""),
        ([("A7", None, 2000, 2)], "failed", ""),
        ([("a 7", "1", None, 2), ("A7", 1, None, 4)], "failed", ""),
        ([("A7", 1, 2000, 2), ("A7", 1, 2000, None), ("A7", 1, 2000, 3)], "failed", ""),
        ([("A7", None, 2000, None)], "incomplete", "no. 5 could not be judged"),
        ([("A7", 1, 2000, 3)], "incomplete", "yet to review no. 5"),
        ([("A7", 1, 2000, 3), ("A7", 1, "2 000", 4)], "passed", ""),
        ([("A7", 1, 2000, 2), ("A7", 1, 2000, 4)], "incomplete", "no. 5 failed and passed when graded again"),
        ([("A7", 3, 500, 4)], "incomplete", "no result for specimen 3 at 2,000 rubs"),
        ([(None, None, None, 2), ("A7", 1, 2000, 4)], "incomplete", "no. 5 named no lot"),
        ([(None, 2, 5000, 2)], "incomplete", "no. 5 named no lot"),
        ([("B8", 1, 500, 2), (None, 1, 500, 2)], "passed", ""),
    ],
)
def test_what_keeps_a_lot_from_passing(more, expected, why):
    sheet = lot_report(held(bench(WHOLE + more)), "lot", " a7")
    assert outcome(sheet) == expected
    assert sheet.summary.startswith("lot A7:")
    assert why in sheet.summary


def test_what_failed_comes_before_what_is_missing():
    first, unjudged = bench([("F", 1, 125, 4), ("F", 1, 500, None)])
    lot = lot_report(held([apply_review(first, "2", GRADES), unjudged]), "lot", "F")
    roll = Frame(HOLES, width_mm=3048).run("R-1", 5000).sheet()
    for sheet, failure, missing in (
        (lot, "no. 1 was corrected to grade 2", "no. 2 could not be judged"),
        (roll, "is above the limit of", "the camera saw 1524 mm"),
    ):
        header, row, *_ = sheet.rows()
        for text in (sheet.summary, row[header.index("why")], sheet.page().decode().lower()):
            assert text.index(failure) < text.index("also incomplete") < text.index(missing)


def test_nothing_is_uninspected_only_on_a_complete_roll():
    narrow = Frame(width_mm=3048).run("R-1", 1000).sheet()
    assert "1.10 m, 50.0% of the width uninspected" in narrow.summary
    assert b"<dd>50.0%</dd>" in narrow.page()
    results = Frame().run("R-1", 1000).results
    assert "an unknown length uninspected" in roll_report(held(results, last=99), "R-1", {}, None).summary
    assert ", 3 mm uninspected" in roll_report(held(results), "R-1", {}, 1103).summary


def test_one_point_and_one_defect_are_singular():
    summary = Frame([Flaw(500, 50, 9, 9, "defect")]).run("R-1", 5000).sheet().summary
    assert "1 point, 1 defect, " in summary
    assert "1 defect of unknown kind" in summary


@pytest.mark.parametrize(("seconds", "ending"), [(0.1, ")"), (30, "), so nothing is known of 30 s")])
def test_a_shift_names_the_time_of_a_loss_only_if_it_lasted(seconds, ending):
    results = [structs.replace(result(seq), time=timestamp(1e9 + after)) for seq, after in ((1, 0), (4, seconds))]
    assert shift_report(held(results), None, None, timedelta(minutes=1)).summary.endswith(f"no. 2 to 3{ending}")


def test_a_specimen_owes_every_stage_of_its_lot():
    results = held(bench(WHOLE[:3]))
    assert [outcome(lot_report(results, "specimen", name, "a7")) for name in "12"] == ["passed", "incomplete"]


def test_a_gap_counts_against_the_lots_that_it_may_have_belonged_to():
    lots = ["A", "A", "A", "B", "B", "C", "D", "C", "C", "E"]
    results = [result(seq, context={"lot": lot}) for seq, lot in enumerate(lots, 1)]

    def passed(source):
        return "".join(lot for lot in "ABCDE" if lot_report(source, "lot", lot).summary.endswith("; passed"))

    assert passed(held(results)) == "ABCDE"
    assert passed(held(results[2:])) == "BCDE"
    assert passed(held(results[:7] + results[8:])) == "ABE"
    assert passed(held(results, last=11)) == "ABCD"
    assert passed(held(results)._replace(first_results={"e": FirstResult("lost", 7)})) == "ABCD"
    assert passed(held(results)._replace(reviews_lost_at=results[3].time)) == "BCDE"
    *_, nameless = shorter_results(results[3])
    assert "B" not in passed(held([*results[:3], nameless, *results[4:]]))


@pytest.mark.parametrize(
    ("judged", "label", "labels", "verdict"),
    [
        ({"grade": 4}, "2", GRADES, "fail"),
        ({"grade": 2, "verdict": "fail"}, "3.5", GRADES, "pass"),
        ({"grade": 4}, None, GRADES, "invalid"),
        ({"grade": 4}, "nan", GRADES, "review"),
        ({"grade": 4}, "3.5", None, "review"),
        ({"label": "good"}, "hole", FLAWS, "fail"),
        ({"label": "nut"}, "screw", Classes(("nut", "screw"), ("nut",)), "fail"),
        ({"label": "nut"}, "screw", None, "review"),
        ({"label": "nut", "verdict": "fail"}, "nut", Classes(("nut", "screw"), ("nut",), {"nut": 4}), "fail"),
    ],
)
def test_a_review_is_judged_by_the_model_s_own_rule(judged, label, labels, verdict):
    assert apply_review(result(1, **judged), label, labels).verdict == verdict


def test_a_history_s_corrections_gaps_and_journals_count(tmp_path):
    results = bench([*WHOLE, ("B8", 1, None, 4), ("B8", 2, None, 4), ("C9", 1, None, 4)])
    status = Status(station="line-1", state="stopped", seq=7, time=results[0].time, model="a" * 64, labels=GRADES)

    def sheet(lot):
        with open_records(tmp_path, None, None) as opened:
            made = lot_report(opened, "lot", lot)
            return outcome(made), made.summary, made.page()

    with closing(HistoryWriter(tmp_path, 10**8)) as recorder:
        recorder.add(results, [status])
        assert sheet("A7")[0] == "passed"
        recorder.mark_reviewed(next(database.read_entries(tmp_path)), "2")
        word, summary, page = sheet("A7")
        assert (word, "1 corrected by a person" in summary) == ("failed", True)
        assert b"Corrected by a person" in page
        recorder.add([], [structs.replace(status, seq=9)])
        assert "lost (2 results: no. 8 to 9)" in sheet("C9")[1]
        assert sheet("B8")[0] == "passed"
        recorder.add([structs.replace(results[4], journal="new", seq=1, id="new-1")])
        assert "a new journal" in sheet("B8")[1]


def test_a_test_that_stopped_early_is_incomplete_and_a_pass_names_its_stage():
    early, whole = bench(WHOLE[:2]), bench(WHOLE)
    assert "incomplete: the test has reached 500 of 2,000 rubs" in lot_report(held(early), "lot", "A7").summary
    assert outcome(lot_report(held(early), "specimen", "1")) == "incomplete"
    assert lot_report(held(early), "lot", "A7", final_rubs=500).summary.endswith("; passed at 500 rubs")
    assert b"Passed</strong><b> at 2,000 rubs" in lot_report(held(whole), "lot", "A7").page()
    longer = [structs.replace(each, context=each.context | {"final_rubs": "7000"}) for each in whole]
    assert "2,000 of 7,000 rubs" in lot_report(held(longer), "lot", "A7").summary


def history(folder, state="stopped", unsent=0, context=None, **stations):
    """Of stations that were last heard long ago."""
    with closing(HistoryWriter(folder, 10**8)) as recorder:
        for name, results in stations.items():
            last = {"state": state, "seq": len(results) + unsent, "backlog": unsent, "context": context or {}}
            status = Status(station=name, time=results[0].time, **last)
            recorder.add([structs.replace(each, station=name) for each in results], retained=[status])
    return open_records(folder, next(iter(stations)), None)


@pytest.mark.parametrize(
    ("last_status", "passed"),
    [
        ({}, "ABR"),
        ({"unsent": 2}, "A"),
        ({"state": "running"}, "A"),
        ({"state": "running", "context": {"lot": "c"}}, "AB"),
        ({"state": "running", "context": {"lot": "a"}}, "B"),
    ],
)
def test_a_history_vouches_only_for_what_a_backlog_cannot_belong_to(tmp_path, last_status, passed):
    results = bench([("R", 1, 2000, 4), ("A", None, None, 4), ("B", None, None, 4)])
    with history(tmp_path, bench=results, **last_status) as source:
        assert "".join(lot for lot in "ABR" if outcome(lot_report(source, "lot", lot)) == "passed") == passed


@pytest.mark.parametrize(
    ("there", "expected", "why"),
    [
        ([("a 7", 3, 500, 4), ("a 7", 3, 2000, 4)], "passed", ""),
        ([("A7", 1, 5000, 4), ("A7", 2, 5000, 4)], "passed", "at 5,000 rubs"),
        ([("A7", "part 9", None, 4)], "passed", ""),
        ([("B8", 1, 500, 2)], "passed", ""),
        ([("a7", 3, 500, 2)], "failed", "no. 1 was judged grade 2 at second"),
        ([("A7", 1, 500, None)], "incomplete", "at second, no. 1 could not be judged"),
        ([("A7", 3, 500, 4)], "incomplete", "no result for specimen 3 at 2,000 rubs"),
    ],
)
def test_a_lot_s_results_at_another_station_count(tmp_path, there, expected, why):
    with history(tmp_path, first=bench(WHOLE), second=bench(there)) as source:
        sheet = lot_report(source, "lot", "A7")
        assert (outcome(sheet), why in sheet.summary) == (expected, True)
        assert (b"Also at" in sheet.page()) == (there[0][0] != "B8")


@pytest.mark.parametrize(("flaws", "expected"), [((), "accepted"), (HOLES, "incomplete")])
def test_a_roll_that_another_station_rejects_is_not_accepted(tmp_path, flaws, expected):
    first, second = Frame().run("R-1", 2000).results, Frame(flaws).run("r-1", 2000).results
    with history(tmp_path, first=first, second=second) as source:
        assert outcome(roll_report(source, "R-1", {}, None)) == expected


def test_a_roll_whose_name_comes_back_resumes():
    frame = Frame(HOLES).run("R-1", 5000).run("R-2", 1000).run("r-1", 1000)
    assert outcome(frame.sheet()) == "rejected"
    assert "4 defects, 6.20 m, 0.00 m uninspected" in frame.sheet().summary
    assert len({each.cloth.began for each in frame.results[:50] + frame.results[60:]}) == 1
    assert outcome(Frame().run("R-1", 2000).run("R-2", 1000).run("R-1", 1000).sheet()) == "accepted"
    hidden = Frame(HOLES[2:3]).run("R-1", 2000).run("R-2", 1000).run("R-1", 1000).sheet()
    assert (outcome(hidden), "went by under R-2" in hidden.summary) == ("incomplete", True)


def test_it_resumes_after_a_restart_too(tmp_path):
    frame = Frame(HOLES, tmp_path).run("R-1", 5000).run("R-2", 1000).restart().run("R-1", 1000)
    back = frame.results[60].cloth
    assert (back.from_mm, back.began, back.resumed) == (4900, frame.results[0].cloth.began, True)


def test_parts_that_each_began_at_0_are_laid_end_to_end():
    parts = [Frame(HOLES).run("R-1", 5000), Frame().run("R-2", 500), Frame(HOLES).run("R-1", 1000)]
    results = [(began, each) for began, part in zip("abc", parts, strict=True) for each in part.results]
    results = [
        structs.replace(each, seq=seq, cloth=structs.replace(each.cloth, began=began))
        for seq, (began, each) in enumerate(results, 1)
    ]
    rows = list(roll_report(held(results), "R-1", {}, None).rows())
    assert [row[4] for row in rows[2:]] == [0.5, 1.5, 2.5, 3.5, 5.6]


def test_a_roll_is_inspected_again_only_on_purpose(tmp_path):
    frame = Frame(HOLES).run("R-1", 5000).run("R-1", 1000, inspection=2)
    assert "an earlier inspection covered 5.10 m" in frame.sheet().summary
    frame.run("R-2", 100).run("R-1", 4000)
    assert (outcome(frame.sheet()), outcome(frame.sheet(number=1))) == ("accepted", "rejected")
    assert frame.sheet().summary.endswith("this is inspection 2 of 2")
    standing = StandingContext(tmp_path, {})
    for context in ({"roll": "R-1", "inspection": 2}, {"roll": "R-2"}):
        standing.update(context)
    assert standing.keys == {"roll": "R-2"}


@pytest.mark.parametrize(
    ("width_mm", "percent", "flaws", "expected"),
    [
        (1524, 100, (), "accepted"),
        (1524, 10, (), "incomplete"),
        (1524, 95, (), "incomplete"),
        (1524, 10, HOLES, "rejected"),
        (1250, 80, (), "accepted"),  # background, and 15 mm of selvedge on each side
        (1250, 70, (), "incomplete"),
    ],
)
def test_the_width_that_was_judged_must_be_the_roll_s(width_mm, percent, flaws, expected):
    frame = Frame(flaws, width_mm=width_mm).run("R-1", 5000, lot="A7")
    frame.results = [structs.replace(each, measures={"cloth_percent": percent}) for each in frame.results]
    assert outcome(frame.sheet()) == expected
    assert (outcome(lot_report(held(frame.results), "lot", "A7")) == "passed") == (expected == "accepted")


def test_defects_that_may_be_holes_hold_back_acceptance_until_a_person_has_looked():
    frame = Frame([Flaw(500, 50, 9, 9, "defect")]).run("R-1", 5000)
    assert (outcome(frame.sheet()), outcome(frame.sheet(holes_named=True))) == ("incomplete", "accepted")
    assert outcome(frame.sheet(holes=[1])) == "rejected"


def test_corrections_add_and_remove_a_roll_s_defects():
    frame = Frame(HOLES[:1]).run("R-1", 5000)
    frame.results = [apply_review(each, "good", FLAWS) if each.regions else each for each in frame.results]
    assert "accepted, score 0.0" in frame.sheet().summary
    frame.results[30] = apply_review(frame.results[30], "hole", FLAWS)
    assert outcome(frame.sheet()) == "rejected"
    assert [row[1] for row in frame.sheet().rows()][2:] == ["defect", *["correction"] * 3]


def spoilt(results, kind, rng):
    """Drops, hides or renames some. The first and the last keep their name, or nothing would tie the rest to it."""
    share, kept = rng.choice([0.05, 0.3, 0.8]), []
    for each in results:
        harm = rng.randrange(6) if rng.random() < share + (each.verdict == "fail") / 2 else None
        inner = each not in (results[0], results[-1])
        if harm == 0 and each is not results[len(results) // 2]:
            continue
        if harm == 1:
            each = structs.replace(each, verdict=rng.choice(["invalid", "review"]), grade=None, regions=[])
            each = structs.replace(each, cloth=each.cloth and structs.replace(each.cloth, marks=[]))
        elif harm == 2 and each.cloth:
            each = structs.replace(each, verdict="pass", regions=[], measures={"cloth_percent": rng.uniform(0, 90)})
        elif harm == 3:
            each = structs.replace(each, context={key: f" {value}".swapcase() for key, value in each.context.items()})
        elif harm == 4 and inner:
            each = structs.replace(each, context=each.context | {kind: "other"})
        elif harm == 5 and inner:
            each = structs.replace(each, context=each.context | {rng.choice([kind, "specimen", "rubs"]): None})
        kept.append(each)
    return held(kept, results[-1].seq)


def test_dropping_hiding_or_renaming_results_never_makes_a_sheet_pass():
    rng, judged = random.Random(0), 0
    cells = [("A7", specimen, rubs) for rubs in (125, 500, 2000) for specimen in "abc"]
    roll = Frame(HOLES[:2]).run("R-1", 3000).results
    for _ in range(400):
        bad = rng.randrange(len(cells))
        lot = spoilt(bench([(*cell, 2 if n == bad else 4) for n, cell in enumerate(cells)]), "lot", rng)
        if any(each.context["lot"] == "A7" for each in lot.results()):
            assert "; passed" not in lot_report(lot, "lot", "A7").summary
            judged += 1
        cloth = spoilt(roll, "roll", rng)
        if any(each.context["roll"] == "R-1" for each in cloth.results()):
            assert "accepted" not in roll_report(cloth, "R-1", {}, None).summary
            judged += 1
    assert judged > 700
