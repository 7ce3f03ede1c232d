"""An industrial camera, by GigE Vision or USB3 Vision."""

import logging
import math
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from pickglass.devices.cameras import aravis, pixel_formats
from pickglass.devices.cameras.aravis import AravisError, Buffer, Device
from pickglass.devices.cameras.clocks import CameraClock, FrameNumbers
from pickglass.devices.cameras.line_scan import LineScanSettings
from pickglass.devices.cameras.live import (
    STALL,
    TRIGGER_POLL_S,
    LiveSource,
    RawFrame,
    RawFrames,
    Waiting,
    damaged_frame_error,
    no_frame_error,
)
from pickglass.devices.cameras.source import SensorRate, SensorSettings, Source
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

log = logging.getLogger(__name__)

Name = Annotated[str, Meta(min_length=1, max_length=128, pattern=r"^[^\x00]*$")]
Extent = Annotated[int, Meta(ge=1, le=16_384)]  # px
Offset = Annotated[int, Meta(ge=0, le=16_384)]
Ratio = Annotated[float, Meta(gt=0, le=32)]
Value = Name | int | float | bool

SOFTWARE = "Software"  # the name of that trigger source in GenICam's Standard Features Naming Convention
AUTOMATIC_MODES = ("ExposureAuto", "GainAuto", "BalanceWhiteAuto", "BlackLevelAuto")
# Aravis's name for a quantity: the station file's key, how many of its units make one of the key's, and by how much
# the camera may round it beyond TOLERANCE: a line's time in us, and a step of 0.1 dB.
NUMBERS = {"exposure_time": ("exposure_ms", 1000, 20), "gain": ("gain", 1, 0.1), "frame_rate": ("fps", 1, 0)}
TOLERANCE = 0.03
RECHECK = 1.0  # s between readings of the settings, which also tell a silent camera from one that has gone
BUFFER_BYTES, LEAST_BUFFERS = 8_000_000, 4  # for the frames that come while a damaged one waits for its packets
NUMBERS_MODULUS = 65_535  # GigE Vision counts to this, and goes on at 1. Longer numbers may be taken modulo it
FASTEST_TRIGGER_HZ = 1000  # of frames: a bound on how far the numbers can have run on while the camera was away


class GenicamSettings(SensorSettings, frozen=True, kw_only=True, tag="genicam"):
    """The [camera] table of kind "genicam". What is None stays as the camera has it, except the region."""

    device: Name | None = None  # its address, or its id. None: the only one
    width: Extent | None = None  # None: the rest of the sensor
    height: Extent | None = None
    x: Offset = 0
    y: Offset = 0
    format: str | None = None
    fps: SensorRate | None = None
    gain: Annotated[float, Meta(ge=-100, le=100_000)] | None = None  # in the camera's unit, usually dB
    colour_gains: tuple[Ratio, Ratio] | None = None  # red, blue
    trigger: Name | None = None  # SOFTWARE, or an input such as Line0. None: it runs free
    trigger_selector: Name = "FrameStart"  # what that starts
    latency: Annotated[float, Meta(ge=0, le=1.5)] = 0.1  # s, at most, from the end of the exposure to arrival
    features: Annotated[dict[Name, Value], Meta(max_length=64)] = {}  # noqa: RUF012 (msgspec copies it)
    line_scan: LineScanSettings | None = None

    def __post_init__(self) -> None:
        self.check_exposure(None if self.line_scan else self.fps)
        if self.format and self.format not in pixel_formats.GENICAM:
            raise ValueError("`format` is Mono8 to Mono16, BayerRG8 to BayerBG16, RGB8 or BGR8, and not a packed one")
        if self.trigger and self.fps:
            raise ValueError("a camera with a `trigger` has no `fps`")
        if self.line_scan and self.trigger == SOFTWARE:
            raise ValueError("a line-scan camera runs free, or its `trigger` is the encoder's input")

    def open(self, base: Path) -> Source:
        aravis.library()
        camera = GenicamCamera(self)
        keeps_all = bool(self.line_scan) or self.trigger not in (None, SOFTWARE)
        return LiveSource(camera.name, camera.raw_frames, keeps_all=keeps_all, demand=camera.demand)


class GenicamCamera:
    """What outlasts a disconnection: which camera it is, the values that it was locked at, and its frame numbers."""

    def __init__(self, settings: GenicamSettings) -> None:
        self.name = f"camera {settings.device}" if settings.device else "the GenICam camera"
        self.demand = threading.Event()
        self._settings, self._device_name = settings, settings.device
        exposure = settings.exposure_ms and 1000 * settings.exposure_ms
        given = zip(NUMBERS, (exposure, settings.gain, settings.fps), strict=True)
        self._numbers = {quantity: value for quantity, value in given if value is not None}
        self._features: dict[str, Value] = {}  # as they were set, in order
        self._format, self._colour_gains = settings.format, settings.colour_gains
        self._frame_numbers = FrameNumbers(NUMBERS_MODULUS)
        self._damaged = 0  # frames since the last whole one
        self._last_whole = math.nan  # when it came

    def raw_frames(self) -> RawFrames:
        """Opens the camera, locks its settings, and yields its frames until a fault."""
        with closing(self._open()) as device:
            try:
                self._set_up(device)
                device.start(BUFFER_BYTES, LEAST_BUFFERS, may_pause=bool(self._settings.line_scan))
                yield from self._frames(device)
            except AravisError as error:
                raise PickglassError(
                    f"{self.name} failed: {error}", "check its cable, and that no other program is using it"
                ) from None

    def _open(self) -> Device:
        if self._device_name is None:
            if len(names := aravis.camera_names()) > 1:
                raise PickglassError(f"there are several cameras: {', '.join(names)}", "give one as `device`")
            self._device_name = next(iter(names), None)
        try:
            if self._device_name:
                return Device(self._device_name)
            cause = "none answers"
        except AravisError as error:
            cause = str(error)
        raise PickglassError(
            f"cannot open {self.name}: {cause}",
            "check its cable and power, that its address is on this computer's subnet, and `device` under [camera]",
        )

    def _set_up(self, device: Device) -> None:
        settings, is_first = self._settings, not self._features
        device.ask("stop_acquisition")  # a process that was killed leaves it running, which locks the region
        self._format = self._format or device.get("PixelFormat")
        readable = [name for name in device.choices("PixelFormat") if name in pixel_formats.GENICAM]
        if self._format not in readable:
            cause, self._format = f"the format {self._format} of {self.name} cannot be used", settings.format
            raise PickglassError(cause, f"give `format` under [camera], one of {', '.join(readable)}")
        device.ask("clear_triggers")
        self._features = {}
        for mode in filter(device.has, AUTOMATIC_MODES):
            self._set(device, mode, "Off")
        self._set(device, "AcquisitionMode", "Continuous")
        self._set(device, "PixelFormat", self._format)
        for feature, value in settings.features.items():  # before the region, whose bounds may follow from them
            self._set(device, feature, value)
        self._set_region(device)
        self._set_colour_gains(device)
        self._set_numbers(device)
        if settings.trigger:
            self._set(device, "TriggerSelector", settings.trigger_selector)
            if settings.trigger not in (sources := device.choices("TriggerSource")):
                raise PickglassError(
                    f"{self.name} has no trigger {settings.trigger}", f"give one of {', '.join(sources)} under [camera]"
                )
            self._set(device, "TriggerSource", settings.trigger)
            self._set(device, "TriggerMode", "On")
        for feature in filter(lambda name: name.startswith("Trigger"), settings.features):  # they follow the selector
            self._set(device, feature, settings.features[feature])
        self._confirm(device)
        if is_first:
            keys = [_as_key(quantity, value) for quantity, value in self._numbers.items()]
            log.info('%s is locked at %s, format = "%s"', self.name, ", ".join(keys), self._format)

    def _set(self, device: Device, feature: str, value: Value) -> None:
        try:
            device.set(feature, value)
        except AravisError as error:
            device.get("PixelFormat")  # raises if the camera itself has gone
            raise PickglassError(
                f"{self.name} cannot take {feature} = {value}: {error}",
                "correct that under [camera], and stop any other program that uses the camera",
            ) from None
        self._features[feature] = value

    def _set_region(self, device: Device) -> None:
        settings = self._settings
        sides = ("Width", "OffsetX", settings.width, settings.x), ("Height", "OffsetY", settings.height, settings.y)
        for side, offset, length, start in sides:
            if device.has(offset):
                device.set(offset, 0)  # or the old one could forbid the new size
            if length is None and side == "Height" and settings.line_scan:
                length = int(device.get(side))  # its greatest would be all the camera's memory
            self._set(device, side, length or device.greatest(side) - start)
            if start or device.has(offset):
                self._set(device, offset, start)

    def _set_colour_gains(self, device: Device) -> None:
        if not self._colour_gains and not (device.has("BalanceRatioSelector") and device.has("BalanceRatio")):
            return
        found = []
        for colour, wanted in zip(("Red", "Blue"), self._colour_gains or (None, None), strict=True):
            self._set(device, "BalanceRatioSelector", colour)
            self._set(device, "BalanceRatio", wanted or float(device.get("BalanceRatio")))
            self._confirm_feature(device, "BalanceRatio")
            found.append(float(self._features["BalanceRatio"]))
        self._colour_gains = found[0], found[1]

    def _set_numbers(self, device: Device) -> None:
        for quantity, (key, unit, _) in NUMBERS.items():
            if quantity not in self._numbers:
                if quantity != "frame_rate" and device.offers(quantity):
                    self._numbers[quantity] = device.number(quantity)
                continue
            if not device.offers(quantity):
                raise PickglassError(f"{self.name} cannot set `{key}`", "remove that key from [camera]")
            least, most = device.bounds(quantity)
            if not least <= self._numbers[quantity] <= most:
                raise PickglassError(
                    f"{self.name} cannot take {_as_key(quantity, self._numbers[quantity])}",
                    f"under [camera], give {least / unit:g} to {most / unit:g}",
                )
            device.set_number(quantity, self._numbers[quantity])

    def _confirm(self, device: Device) -> None:
        for feature in self._features:
            self._confirm_feature(device, feature)
        for quantity, wanted in self._numbers.items():
            found = device.number(quantity)
            if not math.isclose(found, wanted, rel_tol=TOLERANCE, abs_tol=NUMBERS[quantity][2]):
                raise self._differs(_as_key(quantity, found), _as_key(quantity, wanted))

    def _confirm_feature(self, device: Device, feature: str) -> None:
        found, wanted = device.get(feature), self._features[feature]
        if not _is_value(found, wanted):
            raise self._differs(f"{feature} = {found}", f"{feature} = {wanted}")

    def _differs(self, found: str, wanted: str) -> PickglassError:
        return PickglassError(f"{self.name} has {found}, not {wanted}", "under [camera], give a value that it can take")

    def _frames(self, device: Device) -> RawFrames:
        settings, clock = self._settings, CameraClock()
        period = 1 / device.number("frame_rate") if not settings.trigger and device.offers("frame_rate") else 0.0
        exposure = self._numbers.get("exposure_time", 0) / 1e6
        checked = heard = time.monotonic()
        fired: float | None = None  # when the software trigger was sent whose frame is awaited
        is_first = True
        while True:
            if time.monotonic() - checked > RECHECK:
                self._confirm(device)
                checked = time.monotonic()
            if settings.trigger == SOFTWARE and fired is None:
                if not self.demand.wait(TRIGGER_POLL_S):
                    yield Waiting.FOR_TRIGGER
                    continue
                fired = heard = time.monotonic()
                device.ask("software_trigger")
            with device.next_buffer(TRIGGER_POLL_S) as buffer:
                now = time.monotonic()
                if buffer is None:
                    if settings.trigger and fired is None:
                        yield Waiting.FOR_TRIGGER
                    elif now - heard > STALL + period + exposure:
                        raise no_frame_error(self.name)
                    continue
                if not self._is_whole(buffer):
                    self._damaged += 1
                    began = now - exposure - settings.latency
                    raw = RawFrame(began, now, partial(self._pixels, buffer), damaged_frame_error(self.name), now, 0)
                else:
                    ready = clock.soonest_arrival(buffer.stamp, now) if buffer.stamp else now
                    began = fired or ready - exposure - settings.latency
                    missed = self._missed_before(buffer.number, ready, period, is_first)
                    raw, is_first = RawFrame(began, ready, partial(self._pixels, buffer), missed=missed), False
                fired, heard = None, now
                yield raw

    def _missed_before(self, number: int, ready: float, period: float, is_first: bool) -> int:
        """The frames since the last whole one of which nothing came."""
        missed, away = self._frame_numbers.missed_before(number), ready - self._last_whole
        if is_first and away > 0:
            by_time = round(away / period) - 1 if period else 0
            most = (1 + TOLERANCE) * by_time + 2 if period else away * FASTEST_TRIGGER_HZ
            # Most cameras count from the start again whenever their stream is opened.
            if missed is None or missed > most or number <= self._damaged + 1:
                missed = by_time
        damaged, self._damaged, self._last_whole = self._damaged, 0, ready
        return max(0, (missed or 0) - damaged)

    def _is_whole(self, buffer: Buffer) -> bool:
        """A camera may end a frame early, and Aravis then calls it complete."""
        size = self._features["Width"], self._features["Height"]
        if buffer.content is None or buffer.size != size:
            return False
        return len(buffer.content) >= self._stride(buffer) * buffer.size[1] - buffer.row_padding

    def _stride(self, buffer: Buffer) -> int:
        return pixel_formats.GENICAM[str(self._format)].row_bytes(buffer.size[0]) + buffer.row_padding

    def _pixels(self, buffer: Buffer) -> Image:
        assert buffer.content is not None
        layout = pixel_formats.GENICAM[str(self._format)]
        return layout.picture(buffer.content, *buffer.size, self._stride(buffer), self._settings.colour)


def _is_value(text: str, wanted: Value) -> bool:
    if isinstance(wanted, str | bool):
        return text.lower() == str(wanted).lower()
    try:
        return math.isclose(float(text), wanted, rel_tol=TOLERANCE if isinstance(wanted, float) else 0)
    except ValueError:
        return False


def _as_key(quantity: str, value: float) -> str:
    key, unit, _ = NUMBERS[quantity]
    return f"{key} = {value / unit:g}"
