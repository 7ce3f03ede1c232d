"""A camera over a simulated conveyor, which runs down the picture, changes its speed and stops."""

import time
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from pickglass.devices.cameras.simulated import FIRST_SEED, LabelCycle, among
from pickglass.devices.cameras.source import EndOfFrames, Frame, Rate, Source, SourceSettings

if TYPE_CHECKING:
    from pickglass.simulation.conveyor import Load

GAPS_MM = 60.0, 110.0  # between the centres of two parts

_Side = Annotated[int, Meta(ge=128, le=1024)]


class SimulatedBeltSettings(SourceSettings, frozen=True, kw_only=True, tag="simulated-belt"):
    """The [camera] table of kind "simulated-belt"."""

    labels: LabelCycle = ("nut", "bolt", "washer")  # the parts, in turn
    parts: Annotated[int, Meta(ge=1, le=100_000)] = 20  # it ends when so many have gone by
    width: _Side = 288
    height: _Side = 288
    step: Annotated[float, Meta(ge=1, le=1024)] = 40  # px from one frame to the next, at full speed
    seed: Annotated[int, Meta(ge=0)] = 0
    fps: Rate = 20

    def open(self, base: Path) -> Source:
        return SimulatedBeltSource(self)

    def loads(self) -> "list[Load]":
        """The parts on the belt."""
        from pickglass.simulation import belt, conveyor

        names = cycle([among(label, belt.PARTS, "labels") for label in self.labels])
        size = self.width, self.height
        return conveyor.scattered(list(islice(names, self.parts)), size, FIRST_SEED + self.seed, GAPS_MM)


class SimulatedBeltSource:
    """A `Source` whose belt moves on with each frame that is taken, as a recording does."""

    live = False
    fault = None

    def __init__(self, settings: SimulatedBeltSettings) -> None:
        from pickglass.simulation import conveyor

        self.fps = settings.fps
        size, seed = (settings.width, settings.height), FIRST_SEED + settings.seed
        loads = settings.loads()
        self._conveyor = conveyor.Conveyor(loads, size, seed=seed)
        self._travels = conveyor.stop_and_go(settings.step, seed)
        self._travel, self._end = 0.0, loads[-1].place + 1.5 * settings.height

    def frame(self, after: float, timeout: float) -> Frame:
        """The next view of the belt."""
        if self._travel > self._end:
            raise EndOfFrames
        now, self._travel = time.monotonic(), next(self._travels)
        return Frame(self._conveyor.view(self._travel), now, f"simulated-belt#{self._travel:.0f}")

    def close(self) -> None:
        pass
