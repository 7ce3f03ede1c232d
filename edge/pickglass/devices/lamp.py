"""A lamp on a GPIO pin: switched or dimmed by PWM, steady or strobed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from msgspec import Meta, Struct

from pickglass.devices.pins import Pin, claiming

LONGEST_STROBE_WARMUP = 1.0  # s; it is spent before every frame


class LightSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [light] table of a station file."""

    pin: Pin
    level: Annotated[float, Meta(gt=0, le=1)] = 1.0  # below 1, the duty of a PWM signal
    frequency: Annotated[int, Meta(ge=50, le=10_000)] = 2000  # Hz, of that signal
    active_high: bool = True
    strobe: bool = False  # lit only while a frame is taken
    warmup: Annotated[float, Meta(ge=0, le=3600)] = 0.0  # s from switching on until the light is steady

    def __post_init__(self) -> None:
        if self.strobe and self.warmup > LONGEST_STROBE_WARMUP:
            raise ValueError(f"a strobed lamp's `warmup` is at most {LONGEST_STROBE_WARMUP:g} s")


class Lamp:
    """Drives the pin. A steady lamp is on from the start, and a strobed one only inside `shining`."""

    def __init__(self, settings: LightSettings) -> None:
        import gpiozero

        self._settings = settings
        with claiming(settings.pin, "the lamp"):
            if settings.level < 1:
                self._output = gpiozero.PWMOutputDevice(
                    settings.pin, active_high=settings.active_high, frequency=settings.frequency
                )
            else:
                self._output = gpiozero.OutputDevice(settings.pin, active_high=settings.active_high)
        self.warm_at = time.monotonic()  # no frame can be taken before this moment
        if not settings.strobe:
            self._output.value = settings.level
            self.warm_at += settings.warmup

    @contextmanager
    def shining(self) -> Iterator[float]:
        """Keeps the lamp on, and gives the moment from which its light is steady."""
        if not self._settings.strobe:
            yield self.warm_at
            return
        self._output.value = self._settings.level
        try:
            yield time.monotonic() + self._settings.warmup
        finally:
            if not self._output.closed:
                self._output.off()

    def close(self) -> None:
        """Switches the lamp off, and releases its pin."""
        if not self._output.closed:
            self._output.off()
            self._output.close()
