"""Finds a V4L2 camera, sets it up, locks its controls, and reads its frames."""

import errno
import logging
import math
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import videodev2 as v4l2

from pickglass.devices.cameras import pixel_formats
from pickglass.devices.cameras.clocks import FrameNumbers
from pickglass.devices.cameras.live import (
    STALL,
    TRIGGER_POLL_S,
    RawFrame,
    RawFrames,
    Waiting,
    damaged_frame_error,
    no_frame_error,
)
from pickglass.devices.cameras.source import permission_error
from pickglass.devices.cameras.v4l2_node import BUFFERS, Buffer, Identity, Layout, Node
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, as_grey, decode_picture

if TYPE_CHECKING:
    from pickglass.devices.cameras.v4l2 import V4l2Settings

log = logging.getLogger(__name__)

DEVICES = Path("/dev")
EXPOSURE_STEP_MS = 0.1
SETTLING = 1.0  # s that the automatic controls get before what the station file leaves open is locked
RECHECK = 1.0  # s between readings of the controls, since V4L2 frames carry none
CONTROL_DELAY = 2  # frames until a sensor takes up a new value
_SEQUENCE_MODULUS = 1 << 32


class Control(NamedTuple):
    """The V4L2 ids of a control and of its automatic mode, and the values of that mode."""

    value: int
    mode: int
    manual: int = 0
    automatic: tuple[int, ...] = (1,)  # the first that the camera takes


CONTROLS = {
    "exposure_ms": Control(
        v4l2.V4L2_CID_EXPOSURE_ABSOLUTE,
        v4l2.V4L2_CID_EXPOSURE_AUTO,
        v4l2.V4L2_EXPOSURE_MANUAL,
        (v4l2.V4L2_EXPOSURE_APERTURE_PRIORITY, v4l2.V4L2_EXPOSURE_AUTO),
    ),
    "gain": Control(v4l2.V4L2_CID_GAIN, v4l2.V4L2_CID_AUTOGAIN),
    "white_balance": Control(v4l2.V4L2_CID_WHITE_BALANCE_TEMPERATURE, v4l2.V4L2_CID_AUTO_WHITE_BALANCE),
    "focus": Control(v4l2.V4L2_CID_FOCUS_ABSOLUTE, v4l2.V4L2_CID_FOCUS_AUTO),
}


class V4l2Device:
    """What outlasts an unplugging: which camera it is, and the values that it was locked at."""

    def __init__(self, settings: "V4l2Settings", path: Path) -> None:
        self.name = f"camera {path}"
        self._settings = settings
        self._path = path
        self._identity: Identity | None = None
        self._other_cameras: set[Identity] = set()
        self._locks = {key: value for key in CONTROLS if (value := getattr(settings, key)) is not None}
        if settings.exposure_ms:
            self._locks["exposure_ms"] = max(1, round(settings.exposure_ms / EXPOSURE_STEP_MS))
        self._settled = False

    def raw_frames(self) -> RawFrames:
        """Opens the camera, locks its controls, and yields its frames until a fault."""
        path = self._find()
        try:
            with closing(Node(path)) as node:
                layout, period = self._set_format(node), 1 / node.set_rate(self._settings.fps)
                self._lock(node)  # first, so that what is left open settles under what is given
                node.start()
                if not self._settled:
                    yield from self._settle(node)
                for key in CONTROLS:
                    node.set(CONTROLS[key].mode, CONTROLS[key].manual)
                self._lock(node)  # some cameras reset their controls when the stream starts
                yield from self._locked_frames(node, layout, period)
        except OSError as error:
            if error.errno == errno.ENODEV:
                raise self._unplugged() from None
            raise PickglassError(
                f"{self.name} does not run: {error.strerror}", "stop any other program that uses it, or check its cable"
            ) from None

    def _set_format(self, node: Node) -> Layout:
        settings, offered = self._settings, list(node.formats())
        readable = [code for code in pixel_formats.V4L2 if code in offered]
        code = settings.format or next(iter(readable), "YUYV")
        layout = node.set_format(code, settings.width, settings.height)
        if layout.code != code:
            raise PickglassError(
                f"{self.name} cannot give the format {code}, and offers {', '.join(readable or offered)}",
                "change `format` under [camera]" if readable else "use a camera that gives YUYV or MJPG",
            )
        settings.confirm_size(self.name, layout.width, layout.height)
        return layout

    def _locked_frames(self, node: Node, layout: Layout, period: float) -> RawFrames:
        is_triggered, numbers = self._settings.external_trigger, FrameNumbers(_SEQUENCE_MODULUS)
        # Drivers stamp a frame at the start of its readout or at the end, and that may take a whole period.
        lead = period + max(period, self._locks.get("exposure_ms", 0) * EXPOSURE_STEP_MS / 1000)
        checked = time.monotonic()
        in_force = -math.inf if is_triggered else checked + CONTROL_DELAY * period
        while True:
            if time.monotonic() - checked > RECHECK:
                self._confirm(node)
                checked = time.monotonic()
            with node.next_buffer(TRIGGER_POLL_S if is_triggered else STALL) as buffer:
                if buffer is None and not is_triggered:
                    raise no_frame_error(self.name)
                if buffer is None:
                    yield Waiting.FOR_TRIGGER
                    continue
                now, missed = time.monotonic(), numbers.missed_before(buffer.number)
                if buffer.stamp and buffer.stamp <= now + period:
                    ready, ended = buffer.stamp, buffer.stamp + period
                else:  # it may have waited in any of the driver's buffers
                    ready, ended = now - BUFFERS * period, now
                if ready - lead <= in_force:
                    yield Waiting.TO_SETTLE
                    continue
                rejection = None if _is_whole(buffer, layout) else damaged_frame_error(self.name)
                yield RawFrame(ready - lead, ready, partial(self._pixels, buffer, layout), rejection, ended, missed)

    def _pixels(self, buffer: Buffer, layout: Layout) -> Image:
        colour = self._settings.colour
        if raw := pixel_formats.V4L2[layout.code]:
            image = raw.picture(buffer.content, layout.width, layout.height, _stride(layout), colour)
        else:
            try:
                image = decode_picture(bytes(buffer.content), self.name)
            except PickglassError:
                raise damaged_frame_error(self.name) from None
            if image.shape[:2] != (layout.height, layout.width):
                raise damaged_frame_error(self.name)
        if colour and image.ndim == 2:
            return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), np.uint8)
        return image if colour else as_grey(image)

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
            raise self._unplugged()
        return present[self._identity if self._identity in present else moved[0]]

    def _identify_path(self) -> Identity:
        remedy = "plug it in, or correct `device` under [camera]; v4l2-ctl --list-devices shows the cameras"
        try:
            identity = _identity(self._path)
        except PermissionError:
            raise permission_error(self._path) from None
        except OSError as error:
            raise PickglassError(f"cannot open {self.name}: {error.strerror}", remedy) from None
        if identity is None:
            raise PickglassError(f"{self._path} gives no pictures", remedy)
        return identity

    def _settle(self, node: Node) -> RawFrames:
        """Lets the camera choose what the station file leaves open. A triggered one keeps the values that it has."""
        left_open = {key: each for key, each in CONTROLS.items() if key not in self._locks and node.allowed(each.value)}
        if left_open and not self._settings.external_trigger:
            for control in left_open.values():  # a camera keeps its modes from the last run, which ended on manual
                any(node.set(control.mode, automatic) for automatic in control.automatic)
            until = math.inf
            while time.monotonic() < until:
                with node.next_buffer(STALL) as buffer:
                    if buffer is None:
                        raise no_frame_error(self.name)
                until = min(until, time.monotonic() + SETTLING)
                yield Waiting.TO_SETTLE
        for key, control in left_open.items():
            node.set(control.mode, control.manual)
            if (value := node.get(control.value)) is not None and (allowed := node.allowed(control.value)):
                self._locks[key] = _nearest(allowed, value)  # an automatic mode need not keep to the steps
        if left_open:
            log.info("%s is locked at %s", self.name, ", ".join(map(_as_key, self._locks, self._locks.values())))
        self._settled = True

    def _lock(self, node: Node) -> None:
        for key, wanted in self._locks.items():
            control = CONTROLS[key]
            if not (allowed := node.allowed(control.value)):
                raise PickglassError(f"{self.name} cannot set `{key}`", "remove that key from [camera]")
            if wanted not in allowed:
                least, most, step = (_shown(key, each) for each in (allowed[0], allowed[-1], allowed.step))
                raise PickglassError(
                    f"{self.name} cannot take {_as_key(key, wanted)}, but {least} to {most} in steps of {step}",
                    f"under [camera], give {_as_key(key, _nearest(allowed, wanted))}",
                )
            node.set(control.mode, control.manual)
            node.set(control.value, wanted)  # reading it back says what is wrong
        self._confirm(node)

    def _confirm(self, node: Node) -> None:
        for key, wanted in self._locks.items():
            control = CONTROLS[key]
            if node.get(control.mode) not in (None, control.manual):
                raise PickglassError(f"{self.name} sets `{key}` by itself", "stop any other program that sets it up")
            if (found := node.get(control.value) or 0) != wanted:
                raise PickglassError(
                    f"{self.name} has {_as_key(key, found)}, not {_as_key(key, wanted)}",
                    "stop any other program that sets it up, or give that value under [camera]",
                )

    def _unplugged(self) -> PickglassError:
        return PickglassError(f"{self.name} is unplugged", "plug it in again")


def _is_whole(buffer: Buffer, layout: Layout) -> bool:
    """The rest of a buffer that was not filled holds an earlier frame. A JPEG is checked as it is decoded."""
    raw = pixel_formats.V4L2[layout.code]
    return not buffer.is_damaged and len(buffer.content) >= (_stride(layout) * raw.rows(layout.height) if raw else 1)


def _stride(layout: Layout) -> int:
    raw = pixel_formats.V4L2[layout.code]
    return max(layout.stride, raw.row_bytes(layout.width) if raw else 0)


def _nearest(allowed: range, value: int) -> int:
    return allowed[min(max(round((value - allowed.start) / allowed.step), 0), len(allowed) - 1)]


def _shown(key: str, value: int) -> str:
    return f"{value * EXPOSURE_STEP_MS if key == 'exposure_ms' else value:g}"


def _as_key(key: str, value: int) -> str:
    return f"{key} = {_shown(key, value)}"


def _identity(path: Path) -> Identity | None:
    with closing(Node(path)) as node:
        return node.identity()


def _identity_if_any(path: Path) -> Identity | None:
    with suppress(OSError):
        return _identity(path)
    return None
