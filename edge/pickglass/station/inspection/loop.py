"""The inspection loop: for each trigger it has the pipeline take and judge frames, and hands on exactly one finding."""

import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from msgspec import structs

from pickglass.codes import Reason
from pickglass.devices.cameras import TIMEOUT, Frame
from pickglass.inspection.model import Model
from pickglass.labels import name_key
from pickglass.station.config.line_settings import TriggerSettings
from pickglass.station.health.alarms import Alarms
from pickglass.station.health.stalls import BEAT_S
from pickglass.station.inspection.pipeline import ENDED, Pipeline
from pickglass.station.inspection.results import Inspection, Results
from pickglass.station.inspection.triggers import FREE, Trigger
from pickglass.station.line.controller import Line
from pickglass.station.line.timing import STALL
from pickglass.station.models.store import ModelStore

MOST_WAITING = 10_000  # triggers
_IDLE_S = 0.1
_FAULTY_TIMEOUT_S = 0.01  # for a trigger that has already waited out the camera's time-out in the queue
_STOPPING = Reason("stopping", "the station is stopping; trigger again once it is online")
_OVERRUN = Reason("too_many_triggers", f"{MOST_WAITING} triggers were waiting already; trigger more slowly")
_OVER_MQTT = ("request", "capture")


class Loop:
    """Serves the triggers one by one, on the thread that calls `run`."""

    def __init__(
        self,
        settings: TriggerSettings,
        pipeline: Pipeline,
        shelf: ModelStore,
        line: Line,
        results: Results,
        alarms: Alarms,
    ) -> None:
        self._settings, self._pipeline = settings, pipeline
        self._shelf, self._line, self._results, self._alarms = shelf, line, results, alarms
        self._triggers: SimpleQueue[Trigger | None] = SimpleQueue()
        self._progress: Callable[[], None] = lambda: None
        self._stopped = False

    @property
    def stopping(self) -> bool:
        return self._stopped or self._pipeline.wedged is not None

    @property
    def waiting(self) -> int:
        return self._triggers.qsize()

    @property
    def ready(self) -> bool:
        return not (self.stopping or self._pipeline.ended or self._pipeline.is_faulty or self._results.trouble)

    def submit(self, trigger: Trigger) -> None:
        """From any thread. Never waits."""
        if self.waiting >= MOST_WAITING:
            trigger = structs.replace(trigger, problem=_OVERRUN)
        if delay := self._delay(trigger):
            trigger = structs.replace(trigger, delay=delay)
        self._triggers.put(self._line.accept(trigger))

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stopped = True
        self._triggers.put(None)

    def run(self, progress: Callable[[], None]) -> None:
        """Until it is stopped or the pictures end. `progress` is called on each turn. Raises Wedged."""
        self._progress = progress
        with self._alarms.process_stalls.beating():
            while not (self.stopping or self._pipeline.ended):
                self.turn()
        if self._pipeline.wedged:
            raise self._pipeline.wedged

    def turn(self, idle_s: float = _IDLE_S) -> None:
        self._beat()
        free = self._settings.kind == FREE and not (self._pipeline.ended or self._results.trouble)
        if free and self._triggers.empty():
            self._serve(self._line.accept(Trigger(at=time.monotonic(), source=FREE)))
            return
        try:
            trigger = self._triggers.get(timeout=idle_s)
        except Empty:
            self._pipeline.poll()
            return
        if trigger:
            self._serve(trigger)

    def drain(self) -> None:
        """Answers the triggers that still wait."""
        self._stopped = True
        for _ in range(self.waiting):
            if trigger := self._triggers.get():
                self._serve(trigger)

    def _beat(self) -> None:
        self._progress()
        self._line.beat(self.ready)
        self._results.tick()

    def _serve(self, trigger: Trigger) -> None:
        free = trigger.source == FREE
        self._results.check_storage()
        problem = trigger.problem or self._obstacle() or self._staleness(trigger)
        while problem and trigger.delay and self._delay(trigger) and time.monotonic() < trigger.at + BEAT_S:
            time.sleep(0.01)  # so that a trigger sent in reply to this result is not taken for a stale one too
        frames: list[Frame] = []
        if problem is None:
            was_faulty = self._pipeline.is_faulty
            problem = self._take(trigger, frames)
            # Running free, a fault is one `invalid` result, so that the last word is not an old pass.
            if (
                free
                and not frames
                and (problem is None or self._pipeline.ended or (was_faulty and not self._line.runs_unseen()))
            ):
                return
            if free and frames and not self._line.wants(trigger, frames[0]):
                return
        elif free:
            return
        if trigger.hand_over:
            self._line.hand_over(
                trigger, frames[0] if frames else Frame(None, trigger.at, "", problem=problem and problem.text)
            )
            return
        model = self._shelf.live  # read once: a swap falls between two results
        judged, views = (None, []) if problem else self._pipeline.judge(model, frames)
        problem = problem or (None if free else self._storage_fault()) or _wrong_article(trigger, model)
        finding = model.refuse(problem) if problem else judged
        assert finding is not None
        finding, fields = self._line.settle(trigger, frames[0] if frames else None, finding, model)
        self._results.add(Inspection(trigger, frames, views, model, judged, finding), fields)

    def _obstacle(self) -> Reason | None:
        if self.stopping or self._pipeline.ended:
            return ENDED if self._pipeline.ended else _STOPPING
        return self._storage_fault()

    def _storage_fault(self) -> Reason | None:
        trouble = self._results.trouble
        return Reason("storage_fault", str(trouble)) if trouble else None

    def _delay(self, trigger: Trigger) -> float:
        """For how long a trigger that arrives now may have been held up by a stall."""
        in_broker = self._alarms.broker_stalls.delay() if trigger.source in _OVER_MQTT else 0.0
        return max(self._alarms.process_stalls.delay(), in_broker)

    def _staleness(self, trigger: Trigger, first_view: bool = True) -> Reason | None:
        """Why what is in view now may no longer be what the trigger was meant for."""
        if trigger.source == FREE:
            return None
        waited = time.monotonic() - trigger.at
        if trigger.delay + waited > trigger.timeout:
            return Reason(
                "stale_trigger",
                f"stale trigger: its sender gave up after {trigger.timeout:g} s; trigger again, or wait longer",
            )
        window = self._settings.window_ms / 1000 if self._settings.window_ms else STALL
        stall = max(trigger.delay, self._alarms.process_stalls.longest_since(trigger.at))
        if stall > window:
            return Reason(
                "stale_trigger",
                f"stale trigger: the station or its broker stood still for {stall:.1f} s, so something else may be "
                "in view; trigger again, and check the load and the network",
            )
        # With `window_ms`, the line holds the picture's own time against it.
        queued = first_view and self._results.shows_the_world and (trigger.hand_over or not self._settings.window_ms)
        if queued and trigger.delay + waited > max(window, STALL):
            if fault := self._pipeline.fault():  # which is why it waited
                return fault
            return Reason(
                "stale_trigger",
                f"stale trigger: it waited {trigger.delay + waited:.1f} s for its picture, so something else may be "
                "in view; trigger more slowly, or set `window_ms` under [trigger]",
            )
        return None

    def _take(self, trigger: Trigger, frames: list[Frame]) -> Reason | None:
        """Fills `frames` with the views, or none if nothing is due. Returns what went wrong."""
        after = None if trigger.source == FREE else trigger.at
        stale = self._pipeline.is_faulty and time.monotonic() > trigger.at + TIMEOUT
        for view in range(trigger.views or self._settings.views):
            if view:
                after = self._pause_until(frames[-1].time + self._settings.view_gap_ms / 1000)
            frame = self._pipeline.take(after, _FAULTY_TIMEOUT_S if stale else TIMEOUT)
            if not isinstance(frame, Frame):
                return frame
            if problem := self._staleness(trigger, first_view=not view):
                frames.clear()
                return problem
            frames.append(frame)
        return None

    def _pause_until(self, moment: float) -> float:
        while (rest := moment - time.monotonic()) > 0 and not self.stopping:
            time.sleep(min(rest, _IDLE_S))
            self._beat()
        return min(moment, time.monotonic())


def _wrong_article(trigger: Trigger, model: Model) -> Reason | None:
    named, taught = trigger.context.get("article"), model.card.article
    if named in (None, "") or taught is None or name_key(named) == name_key(taught):
        return None
    return Reason(
        "wrong_article",
        f"wrong article: the model was taught for {taught!r}, not {named!r}; change it with `pickglass use`",
    )
