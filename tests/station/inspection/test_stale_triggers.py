"""A trigger that is served late must not file what is then in view under its specimen."""

import signal
import time

import pytest
from pymodbus.client import ModbusTcpClient

from pickglass.io.pictures import png_bytes
from pickglass.mqtt.client import NoAnswer, StationClient
from pickglass.mqtt.messages import TriggerRequest, TriggerResponse
from pickglass.simulation.knit import draw_knit
from pickglass.station.inspection.triggers import Trigger
from pickglass.station.line.timing import STALL
from tests.rigs.broker import PATIENCE_S, free_port, freeze, wait_until
from tests.rigs.line import LaggingCamera, journalled, running, station_file
from tests.rigs.station import ON_REQUEST, SIMULATED, StationProcess

CLEAN = SIMULATED | {"grades": [5]}
FREEZE_S = STALL + 0.2
HELD_UP = 30  # triggers: more than a broker has in flight at once


def test_nothing_that_was_asked_of_a_frozen_station_is_taken_afterwards(broker, pilling_model, tmp_path):
    listener, port = broker.listen(), free_port()
    settings = {"camera": CLEAN, "trigger": {"kind": "modbus"}, "modbus": {"host": "127.0.0.1", "port": port}}
    with StationProcess(tmp_path, pilling_model, broker.url, **settings) as station:
        station.online(listener)
        assert station.ask(listener, "trigger", {})["result"]["verdict"] == "pass"
        with ModbusTcpClient("127.0.0.1", port=port, timeout=PATIENCE_S) as plc:
            plc.read_coils(0)
            freeze(station.process)
            plc.write_coil(0, True, no_response_expected=True)
            listener.publish(station.topic("request", "capture"), {})
            for _ in range(HELD_UP):
                listener.publish(station.topic("request", "trigger"), {"context": {"specimen": "old"}})
            time.sleep(FREEZE_S)
            station.process.send_signal(signal.SIGCONT)
            stale = listener.json(station.topic("result"), HELD_UP + 2)[1:]
        assert {(r["trigger"], r["verdict"], r["views"], r["code"]) for r in stale} == {
            (source, "invalid", 0, "stale_trigger") for source in ("request", "modbus")
        }
        assert listener.json(station.topic("response", "capture"), 1)[0]["error"].startswith("stale trigger")
        listener.json(station.topic("response", "trigger"), HELD_UP + 1)
        assert station.ask(listener, "trigger", {})["result"]["verdict"] == "pass"


@pytest.mark.parametrize(
    ("frozen", "tables"),
    [
        ("station", {"trigger": ON_REQUEST | {"window_ms": 200}}),
        ("station", {"trigger": ON_REQUEST, "outputs": {"delay_ms": 3000, "pulse_ms": 200}}),
        ("broker", {"trigger": ON_REQUEST | {"window_ms": 200}}),
    ],
)
def test_a_short_pause_counts_where_the_next_part_is_near(broker, pilling_model, tmp_path, frozen, tables):
    listener = broker.listen()
    with StationProcess(tmp_path, pilling_model, broker.url, camera=CLEAN, **tables) as station:
        station.online(listener)
        wait_until(lambda: station.ask(listener, "trigger", {})["result"]["verdict"] == "pass", "a pass")
        answered = len(listener.payloads[station.topic("response", "trigger")])
        process = station.process if frozen == "station" else broker.process
        freeze(process)
        listener.client.publish(station.topic("request", "trigger"), "{}").wait_for_publish()
        time.sleep(0.4)
        process.send_signal(signal.SIGCONT)
        assert (
            listener.json(station.topic("response", "trigger"), answered + 1)[-1]["result"]["code"] == "stale_trigger"
        )


@pytest.mark.parametrize("version", ["5", pytest.param("3.1.1", marks=pytest.mark.slow)])
def test_a_trigger_that_waited_in_a_frozen_broker_is_not_served(broker, pilling_model, tmp_path, version):
    listener = broker.listen()
    settings = {"camera": CLEAN, "trigger": ON_REQUEST, "mqtt": {"version": version}}
    with StationProcess(tmp_path, pilling_model, broker.url, **settings) as station:
        station.online(listener)
        assert station.ask(listener, "trigger", {})["result"]["verdict"] == "pass"
        broker.freeze()
        listener.client.publish(station.topic("request", "trigger"), "{}")
        time.sleep(FREEZE_S)
        broker.thaw()
        stale = listener.json(station.topic("response", "trigger"), 2)[1]["result"]
        assert (stale["verdict"], stale["views"]) == ("invalid", 0)
        assert station.ask(listener, "trigger", {})["result"]["verdict"] == "pass"


def test_a_queue_is_served_from_a_simulated_camera_unless_the_sender_has_given_up(broker, pilling_model, tmp_path):
    listener, camera = broker.listen(), LaggingCamera(draw_knit(700, 5), period=0.01)
    path = station_file(tmp_path, pilling_model, '[trigger]\nkind = "request"', broker.url)
    with (
        camera.watching() as source,
        running(path, source) as station,
        StationClient(broker.settings, PATIENCE_S) as caller,
    ):
        wait_until(lambda: listener.payloads["pickglass/line-1/available"] and camera.exposed)
        camera.unblocked.clear()
        station.loop.submit(Trigger(at=time.monotonic(), source="request"))
        station.loop.submit(Trigger(at=time.monotonic() - 60, source="request"))
        with pytest.raises(NoAnswer):
            caller.call("line-1", "trigger", TriggerRequest(timeout_ms=100), TriggerResponse, timeout=0.1)
        wait_until(lambda: station.line.counters()["triggers"] == 3)
        time.sleep(0.1)
        camera.unblocked.set()
        results = journalled(station, 3)
    assert [result.verdict for result in results] == ["pass", "pass", "invalid"]
    assert "its sender gave up" in results[2].reason


@pytest.mark.parametrize(("window", "verdict"), [("", "invalid"), ("window_ms = 100000", "pass")])
def test_a_real_camera_takes_no_picture_long_after_its_trigger(pilling_model, tmp_path, window, verdict):
    path = station_file(tmp_path, pilling_model, f'[trigger]\nkind = "request"\n{window}', camera='kind = "v4l2"')
    with LaggingCamera(draw_knit(700, 5), period=0.01).watching() as source, running(path, source) as station:
        station.loop.submit(Trigger(at=time.monotonic() - 2 * STALL, source="request"))
        assert journalled(station, 1)[0].verdict == verdict


@pytest.mark.parametrize("is_repeated", [False, True])
def test_a_picture_saved_for_an_unserved_trigger_goes_to_no_other_specimen(pilling_model, tmp_path, is_repeated):
    (folder := tmp_path / "in").mkdir()
    camera = 'kind = "folder"\npath = "in"\nwatch = true'
    with running(station_file(tmp_path, pilling_model, '[trigger]\nkind = "request"', camera=camera)) as station:

        def inspected(lot, grade=None, **more):
            number = station.recorder.next_seq
            if grade:
                (folder / f"{number}.png").write_bytes(png_bytes(draw_knit(700, grade)))
            station.loop.submit(Trigger(at=time.monotonic(), source="request", context={"lot": lot}, **more))
            return journalled(station, number)[-1]

        assert inspected("X", 5, timeout=0).code == "stale_trigger"
        if is_repeated:
            assert inspected("X").grade == 5
        else:
            assert inspected("Y", 1).code == "stale_trigger"
        assert [inspected("Y", 1).grade, inspected("Z", 5).grade] == [1, 5]


@pytest.mark.parametrize(("is_added", "grades"), [(False, [5, 5]), (True, [5, 1, None, 2])])
def test_a_folder_that_pictures_are_saved_into_does_not_start_again(pilling_model, tmp_path, is_added, grades):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.png").write_bytes(png_bytes(draw_knit(700, 5)))
    path = station_file(tmp_path, pilling_model, '[trigger]\nkind = "request"', camera='kind = "folder"\npath = "in"')

    def inspect(station, grade=None):
        number = station.recorder.next_seq
        if grade:
            (folder / f"b{number}.png").write_bytes(png_bytes(draw_knit(700, grade)))
        station.loop.submit(Trigger(at=time.monotonic(), source="request"))
        return journalled(station, number)

    with running(path) as station:
        inspect(station)
        if is_added:
            inspect(station, 1)
    with running(path) as station:
        results = inspect(station)
        if is_added:
            results = inspect(station, 2)
    assert [result.grade for result in results] == grades
