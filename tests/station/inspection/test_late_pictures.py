"""A camera tells only between which two moments a frame was exposed. Both must lie within its part's time."""

import time

import pytest

from benchmarks import endurance_delay
from pickglass.devices.cameras import Frame
from pickglass.simulation.knit import draw_knit
from tests.rigs.line import Contact, journalled, running, station_file

SENSOR = '[trigger]\nkind = "gpio"\npin = 17\n'


class Uncertain:
    """Its frame may have been exposed from just after the trigger until `span` later."""

    live, fps, fault = True, 0, None

    def __init__(self, span, meanwhile=lambda view: None):
        self._span, self._meanwhile, self._views = span, meanwhile, 0

    def frame(self, after, timeout):
        self._views += 1
        self._meanwhile(self._views)
        return Frame(draw_knit(700 + self._views, 5), after + 1e-4, "camera", span=self._span)

    def close(self):
        pass


@pytest.mark.parametrize(("span", "code"), [(50, None), (70, "late_picture")])
def test_the_latest_possible_exposure_must_lie_in_the_window(tmp_path, pilling_model, pins, span, code):
    with running(station_file(tmp_path, pilling_model, f"{SENSOR}window_ms = 60000"), Uncertain(span)) as station:
        Contact(pins.pin(17)).close()
        (result,) = journalled(station, 1)
    assert (result.code, result.verdict == "pass") == (code, code is None)


@pytest.mark.parametrize(("views", "span"), [(1, 60), (2, 0)])
def test_no_view_may_show_the_next_part(tmp_path, pilling_model, pins, views, span):
    def next_part_comes(view):
        if view == views:
            time.sleep(0.001)
            contact.open()
            contact.close()

    tables, camera = f"{SENSOR}window_ms = 90000\nviews = {views}", Uncertain(span, next_part_comes)
    with running(station_file(tmp_path, pilling_model, tables, camera='kind = "v4l2"'), camera) as station:
        contact = Contact(pins.pin(17))
        contact.close()
        first, second = journalled(station, 2)
    assert (first.code, second.verdict) == ("late_picture", "pass")


@pytest.mark.slow
def test_no_result_comes_from_another_parts_picture(tmp_path, pilling_model, pins):
    results, _, wrong, _ = endurance_delay.triggers(50, tmp_path, pilling_model, draw_knit(700, 5), pins)
    assert (results, wrong) == (50, 0)
