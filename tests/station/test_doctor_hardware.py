"""`doctor --hardware` on a simulated rig, whose camera sees the lamp on a mock pin."""

import json
import time
from collections import deque

import numpy as np
import pytest
from click.testing import CliRunner
from pymodbus.client import ModbusTcpClient

from pickglass.cli.local.doctor import doctor as command
from pickglass.devices.cameras import live
from pickglass.devices.cameras.live import LiveSource, RawFrame
from pickglass.devices.cameras.stream import StreamSettings
from pickglass.simulation.knit import draw_knit
from pickglass.station import doctor
from pickglass.station.doctor import camera_trial, checks, wiring
from tests.rigs.broker import free_port
from tests.rigs.line import Contact, Wheel, station_file

SCENE = draw_knit(700, 5).astype(np.float32)
CAMERA = 'kind = "stream"\nurl = "rtsp://admin:hunter2@127.0.0.1/camera"'
LIGHT = "[light]\npin = 18\n"
DELAY_S = 0.04


class Rig:
    """A frame arrives DELAY_S after its exposure. With `is_honest` false, the driver believes that it takes no time."""

    def __init__(self, lamp):
        self.is_honest, self.is_wired, self.lost_every = True, True, 0
        self.change = lambda scene, number: scene
        self._lamp = lamp

    def raw_frames(self):
        on_the_way = deque()
        for number in range(10**9):
            before, is_lit = time.monotonic(), self._lamp.state or not self.is_wired
            on_the_way.append((before, time.monotonic(), number, is_lit))
            time.sleep(0.004)
            while on_the_way and on_the_way[0][1] + DELAY_S < (now := time.monotonic()):
                began, ended, shot, is_lit = on_the_way.popleft()
                pixels = np.clip(self.change(SCENE, shot) * (1 if is_lit else 0.1), 0, 255).astype(np.uint8)
                began, ended = (began, ended) if self.is_honest else (now, now)
                missed = int(bool(self.lost_every) and shot % self.lost_every == 0)
                yield RawFrame(began, now, pixels.copy, ended=ended, missed=missed)


@pytest.fixture
def rig(monkeypatch, pins):
    rig = Rig(pins.pin(18))
    monkeypatch.setattr(StreamSettings, "open", lambda *_: LiveSource("the camera", rig.raw_frames))
    monkeypatch.setattr(checks.Checks, "broker", lambda self: None)
    monkeypatch.setattr(live, "STALE", 60)
    monkeypatch.setattr(camera_trial, "FRAMES", 20)
    monkeypatch.setattr(camera_trial, "FLASHES", 2)
    return rig


def examined(path, figures=None, **options):
    found = doctor.run_checks(path, {} if figures is None else figures, **options)
    return {each.subject: f"{each.level}: {each.text}" for each in found}


def test_a_sound_rig_passes_and_its_file_has_the_figures_and_no_password(rig, pilling_model, tmp_path):
    path = station_file(tmp_path, pilling_model, LIGHT, camera=CAMERA)
    done = CliRunner().invoke(command, [str(path), "--hardware", "-o", str(tmp_path / "rig.json")])
    assert done.exit_code == 0, done.output
    text = (tmp_path / "rig.json").read_text()
    written = json.loads(text)
    levels = {check["subject"]: check["level"] for check in written["checks"]}
    assert [levels[subject] for subject in ("frames", "brightness", "tone", "delay")] == ["ok"] * 4
    assert len(written["figures"]["brightness"]["means"]) == 20
    assert all(flash["first_lit_s"] >= DELAY_S for flash in written["figures"]["flashes"])
    assert written["settings"]["camera"]["url"] == "rtsp://127.0.0.1"
    assert "hunter2" not in text + done.output


def test_flicker_and_lost_frames_and_a_lamp_that_is_not_wired_are_named(rig, pilling_model, tmp_path, monkeypatch):
    monkeypatch.setattr(camera_trial, "ANSWER_S", 0.2)
    rig.change = lambda scene, number: scene * np.random.default_rng(number).uniform(0.9, 1)
    rig.lost_every, rig.is_wired = 5, False
    found = examined(station_file(tmp_path, pilling_model, LIGHT, camera=CAMERA))
    assert [found[subject].split(":")[0] for subject in ("frames", "brightness", "tone")] == ["fault", "warning", "ok"]
    assert found["delay"].startswith("fault: the picture does not darken")


@pytest.mark.slow
def test_a_tone_curve_that_moves_and_a_delay_beyond_the_stated_one_are_named(rig, pilling_model, tmp_path, monkeypatch):
    monkeypatch.setattr(camera_trial, "FLASHES", 5)
    middle, rig.is_honest = SCENE.mean(), False
    rig.change = lambda scene, number: middle + (scene - middle) * np.random.default_rng(number).uniform(0.7, 1)
    found = examined(station_file(tmp_path, pilling_model, LIGHT, camera=CAMERA))
    assert found["tone"].startswith("warning: shadows and highlights move")
    assert "so a trigger gets a picture from before it; give `latency`" in found["delay"]


@pytest.mark.parametrize(("mm", "encoder"), [(120, "ok: counted 120 mm"), (-120, "fault: it counted"), (0, "warning")])
def test_the_sensor_the_wheel_and_the_plc_are_watched(rig, pins, pilling_model, tmp_path, monkeypatch, mm, encoder):
    def operate(request):
        if mm:
            assert "pass a part by the sensor, turn the wheel forwards, let the PLC poll" in request
            Contact(pins.pin(17)).close()
            Wheel(pins.pin(5), pins.pin(6), 2.0).turn_to(mm)
            with ModbusTcpClient("127.0.0.1", port=port, timeout=60) as plc:
                assert plc.read_input_registers(0).registers == [0]  # not ready

    monkeypatch.setattr(wiring, "WATCH_S", 0.05)
    tables = f'[trigger]\nkind = "gpio"\npin = 17\n[modbus]\nhost = "127.0.0.1"\nport = {(port := free_port())}\n'
    tables += '[roll]\nwidth_mm = 100\ndirection = "up"\nencoder_pin = 5\nencoder_pin_b = 6\nmm_per_pulse = 2'
    (tmp_path / "empty").mkdir()
    found = examined(
        station_file(tmp_path, pilling_model, tables, camera='kind = "folder"\npath = "empty"'), ask=operate
    )
    assert found["encoder"].startswith(encoder)
    assert {found[subject].split(":")[0] for subject in ("sensor", "plc")} == {"ok" if mm else "warning"}
