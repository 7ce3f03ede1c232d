import logging
import math
import sys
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
from tests.devices.cameras.fake_picamera2 import Pi

AUTOMATIC = replace(Pi.settings, exposure_ms=None, gain=None, colour_gains=None, focus=None)


@pytest.fixture
def pi(monkeypatch):
    bench = Pi()
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=bench))
    monkeypatch.setattr(picamera, "STALL", 0.1)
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
        assert locked.items() >= (pi.automatic | {"ExposureTime": 6992, "AfMode": 0}).items()
        assert "exposure_ms = 6.992, gain = 3.0, colour_gains = [2.0, 1.25], focus = 1.0" in caplog.text

        pi.unplug()
        contract.until(lambda: "is not there" in str(camera.fault), "the fault")
        pi.automatic["AnalogueGain"] = 8.0
        contract.comes_back(camera, pi)
        assert len(pi.cameras) > 1
        assert pi.cameras[-1].controls == locked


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
