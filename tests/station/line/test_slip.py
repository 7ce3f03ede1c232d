"""The pictures show it if the wheel slips or the set speed is wrong, and the roll is then not accepted."""

import cv2
import numpy as np
import pytest

from pickglass.devices.cameras import Frame
from pickglass.finding import Finding
from pickglass.io.pictures import png_bytes
from pickglass.reports.roll import roll_report
from pickglass.reports.sources import open_records
from pickglass.simulation import weave
from pickglass.simulation.knit import draw_knit
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line import rolls
from pickglass.station.line.rolls import RollTracker
from pickglass.station.line.slip import SlipCheck
from pickglass.station.line.web_position import open_web_positions
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.cloth import Scripted, records, result
from tests.rigs.line import journalled, running, station_file
from tests.station.line.test_stillness import background, finger, ticket

LENGTH, WIDTH = 320, 480  # px of 1 mm
STEADY = np.arange(0, 2401, 240)


@pytest.fixture(scope="module", params=["weave", "knit"])
def strip(request):
    if request.param == "weave":
        return weave.cloth(np.random.default_rng(0), WIDTH, 3200)
    return draw_knit(0, 5, size=(WIDTH, 3200))


def inspect(strip, true, measured, overlay=None, direction="up", dark=()):
    rng, wheel, results = np.random.default_rng(1), Scripted(), []
    settings = RollSettings(width_mm=WIDTH, direction=direction, mm_per_frame=1)
    roll = RollTracker(settings, wheel, None, SlipCheck(direction))
    for second, (row, wheel.place) in enumerate(zip(true, map(float, measured), strict=True)):
        view = strip[row : row + LENGTH] // (100 if second in dark else 1)
        if overlay:
            overlay(view, second)
        view = np.clip(view + rng.normal(0, 2, view.shape), 0, 255).astype(np.uint8)
        frame = Frame(np.rot90(view, ["up", "left", "down", "right"].index(direction)), second, "")
        if not roll.is_unmoved(frame, {}):
            verdict = "invalid" if second in dark else "pass"
            cloth = roll.place(frame, Finding(verdict=verdict), {}, 1.0)
            results.append(result(len(results) + 1, verdict=verdict, cloth=cloth))
    return results


def summary(results, length_mm=None):
    return roll_report(records(results), None, {}, length_mm).summary


def places(results):
    return [each.cloth.from_mm for each in results]


@pytest.mark.parametrize(
    ("overlay", "direction"), [(None, "left"), (ticket(150), "up"), (background, "down"), (finger, "right")]
)
def test_a_true_measure_stands_on_a_line_that_creeps_stops_and_winds_back(strip, overlay, direction):
    rows = [0, 0, 1, 4, 9, 30, 120, 360, 600, 600, 600, 500, 400, 640, 880]
    results = inspect(strip, rows, rows, overlay, direction)
    assert places(results) == [0, 4, 9, 30, 120, 360, 600, 500, 400, 640, 880]
    assert "accepted" in summary(results)


@pytest.mark.parametrize("share", [0, 0.5, 0.9, 1.2])
def test_frames_that_overlap_are_placed_by_their_pictures(strip, share):
    results = inspect(strip, STEADY, share * STEADY)
    assert places(results) == pytest.approx(STEADY, abs=2)
    assert "incomplete" in summary(results)
    assert "the pictures show 2.72 m" in summary(results)
    assert "accepted" in summary(results, 2700)


def test_a_line_at_a_set_speed_may_slow_down_and_stop(strip):
    rng, rows = np.random.default_rng(0), [*range(0, 1201, 200), 1330, 1370, 1370, 1370, 1550, *range(1750, 2800, 200)]
    settings = RollSettings(width_mm=WIDTH, direction="up", speed_m_per_min=12)  # 200 mm a second
    roll, placed = RollTracker(settings, open_web_positions(settings, live=True)[0], None, SlipCheck("up")), []
    for second, row in enumerate(rows):
        frame = Frame(strip[row : row + LENGTH] + rng.integers(0, 3, strip[:LENGTH].shape, np.uint8), second, "")
        if not roll.is_unmoved(frame, {}):
            placed.append(roll.place(frame, Finding(verdict="pass"), {}, 1.0))
    assert [(cloth.from_mm, cloth.unmatched) for cloth in placed] == [(row, False) for row in sorted(set(rows))]


def test_a_slow_line_s_slip_shows_too(strip):
    rows = np.arange(0, 1200, 12)
    assert places(inspect(strip, rows, 0.8 * rows))[-1] == pytest.approx(rows[-1], rel=0.03)


@pytest.mark.parametrize(
    ("true", "measured", "overlay"),
    [
        (np.arange(0, 2801, 400), np.arange(0, 1401, 200), ticket(150)),  # twice the set speed
        (STEADY + 100 * (STEADY > 1000), STEADY, ticket(150)),  # one slip
        ([0, 240, 640, 1040, 1440], [0, 240, 240, 240, 240], None),  # the wheel has left the cloth
    ],
)
def test_cloth_that_went_by_between_two_frames_makes_the_roll_incomplete(strip, true, measured, overlay):
    results = inspect(strip, true, measured, overlay)
    assert len(results) == len(true)
    assert "the pictures do not join up at" in summary(results)
    assert "went by unseen" in summary(results, float(true[-1] + LENGTH))


def test_frames_that_only_meet_need_the_ticket_s_length(strip):
    rows = np.arange(0, 5 * LENGTH, LENGTH)
    results = inspect(strip, rows, rows)
    assert ("incomplete" in summary(results), "accepted" in summary(results, 5 * LENGTH)) == (True, True)


def test_a_lamp_that_is_off_over_standing_cloth_costs_few_results_and_no_doubt(strip):
    rows = [0, *[240] * 32, 480]
    results = inspect(strip, rows, rows, dark=range(2, 32))
    assert [each.verdict for each in results] == ["pass", "pass", "invalid", "invalid", "invalid", "pass"]
    assert "accepted" in summary(results)


@pytest.mark.parametrize(
    ("step", "ending", "words"),
    [
        (200, None, "accepted"),
        (300, None, "do not join up at 0.20 m, 0.40 m"),
        (200, "a stop", "the pictures broke off (stopping)"),
        (200, "a damaged picture", "the pictures broke off (unreadable)"),
    ],
)
def test_a_station_s_sheet(tmp_path, pilling_model, monkeypatch, step, ending, words):
    monkeypatch.setattr(rolls, "RUNNING_S", PATIENCE_S)
    (folder := tmp_path / "in").mkdir()
    cloth = cv2.vconcat([draw_knit(seed, 5) for seed in range(700, 704)])
    for number in range(3):
        (folder / f"{number}.png").write_bytes(png_bytes(cloth[number * step :][:288]))
    if ending == "a damaged picture":
        (folder / "3.png").write_bytes(b"")
    camera = f'kind = "folder"\npath = "in"\nloop = {str(ending == "a stop").lower()}'
    roll = '[roll]\nwidth_mm = 288\ndirection = "up"\nmm_per_px = 1\nmm_per_frame = 200'
    with running(path := station_file(tmp_path, pilling_model, roll, camera=camera)) as station:
        journalled(station, 3)
        wait_until(lambda: station.loop.ended or ending == "a stop")
    with open_records(path, None, None) as held:
        assert words in roll_report(held, None, {}, None).summary
