"""At a set speed, the pictures tell whether the line stands."""

import cv2
import numpy as np
import pytest

from pickglass.devices.cameras import Frame
from pickglass.finding import Finding
from pickglass.simulation import weave
from pickglass.simulation.knit import FABRICS, draw_knit
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.rolls import RollTracker
from pickglass.station.line.web_position import open_web_positions

ROWS = [0, 50, 100, 100, 100, 100, 150, 200, 250]  # a frame a second
PASS = Finding(verdict="pass")


@pytest.fixture(scope="module", params=["weave", *list(FABRICS)[:2]])
def strip(request):
    if request.param == "weave":
        return weave.cloth(np.random.default_rng(0), 480, 640)
    return draw_knit(0, 5, FABRICS[request.param], size=(480, 640))


def ticket(side, printed=True):
    def lay(view, second):
        paper = np.full((side, side), 235, np.uint8)
        for line in range(18, side * printed, 22):
            cv2.putText(paper, "LOT 4711 R-20 " * 3, (2, line), 0, 0.6, 20, 2)
        view[160 - side // 2 :][:side, 240 - side // 2 :][:, :side] = paper.reshape(side, side, *[1] * (view.ndim - 2))

    return lay


def background(view, second):
    view[:, :150] = view[:, -150:] = 30


def finger(view, second):
    cv2.circle(view, (100 + 9 * second, 120), 14, (200,) * 3, -1)


def stretches(strip, overlay, findings=None, noise=1.5):
    rng = np.random.default_rng(1)
    settings = RollSettings(width_mm=480, direction="up", speed_m_per_min=3)
    roll, placed = RollTracker(settings, open_web_positions(settings, live=bool(noise))[0], None), []
    for second, row in enumerate(ROWS):
        view = strip[row : row + 320].copy()
        overlay(view, second)
        frame = Frame(np.clip(view + rng.normal(0, noise, view.shape), 0, 255).astype(np.uint8), second, "")
        if not roll.is_unmoved(frame, {}):
            placed.append(roll.place(frame, (findings or {}).get(row, PASS), {}, 1.0))
    return placed


@pytest.mark.parametrize("noise", [0, 1.5, 4])
@pytest.mark.parametrize(
    "overlay", [ticket(60), ticket(150), ticket(230, printed=False), ticket(310), background, finger]
)
def test_only_the_cloth_s_own_stop_is_a_stop(strip, overlay, noise):
    placed = stretches(strip, overlay, noise=noise)
    assert [(cloth.from_mm, cloth.resumed) for cloth in placed] == [(row, False) for row in sorted(set(ROWS))]


def test_a_stop_behind_a_blocked_view_is_on_record_as_unmeasured(strip):
    placed = stretches(strip, ticket(310), {100: Finding(verdict="review", reason="hidden")})
    assert [cloth.from_mm for cloth in placed if cloth.resumed] == [150]
