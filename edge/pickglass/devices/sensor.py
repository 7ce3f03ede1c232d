"""A part sensor or a push button on a GPIO pin."""

from collections.abc import Callable

from pickglass.devices.pins import claiming, moment_of


class Sensor:
    """Fires on the first edge of each closing, so that debouncing costs no time.

    An edge counts only if the input had rested inactive for `debounce` seconds, which swallows the bounce of closing
    and of opening alike. gpiozero's own `bounce_time` means something else in each of its pin libraries.
    """

    def __init__(
        self,
        pin: int,
        active_high: bool,
        debounce: float,
        on_trigger: Callable[[float], object],
        purpose: str = "the trigger",
    ) -> None:
        import gpiozero

        self._active_high, self._debounce, self._on_trigger = active_high, debounce, on_trigger
        self._released: float | None = None  # in the pin library's ticks
        with claiming(pin, purpose):
            self._input = gpiozero.InputDevice(pin, pull_up=not active_high)
            self._active = self._input.is_active
            self._input.pin.edges = "both"
            self._input.pin.when_changed = self._changed

    def _changed(self, ticks: float, level: int) -> None:
        # The ticks are the kernel's stamp of the edge, so a call that comes late still tells bounce from a part.
        was_active, self._active = self._active, bool(level) == self._active_high
        if not self._active:
            self._released = ticks
        elif not was_active and (
            self._released is None or self._input.pin_factory.ticks_diff(ticks, self._released) >= self._debounce
        ):
            self._on_trigger(moment_of(self._input.pin_factory, ticks))

    def close(self) -> None:
        """Releases the pin."""
        self._input.close()
