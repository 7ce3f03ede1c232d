"""A USB camera, or any other V4L2 device. OpenCV takes the frames; the controls and the identity come by ioctl."""

import errno
import fcntl
import logging
import os
import struct
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import cv2
from msgspec import Meta

from pickglass.devices.cameras.live import STALL, LiveSource, RawFrame, RawFrames, no_frame_error
from pickglass.devices.cameras.source import SensorSettings, Source, permission_error
from pickglass.devices.cameras.video import decoded, silence_opencv_log
from pickglass.errors import PickglassError

log = logging.getLogger(__name__)

DEVICES = Path("/dev")
# From linux/videodev2.h and linux/v4l2-controls.h.
QUERYCAP, GET_CONTROL, SET_CONTROL = 0x80685600, 0xC008561B, 0xC008561C
CAPABILITY, CONTROL = struct.Struct("16x32s32s8xI12x"), struct.Struct("Ii")
CAN_CAPTURE = 0x1
EXPOSURE_STEP_MS = 0.1
DRIVER_BUFFERS = 4  # OpenCV's default
SETTLING = 1.0  # s that the automatic controls get before what the station file leaves open is locked
RECHECK = 1.0  # s between readings of the controls, since V4L2 frames carry none


class Control(NamedTuple):
    """The V4L2 ids of a control and of its automatic mode."""

    value: int
    automatic: int
    manual: int  # what to set `automatic` to


CONTROLS = {
    "exposure_ms": Control(0x009A0902, 0x009A0901, 1),
    "gain": Control(0x00980913, 0x00980912, 0),
    "white_balance": Control(0x0098091A, 0x0098090C, 0),
    "focus": Control(0x009A090A, 0x009A090C, 0),
}
Level = Annotated[int, Meta(ge=0, le=1_000_000)]


class DeviceIdentity(NamedTuple):
    """What tells one camera from another: the driver's `card` and `bus_info`."""

    model: bytes
    port: bytes


class V4l2Settings(SensorSettings, frozen=True, kw_only=True, tag="v4l2"):
    """The [camera] table of kind "v4l2"."""

    device: Annotated[int, Meta(ge=0)] | str = 0
    format: Annotated[str, Meta(min_length=4, max_length=4)] | None = None  # such as YUYV or MJPG
    gain: Level | None = None
    white_balance: Level | None = None  # K
    focus: Level | None = None

    def open(self, base: Path) -> Source:
        silence_opencv_log()
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(STALL))
        path = DEVICES / f"video{self.device}" if isinstance(self.device, int) else base / self.device
        return LiveSource(f"camera {path}", V4l2Device(self, path).raw_frames)


class V4l2Device:
    """What outlasts an unplugging: which camera it is, and the values that it was locked at."""

    def __init__(self, settings: V4l2Settings, path: Path) -> None:
        self._settings = settings
        self._path = path
        self._name = f"camera {path}"
        self._identity: DeviceIdentity | None = None
        self._other_cameras: set[DeviceIdentity] = set()
        self._locks = {key: value for key in CONTROLS if (value := getattr(settings, key)) is not None}
        if settings.exposure_ms:
            self._locks["exposure_ms"] = max(1, round(settings.exposure_ms / EXPOSURE_STEP_MS))
        self._settled = False

    def raw_frames(self) -> RawFrames:
        """Opens the camera, locks its controls, and yields its frames until a fault."""
        node, settings = self._find(), self._settings
        capture = cv2.VideoCapture(str(node), cv2.CAP_V4L2)
        try:
            if not capture.isOpened():
                raise self._busy()
            if settings.format:
                capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*settings.format))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, settings.width)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, settings.height)
            capture.set(cv2.CAP_PROP_FPS, settings.fps)
            if not capture.grab():
                raise self._busy()
            size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
            settings.confirm_size(self._name, *size)
            if not self._settled:
                self._settle(capture, node)
            yield from self._locked_frames(capture, node)
        finally:
            capture.release()

    def _locked_frames(self, capture: cv2.VideoCapture, node: Path) -> RawFrames:
        self._lock(node)
        rate = capture.get(cv2.CAP_PROP_FPS)
        period = 1 / (rate if rate > 0 else self._settings.fps)
        # Drivers stamp a frame as late as the end of its readout, which may take a whole period.
        lead = period + max(period, self._locks.get("exposure_ms", 0) * EXPOSURE_STEP_MS / 1000)
        checked = time.monotonic()
        in_force = checked + 2 * period  # a sensor takes up a new value a frame or two later
        while capture.grab():
            now, ready = time.monotonic(), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if not 0 < ready <= now + period:  # no stamp, or one from another clock: allow for the driver's buffers
                ready = now - DRIVER_BUFFERS * period
            if now - checked > RECHECK:
                self._confirm(node)
                checked = now
            if ready - lead > in_force:
                yield RawFrame(ready - lead, ready, partial(decoded, capture, self._settings.colour))
        raise no_frame_error(self._name)

    def _find(self) -> Path:
        """The camera's node, whose number may have changed since it was first opened."""
        present = {identity: node for node in sorted(DEVICES.glob("video*")) if (identity := _identity_if_any(node))}
        if self._identity is None or self._path.is_symlink():  # udev keeps a link on the right camera
            self._identity = self._identify_path()
            self._other_cameras = present.keys() - {self._identity}
            return self._path.resolve()
        if _identity_if_any(self._path) == self._identity:
            return self._path
        # Plugged into another port, it is the one camera of its model that was not here before.
        moved = [other for other in present.keys() - self._other_cameras if other.model == self._identity.model]
        if self._identity not in present and len(moved) != 1:
            raise PickglassError(f"{self._name} is unplugged", "plug it in again")
        return present[self._identity if self._identity in present else moved[0]]

    def _identify_path(self) -> DeviceIdentity:
        remedy = "plug it in, or correct `device` under [camera]; v4l2-ctl --list-devices shows the cameras"
        try:
            identity = _identity(self._path)
        except PermissionError:
            raise permission_error(self._path) from None
        except OSError as error:
            raise PickglassError(f"cannot open {self._name}: {error.strerror}", remedy) from None
        if identity is None:
            raise PickglassError(f"{self._path} gives no pictures", remedy)
        return identity

    def _settle(self, capture: cv2.VideoCapture, node: Path) -> None:
        if open_keys := [key for key in CONTROLS if key not in self._locks and _get(node, key) is not None]:
            until = time.monotonic() + SETTLING
            while time.monotonic() < until:
                if not capture.grab():
                    raise no_frame_error(self._name)
            for key in open_keys:
                _make_manual(node, key)
            self._locks |= {key: value for key in open_keys if (value := _get(node, key)) is not None}
            log.info("%s is locked at %s", self._name, ", ".join(map(_as_key, self._locks, self._locks.values())))
        self._settled = True

    def _lock(self, node: Path) -> None:
        for key in CONTROLS:
            _make_manual(node, key)
            if key in self._locks:
                with suppress(OSError):  # reading it back says what is wrong
                    _control(node, SET_CONTROL, CONTROLS[key].value, self._locks[key])
        self._confirm(node)

    def _confirm(self, node: Path) -> None:
        for key, wanted in self._locks.items():
            found = _get(node, key)
            if found is None:
                raise PickglassError(f"{self._name} cannot set `{key}`", "remove that key from [camera]")
            if _control(node, GET_CONTROL, CONTROLS[key].automatic) not in (None, CONTROLS[key].manual):
                raise PickglassError(f"{self._name} sets `{key}` by itself", "stop any other program that sets it up")
            if found != wanted:
                raise PickglassError(
                    f"{self._name} has {_as_key(key, found)}, not {_as_key(key, wanted)}",
                    "under [camera], give a value that v4l2-ctl --list-ctrls allows",
                )

    def _busy(self) -> PickglassError:
        return PickglassError(f"{self._name} does not start", "stop any other program that uses it, or check its cable")


def _as_key(key: str, value: int) -> str:
    return f"{key} = {value * EXPOSURE_STEP_MS if key == 'exposure_ms' else value:g}"


def _ioctl(node: Path, request: int, argument: bytes) -> bytes:
    descriptor = os.open(node, os.O_RDWR | os.O_NONBLOCK)
    try:
        return fcntl.ioctl(descriptor, request, argument)
    finally:
        os.close(descriptor)


def _identity(node: Path) -> DeviceIdentity | None:
    """None for a node that gives no pictures, such as a USB camera's second one."""
    model, port, capabilities = CAPABILITY.unpack(_ioctl(node, QUERYCAP, bytes(CAPABILITY.size)))
    return DeviceIdentity(model, port) if capabilities & CAN_CAPTURE else None


def _identity_if_any(node: Path) -> DeviceIdentity | None:
    with suppress(OSError):
        return _identity(node)
    return None


def _control(node: Path, request: int, control: int, value: int = 0) -> int | None:
    """None if the camera has no such control."""
    try:
        return CONTROL.unpack(_ioctl(node, request, CONTROL.pack(control, value)))[1]
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOTTY):
            return None
        raise


def _get(node: Path, key: str) -> int | None:
    return _control(node, GET_CONTROL, CONTROLS[key].value)


def _make_manual(node: Path, key: str) -> None:
    _control(node, SET_CONTROL, CONTROLS[key].automatic, CONTROLS[key].manual)
