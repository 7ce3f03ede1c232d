"""The sensor, the encoder and the outputs on gpiozero's mock pins, and the Modbus server under a real client."""

import os
import socket
import struct
import sys
import time
from contextlib import closing
from pathlib import Path

import gpiozero
import pytest
from pymodbus.client import ModbusTcpClient

from pickglass.devices import pins as pin_library
from pickglass.devices.encoder import Encoder
from pickglass.devices.modbus import ModbusServer
from pickglass.devices.sensor import Sensor
from pickglass.devices.signals import OutputPins, OutputSettings, Signals
from pickglass.errors import PickglassError
from tests.rigs.broker import free_port
from tests.rigs.debian import in_own_network
from tests.rigs.line import Contact, Wheel


@pytest.mark.parametrize("active_high", [True, False])
def test_a_bouncing_contact_fires_once_for_each_closing(pins, active_high):
    fired = []
    with closing(Sensor(17, active_high, 0.01, fired.append)):
        contact = Contact(pins.pin(17), active_high)
        for closing_number in range(1, 20):
            contact.close(bounces=closing_number % 5)
            assert len(fired) == closing_number
            contact.open(bounces=closing_number % 3)
            assert len(fired) == closing_number


def test_a_part_that_lies_on_the_sensor_at_the_start_is_no_trigger(pins):
    fired = []
    with closing(Sensor(17, True, 0, fired.append)):
        assert fired == []
        pins.pin(17).drive_high()
        assert len(fired) == 1


def test_the_encoder_knows_where_the_cloth_was_and_counts_backwards(pins):
    with closing(Encoder(5, 6, mm_per_pulse=2.0)) as encoder:
        wheel = Wheel(pins.pin(5), pins.pin(6), 2.0)
        wheel.turn_to(100)
        exposure = time.monotonic()
        wheel.turn_to(160)
        assert (encoder.travelled(exposure), encoder.travelled(time.monotonic())) == (100, 160)
        for _ in range(50):  # a standing line shakes
            wheel.turn_to(161)
            wheel.turn_to(159)
        wheel.turn_to(130)
        assert encoder.travelled(time.monotonic()) == 130


def test_an_encoder_of_one_channel_counts_forwards(pins):
    with closing(Encoder(5, None, mm_per_pulse=2.0)) as encoder:
        Wheel(pins.pin(5), pins.pin(6), 2.0, connected=False).turn_to(50)
        assert encoder.travelled(time.monotonic()) == 50


def test_output_pins_start_and_end_inactive(pins):
    outputs = OutputPins(OutputSettings(ready_pin=22, pass_pin=23, reject_pin=24))

    def active():
        return [bool(pins.pin(number).state) for number in (22, 23, 24)]

    assert active() == [False, False, False]
    outputs.show(Signals(ready=True, passed=True))
    assert active() == [True, True, False]
    outputs.close()
    assert active() == [False, False, False]


def test_a_pin_that_is_named_twice_is_refused_and_none_stays_claimed(pins):
    with pytest.raises(PickglassError, match="GPIO23 for reject: the station file names it twice"):
        OutputPins(OutputSettings(pass_pin=23, reject_pin=23))
    OutputPins(OutputSettings(pass_pin=23)).close()


@pytest.fixture
def plc():
    port, fired = free_port(), []
    signals = Signals(True, False, True, False, 65_537, 65_536, "pass", 3.5, 2)
    with (
        closing(ModbusServer("127.0.0.1", port, lambda: signals, lambda at, context: fired.append(context) or True)),
        ModbusTcpClient("127.0.0.1", port=port, timeout=60, retries=0) as client,
    ):
        yield client, fired, port


def test_the_register_map(plc):
    client, _, _ = plc
    registers = [1, 0, 1, 0, 1, 0, 1, 350, 2]
    assert client.read_discrete_inputs(0, count=4).bits[:4] == [True, False, True, False]
    assert client.read_input_registers(0, count=9).registers == registers
    assert client.read_holding_registers(0, count=9, device_id=255).registers == registers


def test_only_a_rising_edge_of_the_coil_triggers(plc):
    client, fired, _ = plc
    for level in (False, True, True, True, False, False):
        client.write_coil(0, level)
    client.write_coils(0, [True])
    assert fired == [{}, {}]


def test_names_and_rubs_travel_in_holding_registers(plc):
    client, fired, _ = plc
    client.write_registers(100, list(struct.unpack(">3H", "Ä7/x\0".encode())))
    client.write_registers(160, [ord("3") << 8 | ord(" ")])
    client.write_registers(180, [1, 4464])
    client.write_coil(0, True)
    assert fired == [{"lot": "Ä7/x", "specimen": "3", "rubs": 70_000}]


def test_wrong_requests_are_refused_and_trigger_nothing(plc):
    client, fired, port = plc
    assert client.write_register(6, 1).isError()  # the verdict cannot be written
    assert client.write_coil(1, True).isError()
    assert client.read_holding_registers(50, count=2).isError()
    for packet in (b"\0\1\0\0\0\2\1\5", b"\0\1\0\0\0\6\1\x63\0\0\xff\0", b"GET / HTTP/1.1\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", port)) as other:
            other.sendall(packet)
    assert client.read_input_registers(6).registers == [1]
    assert fired == []


def test_a_port_in_use_is_named(plc):
    with pytest.raises(PickglassError, match=f"cannot listen for Modbus on 127.0.0.1:{plc[2]}"):
        ModbusServer("127.0.0.1", plc[2], Signals, None)


@pytest.mark.parametrize("count", [8, 16])
def test_a_plc_may_write_a_whole_byte_or_word_of_coils(plc, count):
    client, fired, _ = plc
    for first in False, True, True, False, True:
        assert not client.write_coils(0, [first] + [not first] * (count - 1)).isError()
    assert len(fired) == 2


def test_a_coil_that_is_held_across_a_restart_has_no_new_edge(tmp_path):
    port, fired = free_port(), []
    for levels, triggers in ([True], 1), ([True, True], 1), ([True, False, True, False], 2), ([True], 3):
        with (
            closing(ModbusServer("127.0.0.1", port, Signals, lambda *edge: fired.append(edge) or True, tmp_path)),
            ModbusTcpClient("127.0.0.1", port=port, timeout=60, retries=0) as client,
        ):
            for level in levels:
                client.write_coil(0, level)
        assert len(fired) == triggers


LATE_ADDRESS = """
import subprocess
from pymodbus.client import ModbusTcpClient
from pickglass.devices.modbus import ModbusServer
from pickglass.devices.signals import Signals
from tests.rigs.broker import wait_until

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
server = ModbusServer("192.0.2.5", 1502, lambda: Signals(ready=True), None)
assert "does not have that address now" in str(server.fault), server.fault
ModbusServer("192.0.2.6", 1502, Signals, None).close()
subprocess.run(["ip", "address", "add", "192.0.2.5/32", "dev", "lo"], check=True)
wait_until(lambda: server.fault is None)
with ModbusTcpClient("192.0.2.5", port=1502, timeout=60) as client:
    print(client.read_input_registers(0).registers)
server.close()
"""


@pytest.mark.slow
def test_an_address_that_is_not_up_yet_is_waited_for():
    assert in_own_network("-c", LATE_ADDRESS) == "[1]\n"


def edge_stamped_ago(pin, level, seconds):
    """As lgpio hands it on: with the kernel's stamp, however late."""
    pin.when_changed(time.monotonic() - seconds, level)


def test_edges_are_timed_by_the_kernels_stamp(pins):
    fired = []
    with closing(Sensor(17, True, 0, fired.append)), closing(Encoder(5, None, mm_per_pulse=2.0)) as encoder:
        before = time.monotonic()
        edge_stamped_ago(pins.pin(17), 1, 30)
        edge_stamped_ago(pins.pin(5), 0, 30)
        assert before - 31 < fired[0] < time.monotonic() - 29
        assert (encoder.travelled(before - 40), encoder.travelled(before - 20)) == (0, 1)


def test_the_encoder_tells_when_edges_may_have_been_dropped(pins):
    with closing(Encoder(5, 6, mm_per_pulse=2.0)) as encoder:
        Wheel(pins.pin(5), pins.pin(6), 2.0).turn_to(2500)
        assert encoder.overruns == 0
        for edge in range(20):  # they waited together while the process stood still
            edge_stamped_ago(pins.pin(5), edge % 2, 30)
        assert encoder.overruns


LGPIO = """
import os
open(".lgd-nfy0", "w").close()
folder, LABELS = os.getcwd(), {0: "gpio-brcmstb@107d508500", 15: "pinctrl-rp1"}
BOTH_EDGES, RISING_EDGE, FALLING_EDGE, SET_PULL_NONE = 3, 1, 2, 128
gpiochip_open = gpiochip_close = lambda chip: chip
gpio_get_chip_info = lambda chip: [0, 54, f"gpiochip{chip}", LABELS[chip]]
"""


@pytest.fixture
def board(monkeypatch, tmp_path):
    """A computer with no GPIO chip yet, in a folder that cannot be written, and an lgpio that makes its pipe there."""
    (tmp_path / "lgpio.py").write_text(LGPIO)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir("/proc")
    monkeypatch.setattr(os, "access", lambda path, mode: path != ".")  # root would have the right
    monkeypatch.setattr(pin_library, "DEVICES", tmp_path)
    monkeypatch.setattr(gpiozero.Device, "pin_factory", None)
    monkeypatch.delenv("GPIOZERO_PIN_FACTORY", raising=False)
    yield tmp_path
    for name in "lgpio", "gpiozero.pins.lgpio":
        sys.modules.pop(name, None)


def test_the_headers_chip_is_found_by_its_label(board):
    for chip in 0, 15:
        (board / f"gpiochip{chip}").touch()
    with pin_library.claiming(17, "a test"):
        assert (gpiozero.Device.pin_factory.chip, Path.cwd()) == (15, Path("/proc"))


def test_a_computer_without_pins_and_a_broken_lgpio_are_named(board):
    with pytest.raises(PickglassError, match=r"does not have a Raspberry Pi's pins; .* use \[modbus\]"):
        Sensor(17, True, 0, print)
    (board / "gpiochip0").touch()
    (board / "lgpio.py").write_text("import _lgpio_that_is_missing")
    with pytest.raises(PickglassError, match="lgpio does not load: No module named '_lgpio_that"):
        Sensor(17, True, 0, print)
