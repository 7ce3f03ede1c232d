"""Stands in for picamera2 in what libcamera's virtual camera cannot show: RGB, padded rows and controls."""

import time
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import numpy as np

from pickglass.devices.cameras.picamera import PicameraSettings
from tests.devices.cameras.contract import COLOURS

BUFFERS = 4
LINE = 19  # us; the sensor rounds an exposure down to whole lines


class Pi:
    """The bench, and also the module's Picamera2."""

    size = 100, 64
    settings = PicameraSettings(width=100, height=64, fps=50, exposure_ms=10, gain=2, colour_gains=(1.5, 1.8), focus=4)

    def __init__(self):
        self.plugged = True
        self.delay = 0  # frames until the controls hold
        self.automatic = {"ExposureTime": 7000, "AnalogueGain": 3.0, "ColourGains": (2.0, 1.25), "LensPosition": 1.0}
        self.scenes = [(0, np.full((64, 100, 3), COLOURS["red"], np.uint8))]
        self.noise = 0  # grey levels
        self.cameras = []

    def plug(self):
        self.plugged = True

    def unplug(self):
        self.plugged = False

    def show(self, colour):
        self.scenes.append((time.monotonic(), np.full((64, 100, 3), COLOURS[colour], np.uint8)))

    def global_camera_info(self):
        return [{"Num": 0}] * self.plugged

    def __call__(self, number):
        if not all(camera.closed for camera in self.cameras):
            raise RuntimeError("Camera __init__ sequence did not complete.") from OSError("Device or resource busy")
        self.cameras.append(Camera(self))
        return self.cameras[-1]


class Camera:
    def __init__(self, pi):
        self.pi, self.closed, self.stalled, self.frames = pi, False, False, 0
        self.camera_controls = dict.fromkeys([*pi.automatic, "AfMode", "FrameDurationLimits"])
        self.controls, self.pending = {}, deque()

    def create_preview_configuration(self, main, controls):
        return {"main": main, "controls": controls}

    def configure(self, configuration):
        self.configuration = configuration
        self.period = configuration["controls"]["FrameDurationLimits"][0] / 1e6
        self.set_controls(configuration["controls"])

    def camera_configuration(self):
        return self.configuration

    def set_controls(self, controls):
        self.pending.append((self.frames + self.pi.delay, controls))

    def start(self):
        self.ready = time.monotonic()

    @contextmanager
    def captured_request(self, wait):
        self.stalled |= not self.pi.plugged
        if self.stalled:
            time.sleep(wait)
            raise TimeoutError
        self.ready = max(self.ready + self.period, time.monotonic() - BUFFERS * self.period)
        time.sleep(max(0, self.ready + self.period - time.monotonic()))  # reading it out takes a frame's time
        while self.pending and self.pending[0][0] <= self.frames:
            self.controls |= self.pending.popleft()[1]
        self.frames += 1
        metadata = self.pi.automatic | self.controls | {"SensorTimestamp": int(self.ready * 1e9)}
        metadata["ExposureTime"] -= metadata["ExposureTime"] % LINE
        began = self.ready - metadata["ExposureTime"] / 1e6
        scene = [picture for since, picture in self.pi.scenes if since <= began][-1]
        scene = cv2.add(scene, np.random.default_rng().integers(0, self.pi.noise + 1, scene.shape, np.uint8))
        scene = scene if "ExposureTime" in self.controls else scene // 2
        yield SimpleNamespace(get_metadata=lambda: metadata, make_array=lambda stream: self.array(scene))

    def array(self, scene):
        layout = self.configuration["main"]["format"]
        if layout != "YUV420":
            return {"RGB888": scene, "BGR888": scene[..., ::-1]}[layout].copy()
        height, width = scene.shape[:2]
        planes = np.full((height * 3 // 2, -(-width // 64) * 64), 200, np.uint8)
        planes[:height, :width] = cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY)
        return planes

    def cancel_all_and_flush(self):
        pass

    def close(self):
        self.closed = True
