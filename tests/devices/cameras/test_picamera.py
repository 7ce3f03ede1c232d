import logging
import math
import sys
import time
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from pickglass.devices.cameras import DriverHung, live, open_camera, picamera
from pickglass.devices.cameras.folder import FolderSettings
from pickglass.devices.lamp import LightSettings
from pickglass.errors import PickglassError
from pickglass.io.pictures import as_grey
from tests.devices.cameras import contract
from tests.devices.cameras.fake_picamera2 import MODULE_2, MONO, Pi

AUTOMATIC = replace(Pi.settings, exposure_ms=None, gain=None, colour_gains=None, focus=None)


@pytest.fixture
def pi(monkeypatch):
    bench = Pi()
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=bench))
    monkeypatch.setattr(picamera, "STALL", 0.1)
    monkeypatch.setattr(picamera, "TRIGGER_POLL_S", 0.05)
    monkeypatch.setattr(picamera, "SETTLING", 0.1)
    monkeypatch.setattr(live, "RETRY", 0.02)
    return bench


@pytest.mark.slow
def test_the_contract_in_colour(pi):
    contract.check(pi)


def test_a_trigger_never_gets_a_frame_from_before_it(pi):
    with open_camera(pi.settings, Path()) as camera:
        contract.gives_only_frames_exposed_after_a_trigger(camera, pi)


@pytest.mark.parametrize("colour", [True, False])
def test_a_swatch_is_the_same_from_a_file_and_from_the_camera(pi, tmp_path, colour):
    swatch = np.random.default_rng(0).integers(0, (60, 90, 255), (64, 100, 3), np.uint8)
    pi.scenes = [(0, swatch)]
    cv2.imwrite(str(tmp_path / "swatch.png"), swatch)
    with open_camera(FolderSettings(path="."), tmp_path) as folder:
        filed = folder.take().pixels
    with open_camera(replace(pi.settings, colour=colour), tmp_path) as camera:
        np.testing.assert_array_equal(contract.patiently(camera).pixels, filed if colour else as_grey(filed))


def test_no_frame_is_given_until_a_late_exposure_holds(pi):
    pi.delay = 5
    with open_camera(pi.settings, Path()) as camera:
        contract.shows(contract.patiently(camera), "red", pi)
        assert pi.cameras[-1].frames > 5


def test_an_exposure_that_never_holds_is_a_fault(pi):
    pi.delay = math.inf
    contract.refusal(pi.settings, "has exposure_ms = 6.992, not exposure_ms = 10.0")


def test_what_is_left_open_is_locked_and_comes_back_the_same(pi, caplog):
    caplog.set_level(logging.INFO)
    with open_camera(AUTOMATIC, Path()) as camera:
        contract.patiently(camera)
        locked = dict(pi.cameras[-1].controls)
        assert locked.items() >= {"ExposureTime": 6992, "ColourGains": (2.0, 1.25), "AfMode": 0}.items()
        assert "exposure_ms = 6.992, gain = 4.005, colour_gains = [2.0, 1.25], focus = 5.5" in caplog.text

        pi.unplug()
        contract.until(lambda: "is not there" in str(camera.fault), "the fault")
        pi.automatic["AnalogueGain"] = 8.0
        contract.comes_back(camera, pi)
        assert len(pi.cameras) > 1
        assert pi.cameras[-1].controls.items() <= locked.items()
        assert (pi.cameras[-1].lens, pi.cameras[-1].controls["AnalogueGain"]) == (5.5, locked["AnalogueGain"])


def test_the_documented_gain_of_one_is_module_3s_least(pi):
    with open_camera(replace(pi.settings, gain=1.0), Path()) as camera:
        contract.shows(camera.take(timeout=30), "red", pi)
    assert pi.cameras[-1].total_gain == pytest.approx(1024 / (1024 - 112))


@pytest.mark.parametrize("gain", [9.9, 10.3, 10.66, 14.0])
def test_module_2_holds_its_own_choice_of_gain_with_the_digital_part(pi, gain):
    pi.sensor, pi.automatic["AnalogueGain"] = MODULE_2, gain
    with open_camera(replace(pi.settings, gain=None, focus=None), Path()) as camera:
        camera.take(timeout=30)
    assert pi.cameras[-1].controls["AnalogueGain"] == pytest.approx(gain, rel=0.002)
    assert pi.cameras[-1].total_gain == pytest.approx(gain, rel=0.004)


@pytest.mark.parametrize("stock", [False, True])
def test_a_spot_has_one_contrast_whatever_else_is_in_view_or_was(pi, stock):
    def spot_beside(level):
        scene = np.full((64, 100, 3), 41, np.uint8)
        scene[30:34, 70:74], scene[:, :10] = 31, level
        pi.scenes.append((time.monotonic(), scene))
        pixels = contract.patiently(camera, time.monotonic()).pixels
        return int(pixels[0, 72, 0]) - int(pixels[32, 72, 0])

    with open_camera(replace(pi.settings, stock_processing=stock), Path()) as camera:
        contrasts = {spot_beside(level) for level in (41, 5, 200, 41)}
    assert (contrasts == {10}) != stock
    if not stock:
        assert pi.cameras[-1].controls["Sharpness"] == 0
        assert pi.cameras[-1].manager.tuning["algorithms"][0]["rpi.alsc"]["n_iter"] == 0


def test_a_mono_sensor_gets_the_tuning_that_libcamera_would_choose(pi):
    pi.sensor = MONO
    with open_camera(replace(pi.settings, focus=None), Path()):
        assert pi.tuning_files == ["imx296_mono.json"]


@pytest.mark.slow
def test_a_lens_that_cannot_focus_is_a_fault(pi):
    pi.sharpest = None
    contract.refusal(replace(pi.settings, focus=None), "cannot focus; put a specimen in view, or give `focus`")


@pytest.mark.slow
def test_start_up_frames_that_outlast_the_time_out_are_waited_for(pi):
    with open_camera(replace(pi.settings, fps=25, gain=None), Path()) as camera:  # 7 frames take nearly 3 STALLs
        contract.patiently(camera)
    assert pi.cameras[-1].frames > 8


@pytest.mark.slow
def test_a_rate_that_the_sensor_does_not_keep_is_a_fault(pi):
    pi.longest_frame = 25_000
    contract.refusal(replace(pi.settings, fps=20), "has fps = 40, not fps = 20")
    contract.refusal(replace(pi.settings, width=4000, height=2000), "at most 14.35 frames a second at that size")


@pytest.mark.parametrize(("fps", "stock", "width"), [(30, False, 4608), (100, False, 3072), (30, True, 3072)])
def test_720_lines_show_the_whole_sensor_if_the_rate_allows(pi, caplog, fps, stock, width):
    with open_camera(replace(pi.settings, width=1280, height=720, fps=fps, stock_processing=stock), Path()):
        assert pi.cameras[-1].mode["crop_limits"][2] == width
    assert ("shows only 67% of its width" in caplog.text) == (fps == 100)


@pytest.mark.slow
def test_an_external_trigger_may_pause_and_each_pulse_gives_one_frame(pi):
    pi.pulses = deque()
    with open_camera(replace(pi.settings, external_trigger=True), Path()) as camera:
        pi.cameras[-1].ready -= 10  # it has been silent for longer than libcamera would allow
        assert camera.take() is None
        pi.pulses += [time.monotonic() + 0.02 * step for step in (*range(20), 30)]
        frames = [contract.patiently(camera) for _ in range(21)]
        assert [(frame.skipped, frame.problem) for frame in frames] == [(0, None)] * 21
        assert (camera.take(), camera.fault) == (None, None)
    contract.refusal(replace(AUTOMATIC, external_trigger=True), "give `exposure_ms`, `gain`, `colour_gains`, `focus`")


def test_a_strobe_needs_a_given_exposure(pi, pins):
    with pytest.raises(PickglassError, match="give `exposure_ms`"):
        open_camera(AUTOMATIC, Path(), LightSettings(pin=18, strobe=True))


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("raise ValueError('numpy.dtype size changed, may indicate binary incompatibility')", "another numpy.*install"),
        ("import pykms_that_is_missing", "cannot import picamera2: No module named 'pykms.*apt-get install"),
    ],
)
def test_a_failed_import_names_its_real_cause(tmp_path, monkeypatch, failure, words):
    (tmp_path / "picamera2.py").write_text(failure)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PickglassError, match=words):
        open_camera(Pi.settings, tmp_path)


def test_a_camera_that_stays_busy_is_given_up_before_descriptors_run_out(pi, monkeypatch):
    monkeypatch.setattr(picamera, "MOST_REFUSALS", 3)
    with open_camera(pi.settings, Path()), open_camera(pi.settings, Path()) as second:
        contract.until(lambda: isinstance(second.fault, DriverHung), "it to give up")
        assert "resource busy; stop any other program" in str(second.fault)
