"""The quick checks, of everything but the wiring."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue

import msgspec

from pickglass.calibration.profile import Profile, load_profile
from pickglass.devices.cameras import TIMEOUT, Camera, EndOfFrames, Frame, open_camera
from pickglass.devices.cameras.source import SensorSettings
from pickglass.devices.lamp import Lamp
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image
from pickglass.labels import DEFECT, Flaws, name_key
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import endpoint
from pickglass.mqtt.messages import Status
from pickglass.mqtt.signing import read_public_key
from pickglass.station.config.settings import StationFile
from pickglass.station.doctor.broker_probe import probe_broker
from pickglass.station.doctor.diagnosis import Outcome
from pickglass.station.health import clock
from pickglass.station.line.suitability import check_suits
from pickglass.station.models.starting import starting_model
from pickglass.station.models.untaught import NO_MODEL, is_untaught
from pickglass.station.running import is_running
from pickglass.station.storage.journal import FILE_NAME, Journal

STATUS_WAIT = 5.0  # s; a station sends its status every two
LONGEST_WARMUP = 5.0  # s that a check waits for a lamp
LEAST_PWM_PERIODS = 50  # in an exposure. One pulse more or less is then 2% of the light


class Checks:
    """Each method is named for its subject. It gives None if it does not apply, and may raise PickglassError."""

    def __init__(self, path: Path, settings: StationFile) -> None:
        self.running = is_running(settings.state_dir)
        self.has_live_camera = False  # one that has given a frame
        self._base = path.parent
        self._settings = settings
        self.lamp = settings.light  # None once it has failed
        self._status: Status | None = None
        self._profile: Profile | None = None
        self._model: Model | None = None
        self._view: list[Image] = []

    def broker(self) -> Outcome:
        """The login works, the broker can do what a station needs, and a running station's status arrives."""
        name, where = self._settings.station, endpoint(self._settings.mqtt)
        heard: SimpleQueue[bytes] = SimpleQueue()
        with StationClient(self._settings.mqtt) as caller:
            probe_broker(self._settings.mqtt, name)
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
        if is_untaught(start.model):
            return "warning", NO_MODEL.text
        mm_per_px = self._settings.mm_per_px(self._profile)
        check_suits(self._settings, start.model, mm_per_px)
        self._model = start.model.at_scale(mm_per_px)
        if start.warning:
            return "warning", f"the deployed model runs, but {start.warning}"
        if unnamed := _unnamed_kinds(self._settings, self._model):
            return "warning", f"it cannot name {unnamed}, so that rule never acts; teach it a folder of that name"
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
        light, self.lamp = self.lamp, None  # the camera is tried without a lamp that fails
        if light is None:
            return None
        Lamp(light).close()
        pins = "GPIO" + ", ".join(map(str, light.pins))
        self.lamp = msgspec.structs.replace(light, warmup=min(light.warmup, LONGEST_WARMUP))
        exposure_ms = getattr(self._settings.camera, "exposure_ms", None)
        if light.level < 1 and exposure_ms and (periods := exposure_ms * light.frequency / 1000) < LEAST_PWM_PERIODS:
            return "warning", (
                f"{pins} is dimmed by software, and an exposure holds only {periods:.0f} of its pulses, "
                "so pictures will flicker or show bands; dim the lamp at its driver, and leave `level` at 1"
            )
        return "ok", f"{pins} can be driven"

    def camera(self) -> Outcome:
        """The camera gives a frame, at a fixed exposure."""
        settings = self._settings.camera
        if settings.kind == "push":
            return "ok", "none: callers hand in the pictures"
        with open_camera(settings, self._base, self.lamp) as camera:
            frame = _first_frame(camera, time.monotonic() + TIMEOUT + LONGEST_WARMUP * bool(self.lamp))
        if frame is None:
            return "warning", "it waits for its trigger or its first picture; give it one during the check"
        if frame.pixels is None:
            return "fault", str(frame.problem)
        self._view = [own.pixels for own in frame.each_lamp if own.pixels is not None]
        self.has_live_camera = camera.live
        found = f"{frame.source} gives {frame.pixels.shape[1]}x{frame.pixels.shape[0]} px"
        if isinstance(settings, SensorSettings) and settings.exposure_ms is None:
            return "warning", f"{found}, at an exposure of its own choice; set `exposure_ms` and `gain`"
        return "ok", found

    def picture(self) -> Outcome | None:
        """The model can judge that frame."""
        if self._model is None or len(self._view) < self._model.card.lamps:
            return None
        finding = self._model.inspect(*(map(self._profile.apply, self._view) if self._profile else self._view))
        if finding.verdict == "invalid":
            return "fault", str(finding.reason)
        return "ok", f"can be judged: {finding.verdict}"


def _first_frame(camera: Camera, deadline: float) -> Frame | None:
    try:
        while (frame := camera.take()) is None and time.monotonic() < deadline:
            pass
    except EndOfFrames:
        raise PickglassError("the camera has no pictures", "check `path` under [camera]") from None
    return frame


def _unnamed_kinds(settings: StationFile, model: Model) -> str:
    """What [stop] or [seam] waits for, and the model was not taught."""
    labels, seam = model.card.labels, settings.seam
    taught = set(map(name_key, (DEFECT, *labels.names))) if isinstance(labels, Flaws) else set()
    kinds = settings.stop.kinds if settings.stop else ()
    unnamed = [f"{kind!r} under [stop]" for kind in kinds if name_key(kind) not in taught]
    if seam.length_mm and not seam.any_band and taught.isdisjoint(map(name_key, seam.kinds)):
        unnamed.append("a seam for [seam]")
    return " or ".join(unnamed)
