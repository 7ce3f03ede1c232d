"""A lamp on a GPIO pin: switched or dimmed by PWM, steady or strobed. Several lamps are strobed in turn."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

from msgspec import Meta, Struct, structs

from pickglass.devices.pins import Pin, claiming
from pickglass.inspection import MAX_LAMPS

LONGEST_STROBE_WARMUP = 1.0  # s; it is spent before every frame


class LightSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [light] table of a station file."""

    pin: Pin | Annotated[tuple[Pin, ...], Meta(min_length=1, max_length=MAX_LAMPS)]
    level: Annotated[float, Meta(gt=0, le=1)] = 1.0  # below 1, the duty of a PWM signal
    frequency: Annotated[int, Meta(ge=50, le=10_000)] = 2000  # Hz, of that signal
    active_high: bool = True
    strobe: bool = False  # lit only while a frame is taken
    warmup: Annotated[float, Meta(ge=0, le=3600)] = 0.0  # s from switching on until the light is steady

    @property
    def pins(self) -> tuple[int, ...]:
        """One for each lamp."""
        return (self.pin,) if isinstance(self.pin, int) else self.pin

    def __post_init__(self) -> None:
        if len(set(self.pins)) < len(self.pins):
            raise ValueError("each lamp needs a `pin` of its own")
        if len(self.pins) > 1:
            structs.force_setattr(self, "strobe", True)
        if self.strobe and self.warmup > LONGEST_STROBE_WARMUP:
            raise ValueError(f"a strobed lamp's `warmup` is at most {LONGEST_STROBE_WARMUP:g} s")


class Lamp:
    """Drives the pins. A steady lamp is on from the start, and a strobed one only inside `shining`."""

    def __init__(self, settings: LightSettings) -> None:
        import gpiozero

        self._settings, self._outputs = settings, []
        self.count = len(settings.pins)
        with ExitStack() as undo:
            undo.callback(self.close)
            for pin in settings.pins:
                with claiming(pin, "the lamp"):
                    self._outputs.append(
                        gpiozero.PWMOutputDevice(pin, active_high=settings.active_high, frequency=settings.frequency)
                        if settings.level < 1
                        else gpiozero.OutputDevice(pin, active_high=settings.active_high)
                    )
            undo.pop_all()
        self.warm_at = time.monotonic()  # no frame can be taken before this moment
        if not settings.strobe:
            self._outputs[0].value = settings.level
            self.warm_at += settings.warmup

    @contextmanager
    def shining(self, lamp: int = 0) -> Iterator[float]:
        """Keeps that lamp on, and gives the moment from which its light is steady."""
        if not self._settings.strobe:
            yield self.warm_at
            return
        output = self._outputs[lamp]
        output.value = self._settings.level
        try:
            yield time.monotonic() + self._settings.warmup
        finally:
            if not output.closed:
                output.off()

    def close(self) -> None:
        """Switches the lamps off, and releases their pins."""
        for output in self._outputs:
            if not output.closed:
                output.off()
                output.close()
