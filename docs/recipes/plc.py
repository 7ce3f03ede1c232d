"""Stands in for the conveyor's PLC. A part is ejected unless its own pass has arrived, whatever else happens."""

import logging
import time

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

PARTS = 8
PITCH = 0.6  # s between parts
TO_EJECTOR = 1.9  # s: the station's delay_ms and pulse_ms
SCAN = 0.02  # s
PASS = 1

logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
station = ModbusTcpClient("127.0.0.1", port=5020, timeout=1, retries=0)
belt = []  # the parts between the camera and the ejector
arrived, next_part = 0, time.monotonic()

while belt or arrived < PARTS:
    try:
        if arrived < PARTS and time.monotonic() >= next_part:
            arrived, next_part = arrived + 1, time.monotonic() + PITCH
            belt.append({"part": arrived, "due": time.monotonic() + TO_EJECTOR, "trigger": None, "keep": False})
            station.write_coil(0, False)
            if not station.write_coil(0, True).isError():
                belt[-1]["trigger"] = station.read_input_registers(4).registers[0]
        ready, _, _, _, _, answered, verdict = station.read_input_registers(0, count=7).registers
        for part in belt:
            part["keep"] |= bool(ready) and answered == part["trigger"] and verdict == PASS
    except (ModbusException, OSError):
        for part in belt:
            part["trigger"] = None  # a station that comes back numbers its triggers from 1 again
    while belt and time.monotonic() >= belt[0]["due"]:
        part = belt.pop(0)
        print(f"part {part['part']}: {'kept' if part['keep'] else 'ejected'}", flush=True)
    time.sleep(SCAN)
