"""Decides whether a trigger is stale: so old that the camera may now show something other than what it was sent for."""

import math
import time
from collections.abc import Callable

from msgspec import structs

from pickglass.codes import Reason
from pickglass.station.config.settings import StationFile
from pickglass.station.health.stalls import BEAT_S, StallWatch
from pickglass.station.inspection.triggers import FREE, Trigger
from pickglass.station.line.timing import STALL

_OVER_MQTT = ("request", "capture")  # the sources whose triggers pass through the broker
_STAGED_CAMERAS = ("folder", "simulated")  # their next picture waits for its trigger
_POLL_S = 0.01
_NEXT_PART_CAME = Reason(
    "late_picture", "the next part had come before the last view was taken; space the parts out, or take fewer views"
)


def tolerated_delay(settings: StationFile) -> float:
    """The seconds by which a trigger may arrive late. Any more, and its picture or its pulse may hit another part."""
    window = settings.trigger.window_ms
    return min(window / 1000 if window else STALL, _tolerated_by_ejector(settings))


def _tolerated_by_ejector(settings: StationFile) -> float:
    return settings.outputs.pulse_ms / 1000 if settings.outputs and settings.outputs.delay_ms else math.inf


class StalenessRules:
    """A trigger is stale if its sender has given up, if a stall held it up, or if it queued too long for a camera."""

    def __init__(self, settings: StationFile, process_stalls: StallWatch, broker_stalls: StallWatch) -> None:
        self._window_ms, self._tolerated_delay = settings.trigger.window_ms, tolerated_delay(settings)
        self._tolerated_by_ejector = _tolerated_by_ejector(settings)
        self._is_staged = settings.camera.kind in _STAGED_CAMERAS
        self._process_stalls, self._broker_stalls = process_stalls, broker_stalls

    def with_delay(self, trigger: Trigger) -> Trigger:
        """Notes on a trigger, as it arrives, for how long a stall may have held it up."""
        delay = self._delay(trigger)
        return structs.replace(trigger, delay=delay) if delay else trigger

    def await_recovery(self, trigger: Trigger) -> None:
        """Holds back a delayed trigger's refusal until the stall is over, so that a prompt retry is not stale too."""
        while trigger.delay and self._delay(trigger) and time.monotonic() < trigger.at + BEAT_S:
            time.sleep(_POLL_S)

    def check(
        self, trigger: Trigger, camera_fault: Callable[[], Reason | None], first_view: bool = True
    ) -> Reason | None:
        """Why the trigger is stale now, or None. If it queued behind a camera's fault, that is given as the reason."""
        if trigger.source == FREE:
            return None
        age = trigger.delay + (time.monotonic() - trigger.at)
        if age > trigger.timeout:
            return _stale(f"its sender gave up after {trigger.timeout:g} s; trigger again, or wait longer")
        if trigger.pictures and trigger.delay <= self._tolerated_by_ejector:  # however late, they show its specimen
            return None
        window = self._window_ms / 1000 if self._window_ms else STALL
        stall = max(trigger.delay, self._process_stalls.longest_since(trigger.at))
        if stall > window or trigger.delay > self._tolerated_delay:
            return _stale(
                f"the station or its broker stood still for {stall:.2f} s, so something else may be in view; "
                "trigger again, and check the load and the network"
            )
        if not (first_view or self._is_staged) and trigger.tracking and trigger.tracking.followed_at < math.inf:
            return _NEXT_PART_CAME
        # With `window_ms`, the line controller checks the frame's own time instead, except for a capture.
        limits_queueing = first_view and not self._is_staged and (trigger.on_capture or not self._window_ms)
        if limits_queueing and age > max(window, STALL):
            return camera_fault() or _stale(
                f"it waited {age:.1f} s for its picture, so something else may be in view; "
                "trigger more slowly, or set `window_ms` under [trigger]"
            )
        return None

    def _delay(self, trigger: Trigger) -> float:
        in_broker = self._broker_stalls.delay() if trigger.source in _OVER_MQTT else 0.0
        return max(self._process_stalls.delay(), in_broker)


def _stale(text: str) -> Reason:
    return Reason("stale_trigger", f"stale trigger: {text}")
