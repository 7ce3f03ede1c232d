"""A whole station on a Pi camera that comes and goes."""

import sys
from types import SimpleNamespace

import pytest

from pickglass.devices.cameras import live, picamera
from pickglass.simulation.knit import draw_knit
from tests.devices.cameras.fake_picamera2 import Pi
from tests.rigs import line
from tests.rigs.broker import wait_until

RESULT = "pickglass/line-1/result"


@pytest.fixture
def pi(monkeypatch):
    bench = Pi()
    bench.scenes, bench.noise = [(0, draw_knit(300, 5))], 1
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=bench))
    monkeypatch.setattr(picamera, "STALL", 0.1)
    monkeypatch.setattr(live, "RETRY", 0.05)
    return bench


@pytest.fixture
def running(tmp_path, broker, pilling_model):
    def run(trigger):
        camera = 'kind = "picamera"\nwidth = 288\nheight = 288\nfps = 10\n'
        camera += "exposure_ms = 10\ngain = 2\ncolour_gains = [1.5, 1.8]\nfocus = 4"
        tables = f'[trigger]\nkind = "{trigger}"'
        return line.running(line.station_file(tmp_path, pilling_model, tables, broker.url, camera))

    return run


def test_an_idle_station_notices_its_camera_go_and_return(pi, running):
    with running("request") as station:
        wait_until(lambda: station.loop.ready, "it to be ready")
        pi.unplug()
        wait_until(lambda: "camera" in station.alarms and not station.loop.ready, "the alarm")
        pi.plug()
        wait_until(lambda: station.loop.ready, "it to be ready again")
        assert station.counters.camera_faults >= 1


def test_a_free_run_ends_on_invalid_and_grades_again(pi, running, broker):
    listener = broker.listen(RESULT)

    def last():
        return listener.json(RESULT, 1)[-1]

    with running("free"):
        wait_until(lambda: last()["verdict"] == "pass", "a pass")
        pi.unplug()
        wait_until(lambda: last()["verdict"] == "invalid" and "Pi camera 0" in last()["reason"], "the fault")
        pi.plug()
        wait_until(lambda: last()["verdict"] == "pass", "a pass again")
