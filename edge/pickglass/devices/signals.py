"""What a station tells a PLC, and the pins that carry it."""

from contextlib import ExitStack
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from pickglass.devices.pins import Pin, claiming
from pickglass.finding import Verdict
from pickglass.mqtt.messages import Stop


class Signals(NamedTuple):
    """The state of the outputs at one moment. The first four, `stopped` and `may_run` are pins."""

    ready: bool = False
    heartbeat: bool = False
    passed: bool = False
    rejected: bool = False
    triggers: int = 0  # the number of the latest trigger
    answered: int = 0  # the trigger to which `verdict` and `grade` belong
    verdict: Verdict | None = None
    grade: float | None = None
    missed: int = 0  # parts whose verdict could not be signalled in time
    stop: Stop | None = None  # the latest of those that hold the machine

    @property
    def stopped(self) -> bool:
        """Whether a stop holds."""
        return self.stop is not None

    @property
    def may_run(self) -> bool:
        """The fail-safe form of `stopped`: it is low for a station that is dead or cannot judge, too."""
        return self.ready and self.stop is None


class OutputSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [outputs] table of a station file. Its times hold for Modbus too."""

    ready_pin: Pin | None = None
    heartbeat_pin: Pin | None = None
    pass_pin: Pin | None = None
    reject_pin: Pin | None = None
    stop_pin: Pin | None = None
    run_pin: Pin | None = None
    pulse_ms: Annotated[float, Meta(ge=1, le=60_000)] = 100
    delay_ms: Annotated[float, Meta(ge=0, le=600_000)] = 0  # from the trigger to the ejector. 0: as soon as it is known
    timeout_ms: Annotated[float, Meta(ge=1, le=600_000)] = 5000  # without a delay, how long a verdict may take


class OutputPins:
    """Always active high: most pins are pulled low at boot and when their process dies, and that must not be pass."""

    def __init__(self, settings: OutputSettings) -> None:
        wanted = (
            ("ready", settings.ready_pin, "ready"),
            ("heartbeat", settings.heartbeat_pin, "the heartbeat"),
            ("passed", settings.pass_pin, "pass"),
            ("rejected", settings.reject_pin, "reject"),
            ("stopped", settings.stop_pin, "stop"),
            ("may_run", settings.run_pin, "run"),
        )
        self._devices = {}
        self._shown = Signals()
        with ExitStack() as opened:
            for signal, pin, purpose in wanted:
                if pin is not None:
                    import gpiozero

                    with claiming(pin, purpose):
                        device = gpiozero.OutputDevice(pin)
                    self._devices[signal] = opened.enter_context(device)
                    opened.callback(device.off)
            self.close = opened.pop_all().close

    def show(self, signals: Signals) -> None:
        """Lowers before it raises, so that pass and reject are never up together."""
        for level in (False, True):
            for name, device in self._devices.items():
                if getattr(signals, name) == level != getattr(self._shown, name):
                    device.value = level
        self._shown = signals
