import math
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from pickglass.devices.cameras import Camera, DriverHung, live
from pickglass.devices.cameras.live import LiveSource, RawFrame
from pickglass.errors import PickglassError
from tests.devices.cameras.contract import patiently, until

PIXELS = np.zeros((16, 16), np.uint8)


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(live, "RETRY", 0.01)
    monkeypatch.setattr(live, "FIRST_FRAME", 0.05)


def steady(age=0.0, pixels=PIXELS.copy):
    while True:
        time.sleep(0.005)
        ready = time.monotonic() - age
        yield RawFrame(ready, ready, pixels)


def test_a_capture_that_blocks_for_ever_is_timed_out_and_then_given_up(monkeypatch):
    released = threading.Event()

    def blocking():
        released.wait()
        yield from steady()

    with Camera(LiveSource("the camera", blocking)) as camera:
        with pytest.raises(PickglassError, match="the camera gave no frame") as raised:
            camera.take(timeout=0.05)
        assert not isinstance(raised.value, DriverHung)
        monkeypatch.setattr(live, "DRIVER_HUNG_S", 0.05)
        with pytest.raises(DriverHung):
            camera.take(timeout=0.05)
        released.set()


def test_any_exception_of_a_driver_is_a_fault_until_it_works_again():
    mended = threading.Event()

    def flaky():
        if not mended.is_set():
            raise KeyError("ExposureTime")
        yield from steady()

    with Camera(LiveSource("the camera", flaky)) as camera:
        until(lambda: "the camera failed: 'ExposureTime'" in str(camera.fault), "the fault")
        mended.set()
        patiently(camera)
        until(lambda: camera.fault is None, "the fault to clear")


def test_frames_that_waited_in_a_buffer_are_never_given():
    with Camera(LiveSource("the camera", lambda: steady(age=3))) as camera:
        until(lambda: "more than 1 s late" in str(camera.fault), "the fault")
        with pytest.raises(PickglassError):
            camera.take(timeout=0.05)


def test_the_last_frame_before_a_silence_goes_stale(monkeypatch):
    monkeypatch.setattr(live, "STALE", 0.1)
    sent, released = threading.Event(), threading.Event()

    def falling_silent():
        yield next(steady())
        sent.set()
        released.wait()

    monkeypatch.setattr(live, "FIRST_FRAME", 1)
    with Camera(LiveSource("the camera", falling_silent)) as camera:
        sent.wait()
        time.sleep(0.1)
        with pytest.raises(PickglassError):
            camera.take(timeout=0.01)
        released.set()


def test_skipped_frames_include_those_that_the_driver_dropped(monkeypatch):
    monkeypatch.setattr(live, "STALE", math.inf)
    monkeypatch.setattr(live, "FIRST_FRAME", 100)
    go, done, released = threading.Event(), threading.Event(), threading.Event()

    def dropping():
        yield RawFrame(0, 0, PIXELS.copy)
        go.wait()
        yield from (RawFrame(number / 10, number / 10, PIXELS.copy) for number in [*range(1, 20), 25, 26])
        done.set()
        released.wait()

    with closing(LiveSource("the camera", dropping)) as source:
        assert source.frame(-1, 100).skipped == 0
        go.set()
        done.wait()
        frame = source.frame(-1, 100)
        released.set()
    assert (frame.time, frame.skipped) == (2.6, 25)


def test_an_idle_camera_is_drained_without_decoding():
    drained, decoded = [], []

    def counted():
        for raw in steady(pixels=lambda: decoded.append(1) or PIXELS.copy()):
            drained.append(1)
            yield raw

    with Camera(LiveSource("the camera", counted)) as camera:
        until(lambda: len(drained) > 50, "frames")
        assert len(decoded) < 25
        assert patiently(camera, time.monotonic()).pixels is not None
