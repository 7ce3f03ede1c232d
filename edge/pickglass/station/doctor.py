"""Checks each thing that a station needs, and says how to mend it. It never disturbs a station that is running."""

import fcntl
import os
import pwd
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal, NamedTuple

import msgspec

from pickglass.calibration.profile import Profile, load_profile
from pickglass.devices.cameras import TIMEOUT, open_camera
from pickglass.devices.cameras.source import SensorSettings, user_name
from pickglass.devices.lamp import Lamp
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import endpoint
from pickglass.mqtt.messages import Status
from pickglass.mqtt.signing import read_public_key
from pickglass.station.config.settings import StationFile, read_station_file
from pickglass.station.health import clock
from pickglass.station.line.suitability import check_suits
from pickglass.station.models.store import starting_model
from pickglass.station.storage.journal import FILE_NAME, Journal

STATUS_WAIT = 5.0  # s; a station sends its status every two
LONGEST_WARMUP = 5.0  # s that a check waits for a lamp

Level = Literal["ok", "warning", "fault"]
Outcome = tuple[Level, str]


class Diagnosis(NamedTuple):
    """The outcome of one check: a line of the report."""

    subject: str
    level: Level
    text: str


def run_checks(path: Path) -> Iterator[Diagnosis]:
    """Runs every check on a station file.

    Run by root, it becomes the owner of the state folder for the rest of the process, since root can open what the
    station cannot.
    """
    path = path.absolute()
    try:
        settings = read_station_file(path)
    except PickglassError as error:
        yield Diagnosis("station file", "fault", str(error))
        return
    station_checks = Checks(path, settings)
    yield from _checked("broker", station_checks.broker)  # as root, who alone may read a credential
    user = _become_owner(settings.state_dir)
    yield from _checked("station file", lambda: ("ok", f"{read_station_file(path).station}, checked as {user}"))
    checks = [
        station_checks.disk,
        station_checks.journal,
        station_checks.clock,
        station_checks.calibration,
        station_checks.model,
        station_checks.keys,
    ]
    checks += (
        [station_checks.station]
        if station_checks.running
        else [station_checks.light, station_checks.camera, station_checks.picture]
    )
    for check in checks:
        yield from _checked(check.__name__, check)


def _checked(subject: str, check: Callable[[], Outcome | None]) -> Iterator[Diagnosis]:
    try:
        if outcome := check():
            yield Diagnosis(subject, *outcome)
    except PickglassError as error:
        yield Diagnosis(subject, "fault", str(error))
    except OSError as error:
        yield Diagnosis(subject, "fault", f"cannot use {error.filename}: {error.strerror}; run this with sudo")


class Checks:
    """Each method is named for its subject. It gives None if it does not apply, and may raise PickglassError."""

    def __init__(self, path: Path, settings: StationFile) -> None:
        self.running = _is_running(settings.state_dir)
        self._base = path.parent
        self._settings = settings
        self._light = settings.light
        self._status: Status | None = None
        self._profile: Profile | None = None
        self._model: Model | None = None
        self._pixels: Image | None = None

    def broker(self) -> Outcome:
        """The login works, and a running station's status arrives."""
        name, where = self._settings.station, endpoint(self._settings.mqtt)
        heard: SimpleQueue[bytes] = SimpleQueue()
        with StationClient(self._settings.mqtt) as caller:
            if self.running:
                topic = topics.topic(name, topics.STATUS)
                caller.subscribe(topic, lambda message: heard.put(bytes(message.payload)))
                try:
                    self._status = msgspec.json.decode(heard.get(timeout=STATUS_WAIT), type=Status)
                except (Empty, msgspec.DecodeError):
                    return "warning", f"{where} shows no status of {name}; check that its ACL allows {topic}"
        return "ok", f"{where} accepts this station's login"

    def disk(self) -> Outcome:
        """The state folder is writable, and has room for the quotas."""
        state_dir, quotas = self._settings.state_dir, self._settings.journal
        folder = next(folder for folder in (state_dir, *state_dir.parents) if folder.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise PickglassError(f"cannot write in {folder}", "run this with sudo, or change `state_dir`")
        for inner in (*state_dir.glob("*/"), *state_dir.glob("pictures/*/")):
            if inner.name != "lost+found" and not os.access(inner, os.W_OK | os.X_OK):
                raise PickglassError(f"cannot write in {inner}", "give the station's user the right to")
        free = shutil.disk_usage(folder).free / 1e6
        if free < max(quotas.reserve_mb, 1):
            raise PickglassError(f"the disk of {folder} is full", "free some space")
        used = sum(file.stat().st_size for file in state_dir.rglob("*") if file.exists()) / 1e6
        if (wanted := quotas.results_mb + quotas.pictures_mb - used) > free:
            return "warning", f"{free:.0f} MB free, but the quotas may take {wanted:.0f}; lower them under [journal]"
        return "ok", f"{free:.0f} MB free in {folder}"

    def journal(self) -> Outcome | None:
        """The journal is undamaged."""
        if not (self._settings.state_dir / FILE_NAME).exists():
            return None
        with Journal(self._settings.state_dir) as opened:
            opened.check()
            if damage := opened.unacknowledged_damage():
                raise damage
            return "ok", f"sound, up to result {opened.last}"

    def clock(self) -> Outcome:
        """The time of day is synchronised."""
        if clock.is_synchronised():
            return "ok", "synchronised"
        return "warning", "not synchronised, so results may carry a wrong time; run sudo timedatectl set-ntp true"

    def calibration(self) -> Outcome | None:
        """The profile loads."""
        if self._settings.calibration is None:
            return None
        self._profile = load_profile(self._settings.calibration)
        scale = self._profile.mm_per_px
        return "ok", f"{scale:.4g} mm per pixel" if scale else "no scale measured"

    def model(self) -> Outcome:
        """The model that would start loads, and suits the scale."""
        if (self._settings.state_dir / FILE_NAME).exists():
            with closing(Journal(self._settings.state_dir)) as opened:
                start = starting_model(self._settings, opened)
        else:
            start = starting_model(self._settings, None)
        mm_per_px = self._settings.mm_per_px(self._profile)
        check_suits(self._settings, start.model, mm_per_px)
        self._model = start.model.at_scale(mm_per_px)
        if start.warning:
            return "warning", f"the deployed model runs, but {start.warning}"
        return "ok", f"{self._model.task} {self._model.sha256[:12]} passes its self-test"

    def keys(self) -> Outcome | None:
        """The trusted keys can be read."""
        keys = [read_public_key(path) for path in self._settings.updates.trusted_keys]
        return ("ok", f"{len(keys)} trusted for updates") if keys else None

    def station(self) -> Outcome:
        """A running station has no alarm. It holds the camera and the lamp, so they cannot be tried."""
        if self._status is None:
            return "warning", "it is running and holds the camera, but has sent no status; stop it and check again"
        if alarms := self._status.alarms:
            return "fault", " | ".join(f"{alarm.name}: {alarm.message}" for alarm in alarms)
        return "ok", f"{self._status.state}, with no alarm from its camera or its lamp"

    def light(self) -> Outcome | None:
        """The lamp's pin can be driven."""
        light, self._light = self._light, None  # the camera is tried without a lamp that fails
        if light is None:
            return None
        Lamp(light).close()
        self._light = msgspec.structs.replace(light, warmup=min(light.warmup, LONGEST_WARMUP))
        return "ok", f"GPIO{light.pin} can be driven"

    def camera(self) -> Outcome:
        """The camera gives a frame, at a fixed exposure."""
        settings = self._settings.camera
        with open_camera(settings, self._base, self._light) as camera:
            frame = camera.take(time.monotonic(), TIMEOUT + LONGEST_WARMUP * bool(self._light))
        if frame is None or frame.pixels is None:
            return "fault", str(frame and frame.problem)
        self._pixels = frame.pixels
        found = f"{frame.source} gives {frame.pixels.shape[1]}x{frame.pixels.shape[0]} px"
        if isinstance(settings, SensorSettings) and settings.exposure_ms is None:
            return "warning", f"{found}, at an exposure that it chooses at each start; set `exposure_ms` and `gain`"
        return "ok", found

    def picture(self) -> Outcome | None:
        """The model can judge that frame."""
        if self._pixels is None or self._model is None:
            return None
        finding = self._model.inspect(self._profile.apply(self._pixels) if self._profile else self._pixels)
        if finding.verdict == "invalid":
            return "fault", str(finding.reason)
        return "ok", f"can be judged: {finding.verdict}"


def _is_running(state_dir: Path) -> bool:
    try:
        with (state_dir / "reserve").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _become_owner(state_dir: Path) -> str:
    if os.geteuid() == 0 and state_dir.is_dir() and state_dir.stat().st_uid != 0:
        try:
            owner = pwd.getpwuid(state_dir.stat().st_uid)
        except KeyError:  # a folder copied from another machine
            return "root"
        os.initgroups(owner.pw_name, owner.pw_gid)
        os.setgid(owner.pw_gid)
        os.setuid(owner.pw_uid)
        os.chdir(state_dir)  # as the unit does
    return user_name()
