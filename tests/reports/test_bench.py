"""A bench job's means, its requirement and its sheet."""

import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.io.spreadsheets import csv_bytes
from pickglass.reports.bench import BenchTest, bench_report
from pickglass.reports.bench_grades import Assessment, GradeTable, LogEntry, Requirement, Suggestion, Terms, mean_grade
from pickglass.reports.lot import lot_report
from tests.reports.test_lot import graded
from tests.rigs.cloth import records

HALVES = [Fraction(twice, 2) for twice in range(2, 11)]
TIME = "2026-03-01T06:00:00.000Z"


def assessed(pilling, **others):
    usual = {"fuzzing": None, "matting": None, "basis": "by eye", "suggestion": None, "by": "Grader 1", "time": TIME}
    return Assessment(pilling=float(pilling), **usual | others)


def table(stages, **terms):
    """`stages` maps rubs to a grade, an assessment or None for each specimen."""
    usual = {"lot": "A7", "article": "jersey", "stages": tuple(stages), "requirement": Requirement(3.5, 2000)}
    assessments = {
        (specimen, rubs): each if isinstance(each, Assessment) else assessed(each)
        for rubs, row in stages.items()
        for specimen, each in enumerate(row, 1)
        if each
    }
    return GradeTable(Terms(specimens=len(stages[2000]), **usual | terms), assessments)


def report(grades, log=()):
    return bench_report(BenchTest(1, grades, log, {}, [], [], lambda place: None))


@given(st.lists(st.sampled_from(HALVES), min_size=1, max_size=12))
def test_a_mean_is_the_nearest_half_grade_and_the_lower_on_a_tie(grades):
    exact = sum(grades) / len(grades)
    assert mean_grade(map(float, grades)) == min(HALVES, key=lambda half: (abs(half - exact), half))


@pytest.mark.parametrize(
    ("stages", "outcome"),
    [
        ({2000: [3.5, 3.5, 3]}, "met"),
        ({2000: [3.5, 3, 3]}, "not met"),
        ({2000: [3.5, 3]}, "not met"),
        ({500: [1, 1], 2000: [4, 4], 5000: [1, None]}, "met"),
        ({2000: [assessed(4, fuzzing=1.0, matting=1.0)]}, "met"),
        ({500: [5, 5, 5], 2000: [5, None, 5], 5000: [5, 5, 5]}, "open"),
    ],
)
def test_the_requirement_alone_is_judged_and_only_with_every_specimen(stages, outcome):
    assert table(stages).conclusion.outcome == outcome


def test_the_sheet_says_who_graded_what_was_overridden_and_what_is_missing():
    overridden = assessed(3.5, basis="overridden", suggestion=Suggestion(4.0, (3.5, 4.0), None), by="<b>Grader 2")
    grades = table({500: [4.5, overridden], 2000: [4, None]}, load="155 g", deviations="=1+1 <i>")
    sheet = report(grades, [LogEntry(TIME, "Grader 1", "Changed it", True), LogEntry(TIME, "Grader 1", "Began", False)])
    page = sheet.page().decode()
    text = " ".join(re.sub("<[^>]*>", " ", page.partition("<body>")[2]).replace("\N{EN DASH}", "-").split())
    for expected in (
        "Incomplete Required: 3-4 at 2,000 rubs Specimen 2 has no confirmed grade at 2,000 rubs.",
        "Specimen 1 4-5 4 Specimen 2 3-4* missing Mean 4 Pilling grades",
        "500 2 3-4 4 (3-4 to 4) overridden &lt;b&gt;Grader 2",
        "Load 155 g Abradant not stated",
        "Deviations: =1+1 &lt;i&gt;",
        "claims no conformity",
        "Changed it",
    ):
        assert expected in text
    assert "Began" not in text and "Requirement met" not in text
    header, *rows = sheet.rows()
    rows = [dict(zip(header, row, strict=True)) for row in rows]
    assert [(row["item"], row["pilling"]) for row in rows] == [
        *[("specimen", 4.5), ("specimen", 3.5), ("mean", 4)],
        *[("specimen", 4), ("specimen", None), ("mean", None), ("correction", None)],
    ]
    assert {row["outcome"] for row in rows} == {"open"}
    assert b",=1+1" not in csv_bytes(sheet.rows())


def test_a_job_with_no_grade_or_no_requirement_has_a_sheet():
    page = report(table({2000: [None]}, requirement=None)).page()
    assert b"No requirement" in page and b"0 of 1 grades are confirmed" in page


def test_the_lot_sheet_asks_no_specimen_for_the_one_unrubbed_piece():
    results = [graded(1, None, 0, 5), graded(2, 1, 2000, 4), graded(3, 2, 2000, 4)]
    assert lot_report(records(results), "lot", "A7").summary.endswith("; passed at 2,000 rubs")
    results[0] = graded(1, 1, 0, 5)
    assert "no result for specimen 2 at 0 rubs" in lot_report(records(results), "lot", "A7").summary
