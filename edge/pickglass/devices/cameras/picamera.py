"""A Raspberry Pi camera. This is the only module that uses picamera2."""

import gc
import json
import logging
import math
import os
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from pickglass.devices.cameras.live import (
    STALL,
    TRIGGER_POLL_S,
    LiveSource,
    RawFrame,
    RawFrames,
    Waiting,
    no_frame_error,
)
from pickglass.devices.cameras.source import DriverHung, Source, VideoSettings, permission_error
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

log = logging.getLogger(__name__)

Gain = Annotated[float, Meta(gt=0, le=64)]
Controls = dict[str, Any]
Requests = Generator[Any, None, None]  # of picamera2's completed requests, with None while the next is awaited

# libcamera's control: the station file's key, and how far the sensor may round it beyond TOLERANCE.
LOCKED = {
    "ExposureTime": ("exposure_ms", 40),  # us: one line of the sensor
    "AnalogueGain": ("gain", 0.05),
    "ColourGains": ("colour_gains", 0.01),
    "LensPosition": ("focus", 0.05),
}
TOLERANCE = 0.03
GAIN_STEP = 0.07  # the share by which a gain may be rounded down to a code: 1/16 on the OV5647, 4% on the IMX219
SETTLING = 1.0  # s that the automatic controls get before what the station file leaves open is locked
SETTLING_FRAMES = 8  # and frames: libcamera allows its automatic exposure 6 by default
STARTUP_FRAMES = 16  # that libcamera may withhold while it converges. At its defaults they are 7 or 8
FOCUS_FRAMES = 300  # for a scan of the lens's whole range. It is a choice: 10 s at the usual rate
MOST_REFUSALS = 200  # picamera2 loses a descriptor whenever it fails to open a camera that is there
FULL_VIEW = 0.98  # the share of the widest view that counts as all of it, since binned modes lose a few columns
# From libcamera's control_ids: AfMode, AfTrigger, AfRange, AfState and NoiseReductionMode.
MANUAL_FOCUS, AUTO_FOCUS, START_SCAN, FULL_RANGE, FOCUSED, FOCUS_FAILED, DENOISE_OFF = 0, 1, 0, 2, 2, 3, 0
NO_COLOUR_FILTER = 5  # MONO, of its property ColorFilterArrangement
# Any denoising on a Pi 5 blends earlier frames in, and sharpening varies with the noise.
UNPROCESSED = {"NoiseReductionMode": DENOISE_OFF, "Sharpness": 0.0}
# What keeps adapting to the scene and has no control: the tone curve, and the colour shading.
FIXED_TUNING = {"rpi.contrast": {"ce_enable": 0}, "rpi.alsc": {"n_iter": 0}}
TRIGGER_TIMEOUT_MS = 2**31 - 1  # libcamera stops a camera that is silent for this long, and has no value for never


class PicameraSettings(VideoSettings, frozen=True, kw_only=True, tag="picamera"):
    """The [camera] table of kind "picamera"."""

    device: Annotated[int, Meta(ge=0, le=15)] = 0
    gain: Gain | None = None
    colour_gains: tuple[Gain, Gain] | None = None  # red, blue
    focus: Annotated[float, Meta(ge=0, le=100)] | None = None  # dioptres: 1 / the distance in metres
    stock_processing: bool = False  # the pixels of release 0.1: adaptive tone, denoising, sharpening, a cropped view

    def open(self, base: Path) -> Source:
        device = PiDevice(_library(), self)
        return LiveSource(device.name, device.raw_frames, keeps_all=self.external_trigger)


def _library() -> Any:
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:WARN")
    try:
        from picamera2 import Picamera2
    except Exception as error:  # a clash of numpy versions raises ValueError
        if "numpy" in str(error):
            raise PickglassError(
                f"picamera2 was built for another numpy than {np.__version__}, which is in {Path(np.__file__).parent}",
                "run systemd/install.sh again: it keeps the system's numpy",
            ) from error
        hidden = isinstance(error, ModuleNotFoundError) and error.name == "picamera2" and sys.prefix != sys.base_prefix
        raise PickglassError(
            f"cannot import picamera2: {error}",
            "run sudo apt-get install --no-install-recommends python3-picamera2"
            + ", and make the venv from /usr/bin/python3 with --system-site-packages" * hidden,
        ) from error
    return Picamera2


class PiDevice:
    """What outlasts an opening, so that a camera comes back as it was: its tuning and its locked values."""

    def __init__(self, library: Any, settings: PicameraSettings) -> None:
        self.name = f"Pi camera {settings.device}"
        self._library, self._settings = library, settings
        exposure = settings.exposure_ms and round(1000 * settings.exposure_ms)
        given = zip(LOCKED, (exposure, settings.gain, settings.colour_gains, settings.focus), strict=True)
        self._locks: Controls = {control: value for control, value in given if value is not None}
        self._tuning: dict[str, Any] | None = None
        self._refusals = 0

    def raw_frames(self) -> RawFrames:
        """Opens the camera, locks its controls, and yields its frames until a fault."""
        with ExitStack() as stack:
            if self._settings.external_trigger:
                self._allow_silence(stack)
            camera = stack.enter_context(closing(self._open()))
            stack.callback(camera.cancel_all_and_flush)  # a job that timed out would keep the next frame for ever
            left_open = self._start(camera)
            requests = stack.enter_context(closing(self._requests(camera)))
            if left_open:
                yield from self._settle(camera, requests, left_open)
            # The last row is read at most the sensor mode's shortest frame after the first.
            readout = camera.camera_controls.get("FrameDurationLimits", [1e6 / self._settings.fps])[0] / 1e6
            for request in requests:
                if request is None:
                    yield Waiting.FOR_TRIGGER if self._settings.external_trigger else Waiting.TO_SETTLE
                    continue
                metadata = request.get_metadata()
                ready = metadata["SensorTimestamp"] / 1e9  # the end of the first row's exposure
                began = ready - metadata.get("ExposureTime", 1e6 / self._settings.fps) / 1e6
                pixels = partial(_pixels, request, self._settings)
                yield RawFrame(began, ready, pixels, self._mismatch(metadata), ready + readout)

    def _allow_silence(self, stack: ExitStack) -> None:
        """libcamera reads this file as it lists the cameras."""
        if "LIBCAMERA_RPI_CONFIG_FILE" not in os.environ:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            target = "pisp" if self._library.platform.name == "PISP" else "bcm2835"
            handler = {"camera_timeout_value_ms": TRIGGER_TIMEOUT_MS}
            (folder / "rpi.yaml").write_text(
                json.dumps({"version": 1.0, "target": target, "pipeline_handler": handler})
            )
            os.environ["LIBCAMERA_RPI_CONFIG_FILE"] = str(folder / "rpi.yaml")
            stack.callback(os.environ.pop, "LIBCAMERA_RPI_CONFIG_FILE")

    def _open(self) -> Any:
        gc.collect()  # the last opening's frame buffers hang in a reference cycle, and a Pi has room for few
        settings = self._settings
        if settings.device >= len(self._library.global_camera_info()):
            self._forget_cameras()
            # libcamera simply lists no camera whose nodes it may not open.
            for node in Path("/dev").glob("media*"):
                if not os.access(node, os.R_OK | os.W_OK):
                    raise permission_error(node)
            raise PickglassError(
                f"{self.name} is not there", "check its cable; rpicam-hello --list-cameras shows the cameras"
            )
        if self._tuning is None and not settings.stock_processing:
            with closing(self._acquire()) as camera:
                self._tuning = self._fixed_tuning(camera.camera_properties)
        return self._acquire()

    def _acquire(self) -> Any:
        if self._tuning:
            self._forget_cameras()
        try:
            return self._library(self._settings.device, tuning=self._tuning or None)
        except RuntimeError as error:
            self._refusals += 1
            kind = DriverHung if self._refusals >= MOST_REFUSALS else PickglassError
            cause = f"cannot open {self.name}: {error.__cause__ or error}"
            raise kind(cause, "stop any other program that uses it") from error

    def _forget_cameras(self) -> None:
        """libcamera reads a tuning only as its manager starts, and listing the cameras has started it.

        picamera2's own `reset` would start the next one at once, before the tuning is named.
        """
        os.environ.pop("LIBCAMERA_RPI_TUNING_FILE", None)  # it names a file that picamera2 has deleted
        if not self._library._cm.cameras:
            self._library._cm._cms = None
            gc.collect()

    def _fixed_tuning(self, properties: Controls) -> dict[str, Any]:
        """The file that libcamera would choose, with nothing adaptive. Only a raw sensor has one."""
        if (colour_filter := properties.get("ColorFilterArrangement")) is None:
            return {}
        model = properties["Model"] + "_mono" * (colour_filter == NO_COLOUR_FILTER)
        try:
            tuning = self._library.load_tuning_file(f"{model}.json")
        except RuntimeError:
            raise PickglassError(
                f"the tuning file {model}.json of {self.name} is not there, so its tone curve cannot be locked",
                "install libcamera-ipa, or set stock_processing = true under [camera]",
            ) from None
        for algorithm in tuning.get("algorithms", [tuning]):  # version 1 has no list
            for name in algorithm.keys() & FIXED_TUNING.keys():
                algorithm[name] |= FIXED_TUNING[name]
        return tuning

    def _start(self, camera: Any) -> list[str]:
        """Gives the controls that the camera has and that are still automatic."""
        settings, offered = self._settings, camera.camera_controls
        for control in self._locks.keys() - offered.keys():
            raise PickglassError(f"{self.name} cannot set `{LOCKED[control][0]}`", "remove that key from [camera]")
        left_open = [control for control in LOCKED if control in offered and control not in self._locks]
        if left_open and settings.external_trigger:
            keys = ", ".join(f"`{LOCKED[control][0]}`" for control in left_open)
            raise PickglassError(f"{self.name} cannot settle under an external trigger", f"give {keys} under [camera]")
        wanted: Controls = {"FrameDurationLimits": (round(1e6 / settings.fps),) * 2}
        wanted |= {} if settings.stock_processing else UNPROCESSED
        controls = self._manual(camera) | {control: value for control, value in wanted.items() if control in offered}
        # RGB888 lies in memory as B, G, R. The preview configuration's YUV is full-range, so its Y is OpenCV's grey.
        main = {"size": (settings.width, settings.height), "format": "RGB888" if settings.colour else "YUV420"}
        sensor = self._sensor_mode(camera.sensor_modes) if self._tuning else {}
        camera.configure(camera.create_preview_configuration(main, controls=controls, sensor=sensor))
        given = camera.camera_configuration()["main"]
        settings.confirm_size(self.name, *given["size"])
        if given["format"] != main["format"]:
            raise PickglassError(
                f"{self.name} gives {given['format']}, not {main['format']}", "change `colour` under [camera]"
            )
        if "AnalogueGain" in self._locks:
            self._raise_to_least_gain(camera.camera_controls["AnalogueGain"][0])
        camera.start()
        return left_open

    def _sensor_mode(self, modes: list[dict[str, Any]]) -> dict[str, Any]:
        """The smallest mode with the widest view. picamera2 goes by size alone, and may choose one that crops."""
        settings = self._settings
        modes = [mode for mode in modes if "crop_limits" in mode]
        large = [mode for mode in modes if mode["size"][0] >= settings.width and mode["size"][1] >= settings.height]
        if not (fast := [mode for mode in large or modes if mode["fps"] * (1 + TOLERANCE) >= settings.fps]):
            fastest = max(mode["fps"] for mode in large or modes)
            raise PickglassError(
                f"{self.name} gives at most {fastest:g} frames a second at that size", "lower `fps` under [camera]"
            )

        def view(mode: dict[str, Any]) -> float:
            _, _, width, height = mode["crop_limits"]
            return min(width, height * settings.width / settings.height)

        wide = [mode for mode in fast if view(mode) >= FULL_VIEW * max(map(view, fast))]
        best = min(wide, key=lambda mode: (math.prod(mode["size"]), -mode["bit_depth"]))
        if (share := view(best) / max(map(view, modes))) < FULL_VIEW:
            log.warning("at this size and `fps`, %s shows only %.0f%% of its width", self.name, 100 * share)
        return {"output_size": best["size"], "bit_depth": best["bit_depth"]}

    def _raise_to_least_gain(self, least: float) -> None:
        """A gain of 1 means none, but Camera Module 3 has at least 1.123, and libcamera gives that instead."""
        if 1 <= self._locks["AnalogueGain"] < least:
            self._locks["AnalogueGain"] = least
            log.info("%s is at its least gain: %s", self.name, _as_key("AnalogueGain", least))

    def _requests(self, camera: Any) -> Requests:
        period = 1 / self._settings.fps
        patience = STALL + STARTUP_FRAMES * period
        while True:
            job, deadline = camera.capture_request(wait=False), time.monotonic() + patience
            while (request := _result(job)) is None:
                if time.monotonic() > deadline and not self._settings.external_trigger:
                    raise no_frame_error(self.name)
                yield None
            try:
                yield request
            finally:
                request.release()
            patience = max(STALL, 2 * period)

    def _settle(self, camera: Any, requests: Requests, left_open: list[str]) -> RawFrames:
        """Lets the camera choose what the station file leaves open, and locks it."""
        is_focusing = "LensPosition" in left_open and "AfMode" in camera.camera_controls
        if is_focusing:  # the lens stays at 1 m unless it is told to scan
            camera.set_controls({"AfMode": AUTO_FOCUS, "AfRange": FULL_RANGE, "AfTrigger": START_SCAN})
        settled_at, frames = math.inf, 0
        for request in requests:
            yield Waiting.TO_SETTLE
            if request is None:
                continue
            metadata, frames = request.get_metadata(), frames + 1
            settled_at = min(settled_at, time.monotonic() + SETTLING)
            if is_focusing and (metadata.get("AfState") == FOCUS_FAILED or frames > FOCUS_FRAMES):
                raise PickglassError(
                    f"{self.name} cannot focus", "put a specimen in view, or give `focus` under [camera]"
                )
            is_focusing &= metadata.get("AfState") != FOCUSED
            if not is_focusing and frames >= SETTLING_FRAMES and time.monotonic() >= settled_at:
                break
        chosen = {control: metadata[control] for control in left_open if control in metadata}
        if "AnalogueGain" in chosen:  # libcamera makes up digitally what the sensor cannot give
            chosen["AnalogueGain"] *= metadata.get("DigitalGain", 1) / _digital_gain_for_colours(metadata)
        self._locks |= chosen
        log.info("%s is locked at %s", self.name, ", ".join(map(_as_key, self._locks, self._locks.values())))
        camera.set_controls(self._manual(camera))

    def _manual(self, camera: Any) -> Controls:
        is_focused = "LensPosition" in self._locks and "AfMode" in camera.camera_controls
        return self._locks | ({"AfMode": MANUAL_FOCUS} if is_focused else {})

    def _mismatch(self, metadata: Controls) -> PickglassError | None:
        settings, remedy = self._settings, "under [camera], give a value that the sensor can take"
        for control, wanted in self._locks.items():
            found: Any = metadata.get(control, wanted)
            if control == "AnalogueGain" and _is_gain(metadata, wanted):
                continue
            pairs = zip(found, wanted, strict=True) if control == "ColourGains" else [(found, wanted)]
            if not all(math.isclose(*pair, rel_tol=TOLERANCE, abs_tol=LOCKED[control][1]) for pair in pairs):
                cause = f"{self.name} has {_as_key(control, found)}, not {_as_key(control, wanted)}"
                return PickglassError(cause, remedy)
        fps = 1e6 / metadata.get("FrameDuration", 1e6 / settings.fps)
        if not (settings.external_trigger or math.isclose(fps, settings.fps, rel_tol=TOLERANCE)):
            return PickglassError(f"{self.name} has fps = {fps:.4g}, not fps = {settings.fps:g}", remedy)
        return None


def _result(job: Any) -> Any:
    try:
        return job.get_result(timeout=TRIGGER_POLL_S)
    except TimeoutError:
        return None


def _digital_gain_for_colours(metadata: Controls) -> float:
    """The part of `DigitalGain` that only keeps a colour gain under 1 from tinting the highlights."""
    return 1 / min(1, *metadata.get("ColourGains", (1, 1)))


def _is_gain(metadata: Controls, wanted: float) -> bool:
    """Whether the frame has that gain in all: the sensor's is rounded down to a code, and stops at its greatest."""
    analogue = metadata.get("AnalogueGain", wanted)
    total = analogue * metadata.get("DigitalGain", 1) / _digital_gain_for_colours(metadata)
    return (1 - GAIN_STEP) * wanted <= analogue <= wanted or math.isclose(total, wanted, rel_tol=TOLERANCE)


def _as_key(control: str, value: Any) -> str:
    """As it is written in the station file."""
    shown = np.round(np.divide(value, 1000 if control == "ExposureTime" else 1), 3).tolist()
    return f"{LOCKED[control][0]} = {shown}"


def _pixels(request: Any, settings: PicameraSettings) -> Image:
    # A YUV array has its rows' padding on the right, and its colour below.
    array = request.make_array("main")
    return array if settings.colour else array[: settings.height, : settings.width].copy()
