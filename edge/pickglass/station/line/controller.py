"""Joins the inspection loop to the production line: trigger sources, outputs, context and the roll."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from msgspec import structs

from pickglass.codes import AlarmCode, Reason
from pickglass.devices.cameras import Frame
from pickglass.devices.sensor import Sensor
from pickglass.devices.signals import OutputSettings
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image
from pickglass.mqtt.messages import BELT, MAX_CONTEXT_KEYS, Cloth, Context
from pickglass.station.config.line_settings import ModbusSettings
from pickglass.station.config.settings import StationFile
from pickglass.station.inspection.triggers import FREE, Trigger, TriggerTracking
from pickglass.station.line.belt import BeltFollower, Passage
from pickglass.station.line.context import StandingContext, key_of
from pickglass.station.line.names import FirstResult, NameRegister
from pickglass.station.line.outputs import Outputs
from pickglass.station.line.web import Web
from pickglass.station.stops.control import StopControl
from pickglass.station.storage.recorder import ResultRecorder

if TYPE_CHECKING:
    from pickglass.devices.modbus import ModbusServer

log = logging.getLogger(__name__)

MISS_ALARM_S = 60.0
_TOO_MANY_KEYS = Reason(
    "bad_context", f"the context has more than {MAX_CONTEXT_KEYS} keys, with those set once; send fewer"
)
_NEXT_PART_CAME = Reason(
    "late_picture", "the next part had come before the picture was taken; space the parts out, or use a faster camera"
)


class LineController:
    """Sees each trigger before its inspection (`accept`), and each finding after it (`settle`)."""

    def __init__(self, each_camera: Sequence[StationFile], live: bool, recorder: ResultRecorder) -> None:
        """`live`: the cameras are real, so a late frame may show another part."""
        self._settings = settings = each_camera[0]
        self._live, self._recorder = live, recorder
        self.lock = threading.RLock()  # a camera's loop holds it while it uses the roll, settles and records
        self.context = StandingContext(settings.state_dir, settings.context)
        self._camera_names = [one.camera.name for one in each_camera]
        self._passed: set[int] = set()  # the cameras whose last frame has passed, and has had no pass pulse yet
        self._outputs: Outputs | None = None
        self._modbus: ModbusServer | None = None
        self._web: Web | None = None
        self.belt = BeltFollower(settings.belt.direction, settings.state_dir, live) if settings.belt else None
        self._submit: Callable[[Trigger], None] | None = None
        self._lock = threading.Lock()
        self._triggers = 0
        self._last_part: TriggerTracking | None = None
        self._missed, self._missed_at = 0, -math.inf
        with ExitStack() as stack:
            self._register = stack.enter_context(closing(NameRegister(settings.state_dir)))
            if settings.roll:
                last, cameras = recorder.journal.result(recorder.journal.last), [one.camera for one in each_camera]
                self._web = stack.enter_context(closing(Web(settings.roll, cameras, live, last, self._register)))
            if settings.outputs or settings.modbus:
                self._outputs = Outputs(settings.outputs or OutputSettings())
                stack.callback(self._outputs.close)
            stops = StopControl(settings.stop, settings.seam, self._camera_names, recorder, self._outputs)
            self.stops = stack.enter_context(closing(stops))
            if settings.modbus and self._outputs:
                self._open_modbus(stack, settings.modbus, self._outputs)
            self.close = stack.pop_all().close

    def listen(self, submit: Callable[[Trigger], None]) -> ExitStack:
        """The sensor or the coil triggers, until what this returns is closed."""
        trigger = self._settings.trigger
        with ExitStack() as sources:
            self._submit = submit
            sources.callback(setattr, self, "_submit", None)
            if trigger.pin is not None:
                sensor = Sensor(trigger.pin, trigger.active_high, trigger.debounce_ms / 1000, self._on_trigger)
                sources.enter_context(closing(sensor))
            return sources.pop_all()

    def free_trigger(self, camera: int, at: float, exposed: float = math.inf) -> Trigger:
        """The trigger of a free-running frame, with the context that stood when that was exposed."""
        return Trigger(at=at, source=FREE, camera=camera, context=self.context.at(exposed))

    def accept(self, trigger: Trigger) -> Trigger:
        """Adds the standing context to a new trigger, numbers it, and starts its output timing.

        It runs on the source's thread, so a part is rejected on time even if the inspection hangs.
        """
        if standing := self.context.keys:
            context = standing | trigger.context
            fits = len(context) <= MAX_CONTEXT_KEYS
            trigger = (
                structs.replace(trigger, context=context) if fits else structs.replace(trigger, problem=_TOO_MANY_KEYS)
            )
        if trigger.on_capture:
            return trigger
        if self.belt and trigger.source != BELT:  # its pulse would hit whichever part went by
            return structs.replace(trigger, is_signalled=False)
        with self._lock:
            self._triggers += 1
            outputs = self._outputs if trigger.is_signalled else None
            part = outputs.track(self._triggers, trigger.at, trigger.source == BELT) if outputs else None
            tracking = TriggerTracking(self._triggers, part)
            if trigger.source not in ("request", BELT):  # a sensor or a PLC announces a part
                if self._last_part:
                    self._last_part.followed_at = trigger.at
                self._last_part = tracking
        return structs.replace(trigger, tracking=tracking)

    def should_judge(self, trigger: Trigger, frame: Frame, model: Model) -> bool:
        """Whether a free-running frame is to be judged."""
        web = self._web
        return not web or web.should_judge(trigger.camera, frame, trigger.context, web.scale(model.mm_per_px))

    def is_idle(self, camera: int) -> bool:
        """Whether a camera looks past the edge of the running roll."""
        return bool(self._web and camera in self._web.idle(self.context.keys))

    def along_mm(self, trigger: Trigger, frame: Frame) -> float | None:
        """The web position of a frame for teaching. It is not judged, but the cloth has moved on by it."""
        return self._web.trackers[trigger.camera].along_mm(frame) if self._web and frame.pixels is not None else None

    def has_unseen_cloth(self, camera: int) -> bool:
        """Whether cloth goes by a camera that has failed, which only a result can put on record."""
        return bool(self._web and not self.is_idle(camera) and self._web.trackers[camera].has_moved_on())

    def is_cloth_moving(self, camera: int) -> bool:
        """Whether a roll is running, so that a stop now would leave the rest of it unseen."""
        return bool(self._web and self._web.trackers[camera].is_moving())

    def settle(
        self, trigger: Trigger, frame: Frame | None, view: Image | None, finding: Finding, model: Model
    ) -> tuple[Finding, dict[str, Any]]:
        """Signals a finding, or `invalid` if it is late or of the wrong part. Returns it, and fields for the result.

        `view` is the frame's picture as the model saw it.
        """
        tracking, web = trigger.tracking, self._web
        fields: dict[str, Any] = {"trigger_number": tracking.number} if tracking else {}
        scale = web.scale(model.mm_per_px) if web else None
        if finding.verdict != "invalid":
            problem = self._wrong_part(trigger, frame) or (web.problem(trigger.context, scale) if web else None)
            finding = model.refuse(problem) if problem else finding
        if self._outputs and not trigger.is_signalled:
            fields["missed"] = trigger.source == BELT
        elif self._outputs and self._is_to_be_signalled(trigger, finding):
            part = (
                tracking.part
                if tracking and tracking.part
                else self._outputs.track(None, frame.time if frame else trigger.at)
            )
            if (late := self._outputs.settle(part, finding)) and finding.verdict != "invalid":
                finding = model.refuse(
                    Reason(
                        "late_verdict",
                        f"the verdict came too late: by {1000 * late:.0f} ms; lengthen the way to the ejector and "
                        "`delay_ms` or `timeout_ms` under [outputs], or use smaller pictures",
                    )
                )
            fields["missed"] = part.missed
        if web and self._is_on_the_roll(trigger):
            cloth = web.place(trigger.camera, frame, view, finding, trigger.context, scale)
            fields |= self._apply_stop_rules(trigger, finding, cloth, web.idle(trigger.context))
        if (lot := key_of(trigger.context, "lot")) and lot not in self._register.names.lots:
            self._register.begin_lot(lot, FirstResult(self._recorder.journal.id, self._recorder.next_seq))
        return finding, fields

    def reject(self, at: float, finding: Finding) -> None:
        """Signals a finding that is no pass, and leaves no result, for what left the camera at that moment."""
        if self._outputs:
            self._outputs.settle(self._outputs.track(None, at), finding)

    def in_signalling_order(self, passages: Sequence[Passage]) -> Sequence[Passage]:
        """Without a delay, the parts of one frame share a pulse, which must not begin as a pass and end as a reject."""
        if not self._outputs or (self._settings.outputs and self._settings.outputs.delay_ms):
            return passages
        return sorted(passages, key=lambda one: one.finding is not None and one.finding.verdict == "pass")

    def beat(self, ready: bool) -> None:
        """Called on each turn of the inspection loop, also when idle."""
        if self._outputs:
            self._outputs.beat(ready)

    def counters(self) -> dict[str, int]:
        """The counts of triggers and of missed signals, for the status."""
        return {"triggers": self._triggers, "missed": self._outputs.signals().missed if self._outputs else 0}

    def alarms(self) -> dict[AlarmCode, str]:
        """The present alarms of the belt and the outputs."""
        return (self.belt.alarms() if self.belt else {}) | self._output_alarms()

    def _output_alarms(self) -> dict[AlarmCode, str]:
        if not self._outputs:
            return {}
        if (missed := self._outputs.signals().missed) != self._missed:
            self._missed, self._missed_at = missed, time.monotonic()
        fault = self._outputs.fault or (self._modbus and self._modbus.fault)
        alarms: dict[AlarmCode, str] = {"outputs": str(fault)} if fault else {}
        if time.monotonic() < self._missed_at + MISS_ALARM_S:
            alarms["late"] = "verdicts come too late for the outputs; slow the line, or see `delay_ms` under [outputs]"
        return alarms

    def _open_modbus(self, stack: ExitStack, modbus: ModbusSettings, outputs: Outputs) -> None:
        from pickglass.devices.modbus import ModbusServer

        on_trigger = self._on_trigger if self._settings.trigger.kind == "modbus" else None
        on_coils = self.stops.acknowledge_by_plc, self.context.update
        server = ModbusServer(
            modbus.host, modbus.port, outputs.signals, on_trigger, self._settings.state_dir, *on_coils
        )
        self._modbus = stack.enter_context(closing(server))
        stack.callback(outputs.close)  # before the server too, so that a PLC can still read the last parts' signals

    def _on_trigger(self, at: float, context: Context | None = None) -> bool:
        if submit := self._submit:
            submit(Trigger(at=at, source=self._settings.trigger.kind, context=context or {}))
        return submit is not None

    def _apply_stop_rules(self, trigger: Trigger, finding: Finding, cloth: Cloth, idle: set[int]) -> dict[str, Any]:
        names = self._camera_names
        outcome = self.stops.see(names[trigger.camera], finding, cloth, trigger.context, [names[n] for n in idle])
        if outcome.ends_roll:
            try:
                self.context.start_next_roll(trigger.context)
            except PickglassError as error:  # the state folder has alarms of its own
                log.warning("the seam did not start the next roll: %s", error)
        return {"cloth": structs.replace(cloth, seams=outcome.seams), "stops": outcome.stops}

    def _is_to_be_signalled(self, trigger: Trigger, finding: Finding) -> bool:
        """The pass output speaks for the whole width, so each pulse takes a new pass from every camera."""
        if finding.verdict != "pass":
            self._passed.discard(trigger.camera)
            return True
        self._passed.add(trigger.camera)
        idle = self._web.idle(trigger.context) if self._web else set()
        if len(self._passed | idle) < len(self._camera_names):
            return False
        self._passed.clear()
        return True

    def _wrong_part(self, trigger: Trigger, frame: Frame | None) -> Reason | None:
        """Why a frame from after the trigger may yet not show its part. A folder's next picture always does."""
        window = self._settings.trigger.window_ms
        if not (self._live and trigger.tracking and frame) or trigger.source == BELT:
            return None
        if frame.latest >= trigger.tracking.followed_at:
            return _NEXT_PART_CAME
        if window and (lag := 1000 * (frame.latest - trigger.at + trigger.delay)) > window:
            return Reason(
                "late_picture",
                f"the picture was taken too late: up to {lag:.0f} ms after its trigger; "
                "see `window_ms` under [trigger]",
            )
        return None

    def _is_on_the_roll(self, trigger: Trigger) -> bool:
        """A single trigger that names another roll does not end the one that runs."""
        if trigger.source == FREE or self._settings.trigger.kind != FREE:
            return True
        return key_of(trigger.context, "roll") == key_of(self.context.keys, "roll")
