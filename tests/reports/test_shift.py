"""The report of a shift."""

from datetime import UTC, datetime, timedelta

import pytest

from pickglass.errors import PickglassError
from pickglass.reports.shift import SILENT, shift_report
from tests.rigs.cloth import records, result

SIX = datetime(2024, 3, 1, 6, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def test_a_shift_has_its_yield_causes_downtime_and_model_changes():
    dark = {"verdict": "invalid", "reason": "too dark: 3 of 120; check the lamp"}
    results = [result(0, -30, model="0" * 64)]
    results += [result(1 + n, 10 * n) for n in range(58)]  # to 570 s
    results += [result(59, 580, "fail", label="hole"), result(60, 590, "fail", label="hole")]
    results += [result(61 + n, 600 + 10 * n, **dark) for n in range(30)]  # to 890 s
    results += [result(91 + n, 900 + 10 * n, model="b" * 64) for n in range(10)]  # to 990 s
    results += [result(101, 1800, "fail", label="stain")]
    sheet = shift_report(records(results), SIX, SIX + 30 * MINUTE, MINUTE)
    rows = [(item, what, *figures) for item, what, _, _, *figures in sheet.rows()]
    assert ("shift", "yield", 68, 68.0, None) in rows
    assert [row[:3] for row in rows if row[0].startswith("cause")] == [
        ("cause of invalid", "too dark", 30),
        ("cause of fail", "hole", 2),
    ]
    assert [(row[1], row[4]) for row in rows if row[0] == "downtime"] == [("too dark", 310), (SILENT, 810)]
    assert [row[1] for row in rows if row[0] == "model change"] == ["a" * 64, "b" * 64]
    assert b"19 min" in sheet.page()


def test_one_reject_in_many_is_not_a_yield_of_100():
    results = [result(seq, verdict="fail" if seq == 5 else "pass") for seq in range(1, 3001)]
    assert "yield 99.9%" in shift_report(records(results), None, None, MINUTE).summary


def test_an_empty_shift_is_named():
    with pytest.raises(PickglassError, match="there is no result from"):
        shift_report(records([result(1)]), SIX + 60 * MINUTE, None, MINUTE)


def test_lost_time_is_no_downtime():
    results = [result(seq, 10 * seq) for seq in range(1, 180) if seq > 60 and not 100 < seq < 130]
    sheet = shift_report(records(results), SIX, SIX + 30 * MINUTE, MINUTE)
    assert "down 0 s" in sheet.summary
    assert "incomplete: results are lost (89 results: no. 1 to 60, 101 to 129)" in sheet.summary
    assert [row[6] for row in sheet.rows() if row[0] == "unknown"] == [610, 300]
    assert b"<strong>Incomplete" in sheet.page()
    assert b"<strong>" not in shift_report(records(results), SIX + 25 * MINUTE, SIX + 30 * MINUTE, MINUTE).page()


@pytest.mark.parametrize("days", [1, -1, 40_000])
def test_a_jump_of_the_clock_neither_moves_the_shift_nor_hides_its_results(days):
    results = [result(seq, 10 * seq) for seq in range(1, 100)]
    results[40:60] = [result(seq, 10 * seq + 86_400 * days, "fail") for seq in range(41, 61)]
    sheet = shift_report(records(results), None, None, MINUTE)
    rows = {row[1]: row for row in sheet.rows()}
    assert rows["results"][2:5] == ["2024-03-01T06:00:10.000Z", "2024-03-01T06:16:30.001Z", 99]
    assert "down 0 s" in sheet.summary


def test_a_clock_that_stays_in_the_future_is_named():
    results = [result(seq, 10 * seq + 86_400 * 40_000 * (seq > 5)) for seq in range(1, 9)]
    summary = shift_report(records(results), None, None, MINUTE).summary
    assert "2024" in summary
    assert summary.endswith("incomplete: the station's clock jumped ahead, which leaves out 3 later results")


def test_one_share_is_one_figure_and_bars_begin_on_the_minute():
    verdicts = ["pass"] * 16 + ["fail"] * 16 + ["review"] * 31
    sheet = shift_report(records([result(n, 49 + n, each) for n, each in enumerate(verdicts, 1)]), None, None, MINUTE)
    page = sheet.page().decode()
    assert (page.count("25.3%"), page.count("25.4")) == (2, 0)
    assert '"end">53<' in page  # 06:00:50 to 06:00:59 is one bar, and the rest another
