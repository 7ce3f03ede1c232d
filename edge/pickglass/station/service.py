"""Puts a station together from its file, runs it, and takes it apart in order."""

import logging
import secrets
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from pickglass.calibration.profile import load_profile
from pickglass.devices.cameras import open_camera
from pickglass.finding import SEVERITY
from pickglass.mqtt import topics
from pickglass.mqtt.messages import VERBS, Counters, SignedRequest
from pickglass.station.config.settings import read_station_file
from pickglass.station.health.alarms import Alarms
from pickglass.station.health.notify import Notifier
from pickglass.station.health.status import Reporter
from pickglass.station.inspection.capture import Captures
from pickglass.station.inspection.loop import Loop
from pickglass.station.inspection.pipeline import Pipeline
from pickglass.station.inspection.results import Results
from pickglass.station.inspection.snapshots import Snapshots
from pickglass.station.inspection.triggers import FREE
from pickglass.station.line.controller import Line
from pickglass.station.link import queries
from pickglass.station.link.dispatcher import WAITING_BYTES, Dispatcher, Service
from pickglass.station.link.remote_triggers import RemoteTriggers
from pickglass.station.link.session import Link
from pickglass.station.memory import WAITING_PIXELS
from pickglass.station.models.shadow import Trial
from pickglass.station.models.store import ModelStore
from pickglass.station.models.updates import Updates
from pickglass.station.storage import reviews
from pickglass.station.storage.disk import Disk
from pickglass.station.storage.originals import Originals
from pickglass.station.storage.recorder import Recorder
from pickglass.station.worker import BACKGROUND, Worker

log = logging.getLogger(__name__)


class Station:
    """`Station(path).run()`, on any thread. Raises PickglassError for what only the user can mend."""

    def __init__(self, path: Path) -> None:
        self.settings = read_station_file(path)
        self.instance = secrets.token_hex(10)
        self.counters = Counters(verdicts=dict.fromkeys(SEVERITY, 0))
        self.alarms = Alarms()
        self.notifier = Notifier()
        self._last_word = topics.OFFLINE
        with ExitStack() as parts:
            self._assemble(path.parent, parts)
            self._parts = parts.pop_all()

    def run(self) -> None:
        """Until `stop`, or until a camera that ends has had every result delivered."""
        with self._parts:
            reporter = Reporter(self)
            self.link.start(self.desk.receive, reporter.statuses, reporter.review)
            self.notifier.send("READY=1")
            log.info(
                "%s is running the %s model %.12s", self.settings.station, self.shelf.live.task, self.shelf.live.sha256
            )
            try:
                self.loop.run(self.notifier.progress)
                self.recorder.flush()
                while not self.loop.stopping and self.recorder.sent < self.recorder.next_seq - 1:
                    self.loop.turn(idle_s=0.01)
                self._last_word = topics.STOPPED
            finally:
                self.notifier.send("STOPPING=1")
                self._listening.close()
                self.desk.close()
                self.loop.drain()
                self.recorder.flush()

    def stop(self) -> None:
        """From any thread, or a signal handler."""
        self.loop.stop()

    def _model_changed(self) -> None:
        self.alarms.set("model_file", self.shelf.warning)
        self.link.refresh_status()

    def _assemble(self, base: Path, parts: ExitStack) -> None:
        """Parts are closed in the reverse of this order."""
        settings, alarms, counters, own = self.settings, self.alarms, self.counters, parts.enter_context
        state_dir, quotas = settings.state_dir, settings.journal
        profile = load_profile(settings.calibration) if settings.calibration else None
        mm_per_px = profile.mm_per_px if profile else None

        disk = own(closing(Disk(state_dir, int(quotas.reserve_mb * 1e6))))
        # One thread keeps pictures and draws snapshots, so that their buffers are never in memory together.
        painter = own(closing(Worker("keeping and drawing pictures", WAITING_PIXELS, BACKGROUND)))
        self.originals = Originals(state_dir, int(quotas.pictures_mb * 1e6), disk, counters, painter)
        self.recorder = own(closing(Recorder(state_dir, quotas, disk, self.originals, alarms)))
        self.shelf = ModelStore(settings, self.recorder, mm_per_px)
        alarms.set("model_file", self.shelf.warning)

        self.link = link = Link(settings.station, self.instance, settings.mqtt, self.recorder, alarms)
        parts.callback(lambda: link.close(self._last_word))
        self.recorder.on_commit = link.outbox.wake
        alarms.on_change, self.shelf.on_change = link.refresh_status, self._model_changed

        self.trial = own(closing(Trial(self.shelf, self.originals)))
        snapshots = own(closing(Snapshots(settings.snapshot, link.outbox, painter, settings.trigger.kind == FREE)))
        self.results = Results(
            settings, self.instance, mm_per_px, counters, self.recorder, self.originals, self.trial, snapshots
        )
        camera = own(open_camera(settings.camera, base, settings.light))
        self.line = own(closing(Line(settings, self.shelf.live, camera.live, self.recorder)))
        self.pipeline = Pipeline(camera, profile, self.shelf.live, alarms, counters)
        self.loop = Loop(settings.trigger, self.pipeline, self.shelf, self.line, self.results, alarms)
        self._listening = own(self.line.listen(self.loop.submit))

        self.desk = Dispatcher(link.outbox, counters)
        reader = own(closing(Worker("answering queries", WAITING_BYTES)))
        changer = own(closing(Worker("changing models", WAITING_BYTES)))
        journal, updates = self.recorder.journal, Updates(settings, self.shelf, self.trial)
        self.desk.services = {
            "trigger": Service(RemoteTriggers(self.loop, self.desk, journal, alarms).serve),
            "context": Service(self.line.context.serve),
            "capture": Service(Captures(self.loop.submit, profile).serve, reader),
            "results": Service(partial(queries.results, journal), reader),
            "picture": Service(partial(queries.picture, journal, self.originals, self.shelf), reader),
            "review": Service(partial(reviews.serve, self.recorder), reader),
            "models": Service(updates.models, changer),
        }
        for verb, types in VERBS.items():
            if issubclass(types.request, SignedRequest):
                self.desk.services[verb] = Service(partial(updates.change, verb), changer)
