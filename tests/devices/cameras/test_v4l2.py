"""What vivid cannot show: a USB camera's automatic modes, its steps, and its torn frames."""

import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import videodev2 as v4l2
from msgspec.structs import replace

from pickglass.devices.cameras import live, open_camera, v4l2_driver
from pickglass.devices.cameras.v4l2 import V4l2Settings
from pickglass.devices.cameras.v4l2_node import Buffer, Identity, Layout
from tests.devices.cameras import contract

SETTINGS = V4l2Settings(width=64, height=48, fps=200, exposure_ms=2, gain=10, white_balance=4000)
EXPOSURE, MODE, GAIN = v4l2.V4L2_CID_EXPOSURE_ABSOLUTE, v4l2.V4L2_CID_EXPOSURE_AUTO, v4l2.V4L2_CID_GAIN
KELVIN, AUTO_WHITE = v4l2.V4L2_CID_WHITE_BALANCE_TEMPERATURE, v4l2.V4L2_CID_AUTO_WHITE_BALANCE
AUTO_GAIN = v4l2.V4L2_CID_AUTOGAIN


class Uvc:
    """A node of uvcvideo. Controls outlast a closing, and a damaged buffer is delivered with its flag (uvc_queue.c)."""

    def __init__(self):
        self.ranges = {EXPOSURE: range(1, 5001), GAIN: range(256), KELVIN: range(2800, 6501, 100)}
        self.ranges |= {MODE: (1, 3), AUTO_WHITE: (0, 1), AUTO_GAIN: (0, 1)}
        self.values = {EXPOSURE: 150, GAIN: 0, KELVIN: 4600, MODE: 3, AUTO_WHITE: 1, AUTO_GAIN: 1}
        self.light, self.offered, self.number = 3000, ["YUYV"], 0
        self.damage = lambda number: None
        self.pulses = None  # how many wait, if the trigger input is in use

    def identity(self):
        return Identity(b"webcam", b"usb-1")

    def formats(self):
        return iter(self.offered)

    def set_format(self, code, width, height):
        self.code = code if code in self.offered else self.offered[0]
        return Layout(self.code, 64, 48, 128 * (self.code == "YUYV"))

    def set_rate(self, fps):
        return fps

    def allowed(self, control):
        return self.ranges.get(control)

    def get(self, control):
        return self.values.get(control)

    def set(self, control, value):
        if is_taken := value in self.ranges.get(control, ()):
            self.values[control] = value
        return is_taken

    def start(self):
        pass

    close = start

    @contextmanager
    def next_buffer(self, timeout):
        time.sleep(0.005)
        if self.pulses == 0:
            yield None
            return
        self.pulses = self.pulses and self.pulses - 1
        self.number += 1 + (self.damage(self.number + 1) == "dropped")
        if self.values[AUTO_GAIN]:
            self.values[GAIN] = self.light // self.values[EXPOSURE]
        if self.values[AUTO_WHITE]:
            self.values[KELVIN] = self.light + 1234
        picture = np.random.default_rng(self.number).integers(100, 140, (48, 64, 2), np.uint8)
        damage = self.damage(self.number)
        if damage in ("flagged", "short"):
            picture[30:] = 16  # what an earlier frame left
        content = picture.tobytes() if self.code == "YUYV" else cv2.imencode(".jpg", picture[..., 0])[1].tobytes()
        content = content[: len(content) * 3 // 4] if damage == "short" else content
        yield Buffer(memoryview(content), damage == "flagged", self.number, time.monotonic())


@pytest.fixture
def uvc(monkeypatch, tmp_path):
    node = Uvc()
    monkeypatch.setattr(v4l2_driver, "Node", lambda path: node)
    monkeypatch.setattr(v4l2_driver, "DEVICES", tmp_path)
    monkeypatch.setattr(v4l2_driver, "SETTLING", 0.02)
    monkeypatch.setattr(live, "RETRY", 0.02)
    return node


@pytest.mark.parametrize("code", ["YUYV", "MJPG"])
@pytest.mark.parametrize("damage", ["flagged", "short"])
def test_a_torn_frame_is_never_given_and_is_counted(uvc, code, damage):
    uvc.offered, uvc.damage = [code], lambda number: damage if number % 5 == 0 else None
    with open_camera(replace(SETTINGS, colour=False), Path()) as camera:
        frames = [contract.patiently(camera) for _ in range(30)]
    assert min(frame.pixels[40:].mean() for frame in frames) > 90
    assert sum(frame.lost for frame in frames) >= 1
    assert sum(frame.skipped for frame in frames) >= 29 // 4


def test_what_is_left_open_settles_under_the_given_exposure_at_every_start(uvc):
    for light, gain, kelvin in (3000, 150, 4200), (1000, 50, 2800):
        uvc.light = light
        with open_camera(replace(SETTINGS, gain=None, white_balance=None), Path()) as camera:
            contract.patiently(camera)
        assert uvc.values == {EXPOSURE: 20, GAIN: gain, KELVIN: kelvin, MODE: 1, AUTO_WHITE: 0, AUTO_GAIN: 0}


def test_a_format_or_a_step_that_the_camera_lacks_is_named(uvc):
    contract.refusal(replace(SETTINGS, format="MJPG"), "cannot give the format MJPG, and offers YUYV")
    words = "but 2800 to 6500 in steps of 100; under [camera], give white_balance = 4300"
    contract.refusal(replace(SETTINGS, white_balance=4321), words)


def test_an_encoder_may_stop_and_only_the_drivers_numbers_count_frames(uvc, monkeypatch):
    monkeypatch.setattr(live, "TRIGGER_POLL_S", 0.02)
    uvc.pulses, uvc.damage = 0, lambda number: "dropped" if number == 35 else None
    frames = []
    with open_camera(replace(SETTINGS, external_trigger=True), Path()) as camera:
        for burst in 20, 1, 1, 17:
            uvc.pulses = burst
            frames += [contract.patiently(camera) for _ in range(burst + (burst == 17))]
            assert (camera.take(), camera.fault) == (None, None)
    assert sum(frame.skipped + frame.advance for frame in frames) == 40
    assert [number for number, frame in enumerate(frames, 1) if frame.pixels is None] == [35]
