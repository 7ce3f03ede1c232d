"""Puts a station together from its file, runs it, and takes it apart in order."""

import logging
import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from pickglass.calibration.profile import Profile, load_profile
from pickglass.devices.cameras import open_cameras
from pickglass.devices.pins import load_library_early
from pickglass.errors import PickglassError
from pickglass.finding import SEVERITY
from pickglass.mqtt import topics
from pickglass.mqtt.messages import VERBS, ChangeResponse, Counters, SignedRequest
from pickglass.station.config.settings import StationFile, read_cameras
from pickglass.station.config.several_cameras import check_offsets
from pickglass.station.health.alarms import Alarms, AlarmSource
from pickglass.station.health.notify import Notifier
from pickglass.station.health.stalls import StallWatch
from pickglass.station.health.status import StatusReporter
from pickglass.station.inspection.camera_loops import CameraLoops
from pickglass.station.inspection.capture import CaptureHandler
from pickglass.station.inspection.folder_restart import resume_folder
from pickglass.station.inspection.loop import InspectionLoop
from pickglass.station.inspection.pipeline import Pipeline
from pickglass.station.inspection.results import ResultBuilder
from pickglass.station.inspection.snapshots import Snapshots
from pickglass.station.inspection.staleness import StalenessRules, tolerated_delay
from pickglass.station.inspection.trigger_wire import TriggerWire
from pickglass.station.inspection.triggers import FREE
from pickglass.station.inspection.unrubbed import UnrubbedPieces
from pickglass.station.line.context_check import ContextCheck
from pickglass.station.line.controller import LineController
from pickglass.station.link import queries
from pickglass.station.link.dispatcher import WAITING_BYTES, Dispatcher, Handler
from pickglass.station.link.remote_triggers import TriggerHandler
from pickglass.station.link.session import BrokerLink
from pickglass.station.memory import PICTURE_QUEUE_BYTES
from pickglass.station.models.shadow import ShadowRun
from pickglass.station.models.store import ModelStore
from pickglass.station.models.untaught import is_untaught
from pickglass.station.models.updates import UpdateHandler
from pickglass.station.storage import decisions, reviews
from pickglass.station.storage.disk import Disk
from pickglass.station.storage.originals import OriginalsStore
from pickglass.station.storage.recorder import ResultRecorder
from pickglass.station.worker import BACKGROUND, Worker

log = logging.getLogger(__name__)


class Station:
    """`Station(path).run()`, on any thread. Raises PickglassError for what only the user can mend."""

    def __init__(self, path: Path, adjust: Callable[[StationFile], StationFile] = lambda settings: settings) -> None:
        """`adjust` changes what the file says."""
        self._each_camera = [adjust(settings) for settings in read_cameras(path)]
        check_offsets(self._each_camera)
        self.settings = self._each_camera[0]
        load_library_early()
        self.instance = secrets.token_hex(10)
        self.counters = Counters(verdicts=dict.fromkeys(SEVERITY, 0))
        self.alarms = Alarms()
        self.notifier = Notifier()
        # A trigger that arrives just after this process or the broker stood still is older than it looks.
        tolerance = tolerated_delay(self.settings)
        self._process_stalls = StallWatch(tolerance)
        self._broker_stalls = StallWatch(tolerance) if self.settings.trigger.kind == "request" else StallWatch()
        self._final_availability = topics.OFFLINE
        with ExitStack() as stack:
            self._assemble(path.parent, stack)
            self._components = stack.pop_all()

    def run(self) -> None:
        """Until `stop`, or until a camera that ends has had every result delivered."""
        with self._components:
            reporter = StatusReporter(self)
            self.link.start(self.dispatcher.receive, reporter.statuses, reporter.refresh_alarms)
            self.notifier.send("READY=1")
            model = self.model_store.live
            running = "without a model" if is_untaught(model) else f"the {model.task} model {model.sha256[:12]}"
            log.info("%s is running %s", self.settings.station, running)
            try:
                with self._process_stalls.beating():
                    self.loop.run(self.notifier.progress)
                self.recorder.flush()
                while not self.loop.stopping and self.recorder.sent < self.recorder.next_seq - 1:
                    self.loop.turn(idle_s=0.01)
                self._final_availability = topics.STOPPED
            finally:
                self.notifier.send("STOPPING=1")
                self._listening.close()
                self.dispatcher.close()
                self.loop.drain()
                self.recorder.flush()

    def stop(self) -> None:
        """From any thread, or a signal handler."""
        self.loop.stop()

    def _model_changed(self) -> None:
        self.alarms.set("model_file", self.model_store.warning)
        self.link.refresh_status()

    def _change_model(self, updates: UpdateHandler, verb: str, request: SignedRequest) -> list[ChangeResponse]:
        with self.model_store.lock:
            return list(updates.change(verb, request))

    def _assemble(self, base: Path, stack: ExitStack) -> None:
        """Components are closed in the reverse of this order."""
        settings, alarms, counters, enter = self.settings, self.alarms, self.counters, stack.enter_context
        state_dir, quotas = settings.state_dir, settings.journal
        profiles = [load_profile(own.calibration) if own.calibration else None for own in self._each_camera]
        scales = [own.mm_per_px(profile) for own, profile in zip(self._each_camera, profiles, strict=True)]
        if len({scale is None for scale in scales}) > 1:
            raise PickglassError("only some of the cameras have a scale", "run `pickglass calibrate target` for each")

        disk = enter(closing(Disk(state_dir, int(quotas.reserve_mb * 1e6))))
        # One thread keeps pictures and draws snapshots, so that their buffers are never in memory together.
        picture_worker = enter(closing(Worker("keeping and drawing pictures", PICTURE_QUEUE_BYTES, BACKGROUND)))
        self.originals = OriginalsStore(state_dir, int(quotas.pictures_mb * 1e6), disk, counters, picture_worker)
        self.recorder = enter(closing(ResultRecorder(state_dir, quotas, disk, self.originals, alarms)))
        self.model_store = ModelStore(settings, self.recorder, disk, scales)
        alarms.set("model_file", self.model_store.warning)

        self.link = link = BrokerLink(
            settings.station, self.instance, settings.mqtt, self.recorder, alarms, self._broker_stalls
        )
        stack.callback(lambda: link.close(self._final_availability))
        self.recorder.on_commit = link.outbox.wake
        alarms.on_change, self.model_store.on_change = link.refresh_status, self._model_changed

        self.shadow_run = enter(closing(ShadowRun(self.model_store, self.originals, settings.roll)))
        judges_every_frame = settings.trigger.kind == FREE and not settings.belt
        snapshots = enter(closing(Snapshots(settings.snapshot, link.outbox, picture_worker, judges_every_frame)))
        self.results = ResultBuilder(
            settings, self.instance, counters, self.recorder, self.originals, self.shadow_run, snapshots
        )
        self._assemble_inspection(base, stack, profiles)
        self.context_check = ContextCheck(self.line.context, settings.roll, self.model_store)
        self.line.stops.on_change = link.refresh_status
        self._listening = enter(self.line.listen(self.loop.submit))

        self.dispatcher = Dispatcher(link.outbox, counters)
        query_worker = enter(closing(Worker("answering queries", WAITING_BYTES)))
        model_worker = enter(closing(Worker("changing models", WAITING_BYTES)))
        stop_worker = enter(closing(Worker("releasing stops", WAITING_BYTES)))
        journal, updates = self.recorder.journal, UpdateHandler(settings, self.model_store, self.shadow_run)
        self.dispatcher.handlers = {
            "trigger": Handler(TriggerHandler(settings, self.loop, self.dispatcher, journal, alarms).serve),
            "context": Handler(self.context_check.serve),
            "capture": Handler(CaptureHandler(self.loop, self.pipelines, settings.roll).serve, query_worker),
            "results": Handler(partial(queries.results, journal), query_worker),
            "picture": Handler(partial(queries.picture, journal, self.originals, self.model_store), query_worker),
            "acknowledge": Handler(self.line.stops.serve, stop_worker),
            "amend": Handler(partial(decisions.amend, self.recorder), query_worker),
            "decisions": Handler(partial(decisions.serve, journal), query_worker),
            "review": Handler(partial(reviews.serve, self.recorder), query_worker),
            "model": Handler(partial(queries.model_file, self.model_store), query_worker),
            "models": Handler(updates.models, model_worker),
        }
        for verb, types in VERBS.items():
            if issubclass(types.request, SignedRequest):
                self.dispatcher.handlers[verb] = Handler(partial(self._change_model, updates, verb), model_worker)

    def _assemble_inspection(self, base: Path, stack: ExitStack, profiles: list[Profile | None]) -> None:
        settings, enter = self.settings, stack.enter_context
        cameras = open_cameras(stack, [own.camera for own in self._each_camera], base, settings.light)
        if settings.trigger.kind != FREE:
            resume_folder(cameras[0], self.recorder.journal)
        live = all(camera.live for camera in cameras)
        self.line = enter(closing(LineController(self._each_camera, live, self.recorder)))
        unrubbed, model = enter(closing(UnrubbedPieces(settings.state_dir))), self.model_store.live
        shared_wire = TriggerWire() if live and settings.roll and settings.roll.mm_per_frame else None
        self.pipelines: list[Pipeline] = []
        for camera, own, profile in zip(cameras, self._each_camera, profiles, strict=True):
            alarms, wire = AlarmSource(self.alarms, own.camera.name), shared_wire or TriggerWire()
            self.pipelines.append(Pipeline(camera, own, profile, model, alarms, self.counters, unrubbed, wire))
        staleness = StalenessRules(settings, self._process_stalls, self._broker_stalls)
        loops = [
            InspectionLoop(number, settings.trigger, pipeline, self.model_store, self.line, self.results, staleness)
            for number, pipeline in enumerate(self.pipelines)
        ]
        self.loop = CameraLoops(loops, self.line, self.results)
