"""Checks the pins and the Modbus server. No output is ever raised, so nothing on the line moves."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from pickglass.devices.encoder import Encoder
from pickglass.devices.sensor import Sensor
from pickglass.devices.signals import OutputPins, Signals
from pickglass.errors import PickglassError
from pickglass.station.config.settings import StationFile
from pickglass.station.doctor.diagnosis import Figures, Outcome

if TYPE_CHECKING:
    from pickglass.devices.modbus import ModbusServer

WATCH_S = 15.0  # for a person to pass a part and turn the wheel
LEAST_TRAVEL_MM = 100  # after which the wheel has been seen to turn
_FIRST_FREE_PORT = 1024
_POLL_S = 0.05


class Wiring:
    """Holds what it has opened until it is closed, so that a pin which is named twice shows. Checks as in `Checks`."""

    def __init__(self, settings: StationFile) -> None:
        self._settings, self._opened = settings, ExitStack()
        self._server: ModbusServer | None = None
        self._encoder: Encoder | None = None
        self._trigger_lags: list[float] | None = None  # s from each edge of the sensor to Python

    def close(self) -> None:
        """Releases the pins and the port."""
        self._opened.close()

    def modbus(self) -> Outcome | None:
        """The server can listen. A PLC that asks meanwhile reads "not ready", and its trigger is refused."""
        if (where := self._settings.modbus) is None:
            return None
        try:
            from pickglass.devices.modbus import ModbusServer
        except ModuleNotFoundError as error:
            raise PickglassError(f"{error.name} is not installed", 'run pip install ".[modbus]"') from error
        try:
            server = ModbusServer(where.host, where.port, Signals, lambda at, context: False)
        except PickglassError:
            if where.port < _FIRST_FREE_PORT and os.geteuid() != 0:
                return "warning", f"only root and the unit may listen on port {where.port}; run this with sudo"
            raise
        self._opened.enter_context(closing(server))
        if server.fault:
            raise server.fault
        self._server = server
        return "ok", f"can listen on {where.host}:{where.port}"

    def pins(self) -> Outcome | None:
        """Each pin of the outputs, the sensor and the encoder can be had."""
        trigger, outputs, roll = self._settings.trigger, self._settings.outputs, self._settings.roll
        numbers = [trigger.pin]
        numbers += [outputs.ready_pin, outputs.heartbeat_pin, outputs.pass_pin, outputs.reject_pin] if outputs else []
        numbers += [outputs.stop_pin, outputs.run_pin] if outputs else []
        numbers += [stop.acknowledge_pin] if (stop := self._settings.stop) else []
        numbers += [roll.encoder_pin, roll.encoder_pin_b] if roll else []
        if not (names := [f"GPIO{number}" for number in numbers if number is not None]):
            return None
        enter, lags = self._opened.enter_context, list[float]()

        def note_lag(at: float) -> None:
            lags.append(time.monotonic() - at)

        try:
            if outputs:
                enter(closing(OutputPins(outputs)))
            if trigger.pin is not None:
                enter(closing(Sensor(trigger.pin, trigger.active_high, trigger.debounce_ms / 1000, note_lag)))
                self._trigger_lags = lags
            if stop and stop.acknowledge_pin is not None:
                enter(
                    closing(
                        Sensor(stop.acknowledge_pin, stop.acknowledge_active_high, 0, lambda _: None, "acknowledging")
                    )
                )
            if roll and roll.encoder_pin is not None and roll.mm_per_pulse:
                self._encoder = enter(closing(Encoder(roll.encoder_pin, roll.encoder_pin_b, roll.mm_per_pulse)))
        except ModuleNotFoundError as error:
            raise PickglassError(f"{error.name} is not installed", 'run pip install ".[gpio]"') from error
        return "ok", f"{', '.join(names)} can be used"

    def watch(self, ask: Callable[[str], None], figures: Figures) -> None:
        """Waits up to `WATCH_S` for a sign from each input."""
        signs: dict[str, Callable[[], object]] = {}
        if self._trigger_lags is not None:
            signs["pass a part by the sensor"] = lambda: self._trigger_lags
        if self._encoder:
            signs["turn the wheel forwards"] = lambda: abs(self._travel()) >= LEAST_TRAVEL_MM
        if server := self._server:
            signs["let the PLC poll"] = lambda: server.requests
        if signs:
            ask(f"Within {WATCH_S:g} s: {', '.join(signs)}.")
        deadline = time.monotonic() + WATCH_S
        while not all(sign() for sign in signs.values()) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        figures["sensor_lags_ms"] = self._trigger_lags and [round(1000 * lag, 2) for lag in self._trigger_lags]
        figures["encoder"] = self._encoder and {"mm": self._travel(), "overruns": self._encoder.overruns}
        figures["modbus_requests"] = self._server and self._server.requests

    def sensor(self) -> Outcome | None:
        """It has triggered."""
        if (lags := self._trigger_lags) is None:
            return None
        if not lags:
            return "warning", "no part was seen; pass one during the check, or check its wire and `active_high`"
        return "ok", f"triggers: {len(lags)}, handled within {1000 * max(lags):.1f} ms of the edge"

    def encoder(self) -> Outcome | None:
        """It has counted forwards, and lost nothing."""
        if self._encoder is None:
            return None
        if self._encoder.overruns:
            return "fault", "its edges come faster than they are counted; use a coarser wheel"
        if (travel := self._travel()) < 0:
            return "fault", f"it counted {-travel:.0f} mm backwards; swap `encoder_pin` and `encoder_pin_b`"
        if not travel:
            return "warning", "it did not count; turn the wheel during the check, or check both of its wires"
        return "ok", f"counted {travel:.0f} mm forwards"

    def plc(self) -> Outcome | None:
        """It has sent a request."""
        if self._server is None:
            return None
        if not self._server.requests:
            return "warning", "no request came; check the PLC's address for this station, its cable and any firewall"
        return "ok", f"requests answered: {self._server.requests}"

    def _travel(self) -> float:
        return self._encoder.travelled(time.monotonic()) if self._encoder else 0.0
