"""The machinery around a station, on gpiozero's mock pins."""

import itertools
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np

from pickglass.devices.cameras import Camera
from pickglass.devices.cameras.live import LiveSource, RawFrame
from pickglass.inspection.model import Model
from pickglass.station.service import Station
from pickglass.station.storage.journal import Journal
from tests.rigs.broker import PATIENCE_S, free_port, wait_until


def station_file(folder, model, tables="", url=None, camera='kind = "simulated"', top=""):
    """Of the station `line-1`. Without `url`, its broker is down."""
    path = folder / "station.toml"
    url = url or f"mqtt://127.0.0.1:{free_port()}"
    path.write_text(
        f'station = "line-1"\nmodel = "{model}"\n{top}\n[camera]\n{camera}\n[mqtt]\nurl = "{url}"\n{tables}\n'
    )
    return path


@contextmanager
def running(path, source=None):
    """A station on a thread of this process, where the mock pins are. `source` takes the place of its camera.

    For several cameras it is a list.
    """
    with ExitStack() as stack:
        if source:
            sources = iter(source if isinstance(source, list) else [source])
            stack.enter_context(mock.patch("pickglass.devices.cameras.open_camera", lambda *_: Camera(next(sources))))
        station = Station(path)
        run = stack.enter_context(ThreadPoolExecutor(1)).submit(station.run)
        try:
            yield station
        finally:
            station.stop()
            run.result(PATIENCE_S)


def journalled(station, count=0):
    """All of a station's results, once there are `count`."""
    wait_until(lambda: station.recorder.journal.last >= count, f"{count} results")
    with Journal(station.settings.state_dir) as journal:
        return list(journal.results())


class LaggingCamera:
    """A live camera that, as real ones do, delivers each frame two frames after it was exposed.

    A frame's number is in its first pixels, so a test can tell which one the model was really given.
    """

    def __init__(self, picture, period=0.001):
        self.exposed = []  # when, by the frame's number
        self.judged = []  # when the pictures that the model saw were exposed
        self.unblocked = threading.Event()  # clear it, and the model hangs
        self.unblocked.set()
        self._picture, self._period = picture, period

    @contextmanager
    def watching(self):
        """Gives the camera's Source."""
        inspect = Model.inspect

        def spy(model, image):
            if (number := int(image.reshape(-1)[:4].view(np.uint32)[0])) < len(self.exposed):
                self.judged.append(self.exposed[number])
                self.unblocked.wait(PATIENCE_S)
            return inspect(model, image)

        with mock.patch.object(Model, "inspect", spy):
            yield LiveSource("the pipeline", self._raw_frames)

    def _raw_frames(self):
        pending = deque()
        while True:
            pending.append(len(self.exposed))
            self.exposed.append(time.monotonic())
            time.sleep(self._period)
            if len(pending) > 2:
                number = pending.popleft()
                yield RawFrame(self.exposed[number], time.monotonic(), lambda number=number: self._stamped(number))

    def _stamped(self, number):
        pixels = self._picture + np.random.default_rng(number).integers(0, 2, self._picture.shape, np.uint8)
        pixels.reshape(-1)[:4] = np.array([number], np.uint32).view(np.uint8)
        return pixels


class Contact:
    """A switch that bounces. Its edges carry stamps of its own clock, as the kernel's do, so no test need sleep."""

    def __init__(self, pin, active_high=True):
        self._pin, self._active_high, self._clock = pin, active_high, 0.0

    def close(self, bounces=0):
        self._move(True, bounces)

    def open(self, bounces=0):
        self._move(False, bounces)

    def _move(self, closed, bounces):
        self._clock += 0.1
        for level in [closed, not closed] * bounces + [closed]:
            self._clock += 0.001
            with mock.patch("gpiozero.pins.mock.monotonic", itertools.repeat(self._clock).__next__):
                (self._pin.drive_high if level == self._active_high else self._pin.drive_low)()


class Wheel:
    """A quadrature encoder. Both channels rest high, and forwards A leads B."""

    def __init__(self, a, b, mm_per_pulse, connected=True):
        self._a, self._b, self._mm_per_step, self._step = a, b if connected else None, mm_per_pulse / 4, 0

    def turn_to(self, mm):
        while (ahead := round(mm / self._mm_per_step) - self._step) != 0:
            self._step += 1 if ahead > 0 else -1
            for pin, high in ((self._a, self._step % 4 in (0, 3)), (self._b, self._step % 4 in (0, 1))):
                if pin:
                    (pin.drive_high if high else pin.drive_low)()
