"""A real station over a roll with a faulty end: mock pins, a real Modbus client and Mosquitto."""

import struct
import time

import numpy as np
import pytest
from pymodbus.client import ModbusTcpClient

import pickglass
from pickglass.devices.cameras import Frame
from pickglass.io.data_folders import add_picture
from pickglass.simulation import weave
from pickglass.station.storage.decisions import read_acknowledgements
from tests.rigs.broker import free_port, wait_until
from tests.rigs.line import Contact, journalled, running, station_file
from tests.rigs.station import StationProcess

pytestmark = pytest.mark.slow

SIDE, STEP_MM = 256, 200  # px of 1 mm
STOP, RUN, BUTTON = 20, 21, 16
ROLL = {"width_mm": SIDE, "direction": "up", "mm_per_frame": STEP_MM}
TABLES = f'[roll]\nwidth_mm = {SIDE}\ndirection = "up"\nmm_per_frame = {STEP_MM}\n[context]\nroll = "R1"\n'


def picture(rng, shows=None):
    cloth = weave.cloth(rng, SIDE, SIDE).astype(float)
    top, left = rng.integers(90, 140, 2)
    if shows == "end":
        cloth[:, 100:103] *= 0.5
    elif shows == "seam":
        cloth[top : top + 14] *= 0.6
        cloth[top + 6 : top + 9, np.arange(SIDE) % 8 < 5] = 230
    elif shows == "bar":
        cloth[top : top + 10] *= 1.3
    elif shows == "hole":
        cloth[top : top + 7, left : left + 7] = 25
    return cloth.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It was taught seams, holes and faulty ends, but no weft bar."""
    folder, rng = tmp_path_factory.mktemp("cloth"), np.random.default_rng(0)
    for label in ["good"] * 30 + ["seam", "hole", "end"] * 8:
        add_picture(folder / "data", picture(rng, label), label)
    pickglass.train("defects", folder / "data", mm_per_px=1, false_alarms=1e-5).save(folder / "cloth.npz")
    return folder / "cloth.npz"


class Loom:
    """A camera over cloth that moves only when the test weaves some."""

    live, fps, fault = False, 0, None

    def __init__(self):
        self._due, self._rng = [], np.random.default_rng(1)

    def weave(self, station, *shown):
        count = station.recorder.journal.last + len(shown)
        self._due += shown
        return journalled(station, count)[-len(shown) :]

    def frame(self, after, timeout):
        if not self._due:
            time.sleep(0.02)
            return None
        return Frame(picture(self._rng, self._due.pop(0)), time.monotonic(), "loom")

    def close(self):
        pass


def stops_in(results):
    return [stop for result in results for stop in result.stops]


def test_a_stop_holds_over_a_restart_until_the_button_or_the_plc_releases_it(tmp_path, model, pins):
    loom, port = Loom(), free_port()
    tables = (
        f"{TABLES}[stop]\ngrace_mm = 2000\nacknowledge_pin = {BUTTON}\n[outputs]\nstop_pin = {STOP}\nrun_pin = {RUN}\n"
    )
    path = station_file(tmp_path, model, f'{tables}[modbus]\nhost = "127.0.0.1"\nport = {port}')

    def levels():
        return bool(pins.pin(STOP).state), bool(pins.pin(RUN).state)

    with running(path, loom) as station, ModbusTcpClient("127.0.0.1", port=port, timeout=60) as plc:
        plc.write_coil(16, True)  # and it stays set, over the stop and the restart
        assert not stops_in(loom.weave(station, None, "hole", None))
        wait_until(lambda: levels() == (False, True), "run")
        (stop,) = stops_in(loom.weave(station, *["end"] * 20))
        assert (stop.number, stop.rule, stop.roll, levels()) == (1, "running", "R1", (True, False))
        assert plc.read_discrete_inputs(4, count=2).bits[:2] == [True, False]
        assert plc.read_input_registers(9, count=6).registers == [1, 0, 1, 1, 0, pytest.approx(101, abs=3)]
    assert levels() == (False, False)
    with running(path, loom) as station, ModbusTcpClient("127.0.0.1", port=port, timeout=60) as plc:
        plc.write_coil(16, True)
        assert levels() == (True, False)
        assert not stops_in(loom.weave(station, *["end"] * 4))
        Contact(pins.pin(BUTTON)).close(bounces=2)
        assert levels() == (False, True)
        assert not stops_in(loom.weave(station, *["end"] * 10))
        assert [stop.number for stop in stops_in(loom.weave(station, *["end"] * 6))] == [2]
        plc.write_coils(16, [False] * 16)
        plc.write_coils(16, [True] + [False] * 15)
        assert levels() == (False, True)
        wait_until(lambda: len(read_acknowledgements(station.recorder.journal)) == 2, "the events")
        given = [(each.numbers, each.by) for each in read_acknowledgements(station.recorder.journal)]
        assert given == [([1], "GPIO16"), ([2], "PLC")]


def test_a_stop_outlives_a_kill_and_the_commands_show_and_release_it(tmp_path, model, broker, cli):
    rng = np.random.default_rng(2)
    for _ in range(6):
        add_picture(tmp_path / "roll", picture(rng, "end"), "end")
    camera = {"kind": "folder", "path": str(tmp_path / "roll" / "end"), "fps": 4}
    listener, asking = broker.listen(), ("--broker", broker.url)
    with StationProcess(tmp_path, model, broker.url, camera=camera, roll=ROLL, stop={"grace_mm": 1e6}) as station:
        before = station.status(listener, lambda status: status["stops"])
        station.kill()
        station.start()
        after = station.status(listener, lambda status: status["instance"] != before["instance"] and status["seq"] > 12)
        assert after["stops"] == before["stops"]
        assert "STOP 1 since" in cli("status", *asking).stdout
        assert "no stop 7" in cli("acknowledge", "--station", "line-1", "--number", 7, *asking, status=1).stderr
        printed = cli("acknowledge", "--station", "line-1", "--by", "Night shift", *asking).stdout
        assert printed.startswith("released stop 1: a running fault: end")
        station.status(listener, lambda status: not status["stops"])
        assert cli("acknowledge", "--station", "line-1", *asking).stdout == "No stop holds line-1.\n"
        decided = station.ask(listener, "decisions", b"{}")["acknowledgements"]
        assert [(each["numbers"], each["by"]) for each in decided] == [([1], "Night shift")]


def test_a_seam_scores_nothing_and_starts_the_next_roll_but_a_weft_bar_scores(tmp_path, model):
    loom = Loom()
    path = station_file(
        tmp_path, model, f"{TABLES}[stop]\npoints = 3\n[seam]\nlength_mm = [10, 30]\nstarts_roll = true"
    )
    with running(path, loom) as station:
        results = loom.weave(station, *[None] * 12, "seam", None, None, None, None)
        assert not stops_in(results)
        assert len([seam for result in results for seam in result.cloth.seams]) == 1
        assert [result.context["roll"] for result in results[-5:]] == ["R1"] * 2 + ["R1+1"] * 3
        results = loom.weave(station, "bar", None, None)
        assert not any(result.cloth.seams for result in results)
        assert [(stop.rule, stop.roll) for stop in stops_in(results)] == [("points", "R1+1")]


def test_the_plc_names_the_roll_of_a_free_run_only_once_the_name_is_whole(tmp_path, model):
    loom, port = Loom(), free_port()
    path = station_file(tmp_path, model, f'{TABLES}[modbus]\nhost = "127.0.0.1"\nport = {port}')
    with running(path, loom) as station, ModbusTcpClient("127.0.0.1", port=port, timeout=60) as plc:
        plc.write_registers(182, [240, 285])
        for address, word in enumerate(struct.unpack(">3H", b"R-2041"), 120):
            plc.write_register(address, word)
            assert loom.weave(station, None)[0].context == {"roll": "R1"}
        assert not plc.write_coil(17, True).isError()
        result = loom.weave(station, None)[0]
        assert result.context == {"roll": "R-2041", "width_mm": 240, "limit": 28.5}
        assert (result.cloth.from_mm, result.cloth.width_mm, result.cloth.terms.limit) == (0, 240, 28.5)
        plc.write_coil(17, False)
        plc.write_register(182, 0)
        plc.write_coil(17, True)
        assert loom.weave(station, None)[0].cloth.width_mm == SIDE
