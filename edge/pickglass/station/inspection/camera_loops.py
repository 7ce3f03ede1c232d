"""Runs the inspection loop of each of a station's cameras. With several, each has a thread, so all cores work."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial

from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.station.inspection.loop import InspectionLoop
from pickglass.station.inspection.results import ResultBuilder
from pickglass.station.inspection.triggers import Trigger
from pickglass.station.line.controller import LineController


class CameraLoops:
    """The loops as one: the station is ready, and its heartbeat goes on, only while every one of them turns."""

    def __init__(self, loops: Sequence[InspectionLoop], line: LineController, results: ResultBuilder) -> None:
        self._loops, self._line, self._results = loops, line, results
        self.cameras = len(loops)
        self._progress: Callable[[], None] = lambda: None
        self._turned: set[InspectionLoop] = set()  # since the last beat
        self._captures = itertools.count()
        for loop in loops:
            loop.on_turn = partial(self._note_turn, loop)

    @property
    def stopping(self) -> bool:
        """Whether it was told to stop, or a camera's driver has hung."""
        return any(loop.stopping for loop in self._loops)

    @property
    def ended(self) -> bool:
        """Whether every camera has given its last picture."""
        return all(loop.ended for loop in self._loops)

    @property
    def waiting(self) -> int:
        """The number of queued triggers."""
        return sum(loop.waiting for loop in self._loops)

    @property
    def ready(self) -> bool:
        """Whether a trigger could pass now. The `ready` output shows it."""
        return all(loop.ready for loop in self._loops)

    def submit(self, trigger: Trigger) -> None:
        """Queues a trigger for its camera. From any thread; never waits."""
        self._loops[trigger.camera].submit(trigger)

    def submit_capture(self, trigger: Trigger, name: str | None) -> None:
        """Queues a capture for the named camera, or for each that sees the cloth in turn."""
        names = [loop.camera_name for loop in self._loops]
        if name is not None and name not in names:
            raise PickglassError(
                f"the station has no camera {name!r}", f"choose among {', '.join(filter(None, names)) or 'none'}"
            )
        working = [n for n, loop in enumerate(self._loops) if not (loop.ended or self._line.is_idle(n))] or [0]
        camera = working[next(self._captures) % len(working)] if name is None else names.index(name)
        self.submit(structs.replace(trigger, camera=camera))

    def stop(self) -> None:
        """Makes `run` return. Safe in a signal handler."""
        for loop in self._loops:
            loop.stop()

    def run(self, progress: Callable[[], None]) -> None:
        """Until it is stopped or the pictures end. `progress` is called while all loops turn. Raises DriverHung."""
        self._progress = progress
        if len(self._loops) == 1:
            self._loops[0].run()
            return
        with ThreadPoolExecutor(len(self._loops), "inspection") as pool:
            runs = [pool.submit(loop.run) for loop in self._loops]
            try:
                for run in wait(runs, return_when=FIRST_EXCEPTION).done:
                    run.result()
            except BaseException:
                self.stop()
                raise

    def turn(self, idle_s: float) -> None:
        """After `run`: answers what still comes, waiting up to `idle_s` for each camera."""
        for loop in self._loops:
            loop.turn(idle_s)

    def drain(self) -> None:
        """As `InspectionLoop.drain`."""
        for loop in self._loops:
            loop.drain()

    def _note_turn(self, loop: InspectionLoop) -> None:
        with self._line.lock:
            self._turned.add(loop)
            if all(other in self._turned or other.ended for other in self._loops):
                self._turned.clear()
                self._progress()
                self._line.beat(self.ready)
            self._results.tick()
