"""The station as a Modbus TCP server. docs/triggers-and-outputs.md has the register map."""

import asyncio
import logging
import struct
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from pickglass.devices.signals import Signals
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Context

VERDICT_CODES = {None: 0, "pass": 1, "fail": 2, "review": 3, "invalid": 4}
STATUS_REGISTERS = 16  # from 0, read-only
TEXT_REGISTERS = 16  # of each name: 32 bytes of UTF-8, high byte first, ended by a zero
TEXTS = {"lot": 100, "roll": 120, "article": 140, "specimen": 160}  # the first holding register of each
RUBS = 180  # and the next: 32 bits, high word first
SILENCE = 600.0  # s; a PLC that lost power leaves its connection open, and connections are limited

_READ_DISCRETE, _READ_INPUT = 2, 4  # function codes
_COIL_CODES = (1, 5, 15)

OnTrigger = Callable[[float, Context], bool]  # says whether the trigger was taken


class ModbusServer:
    """Answers every unit id. Each read asks `signals` afresh, so a process that was frozen shows nothing stale."""

    def __init__(self, host: str, port: int, signals: Callable[[], Signals], on_trigger: OnTrigger | None) -> None:
        self._signals, self._on_trigger = signals, on_trigger
        self._holding: list[int] = [0] * (RUBS + 2)
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it would log every malformed packet
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()
        try:
            self._server = self._run(self._listen(host, port))
        except RuntimeError as error:
            self._stop_loop()
            raise PickglassError(
                f"cannot listen for Modbus on {host}:{port}",
                "give [modbus] an address of this machine and a free port, above 1023 unless the systemd unit runs it",
            ) from error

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

    async def _listen(self, host: str, port: int) -> ModbusTcpServer:
        def bits() -> list[SimData]:
            return [SimData(0, values=[False] * 16, datatype=DataType.BITS)]

        def words(address: int, count: int, readonly: bool = False) -> SimData:
            return SimData(address, count=count, values=0, datatype=DataType.REGISTERS, readonly=readonly)

        first = min(TEXTS.values())
        holding = [words(0, STATUS_REGISTERS, readonly=True), words(first, RUBS + 2 - first)]
        blocks = (bits(), bits(), holding, [words(0, STATUS_REGISTERS)])
        device = SimDevice(0, blocks, action=self._accessed)
        server = ModbusTcpServer(device, address=(host, port), max_silence=SILENCE)
        await server.serve_forever(background=True)
        return server

    async def _shut_down(self) -> None:
        await self._server.shutdown()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _accessed(
        self, code: int, start: int, address: int, count: int, block: list[int], values: list[int] | list[bool] | None
    ) -> ExcCodes | None:
        """pymodbus calls this before it reads or writes `block`, which holds bits sixteen to a word."""
        if code in _COIL_CODES:
            if values:
                if self._on_trigger is None or address != 0 or len(values) != 1:
                    return ExcCodes.ILLEGAL_ADDRESS
                # A PLC writes its outputs on every scan: only the rising edge is a trigger.
                if values[0] and not block[0] & 1 and not self._on_trigger(time.monotonic(), _context(self._holding)):
                    return ExcCodes.DEVICE_BUSY
        elif code == _READ_DISCRETE:
            block[0] = sum(level << bit for bit, level in enumerate(self._signals()[:4]))
        else:
            status = _status(self._signals())
            block[: len(status)] = status
            if code != _READ_INPUT:
                self._holding = block
        return None


def _status(signals: Signals) -> list[int]:
    numbers = (
        *signals[:4],
        signals.triggers,
        signals.answered,
        VERDICT_CODES[signals.verdict],
        round(100 * (signals.grade or 0)),
        signals.missed,
    )
    return [number & 0xFFFF for number in numbers]


def _context(holding: list[int]) -> Context:
    context: Context = {}
    for name, first in TEXTS.items():
        raw = struct.pack(f">{TEXT_REGISTERS}H", *holding[first : first + TEXT_REGISTERS])
        if text := raw.partition(b"\0")[0].decode(errors="replace").strip():
            context[name] = text
    rubs = holding[RUBS] << 16 | holding[RUBS + 1]
    if rubs or "specimen" in context:  # a specimen is also graded before its first rub
        context["rubs"] = rubs
    return context
