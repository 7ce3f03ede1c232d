"""A Raspberry Pi camera. This is the only module that uses picamera2."""

import gc
import itertools
import logging
import math
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from pickglass.devices.cameras.live import STALL, LiveSource, RawFrame, RawFrames, no_frame_error
from pickglass.devices.cameras.source import DriverHung, SensorSettings, Source, permission_error
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

log = logging.getLogger(__name__)

Gain = Annotated[float, Meta(gt=0, le=32)]
Controls = dict[str, Any]

# libcamera's control: the station file's key, and how far the sensor may round it beyond TOLERANCE.
LOCKED = {
    "ExposureTime": ("exposure_ms", 40),  # us: one line of the sensor
    "AnalogueGain": ("gain", 0.05),
    "ColourGains": ("colour_gains", 0.01),
    "LensPosition": ("focus", 0.05),
}
TOLERANCE = 0.03
SETTLING = 1.0  # s that the automatic controls get before what the station file leaves open is locked
MOST_REFUSALS = 200  # picamera2 loses a descriptor whenever it fails to open a camera that is there
MANUAL_FOCUS = 0  # libcamera's AfModeManual


class PicameraSettings(SensorSettings, frozen=True, kw_only=True, tag="picamera"):
    """The [camera] table of kind "picamera"."""

    device: Annotated[int, Meta(ge=0, le=15)] = 0
    gain: Gain | None = None
    colour_gains: tuple[Gain, Gain] | None = None  # red, blue
    focus: Annotated[float, Meta(ge=0, le=100)] | None = None  # dioptres: 1 / the distance in metres

    def open(self, base: Path) -> Source:
        exposure = self.exposure_ms and round(1000 * self.exposure_ms)
        given = dict(zip(LOCKED, (exposure, self.gain, self.colour_gains, self.focus), strict=True))
        # Shared by every opening, so that a camera comes back as it was.
        locks = {control: value for control, value in given.items() if value is not None}
        name = f"Pi camera {self.device}"
        return LiveSource(name, partial(_raw_frames, _library(), self, name, locks, itertools.count(1)))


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


def _raw_frames(
    library: Any, settings: PicameraSettings, name: str, locks: Controls, refusals: Iterator[int]
) -> RawFrames:
    gc.collect()  # the last opening's frame buffers hang in a reference cycle, and a Pi has room for few
    if settings.device >= len(library.global_camera_info()):
        # libcamera simply lists no camera whose nodes it may not open.
        for node in Path("/dev").glob("media*"):
            if not os.access(node, os.R_OK | os.W_OK):
                raise permission_error(node)
        raise PickglassError(f"{name} is not there", "check its cable; rpicam-hello --list-cameras shows the cameras")
    try:
        camera = library(settings.device)
    except RuntimeError as error:
        kind = DriverHung if next(refusals) >= MOST_REFUSALS else PickglassError
        raise kind(f"cannot open {name}: {error.__cause__ or error}", "stop any other program that uses it") from error
    try:
        unsettled = _start(camera, settings, name, locks)
        settled_at = time.monotonic() + SETTLING
        while True:
            with camera.captured_request(wait=float(STALL)) as request:
                metadata = request.get_metadata()
                if unsettled:
                    if time.monotonic() >= settled_at:
                        locks |= {control: metadata[control] for control in unsettled if control in metadata}
                        log.info("%s is locked at %s", name, ", ".join(map(_as_key, locks, locks.values())))
                        camera.set_controls(_manual(camera, locks))
                        unsettled = []
                    continue
                # The timestamp marks the end of the first row's exposure.
                ready = metadata["SensorTimestamp"] / 1e9
                began = ready - metadata.get("ExposureTime", 1e6 / settings.fps) / 1e6
                yield RawFrame(
                    began, ready, partial(_pixels, request, settings), _control_mismatch(name, metadata, locks)
                )
    except TimeoutError:
        raise no_frame_error(name) from None
    finally:
        camera.cancel_all_and_flush()  # a job that timed out would keep the next frame for ever
        camera.close()


def _start(camera: Any, settings: PicameraSettings, name: str, locks: Controls) -> list[str]:
    """Gives the controls that the camera has and that are still automatic."""
    for control in locks.keys() - camera.camera_controls.keys():
        raise PickglassError(f"{name} cannot set `{LOCKED[control][0]}`", "remove that key from [camera]")
    controls = _manual(camera, locks)
    if "FrameDurationLimits" in camera.camera_controls:
        controls["FrameDurationLimits"] = (round(1e6 / settings.fps),) * 2
    # RGB888 lies in memory as B, G, R. The preview configuration's YUV is full-range, so its Y is OpenCV's grey.
    layout = "RGB888" if settings.colour else "YUV420"
    size = settings.width, settings.height
    camera.configure(camera.create_preview_configuration({"size": size, "format": layout}, controls=controls))
    given = camera.camera_configuration()["main"]
    settings.confirm_size(name, *given["size"])
    if given["format"] != layout:
        raise PickglassError(f"{name} gives {given['format']}, not {layout}", "change `colour` under [camera]")
    camera.start()
    return [control for control in LOCKED if control in camera.camera_controls and control not in locks]


def _manual(camera: Any, locks: Controls) -> Controls:
    focusing = "LensPosition" in locks and "AfMode" in camera.camera_controls
    return locks | ({"AfMode": MANUAL_FOCUS} if focusing else {})


def _control_mismatch(name: str, metadata: Controls, locks: Controls) -> PickglassError | None:
    for control, wanted in locks.items():
        found: Any = metadata.get(control, wanted)
        pairs = zip(found, wanted, strict=True) if control == "ColourGains" else [(found, wanted)]
        if not all(math.isclose(*pair, rel_tol=TOLERANCE, abs_tol=LOCKED[control][1]) for pair in pairs):
            return PickglassError(
                f"{name} has {_as_key(control, found)}, not {_as_key(control, wanted)}",
                "under [camera], give a value that the sensor can take",
            )
    return None


def _as_key(control: str, value: Any) -> str:
    """As it is written in the station file."""
    shown = np.round(np.divide(value, 1000 if control == "ExposureTime" else 1), 3).tolist()
    return f"{LOCKED[control][0]} = {shown}"


def _pixels(request: Any, settings: PicameraSettings) -> Image:
    # A YUV array has its rows' padding on the right, and its colour below.
    array = request.make_array("main")
    return array if settings.colour else array[: settings.height, : settings.width].copy()
