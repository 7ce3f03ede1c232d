"""What the line controller calls: the rules of the running roll, the latch, and the ways to acknowledge."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from pickglass.devices.sensor import Sensor
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.mqtt.messages import AcknowledgeRequest, Cloth, Context, Mark, Response, Stop
from pickglass.rolls.merging import end_of
from pickglass.station.line.context import key_of
from pickglass.station.line.outputs import Outputs
from pickglass.station.stops.known import KnownFault
from pickglass.station.stops.latch import StopLatch
from pickglass.station.stops.settings import SeamSettings, StopSettings
from pickglass.station.stops.watch import RollWatch
from pickglass.station.storage.recorder import ResultRecorder

BUTTON_DEBOUNCE_S = 0.05


class Outcome(NamedTuple):
    """What one frame led to."""

    stops: list[Stop]
    seams: list[Mark]
    ends_roll: bool  # a seam that starts the next roll has left the view


class StopControl:
    """`see` is for one thread at a time. The rest is for any."""

    def __init__(
        self,
        rules: StopSettings | None,
        seams: SeamSettings,
        cameras: Sequence[str | None],
        recorder: ResultRecorder,
        outputs: Outputs | None,
    ) -> None:
        """`cameras` are the names that `see` will be given."""
        self.on_change: Callable[[], None] = lambda: None  # of `held`; it must not block
        self._rules, self._seams, self._cameras, self._outputs = rules, seams, cameras, outputs
        self._watches: dict[tuple[str, str], RollWatch] = {}  # of this roll, and of the last for its late frames
        with ExitStack() as stack:
            self._latch = stack.enter_context(closing(StopLatch(recorder, recorder.journal.path.parent, self._show)))
            self._latch.on_change = lambda: self.on_change()
            if rules and rules.acknowledge_pin is not None:
                button = Sensor(
                    rules.acknowledge_pin,
                    rules.acknowledge_active_high,
                    BUTTON_DEBOUNCE_S,
                    lambda _: self._latch.acknowledge(f"GPIO{rules.acknowledge_pin}"),
                    "acknowledging",
                )
                stack.enter_context(closing(button))
            self.close = stack.pop_all().close

    @property
    def held(self) -> list[Stop]:
        """The stops that hold the machine, oldest first. Asking also retries what the disk has refused."""
        self._latch.retry()
        return self._latch.held

    def see(
        self, camera: str | None, finding: Finding, cloth: Cloth, context: Context, idle: Collection[str | None] = ()
    ) -> Outcome:
        """Takes each placed frame. A stop is on the outputs before this returns. `idle` cameras are not waited for."""
        key = key_of(context, "roll"), cloth.began
        stops = [] if key in self._watches else self._begin(key, cloth, context)
        self._watches[key] = watch = self._watches.pop(key)  # the latest last
        watch.release(self._latch.released)
        raised, seams = watch.see(camera, finding, cloth, idle)
        return Outcome(stops + raised, seams, self._seams.starts_roll and watch.has_ended(seams))

    def serve(self, request: AcknowledgeRequest) -> Iterator[Response]:
        """Answers once the acknowledgement is on the disk, if that can be written."""
        held = self._latch.held
        if request.number is not None and request.number > (held[-1].number if held else self._latch.released):
            raise PickglassError(f"there has been no stop {request.number}", "see `pickglass status` for its number")
        self._latch.acknowledge(request.by, request.number)
        self._latch.save()
        return iter([Response(transaction=request.transaction, ok=True)])

    def acknowledge_by_plc(self) -> None:
        """Releases every stop."""
        self._latch.acknowledge("PLC")

    def _show(self, held: Sequence[Stop]) -> None:
        if self._outputs:
            self._outputs.hold(held[-1] if held else None)

    def _begin(self, key: tuple[str, str], cloth: Cloth, context: Context) -> list[Stop]:
        """Starts to watch a roll. Returns the stops of the last marks of the one before."""
        roll = str(context["roll"]) if key[0] else None
        watch = RollWatch(self._rules, self._seams, self._cameras, cloth, lambda cause: self._latch.hold(cause, roll))
        stops = []
        if self._watches:
            last_key, last = self._watches.popitem()
            last.release(self._latch.released)
            stops = last.finish()
            watch.inherit(last.known, last.progress.leading_mm)
            self._watches = {last_key: last}
        else:
            watch.inherit([_fault_of(stop, stop.place) for stop in self._latch.held if stop.place], 0)
        self._watches[key] = watch
        return stops


def _fault_of(stop: Stop, place: Mark) -> KnownFault:
    """From before a restart. A repeat is taken to be as long as it is wide, since only the chain's box is stored."""
    length = min(place.width_mm, stop.pitch_mm / 2) if stop.pitch_mm else 0
    latest = Mark(end_of(place), place.across_mm, length, place.width_mm)
    return KnownFault(stop.number, stop.rule, place.along_mm, latest, pitch_mm=stop.pitch_mm)
