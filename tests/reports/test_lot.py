"""The report of a lot or a specimen."""

import re
from datetime import timedelta

import cv2
import numpy as np
import pytest
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.reports.lot import lot_report
from pickglass.reports.shift import shift_report
from tests.rigs.cloth import records, result

MINUTE = timedelta(minutes=1)


def graded(seq, specimen, rubs, grade, lot="A7"):
    verdict = "invalid" if grade is None else "pass" if grade >= 3.5 else "fail"
    return result(seq, verdict=verdict, grade=grade, context={"lot": lot, "specimen": specimen, "rubs": rubs})


def table_text(page):
    return " ".join(page.decode().replace("<td>", " ").replace("</td>", " ").split())


def test_the_last_grade_that_could_be_judged_stands_for_a_stage():
    results = [graded(1, 1, 2000, 2), graded(2, "1", "2000", 4), graded(3, 1, 2000.0, None), graded(4, 1, 500, 4.5)]
    results += [graded(5, 2, 500, 5), graded(6, 2, 2000, 3.5), graded(7, 1, 500, 1, lot="B1")]
    sheet = lot_report(records(results), "lot", "A7")
    assert sheet.summary.startswith("lot A7: 6 results (4 pass, 1 fail, 0 review, 1 invalid), lowest grade 3.5; incomp")
    page = table_text(sheet.page())
    assert "<tr> 1 4\N{EN DASH}5 4 </tr> <tr> 2 5 3\N{EN DASH}4 </tr>" in page
    assert "<tr> Mean 4.8 3.8 </tr>" in page
    assert [row[6] for row in sheet.rows()] == ["grade", 2, 4, None, 4.5, 5, 3.5]


@pytest.mark.parametrize(
    "rows",
    [
        [(1, 125, 5), (None, None, 1)],
        [(None, None, 5), (None, 125, 1)],
        [(1, None, 5), (1, None, 1), (1, None, 2)],
        [(None, None, 5), (None, None, 1), *[(None, None, 2)] * 60],
    ],
)
def test_a_result_without_a_specimen_or_stage_can_be_the_lowest_grade(rows):
    png = cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes()
    results = [structs.replace(graded(seq, *row), kept=True) for seq, row in enumerate(rows, 1)]
    sheet = lot_report(records(results)._replace(png=lambda _: png), "lot", "A7")
    assert "lowest grade 1; failed: no. 2 was judged grade 1" in sheet.summary
    assert re.search(r"Lowest grade</dt>\s*<dd>1</dd>", sheet.page().decode())
    assert b'alt="Result 2"' in sheet.page()


def test_specimens_of_one_name_in_two_lots_are_not_mixed():
    both = records([graded(1, 1, 500, 4), graded(2, 1, 500, 2, lot="B1")])
    with pytest.raises(PickglassError, match="choose with --lot among 'A7', 'B1'"):
        lot_report(both, "specimen", "1")
    assert lot_report(both, "specimen", "1", "A7", 500).summary.endswith("lowest grade 4; passed at 500 rubs")
    assert lot_report(both, "lot", None).summary.startswith("lot B1")


@pytest.mark.parametrize("rubs", [None, "many", -5, 1e300, "9" * 250, True])
def test_any_rub_count_gives_a_page(rubs):
    assert b"Mean grade" in lot_report(records([graded(1, 1, rubs, 4), graded(2, 1, 500, 4)]), "lot", "A7").page()


def test_names_stay_text():
    name = "<script>alert(1)</script>"
    parts = records([result(1, verdict="fail", label=name, context={"lot": name, name: name})])
    for sheet in (lot_report(parts, "lot", name), shift_report(parts, None, None, MINUTE)):
        assert b"<script" not in sheet.page()
        assert b"&lt;script" in sheet.page()
