"""The inspection loop: for each trigger it has the pipeline take and judge frames, and hands on exactly one finding."""

import math
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue

from msgspec import structs

from pickglass.codes import Reason
from pickglass.devices.cameras import TIMEOUT, Frame
from pickglass.inspection.sighting import ObjectFinding
from pickglass.io.pictures import Image
from pickglass.mqtt.messages import BELT
from pickglass.station.config.line_settings import TriggerSettings
from pickglass.station.inspection.pipeline import ENDED, Pipeline
from pickglass.station.inspection.results import InspectionOutcome, ResultBuilder
from pickglass.station.inspection.staleness import StalenessRules
from pickglass.station.inspection.triggers import FREE, Captured, Trigger
from pickglass.station.line.belt import BeltFollower, Passage
from pickglass.station.line.controller import LineController
from pickglass.station.models.articles import ArticleSelector, wrong_article
from pickglass.station.models.store import ModelStore
from pickglass.station.models.untaught import is_untaught, untaught_model

MOST_WAITING = 10_000  # triggers
_IDLE_S = 0.1
_UNTAUGHT_INTERVAL_S = 1.0  # between the results of a live camera that runs free with no model
_FAULTY_TIMEOUT_S = 0.01  # for a trigger that has already waited out the camera's time-out in the queue
_STOPPING = Reason("stopping", "the station is stopping; trigger again once it is online")
_OVERRUN = Reason("too_many_triggers", f"{MOST_WAITING} triggers were waiting already; trigger more slowly")
_OUT_OF_STEP = Reason(
    "stale_trigger",
    "stale picture: the pictures that were waiting may belong to an earlier trigger, and were set aside; "
    "save this one again, then trigger",
)


class InspectionLoop:
    """Serves one camera's triggers one by one, on the thread that calls `run`."""

    def __init__(
        self,
        camera: int,
        settings: TriggerSettings,
        pipeline: Pipeline,
        model_store: ModelStore,
        line: LineController,
        results: ResultBuilder,
        staleness: StalenessRules,
    ) -> None:
        """`camera` is the number of the pipeline's camera, from 0."""
        self._camera, self._settings, self._pipeline = camera, settings, pipeline
        self.camera_name = pipeline.name
        self.on_turn: Callable[[], None] = lambda: None
        self._model_store, self._line, self._results, self._staleness = model_store, line, results, staleness
        self._articles, self._stand_in = ArticleSelector(model_store), untaught_model()
        self._triggers: SimpleQueue[Trigger | None] = SimpleQueue()
        self._next_untaught_result = 0.0
        self._stopped = False
        self._unserved: Trigger | None = None  # the last trigger, if it did not get its pictures

    @property
    def stopping(self) -> bool:
        """Whether it was told to stop, or the camera's driver has hung."""
        return self._stopped or self._pipeline.driver_hung is not None

    @property
    def ended(self) -> bool:
        """Whether the camera has given its last picture."""
        return self._pipeline.ended

    @property
    def waiting(self) -> int:
        """The number of queued triggers."""
        return self._triggers.qsize()

    @property
    def ready(self) -> bool:
        """Whether a trigger could pass now. The `ready` output shows it."""
        return not (self.stopping or self._pipeline.ended or self._pipeline.is_faulty or self._results.storage_fault)

    def submit(self, trigger: Trigger) -> None:
        """Queues a trigger. From any thread; never waits."""
        if self.waiting >= MOST_WAITING:
            trigger = structs.replace(trigger, problem=_OVERRUN)
        self._triggers.put(self._line.accept(self._staleness.with_delay(trigger)))

    def stop(self) -> None:
        """Makes `run` return. Safe in a signal handler."""
        self._stopped = True
        self._triggers.put(None)

    def run(self) -> None:
        """Until it is stopped or the pictures end. Raises DriverHung."""
        while not (self.stopping or self._pipeline.ended):
            self.turn()
        if self._pipeline.driver_hung:
            raise self._pipeline.driver_hung
        if self._line.belt and self._pipeline.ended:
            self._record(self._line.belt.finish(will_resume=False))

    def turn(self, idle_s: float = _IDLE_S) -> None:
        """Serves one trigger or free-running frame, or waits up to `idle_s` for a trigger."""
        self.on_turn()
        free = self._settings.kind == FREE and not (self._pipeline.ended or self._results.storage_fault)
        if free and self._triggers.empty():
            self._serve(self._line.free_trigger(self._camera, time.monotonic()))
            return
        try:
            trigger = self._triggers.get(timeout=idle_s)
        except Empty:
            self._pipeline.poll()
            self._articles.follow(self._line.context.keys)
            return
        if trigger:
            self._serve(trigger)

    def drain(self) -> None:
        """Answers the triggers that still wait. If a roll is running, a last result says that it was left.

        The parts that are in view on a belt get their results.
        """
        self._stopped = True
        for _ in range(self.waiting):
            if trigger := self._triggers.get():
                self._serve(trigger)
        if self._line.belt:
            self._record(self._line.belt.finish(will_resume=True))
        if self._line.is_cloth_moving(self._camera) and not self._pipeline.ended:
            trigger, model = self._line.free_trigger(self._camera, time.monotonic()), self._model_store.live
            self._conclude(InspectionOutcome(trigger, [], [], model, None, model.refuse(_STOPPING)))

    def _serve(self, trigger: Trigger) -> None:
        free = trigger.source == FREE
        self._results.check_storage()
        problem = trigger.problem or self._station_problem() or self._staleness.check(trigger, self._pipeline.fault)
        if problem:
            self._staleness.await_recovery(trigger)
            self._unserved = self._unserved if free else trigger
        frames: list[Frame] = []
        if problem is None:
            was_faulty = self._pipeline.is_faulty
            problem = self._take(trigger, frames) if free else self._take_in_step(trigger, frames)
            if free:
                trigger = self._line.free_trigger(self._camera, trigger.at, frames[0].latest if frames else math.inf)
                if not self._merits_result(trigger, frames, problem, was_faulty):
                    self._articles.follow(self._line.context.keys)
                    return
        elif free:
            return
        if self._line.belt and free and not problem and not is_untaught(self._model_store.live):
            self._follow(self._line.belt, trigger, frames[0])
            return
        if self._line.belt:
            self._line.belt.skip(frames)
        if trigger.on_capture:
            frame = frames[0] if frames else Frame(None, trigger.at, "", problem=problem and problem.text)
            with self._line.lock:
                along_mm = self._line.along_mm(trigger, frame)
            trigger.on_capture(Captured(frame, self._camera, along_mm))
        else:
            self._conclude(self._judged(trigger, frames, problem))

    def _judged(self, trigger: Trigger, frames: list[Frame], problem: Reason | None) -> InspectionOutcome:
        model, unheld = self._articles.model_for(trigger.context)  # asked once: a swap falls between two results
        model, judged, views = self._pipeline.scaled(model), None, list[Image]()
        if unheld and not problem:  # the pictures are kept, but another article's model must not see them
            views = self._pipeline.judge(self._stand_in, frames)[1]
        elif not problem:
            judged, views = self._pipeline.judge(model, frames, context=trigger.context)
        # A free run keeps the verdict of a frame that it has taken, and pauses before the next.
        problem = problem or (None if trigger.source == FREE else self._storage_fault()) or unheld
        finding = model.refuse(problem) if problem else judged
        assert finding is not None
        return InspectionOutcome(trigger, frames, views, model, judged, finding)

    def _conclude(self, outcome: InspectionOutcome) -> None:
        """Signals the finding, places it on the roll and records it, in one step among the cameras."""
        trigger, frames, views, model, judged, finding = outcome
        frame, view = frames[0] if frames else None, views[0] if views else None
        with self._line.lock:
            finding, fields = self._line.settle(trigger, frame, view, finding, model)
            if judged and trigger.source == BELT:  # a refused part keeps its place in the picture
                finding = structs.replace(finding, regions=finding.regions or judged.regions[:1])
            fields |= {"camera": self._pipeline.name, "mm_per_px": self._pipeline.mm_per_px}
            self._results.add(outcome._replace(finding=finding), fields)

    def _follow(self, belt: BeltFollower, trigger: Trigger, frame: Frame) -> None:
        """A frame of a belt leaves a result for each part that has left the view, and one when it goes blind."""
        model, objects = self._articles.model_for(trigger.context)[0], list[ObjectFinding]()
        judged, views = self._pipeline.judge(model, [frame], objects)
        passages, problem, is_new = belt.see(frame, views[0] if views else None, model, judged, objects)
        if problem and is_new:
            self._conclude(InspectionOutcome(trigger, [frame], views, model, None, model.refuse(problem)))
        elif problem:
            self._line.reject(frame.time, model.refuse(problem))
        self._record(passages)
        self._results.health = judged.health

    def _record(self, passages: Sequence[Passage]) -> None:
        for judged, shot, at in self._line.in_signalling_order(passages):
            if judged is None or shot is None:
                if at is not None:
                    self._line.reject(at, self._model_store.live.refuse(_STOPPING))
                continue
            trigger = self._line.accept(Trigger(at=at or time.monotonic(), source=BELT, is_signalled=at is not None))
            problem = trigger.problem or wrong_article(trigger.context, shot.model)
            # It is dated by its leaving, since its best view may be from before a long stop.
            frame, views = shot.frame._replace(time=trigger.at), [] if shot.image is None else [shot.image]
            finding = shot.model.refuse(problem) if problem else judged
            self._conclude(InspectionOutcome(trigger, [frame], views, shot.model, judged, finding))

    def _merits_result(self, trigger: Trigger, frames: list[Frame], problem: Reason | None, was_faulty: bool) -> bool:
        """Whether a turn of a free run leaves a result.

        A camera's fault leaves one `invalid`, so that the latest result is not an old pass, and more as cloth goes by.
        """
        model = self._pipeline.scaled(self._model_store.live)
        with self._line.lock:
            if not frames:
                has_failed = problem is not None and not self._pipeline.ended
                return has_failed and (not was_faulty or self._line.has_unseen_cloth(self._camera))
            if not self._line.should_judge(trigger, frames[0], model):
                return False
        if is_untaught(model) and self._pipeline.is_live:
            if trigger.at < self._next_untaught_result:
                return False
            self._next_untaught_result = trigger.at + _UNTAUGHT_INTERVAL_S
        return True

    def _station_problem(self) -> Reason | None:
        if self.stopping or self._pipeline.ended:
            return ENDED if self._pipeline.ended else _STOPPING
        return self._storage_fault()

    def _storage_fault(self) -> Reason | None:
        fault = self._results.storage_fault
        return Reason("storage_fault", str(fault)) if fault else None

    def _take_in_step(self, trigger: Trigger, frames: list[Frame]) -> Reason | None:
        """As `_take`, but a picture that was saved for an unserved trigger goes only to a repeat of that trigger."""
        discarded = 0
        if self._unserved:
            is_repeat = trigger.context == self._unserved.context
            discarded = self._pipeline.discard_backlog((trigger.views or self._settings.views) if is_repeat else 0)
        problem = self._take(trigger, frames)
        self._unserved = trigger if problem and not discarded else None
        return _OUT_OF_STEP if problem and discarded else problem

    def _take(self, trigger: Trigger, frames: list[Frame]) -> Reason | None:
        """Fills `frames` with the views, or none if nothing is due. Returns what went wrong."""
        self._pipeline.hand_in(trigger.pictures)
        after = None if trigger.source == FREE else trigger.at
        timed_out = self._pipeline.is_faulty and time.monotonic() > trigger.at + TIMEOUT
        for view in range(trigger.views or self._settings.views):
            if view:
                after = self._pause_until(frames[-1].time + self._settings.view_gap_ms / 1000)
            frame = self._pipeline.take(after, _FAULTY_TIMEOUT_S if timed_out else TIMEOUT)
            if not isinstance(frame, Frame):
                return frame
            if problem := self._staleness.check(trigger, self._pipeline.fault, first_view=not view):
                frames.clear()
                return problem
            frames.append(frame)
        return None

    def _pause_until(self, moment: float) -> float:
        while (rest := moment - time.monotonic()) > 0 and not self.stopping:
            time.sleep(min(rest, _IDLE_S))
            self.on_turn()
        return min(moment, time.monotonic())
