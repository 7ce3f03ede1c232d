"""The station file. docs/station-file.md describes each key."""

import os
import tomllib
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from pickglass.calibration.profile import Profile
from pickglass.devices.cameras import CameraSettings, line_scan_of
from pickglass.devices.lamp import LightSettings
from pickglass.devices.signals import OutputSettings
from pickglass.errors import PickglassError
from pickglass.io.files import read_capped
from pickglass.labels import name_key
from pickglass.mqtt import topics
from pickglass.mqtt.connection import BrokerSettings, endpoint
from pickglass.mqtt.messages import MAX_VIEWS, Context
from pickglass.station.config.implied_keys import with_implied_keys
from pickglass.station.config.line_settings import BeltSettings, ModbusSettings, RollSettings, TriggerSettings
from pickglass.station.config.several_cameras import MOST_CAMERAS, check_cameras
from pickglass.station.stops.settings import SeamSettings, StopSettings

MAX_BYTES = 64 << 10
CREDENTIAL = "credential:"

Megabytes = Annotated[float, Meta(ge=0, le=1e9)]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the station file: an unknown key is a mistake."""


class UpdateSettings(Table, frozen=True, kw_only=True):
    """The [updates] table: who may change the model, and how many models are held."""

    trusted_keys: tuple[Path, ...] = ()
    keep_models: Annotated[int, Meta(ge=3, le=1000)] = 200


class JournalSettings(Table, frozen=True, kw_only=True):
    """The [journal] table: the disk quotas, and how long results are gathered for one commit."""

    results_mb: Annotated[float, Meta(ge=1, le=1e9)] = 1000
    pictures_mb: Megabytes = 2000
    reserve_mb: Megabytes = 32
    keep_pass_every: Annotated[int, Meta(ge=0)] = 100  # 0: none
    commit_ms: Annotated[float, Meta(ge=0, le=10_000)] = 200


class SnapshotSettings(Table, frozen=True, kw_only=True):
    """The [snapshot] table: the rate and size of the live picture."""

    interval_s: Annotated[float, Meta(ge=0, le=86_400)] = 1  # 0: none
    side: Annotated[int, Meta(ge=64, le=4096)] = 640  # px, at most


class StationFile(Table, frozen=True, kw_only=True):
    """The whole station file, validated, with one of its cameras."""

    station: str
    model: Path | None = None  # None: it has none until one is deployed
    state_dir: Path
    calibration: Path | None = None
    camera: CameraSettings
    light: LightSettings | None = None
    mqtt: BrokerSettings = BrokerSettings(url="mqtt://127.0.0.1:1883")
    updates: UpdateSettings = UpdateSettings()
    trigger: TriggerSettings = TriggerSettings()
    context: Context = {}
    outputs: OutputSettings | None = None
    modbus: ModbusSettings | None = None
    roll: RollSettings | None = None
    stop: StopSettings | None = None
    seam: SeamSettings = SeamSettings()
    belt: BeltSettings | None = None
    journal: JournalSettings = JournalSettings()
    snapshot: SnapshotSettings = SnapshotSettings()

    def __post_init__(self) -> None:
        if self.trigger.kind == "modbus" and self.modbus is None:
            raise ValueError('a trigger of kind "modbus" needs a [modbus] table with its `host`')
        if not self.roll and (self.stop or self.seam != SeamSettings()):
            raise ValueError("[stop] and [seam] go by places on the cloth, so they need a [roll]")
        if self.roll and self.trigger.views > 1:
            raise ValueError("a [roll] is judged a frame at a time, so `views` must be 1")
        if self.belt and (self.roll or self.trigger.kind != "free" or self.trigger.views > 1):
            raise ValueError(
                'a [belt] is followed from frame to frame, so it needs kind = "free", one view and no [roll]'
            )
        if (
            self.light
            and (lamps := len(self.light.pins)) > 1
            and (self.roll or self.belt or lamps * self.trigger.views > MAX_VIEWS)
        ):
            raise ValueError(
                f"several lamps take at most {MAX_VIEWS} frames of a still piece: no [roll] or [belt], fewer `views`"
            )
        if self.camera.kind == "push" and (self.trigger.kind != "request" or self.light):
            raise ValueError('a camera of kind "push" has no [light], and its [trigger] is of kind "request"')
        if self.belt and line_scan_of(self.camera):
            raise ValueError("a [belt] is followed through frames that overlap, which a line-scan camera does not give")
        if line_scan := line_scan_of(self.camera):
            if self.trigger.kind != "free" or self.trigger.views > 1 or (self.light and self.light.strobe):
                raise ValueError("a line-scan camera runs free, under a steady lamp: remove [trigger] and `strobe`")
            roll, implied = self.roll, ("up", line_scan.step_mm, line_scan.mm_per_px)
            if roll and (roll.direction, roll.mm_per_frame, roll.mm_per_px) != implied:
                raise ValueError(
                    "the lines of a line-scan camera give the position: under [roll], remove `direction`, "
                    "`mm_per_px`, `mm_per_frame`, the encoder and the speed"
                )

    def mm_per_px(self, profile: Profile | None) -> float | None:
        """The scale of the pictures that a model is given, if it is known."""
        line_scan = line_scan_of(self.camera)
        return line_scan.mm_per_px if line_scan else profile.mm_per_px if profile else None


def read_station_file(path: Path, camera: str | None = None) -> StationFile:
    """The file with the named camera, or with its first. See `read_cameras`."""
    each = read_cameras(path)
    named = [one for one in each if camera is None or name_key(one.camera.name or "") == name_key(camera)]
    if not named:
        names = ", ".join(one.camera.name for one in each if one.camera.name)
        raise PickglassError(f"{path} has no camera {camera!r}", f"choose among {names}" if names else "name none")
    return named[0]


def read_cameras(path: Path) -> list[StationFile]:
    """The station file once for each of its cameras, with that camera and its profile.

    Paths come back resolved, except the camera's, which are relative to `path.parent`. No other file is opened.
    """
    document = _parsed(path)
    tables = document.get("camera")
    if not isinstance(tables, list):
        return [_converted(document, path, str(path))]
    if not 0 < len(tables) <= MOST_CAMERAS:
        raise PickglassError(f"{path} has {len(tables)} cameras", f"give it 1 to {MOST_CAMERAS}")
    each = [
        _converted(document | {"camera": table}, path, f"{path}, read for camera {number}")
        for number, table in enumerate(tables, 1)
    ]
    try:
        check_cameras(each)
    except PickglassError as error:
        raise PickglassError(f"{path}: {error.cause}", error.remedy) from None
    return each


def _converted(document: dict[str, Any], path: Path, where: str) -> StationFile:
    document = {"state_dir": "state", **with_implied_keys(document)}
    convert = partial(msgspec.convert, dec_hook=lambda _, text: _resolved(text, path.parent))
    try:
        settings: StationFile = convert(document, StationFile)
        topics.checked_name(settings.station)
        endpoint(settings.mqtt)
    except msgspec.ValidationError:
        from pickglass.station.config.error_messages import explain

        cause, remedy = explain(document, StationFile, convert)
        raise PickglassError(f"{where}: {cause}", remedy) from None
    except PickglassError as error:
        raise PickglassError(f"{where}: {error.cause}", error.remedy) from None
    return settings


def _parsed(path: Path) -> dict[str, Any]:
    content = read_capped(path, MAX_BYTES, f"the station file {path}", "check the path")
    if len(content) > MAX_BYTES:
        raise PickglassError(f"{path} is larger than a station file may be ({MAX_BYTES >> 10} kB)", "check the path")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeError as error:
        raise PickglassError(f"{path} is not UTF-8 text", "save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise PickglassError(
            f"{path} is not valid TOML: {error}",
            'write each key once, as key = "text" in straight quotes, key = 1.5 or key = true, and paths with /',
        ) from error


def _resolved(text: object, base: Path) -> Path:
    if not isinstance(text, str) or not text or "\0" in text:
        raise TypeError("Expected a path")
    if not text.startswith(CREDENTIAL):
        return base / os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    # Outside the unit the folder is not set; systemd's own place for it lets root's `doctor` find the file.
    folder = os.environ.get("CREDENTIALS_DIRECTORY", "/etc/credstore")
    return Path(folder, text.removeprefix(CREDENTIAL))
