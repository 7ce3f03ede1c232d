"""The station as a Modbus TCP server. docs/triggers-and-outputs.md has the register map."""

import asyncio
import errno
import logging
import socket
import struct
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from pickglass.devices.signals import Signals
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Context, Stop

log = logging.getLogger(__name__)

VERDICT_CODES = {None: 0, "pass": 1, "fail": 2, "review": 3, "invalid": 4}
RULE_CODES = {"running": 1, "repeating": 2, "points": 3, "kind": 4, "unjudged": 5}
STATUS_REGISTERS = 16  # from 0, read-only
TEXT_REGISTERS = 16  # of each name: 32 bytes of UTF-8, high byte first, ended by a zero
TEXTS = {"lot": 100, "roll": 120, "article": 140, "specimen": 160}  # the first holding register of each
RUBS = 180  # and the next: 32 bits, high word first
WIDTH, LIMIT = 182, 183  # of the roll: mm, and tenths of a point. 0: as the station file says
STANDING = ("lot", "roll", "article", "width_mm", "limit")  # the keys that the names coil sets
SILENCE = 600.0  # s; a PLC that lost power leaves its connection open, and connections are limited
COILS = 16  # that one request may write
TRIGGER_COIL, ACKNOWLEDGE_COIL, NAMES_COIL = 0, 16, 17  # a PLC that writes the trigger's whole word touches no other
# In the state folder, while that coil is 1.
COIL_FILES = {TRIGGER_COIL: "coil-is-set", ACKNOWLEDGE_COIL: "coil-16-is-set", NAMES_COIL: "coil-17-is-set"}
RETRY_S = 0.5  # between attempts to listen on an address that is not up

_READ_DISCRETE, _READ_INPUT = 2, 4  # function codes
_COIL_CODES = (1, 5, 15)

OnTrigger = Callable[[float, Context], bool]  # says whether the trigger was taken


class ModbusServer:
    """Answers every unit id. Each read asks `signals` afresh, so a process that was frozen shows nothing stale."""

    def __init__(
        self,
        host: str,
        port: int,
        signals: Callable[[], Signals],
        on_trigger: OnTrigger | None,
        state_dir: Path | None = None,
        on_acknowledge: Callable[[], object] | None = None,
        on_names: Callable[[Context], object] | None = None,
    ) -> None:
        """An address that this machine does not have yet is waited for. `state_dir` keeps the coils over a restart.

        `on_names` changes the standing context. It may wait for the disk, and raise PickglassError.
        """
        self.fault: PickglassError | None = None  # why it is not listening
        self.requests = 0
        self._signals, self._on_trigger = signals, on_trigger
        self._on_acknowledge, self._on_names, self._state_dir = on_acknowledge, on_names, state_dir
        self._holding: list[int] = [0] * (LIMIT + 1)
        self._coils = {coil: bool(state_dir and (state_dir / name).exists()) for coil, name in COIL_FILES.items()}
        self._server: ModbusTcpServer | None = None
        self._waiting: asyncio.Task[None] | None = None
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log every malformed packet
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()
        try:
            self._run(self._start(host, port))
        except PickglassError:
            self._stop_loop()
            raise

    def close(self) -> None:
        """Drops the connections, and stops listening."""
        self._run(self._shut_down())
        self._stop_loop()

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, host: str, port: int) -> None:
        try:
            await self._listen(host, port)
        except _NoSuchAddress as error:
            self.fault = error
            self._waiting = asyncio.create_task(self._listen_once_up(host, port))

    async def _listen_once_up(self, host: str, port: int) -> None:
        while self.fault:
            await asyncio.sleep(RETRY_S)
            try:
                await self._listen(host, port)
                self.fault = None
            except PickglassError as error:
                self.fault = error

    async def _listen(self, host: str, port: int) -> None:
        def bits(count: int, levels: dict[int, bool]) -> list[SimData]:
            return [SimData(0, values=[levels.get(bit, False) for bit in range(count)], datatype=DataType.BITS)]

        def words(address: int, count: int, readonly: bool = False) -> SimData:
            return SimData(address, count=count, values=0, datatype=DataType.REGISTERS, readonly=readonly)

        first = min(TEXTS.values())
        holding = [words(0, STATUS_REGISTERS, readonly=True), words(first, LIMIT + 1 - first)]
        blocks = (bits(2 * COILS, self._coils), bits(COILS, {}), holding, [words(0, STATUS_REGISTERS)])
        device = SimDevice(0, blocks, action=self._accessed)
        server = ModbusTcpServer(device, address=(host, port), max_silence=SILENCE)
        try:
            await server.serve_forever(background=True)
        except RuntimeError as error:
            raise _cannot_listen(host, port) from error
        self._server = server

    async def _shut_down(self) -> None:
        if self._waiting:
            self._waiting.cancel()
        if self._server:
            await self._server.shutdown()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _accessed(
        self, code: int, start: int, address: int, count: int, block: list[int], values: list[int] | list[bool] | None
    ) -> ExcCodes | None:
        """pymodbus calls this before it reads or writes `block`, which holds bits sixteen to a word."""
        self.requests += 1
        if code in _COIL_CODES:
            return await self._write_coils(address, values) if values else None
        if code == _READ_DISCRETE:
            signals = self._signals()
            block[0] = sum(level << bit for bit, level in enumerate((*signals[:4], signals.stopped, signals.may_run)))
        else:
            status = _status(self._signals())
            block[: len(status)] = status
            if code != _READ_INPUT:
                self._holding = block
        return None

    async def _write_coils(self, address: int, values: list[int] | list[bool]) -> ExcCodes | None:
        """Many PLCs write whole bytes or words of coils, and on every scan: only a known coil's rising edge counts."""
        served = {TRIGGER_COIL: self._on_trigger, ACKNOWLEDGE_COIL: self._on_acknowledge, NAMES_COIL: self._on_names}
        if not served.get(address) or address % COILS + len(values) > COILS:
            return ExcCodes.ILLEGAL_ADDRESS
        for coil, level in enumerate(map(bool, values), address):
            if served.get(coil) and level != self._coils[coil]:
                if level and (refusal := await self._act(coil)):
                    return refusal
                self._remember_coil(coil, level)
        return None

    async def _act(self, coil: int) -> ExcCodes | None:
        if coil == TRIGGER_COIL and self._on_trigger:
            return None if self._on_trigger(time.monotonic(), _context(self._holding)) else ExcCodes.DEVICE_BUSY
        if coil == ACKNOWLEDGE_COIL and self._on_acknowledge:
            self._on_acknowledge()
        elif coil == NAMES_COIL and self._on_names:
            try:
                await asyncio.to_thread(self._on_names, _standing(_context(self._holding)))
            except PickglassError as error:
                log.error("the PLC's names were refused: %s", error)
                return ExcCodes.DEVICE_FAILURE
        return None

    def _remember_coil(self, coil: int, level: bool) -> None:
        """A coil that is held at 1 across a restart has no new edge."""
        if self._state_dir:
            path = self._state_dir / COIL_FILES[coil]
            with suppress(OSError):  # the state folder has alarms of its own
                path.touch() if level else path.unlink()
        self._coils[coil] = level


class _NoSuchAddress(PickglassError):
    """The interface may yet come up, as when its cable is plugged in or DHCP answers."""


def _cannot_listen(host: str, port: int) -> PickglassError:
    """pymodbus does not pass the cause on, so this binds once more."""
    cause = f"cannot listen for Modbus on {host}:{port}"
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRNOTAVAIL:
            return _NoSuchAddress(
                f"{cause}: this machine does not have that address now",
                "check the PLC's cable, or correct `host` under [modbus]",
            )
    return PickglassError(
        cause, "give [modbus] an address of this machine and a free port, above 1023 unless the systemd unit runs it"
    )


def _status(signals: Signals) -> list[int]:
    numbers = (
        *signals[:4],
        signals.triggers,
        signals.answered,
        VERDICT_CODES[signals.verdict],
        round(100 * (signals.grade or 0)),
        signals.missed,
        signals.stopped,
        signals.may_run,
        *(_stop_numbers(signals.stop) if signals.stop else (0, 0, 0, 0)),
    )
    return [number & 0xFFFF for number in numbers]


def _stop_numbers(stop: Stop) -> tuple[int, int, int, int]:
    across = stop.place.across_mm + stop.place.width_mm / 2 if stop.place else 0
    return stop.number, RULE_CODES.get(stop.rule, 0), round(stop.pitch_mm or 0), max(round(across), 0)


def _standing(context: Context) -> Context:
    """An empty name changes nothing. A roll that is named without a width or a limit loses the last roll's."""
    cleared: Context = {"width_mm": None, "limit": None} if "roll" in context else {}
    return cleared | {key: value for key, value in context.items() if key in STANDING}


def _context(holding: list[int]) -> Context:
    context: Context = {}
    for name, first in TEXTS.items():
        raw = struct.pack(f">{TEXT_REGISTERS}H", *holding[first : first + TEXT_REGISTERS])
        if text := raw.partition(b"\0")[0].decode(errors="replace").strip():
            context[name] = text
    rubs = holding[RUBS] << 16 | holding[RUBS + 1]
    if rubs or "specimen" in context:  # a specimen is also graded before its first rub
        context["rubs"] = rubs
    if holding[WIDTH]:
        context["width_mm"] = holding[WIDTH]
    if holding[LIMIT]:
        context["limit"] = holding[LIMIT] / 10
    return context
