"""Stands in for picamera2 in what libcamera's virtual camera cannot show.

It follows picamera2 0.3.38, Raspberry Pi's libcamera (`ipa_base.cpp`, `agc_channel.cpp`, `af.cpp`, `contrast.cpp`,
`denoise.cpp`, `pipeline_base.cpp`) and the sensors' kernel drivers.
"""

import math
import os
import time
from collections import deque
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.devices.cameras.picamera import PicameraSettings
from tests.devices.cameras.contract import COLOURS

BUFFERS = 4
LINE = 19  # us; the sensor rounds an exposure down to whole lines
STARTUP_FRAMES = 7  # withheld while an automatic control converges
SCAN_FRAMES = 12


class Sensor(NamedTuple):
    model: str
    unity: int  # gain = unity / (unity - code)
    codes: tuple[int, int]
    modes: list  # size, crop, greatest rate
    has_lens: bool = False
    colour_filter: int = 0

    def gain(self, wanted):
        code = min(max(int(self.unity - self.unity / wanted), self.codes[0]), self.codes[1])
        return float(np.float32(self.unity / (self.unity - code)))


MODULE_3 = Sensor(
    "imx708",
    1024,
    (112, 960),
    [
        ((1536, 864), (768, 432, 3072, 1728), 120.13),
        ((2304, 1296), (0, 0, 4608, 2592), 56.03),
        ((4608, 2592), (0, 0, 4608, 2592), 14.35),
    ],
    has_lens=True,
)
MODULE_2 = Sensor("imx219", 256, (0, 232), [((1640, 1232), (0, 0, 3280, 2464), 83.7)])
MONO = MODULE_2._replace(model="imx296", colour_filter=5)


class Pi:
    """The bench, and also the module's Picamera2."""

    size = 100, 64
    settings = PicameraSettings(width=100, height=64, fps=50, exposure_ms=10, gain=2, colour_gains=(1.5, 1.8), focus=4)
    platform = SimpleNamespace(name="PISP")

    def __init__(self):
        self.plugged = True
        self.sensor = MODULE_3
        self.delay = 0  # frames until the controls hold
        self.automatic = {"ExposureTime": 7000, "AnalogueGain": 4.0, "ColourGains": (2.0, 1.25)}
        self.sharpest = 5.5  # dioptres. None: there is nothing to focus on
        self.longest_frame = math.inf  # us
        self.pulses = None  # a queue of moments, if the trigger input is in use
        self.scenes = [(0, np.full((64, 100, 3), COLOURS["red"], np.uint8))]
        self.noise = 0  # grey levels
        self.cameras, self.tuning_files = [], []
        self._cm = SimpleNamespace(cameras={}, _cms=None)

    def plug(self):
        self.plugged = True

    def unplug(self):
        self.plugged = False

    def show(self, colour):
        self.scenes.append((time.monotonic(), np.full((64, 100, 3), COLOURS[colour], np.uint8)))

    def load_tuning_file(self, name):
        self.tuning_files.append(name)
        return {"version": 2.0, "algorithms": [{"rpi.alsc": {"n_iter": 100}}, {"rpi.contrast": {"ce_enable": 1}}]}

    def global_camera_info(self):
        self._start_manager(None)
        return [{"Num": 0}] * self.plugged

    def _start_manager(self, tuning):
        """The tuning and the pipeline's settings are read once, as the manager starts."""
        config = os.environ.get("LIBCAMERA_RPI_CONFIG_FILE")
        self._cm._cms = self._cm._cms or SimpleNamespace(tuning=tuning, config=config and Path(config).read_text())

    def __call__(self, number, tuning=None):
        if not all(camera.closed for camera in self.cameras):
            raise RuntimeError("Camera __init__ sequence did not complete.") from OSError("Device or resource busy")
        self._start_manager(tuning)
        self.cameras.append(Camera(self, self._cm._cms))
        self._cm.cameras[number] = self.cameras[-1]
        return self.cameras[-1]


class Camera:
    def __init__(self, pi, manager):
        self.pi, self.closed, self.stalled, self.frames = pi, False, False, 0
        self.manager, sensor = manager, pi.sensor
        self.camera_properties = {"Model": sensor.model, "ColorFilterArrangement": sensor.colour_filter}
        names = [*pi.automatic, "NoiseReductionMode", "Sharpness"]
        names += ["AfMode", "AfRange", "AfTrigger", "LensPosition"] * sensor.has_lens
        self.camera_controls = dict.fromkeys(names, (0, 32, 1)) | {"FrameDurationLimits": (33333, 120000, None)}
        self.camera_controls["AnalogueGain"] = (1.0, 16.0, None)  # the true limits come with the configuration
        self.sensor_modes = [
            {"size": size, "crop_limits": crop, "fps": fps, "bit_depth": 10} for size, crop, fps in sensor.modes
        ]
        self.controls, self.pending = {}, deque()
        self.lens, self.scanned, self.last_picture = 1.0, None, None

    def create_preview_configuration(self, main, controls, sensor):
        return {"main": main, "controls": {"NoiseReductionMode": 3} | controls, "sensor": sensor}

    def configure(self, configuration):
        self.configuration = configuration
        size, sensor = configuration["sensor"].get("output_size", configuration["main"]["size"]), self.pi.sensor
        self.mode = next((mode for mode in self.sensor_modes if mode["size"][0] >= size[0]), self.sensor_modes[-1])
        shortest = round(1e6 / self.mode["fps"])
        self.camera_controls |= {
            "AnalogueGain": (sensor.gain(1), sensor.gain(1000), None),
            "FrameDurationLimits": (shortest, 10**8, None),
        }
        wanted = configuration["controls"]["FrameDurationLimits"][0]
        self.period = min(max(wanted, shortest), self.pi.longest_frame) / 1e6
        self.set_controls(configuration["controls"])

    def camera_configuration(self):
        return self.configuration

    def set_controls(self, controls):
        if unknown := controls.keys() - self.camera_controls.keys():
            raise RuntimeError(f"Control {unknown} is not advertised by libcamera")
        self.pending.append((self.frames + self.pi.delay, controls))

    def start(self):
        is_fixed = self.pi.automatic.keys() <= self.configuration["controls"].keys()
        self.ready = time.monotonic() + (0 if is_fixed else STARTUP_FRAMES) * self.period

    def capture_request(self, wait):
        assert wait is False
        return SimpleNamespace(get_result=self.next_request)

    def next_request(self, timeout):
        now = time.monotonic()
        due = max(self.ready + self.period, now - BUFFERS * self.period)
        if self.pi.pulses is not None:
            due = self.pi.pulses[0] if self.pi.pulses else math.inf
            self.stalled |= now > self.ready + 1 and "camera_timeout_value_ms" not in (self.manager.config or "")
        self.stalled |= not self.pi.plugged
        read_out = due + 1 / self.mode["fps"]
        if self.stalled or read_out > now + timeout:
            time.sleep(min(timeout, 0.02))
            raise TimeoutError
        time.sleep(max(0, read_out - now))
        self.ready = self.pi.pulses.popleft() if self.pi.pulses else due
        metadata = self.metadata()
        picture = self.picture(self.ready - metadata["ExposureTime"] / 1e6)
        return SimpleNamespace(
            get_metadata=lambda: metadata, make_array=lambda stream: self.array(picture), release=lambda: None
        )

    def metadata(self):
        while self.pending and self.pending[0][0] <= self.frames:
            self.controls |= (controls := self.pending.popleft()[1])
            if "AfTrigger" in controls and self.controls.get("AfMode") == 1:
                self.scanned = self.frames + SCAN_FRAMES
        self.frames += 1
        wanted, sensor = self.pi.automatic | self.controls, self.pi.sensor
        exposure = wanted["ExposureTime"] - wanted["ExposureTime"] % LINE
        gain = sensor.gain(wanted["AnalogueGain"])
        digital = max(1.0, wanted["AnalogueGain"] * wanted["ExposureTime"] / (gain * exposure))
        metadata = {"ExposureTime": exposure, "AnalogueGain": gain, "DigitalGain": digital}
        metadata |= {"SensorTimestamp": int(self.ready * 1e9), "FrameDuration": round(1e6 * self.period)}
        self.total_gain = gain * digital
        if sensor.has_lens:
            state = 0 if self.scanned is None else 1 if self.frames < self.scanned else 2 if self.pi.sharpest else 3
            self.lens = self.pi.sharpest if state == 2 else self.lens
            if self.controls.get("AfMode", 0) == 0:
                self.lens, state = self.controls.get("LensPosition", self.lens), 0
            metadata |= {"LensPosition": self.lens, "AfState": state}
        return metadata | {"ColourGains": wanted["ColourGains"]}

    def picture(self, began):
        scene = next(picture for since, picture in reversed(self.pi.scenes) if since <= began)
        scene = cv2.add(scene, np.random.default_rng().integers(0, self.pi.noise + 1, scene.shape, np.uint8))
        scene = scene if "ExposureTime" in self.controls else scene // 2
        tuning = self.manager.tuning or self.pi.load_tuning_file("stock")
        if tuning["algorithms"][1]["rpi.contrast"]["ce_enable"]:  # the histogram's ends are pulled outwards
            low, middle, high = np.quantile(scene, (0.01, 0.5, 0.95)) + np.array([0, 0.01, 0.02])
            ends = [0, max(0, low - 6), middle, min(255, high + 8), 256]
            scene = np.interp(scene, [-0.01, low, middle, high, 256], ends).astype(np.uint8)
        if self.controls.get("NoiseReductionMode", 1) != 0 and self.last_picture is not None:  # temporal denoising
            scene = cv2.addWeighted(scene, 0.75, self.last_picture, 0.25, 0)
        self.last_picture = scene
        return scene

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
        self.pi._cm.cameras.clear()
        self.pi._cm._cms = None
