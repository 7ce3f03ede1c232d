"""A whole station on the line: mock pins, a real Modbus client and Mosquitto."""

import time

import pytest
from pymodbus.client import ModbusTcpClient

from benchmarks import endurance_line
from pickglass.devices.cameras import Frame
from pickglass.errors import PickglassError
from pickglass.reports.roll_map import map_roll
from pickglass.simulation.knit import draw_knit
from pickglass.station.service import Station
from tests.rigs.broker import free_port, wait_until
from tests.rigs.line import Contact, LaggingCamera, Wheel, journalled, running, station_file

READY, HEARTBEAT, PASS, REJECT = 22, 27, 23, 24
SENSOR = '[trigger]\nkind = "gpio"\npin = 17\n'
OUTPUTS = f"[outputs]\nready_pin = {READY}\nheartbeat_pin = {HEARTBEAT}\npass_pin = {PASS}\nreject_pin = {REJECT}\n"
ENCODER = (
    '[roll]\nwidth_mm = 288\ndirection = "up"\nmm_per_px = 1\nencoder_pin = 5\nencoder_pin_b = 6\nmm_per_pulse = 2'
)


def pulses(pins, number):
    return sum(bool(state) for _, state in pins.pin(number).states)


def part_passes(contact):
    contact.close(bounces=2)
    contact.open(bounces=2)


class Script:
    """A camera that shows the grade that the test names. Grade 0 is a dark picture, and None a camera that is gone."""

    live, fps, fault = False, 50, None

    def __init__(self, grade):
        self.grade, self.frames = grade, 0
        self._pictures = {grade: draw_knit(700, grade) for grade in (2, 5)}
        self._pictures[0] = self._pictures[5] // 50

    def frame(self, after, timeout):
        if (grade := self.grade) is None:
            raise PickglassError("the camera is gone", "plug it in")
        self.frames += 1
        return Frame(self._pictures[grade], time.monotonic(), "script")

    def close(self):
        pass


@pytest.mark.parametrize("kind", ["request", "gpio", "modbus"])
def test_each_trigger_gives_one_result_from_a_frame_exposed_after_it(kind, tmp_path, pilling_model, pins, broker):
    results, _, stale = endurance_line.triggers(kind, 40, tmp_path, pilling_model, pins, broker)
    assert (results, stale) == (40, 0)


def test_only_a_good_part_gets_pass_though_the_broker_is_down(tmp_path, pilling_model, pins):
    camera, port = Script(5), free_port()
    tables = f'{SENSOR}{OUTPUTS}pulse_ms = 300\ntimeout_ms = 90000\n[modbus]\nhost = "127.0.0.1"\nport = {port}'
    with (
        running(station_file(tmp_path, pilling_model, tables), camera) as station,
        ModbusTcpClient("127.0.0.1", port=port, timeout=60) as plc,
    ):
        wait_until(lambda: pins.pin(READY).state and pulses(pins, HEARTBEAT), "ready")
        assert plc.write_coil(0, True).isError()  # only the sensor triggers
        contact, seen = Contact(pins.pin(17)), []
        for number, camera.grade in enumerate([5, 2, 0, None], 1):
            wait_until(lambda: not (pins.pin(PASS).state or pins.pin(REJECT).state), "the end of the last pulse")
            part_passes(contact)
            result = journalled(station, number)[-1]
            seen.append((result.verdict, *plc.read_input_registers(4, count=2).registers))
        wait_until(lambda: not pins.pin(READY).state, "not ready")
    assert seen == [("pass", 1, 1), ("fail", 2, 2), ("invalid", 3, 3), ("invalid", 4, 4)]
    assert (pulses(pins, PASS), pulses(pins, REJECT)) == (1, 3)


def test_a_hung_station_rejects_and_its_late_verdict_is_a_counted_miss(tmp_path, pilling_model, pins):
    camera = LaggingCamera(draw_knit(700, 5), period=0.01)
    path = station_file(tmp_path, pilling_model, f"{SENSOR}{OUTPUTS}delay_ms = 50\npulse_ms = 3000")
    with camera.watching() as source, running(path, source) as station:
        wait_until(lambda: pins.pin(READY).state, "ready")
        camera.unblocked.clear()
        part_passes(Contact(pins.pin(17)))
        wait_until(lambda: pulses(pins, REJECT) and camera.judged and not pins.pin(READY).state, "reject, not ready")
        camera.unblocked.set()
        (result,) = journalled(station, 1)
        assert (result.verdict, result.missed, result.grade) == ("invalid", True, None)
        assert result.reason.startswith("the verdict came too late")
        assert (station.line.counters(), list(station.line.alarms())) == ({"triggers": 1, "missed": 1}, ["late"])
    assert (pulses(pins, PASS), pulses(pins, REJECT)) == (0, 1)


def test_a_picture_that_may_show_the_next_part_is_not_graded(tmp_path, pilling_model, pins):
    camera = LaggingCamera(draw_knit(700, 5), period=0.01)
    with camera.watching() as source, running(station_file(tmp_path, pilling_model, SENSOR), source) as station:
        contact = Contact(pins.pin(17))
        camera.unblocked.clear()
        part_passes(contact)
        wait_until(lambda: camera.judged, "the first picture")
        part_passes(contact)
        part_passes(contact)
        frames = len(camera.exposed)
        wait_until(lambda: len(camera.exposed) > frames + 4, "newer frames")
        camera.unblocked.set()
        results = journalled(station, 3)
    assert [result.verdict for result in results] == ["pass", "invalid", "pass"]
    assert results[1].reason.startswith("the next part had come")


def test_a_standing_line_gives_no_results_and_a_blind_one_is_on_record(tmp_path, pilling_model, pins):
    camera = Script(2)
    with running(station_file(tmp_path, pilling_model, ENCODER), camera) as station:
        wait_until(lambda: camera.frames > 10, "frames of the standing cloth")
        assert len(journalled(station, 1)) == 1
        camera.grade = None
        journalled(station, 2)
        Wheel(pins.pin(5), pins.pin(6), 2).turn_to(1000)
        wait_until(lambda: journalled(station)[-1].cloth.from_mm > 900, "the place of the unseen cloth")
    roll = map_roll(journalled(station), {})
    assert len(roll.defects) == 1
    assert roll.gaps == [(288, pytest.approx(950, abs=50), "camera fault")]


def test_every_part_has_a_signal_in_the_short_run_of_the_lag_figure(tmp_path, pilling_model, pins):
    inspections, totals = endurance_line.output_lag(6, tmp_path, pilling_model, pins)
    assert len(totals) == len(inspections) == 6
    assert (totals[:, 0] >= inspections[:, 0]).all()


@pytest.mark.slow
def test_each_defect_of_a_roll_is_counted_once_and_placed_within_a_centimetre(tmp_path, pins):
    model = endurance_line.defects_model(tmp_path)
    flaws, score, (whole, *defects), _ = endurance_line.roll(8, 10, tmp_path, model, pins, seed=1)
    assert [defect["what"] for defect in defects] == [flaw.label for flaw in flaws]
    assert endurance_line.misplacement(flaws, defects)[0] <= 10
    assert float(whole["score"]) == pytest.approx(score, rel=0.001)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ('[trigger]\nkind = "gpio"', "`pin` go together"),
        ('[trigger]\nkind = "modbus"', r"needs a \[modbus\] table"),
        ("[modbus]\nport = 5020", "`host` under .modbus. is missing"),
        ("[outputs]\npass_pn = 23", "did you mean `pass_pin`"),
        (f"{SENSOR}[outputs]\npass_pin = 17", "GPIO17 for the trigger: the station file names it twice"),
        ('[roll]\nwidth_mm = 900\ndirection = "up"', "give one of `encoder_pin`"),
        ('[roll]\nwidth_mm = 900\ndirection = "up"\nspeed_m_per_min = 20', "without a scale"),
    ],
)
def test_a_wrong_table_is_named(tables, message, tmp_path, pilling_model, pins):
    with pytest.raises(PickglassError, match=message):
        Station(station_file(tmp_path, pilling_model, tables))
