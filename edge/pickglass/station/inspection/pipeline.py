"""One camera's pipeline: takes its frames, corrects them, has a model judge them, and keeps that camera's alarms."""

import logging
import time
from collections.abc import Sequence

from pickglass.calibration.profile import Profile
from pickglass.codes import Reason
from pickglass.devices.cameras import Camera, DriverHung, EndOfFrames, Frame
from pickglass.devices.cameras.push import PushedPicture
from pickglass.errors import PickglassError
from pickglass.finding import Finding, worst
from pickglass.inspection.model import Model
from pickglass.inspection.sighting import ObjectFinding
from pickglass.io.pictures import Image
from pickglass.labels import Grades
from pickglass.mqtt.messages import Context, Counters
from pickglass.station.config.settings import StationFile
from pickglass.station.health.alarms import AlarmSource
from pickglass.station.health.drift import DriftMonitor, FrozenFrameDetector
from pickglass.station.inspection.trigger_wire import SILENT, TriggerWire
from pickglass.station.inspection.unrubbed import UnrubbedPieces
from pickglass.station.line.roll_span import cloth_span
from pickglass.station.line.roll_terms import terms_of

log = logging.getLogger(__name__)

ENDED = Reason("no_more_pictures", "the camera has no more pictures; set loop = true under [camera]")


class Pipeline:
    """For one thread. It knows nothing of triggers, outputs or the journal."""

    def __init__(
        self,
        camera: Camera,
        settings: StationFile,
        profile: Profile | None,
        model: Model,
        alarms: AlarmSource,
        counters: Counters,
        unrubbed: UnrubbedPieces,
        wire: TriggerWire,
    ) -> None:
        """Cameras that one wire triggers share their `wire`."""
        self._camera, self.profile, self._alarms, self._counters = camera, profile, alarms, counters
        self.name, self.mm_per_px, self.is_live = settings.camera.name, settings.mm_per_px(profile), camera.live
        self._unrubbed, self._wire = unrubbed, wire
        self._frozen_frames = FrozenFrameDetector()
        self._model = model  # the one whose pictures `drift` follows
        self._scaled: tuple[Model, Model] | None = None  # the station's model, and this camera's copy of it
        self._roll, self._offset_mm = settings.roll, settings.camera.offset_mm
        self._over_roll: Model | None = None  # a copy of `_model` that knows where the running roll lies
        self.drift = DriftMonitor(model)
        self.ended = False  # the camera has given its last picture
        self.driver_hung: DriverHung | None = None  # only a new process can open the camera again

    @property
    def is_faulty(self) -> bool:
        """Whether the camera's alarm is raised."""
        return "camera" in self._alarms

    def fault(self) -> Reason | None:
        """What is wrong with the camera just now."""
        fault = self._camera.fault
        return Reason("camera_fault", str(fault)) if fault else None

    def scaled(self, model: Model) -> Model:
        """The station's model at this camera's scale."""
        if self.mm_per_px in (None, model.mm_per_px):
            return model
        if self._scaled is None or self._scaled[0] is not model:
            self._scaled = model, model.at_scale(self.mm_per_px)
        return self._scaled[1]

    def refresh_alarms(self) -> None:
        """Brings the alarms of slow drift up to date. One thread calls it."""
        self._alarms.mirror(self.drift.alarms())

    def poll(self) -> None:
        """Keeps the camera's alarm up to date while no frame is taken."""
        self._note_fault(self._camera.fault)

    def discard_backlog(self, expected: int) -> int:
        """Sets a folder's waiting pictures aside if there are more than `expected`. Returns how many."""
        return self._camera.discard_backlog(expected)

    def hand_in(self, pictures: Sequence[PushedPicture]) -> None:
        """Makes the pictures that a trigger has brought the next to be taken."""
        self._camera.hand_in(pictures)

    def take(self, after: float | None, timeout: float) -> Frame | Reason | None:
        """A frame exposed after that moment, or why there is none. None: no frame is due yet."""
        is_overdue = self._wire.is_silent(self.name)  # asked first, since its frames may only be waiting
        try:
            frame = self._camera.take(after, timeout)
        except EndOfFrames:
            self.ended = True
            return ENDED
        except PickglassError as error:
            self._wire.excuse(self.name, time.monotonic())
            self._note_fault(error)
            return Reason("camera_fault", str(error))
        if frame is None and is_overdue:
            self._note_fault(SILENT)
            return Reason("camera_fault", str(SILENT))
        if frame is not None:
            self._wire.note_frame(self.name, frame.time)
            self._note_fault(None)
            self._counters.frames_skipped += frame.skipped
            self._counters.frames_lost += frame.lost
            self.ended = frame.last
        elif self.is_faulty and self._camera.live:  # it may be back, and waiting for a part that waits for `ready`
            self.poll()
        return frame

    def judge(
        self,
        model: Model,
        frames: list[Frame],
        objects: list[ObjectFinding] | None = None,
        context: Context | None = None,
    ) -> tuple[Finding, list[Image]]:
        """One finding for all the views, and the pictures as the model saw them. It never raises.

        If `objects` is given, it is filled with the finding of each object in view.
        """
        if model is not self._model:
            self._model, self._over_roll, self.drift = model, None, DriftMonitor(model)
        views: list[Image] = []
        try:
            frames = [own for frame in frames for own in frame.each_lamp]
            if isinstance(model.card.labels, Grades):
                finding = self._grade(model, frames, views, context or {})
            else:
                model = self._for_roll(model, context or {})
                findings = [self._judge_view(model, frame, views, objects) for frame in frames]
                finding = findings[0] if len(findings) == 1 else model.combine(findings)
        except Exception as error:
            if "inspection" not in self._alarms:
                log.exception("inspection failed")
            text = f"inspection failed: {error!r}; report it, with the station's log and the kept picture"
            self._alarms.set("inspection", text)
            return model.refuse(Reason("inspection_failed", text)), views
        self._alarms.set("inspection", None)
        return finding, views

    def _for_roll(self, model: Model, context: Context) -> Model:
        if self._roll is None:
            return model
        terms = terms_of(self._roll, context)
        span = cloth_span(self._roll, model, self._offset_mm + terms.shift_mm, terms.width_mm)
        if self._over_roll is None or self._over_roll.span != span:
            self._over_roll = model.over(span)
        return self._over_roll

    def _grade(self, model: Model, frames: list[Frame], views: list[Image], context: Context) -> Finding:
        """The frames go to the model together, since they may be of several lamps, and have one unrubbed piece."""
        if faults := [fault for frame in frames if (fault := self._add_view(frame, views))]:
            return worst([model.refuse(fault) for fault in faults])
        finding = self._unrubbed.graded(model, context, views)
        self.drift.observe(views[0], finding)
        return finding

    def _judge_view(
        self, model: Model, frame: Frame, views: list[Image], objects: list[ObjectFinding] | None
    ) -> Finding:
        if reason := self._add_view(frame, views):
            return model.refuse(reason)
        image = views[-1]
        if objects is None:
            finding = model.inspect(image)
        else:
            finding, objects[:] = model.inspect_objects(image)
        self.drift.observe(image, finding)
        return finding

    def _add_view(self, frame: Frame, views: list[Image]) -> Reason | None:
        """Appends the frame's corrected picture, if it has one. Returns why it cannot be judged."""
        damage = Reason("unreadable", frame.problem) if frame.problem else None
        if frame.pixels is None:
            return damage or Reason("camera_fault", "the camera gave no picture; check it")
        frozen = self._frozen_frames.frozen(frame.pixels) if self._camera.live else None
        self._alarms.set("frozen", frozen and frozen.text)
        try:
            views.append(self.profile.apply(frame.pixels) if self.profile else frame.pixels)
        except PickglassError as error:
            return Reason("bad_picture", str(error))
        return damage or frozen

    def _note_fault(self, fault: PickglassError | None) -> None:
        if isinstance(fault, DriverHung):
            self.driver_hung = fault
        if fault and not self.is_faulty:
            self._counters.camera_faults += 1
        self._alarms.set("camera", fault)
