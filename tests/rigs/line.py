"""The machinery around a station, on gpiozero's mock pins."""

import itertools
from unittest import mock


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
