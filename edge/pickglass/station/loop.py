"""The inspection loop: for each trigger it takes frames, judges them and hands on exactly one finding."""

import logging
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from msgspec import structs

from pickglass.calibration.profile import Profile
from pickglass.devices.cameras import TIMEOUT, Camera, Ended, Frame, Wedged
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.model import Model
from pickglass.pictures import Image
from pickglass.station.alarms import Alarms
from pickglass.station.drift import Drift, Repeats
from pickglass.station.line import Line
from pickglass.station.linesettings import TriggerSettings
from pickglass.station.results import Inspection, Results
from pickglass.station.shelf import Shelf
from pickglass.station.stalls import BEAT_S
from pickglass.station.timing import STALL
from pickglass.station.triggers import FREE, Trigger

log = logging.getLogger(__name__)

MOST_WAITING = 10_000  # triggers
_IDLE_S = 0.1
_FAULTY_TIMEOUT_S = 0.01  # for a trigger that has already waited out the camera's time-out in the queue
_STOPPING = "the station is stopping; trigger again once it is online"
_OVERRUN = f"{MOST_WAITING} triggers were waiting already; trigger more slowly"
_OVER_MQTT = ("request", "capture")
_ENDED = "the camera has no more pictures; set loop = true under [camera]"


class Loop:
    def __init__(
        self,
        settings: TriggerSettings,
        camera: Camera,
        profile: Profile | None,
        shelf: Shelf,
        line: Line,
        results: Results,
        alarms: Alarms,
    ) -> None:
        self._settings, self._camera, self._profile = settings, camera, profile
        self._shelf, self._line, self._results, self._alarms = shelf, line, results, alarms
        self._triggers: SimpleQueue[Trigger | None] = SimpleQueue()
        self._repeats = Repeats()
        self._watched = shelf.live
        self._progress: Callable[[], None] = lambda: None
        self._wedged: Wedged | None = None
        self.drift = Drift(shelf.live)
        self.stopping = False
        self.ended = False  # the camera has given its last picture

    @property
    def waiting(self) -> int:
        return self._triggers.qsize()

    @property
    def ready(self) -> bool:
        return not (self.stopping or self.ended or "camera" in self._alarms or self._results.trouble)

    def submit(self, trigger: Trigger) -> None:
        """From any thread. Never waits."""
        if self.waiting >= MOST_WAITING:
            trigger = structs.replace(trigger, problem=_OVERRUN)
        if delay := self._delay(trigger):
            trigger = structs.replace(trigger, delay=delay)
        self._triggers.put(self._line.accept(trigger))

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopping = True
        self._triggers.put(None)

    def run(self, progress: Callable[[], None]) -> None:
        """Until it is stopped or the pictures end. `progress` is called on each turn. Raises Wedged."""
        self._progress = progress
        with self._alarms.process_stalls.beating():
            while not (self.stopping or self.ended):
                self.turn()
        if self._wedged:
            raise self._wedged

    def turn(self, idle_s: float = _IDLE_S) -> None:
        self._beat()
        free = self._settings.kind == FREE and not (self.ended or self._results.trouble)
        if free and self._triggers.empty():
            self._serve(self._line.accept(Trigger(at=time.monotonic(), source=FREE)))
            return
        try:
            trigger = self._triggers.get(timeout=idle_s)
        except Empty:
            self._note_fault(self._camera.fault)
            return
        if trigger:
            self._serve(trigger)

    def drain(self) -> None:
        """Answers the triggers that still wait."""
        self.stopping = True
        for _ in range(self.waiting):
            if trigger := self._triggers.get():
                self._serve(trigger)

    def _beat(self) -> None:
        self._progress()
        self._line.beat(self.ready)
        self._results.tick()

    def _serve(self, trigger: Trigger) -> None:
        free = trigger.source == FREE
        if not free:  # a free run leaves this to the journal's thread, which looks at each commit
            self._results.check_storage()
        problem = trigger.problem or self._obstacle() or self._staleness(trigger)
        while problem and trigger.delay and self._delay(trigger) and time.monotonic() < trigger.at + BEAT_S:
            time.sleep(0.01)  # so that a trigger sent in reply to this result is not taken for a stale one too
        frames: list[Frame] = []
        if problem is None:
            was_faulty = "camera" in self._alarms
            problem = self._take(trigger, frames)
            # Running free, a fault is one `invalid` result, so that the last word is not an old pass.
            if free and not frames and (problem is None or self.ended or (was_faulty and not self._line.runs_unseen())):
                return
            if free and frames and not self._line.wants(trigger, frames[0]):
                return
        elif free:
            return
        if trigger.hand_over:
            self._line.hand_over(trigger, frames[0] if frames else Frame(None, trigger.at, "", problem=problem))
            return
        model = self._shelf.live  # read once: a swap falls between two results
        views: list[Image] = []
        judged = None if problem else self._judge(model, frames, views)
        trouble = self._results.trouble
        problem = problem or (str(trouble) if trouble and not free else None) or _wrong_article(trigger, model)
        finding = model.refuse(problem) if problem else judged
        assert finding is not None
        finding, fields = self._line.settle(trigger, frames[0] if frames else None, finding, model)
        self._results.add(Inspection(trigger, frames, views, model, judged, finding), fields)

    def _obstacle(self) -> str | None:
        if self.stopping or self.ended:
            return _ENDED if self.ended else _STOPPING
        trouble = self._results.trouble
        return str(trouble) if trouble else None

    def _delay(self, trigger: Trigger) -> float:
        """For how long a trigger that arrives now may have been held up by a stall."""
        in_broker = self._alarms.broker_stalls.delay() if trigger.source in _OVER_MQTT else 0.0
        return max(self._alarms.process_stalls.delay(), in_broker)

    def _staleness(self, trigger: Trigger, first_view: bool = True) -> str | None:
        """Why what is in view now may no longer be what the trigger was meant for."""
        if trigger.source == FREE:
            return None
        waited = time.monotonic() - trigger.at
        if trigger.delay + waited > trigger.timeout:
            return f"stale trigger: its sender gave up after {trigger.timeout:g} s; trigger again, or wait longer"
        window = self._settings.window_ms / 1000 if self._settings.window_ms else STALL
        stall = max(trigger.delay, self._alarms.process_stalls.longest_since(trigger.at))
        if stall > window:
            return (
                f"stale trigger: the station or its broker stood still for {stall:.1f} s, so something else may be "
                "in view; trigger again, and check the load and the network"
            )
        # With `window_ms`, the line holds the picture's own time against it.
        queued = first_view and self._results.shows_the_world and (trigger.hand_over or not self._settings.window_ms)
        if queued and trigger.delay + waited > max(window, STALL):
            if fault := self._camera.fault:  # which is why it waited
                return str(fault)
            return (
                f"stale trigger: it waited {trigger.delay + waited:.1f} s for its picture, so something else may be "
                "in view; trigger more slowly, or set `window_ms` under [trigger]"
            )
        return None

    def _take(self, trigger: Trigger, frames: list[Frame]) -> str | None:
        """Fills `frames` with the views, or none if nothing is due. Returns what went wrong."""
        after = None if trigger.source == FREE else trigger.at
        stale = "camera" in self._alarms and time.monotonic() > trigger.at + TIMEOUT
        for view in range(trigger.views or self._settings.views):
            if view:
                after = self._pause_until(frames[-1].time + self._settings.view_gap_ms / 1000)
            frame = self._frame(after, _FAULTY_TIMEOUT_S if stale else TIMEOUT)
            if not isinstance(frame, Frame):
                return frame
            if problem := self._staleness(trigger, first_view=not view):
                frames.clear()
                return problem
            frames.append(frame)
        return None

    def _frame(self, after: float | None, timeout: float) -> Frame | str | None:
        try:
            frame = self._camera.take(after, timeout)
        except Ended:
            self.ended = True
            return _ENDED
        except PickglassError as error:
            self._note_fault(error)
            return str(error)
        if frame is not None:
            self._note_fault(None)
            self._results.counters.frames_skipped += frame.skipped
            self.ended = frame.last
        return frame

    def _note_fault(self, fault: PickglassError | None) -> None:
        if isinstance(fault, Wedged):
            self._wedged, self.stopping = fault, True
        if fault and "camera" not in self._alarms:
            self._results.counters.camera_faults += 1
        self._alarms.set("camera", fault)

    def _pause_until(self, moment: float) -> float:
        while (rest := moment - time.monotonic()) > 0 and not self.stopping:
            time.sleep(min(rest, _IDLE_S))
            self._beat()
        return min(moment, time.monotonic())

    def _judge(self, model: Model, frames: list[Frame], views: list[Image]) -> Finding:
        """Fills `views` with what the model saw."""
        if model is not self._watched:
            self._watched, self.drift = model, Drift(model)
        try:
            findings = [self._judge_view(model, frame, views) for frame in frames]
            finding = findings[0] if len(findings) == 1 else model.combine(findings)
        except Exception as error:
            if "inspection" not in self._alarms:
                log.exception("inspection failed")
            reason = f"inspection failed: {error!r}; report it, with the station's log and the kept picture"
            self._alarms.set("inspection", reason)
            return model.refuse(reason)
        self._alarms.set("inspection", None)
        return finding

    def _judge_view(self, model: Model, frame: Frame, views: list[Image]) -> Finding:
        if frame.pixels is None:
            return model.refuse(frame.problem or "the camera gave no picture; check it")
        frozen = self._repeats.frozen(frame.pixels) if self._camera.live else None
        self._alarms.set("frozen", frozen)
        try:
            image = self._profile.apply(frame.pixels) if self._profile else frame.pixels
        except PickglassError as error:
            return model.refuse(str(error))
        views.append(image)
        if reason := frame.problem or frozen:
            return model.refuse(reason)
        finding = model.inspect(image)
        self.drift.observe(image, finding)
        return finding


def _wrong_article(trigger: Trigger, model: Model) -> str | None:
    named, taught = trigger.context.get("article"), model.card.article
    if named in (None, "") or taught is None or str(named).strip().casefold() == taught.strip().casefold():
        return None
    return f"wrong article: the model was taught for {taught!r}, not {named!r}; change it with `pickglass use`"
