"""A station in this process, where a test can stall its disk, move its clock or catch it as it stops."""

import threading
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import TriggerRequest, TriggerResponse
from pickglass.simulation.knit import draw_knit
from pickglass.station.config.settings import SnapshotSettings
from pickglass.station.health import clock
from pickglass.station.inspection import results, snapshots
from pickglass.station.inspection.triggers import Trigger
from pickglass.station.storage import recorder
from pickglass.station.worker import Worker
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.cloth import result
from tests.rigs.line import journalled, running, station_file

CLEAN = 'kind = "simulated"\ngrades = [5]'
ON_REQUEST = '[trigger]\nkind = "request"'
DAY_S = 86_400


def test_a_clock_that_jumps_is_flagged_and_changes_neither_order_nor_pace(broker, pilling_model, tmp_path, monkeypatch):
    wall = SimpleNamespace(ahead=-DAY_S, synchronised=False)
    true_time, listener = time.time, broker.listen()
    monkeypatch.setattr(time, "time", lambda: true_time() + wall.ahead)
    monkeypatch.setattr(clock, "is_synchronised", lambda: wall.synchronised)
    monkeypatch.setattr(results, "_CLOCK_CHECK_S", 0)
    stages = [(-DAY_S, False), (0, True), (-400 * DAY_S, False)]
    with running(station_file(tmp_path, pilling_model, url=broker.url, camera=CLEAN)) as station:
        for wall.ahead, wall.synchronised in stages:
            # A timer on the wall clock would stand still after the step back.
            result = journalled(station, station.recorder.next_seq + 3)[-1]
            days = round((datetime.fromisoformat(result.time).timestamp() - true_time()) / DAY_S)
            assert (days * DAY_S, result.clock_synced, result.verdict) == (wall.ahead, wall.synchronised, "pass")
            statuses = listener.json("pickglass/line-1/status", len(listener.payloads["pickglass/line-1/status"]) + 1)
        assert statuses[-1]["alarms"] == []
    sent = listener.json("pickglass/line-1/result", result.seq)
    assert [each["seq"] for each in sent] == list(range(1, len(sent) + 1))


def test_a_request_that_comes_as_the_station_stops_is_answered(broker, pilling_model, tmp_path):
    listener, closing, go_on = broker.listen(), threading.Event(), threading.Event()
    path = station_file(tmp_path, pilling_model, ON_REQUEST, broker.url)
    with running(path) as station, StationClient(broker.settings, PATIENCE_S) as caller:
        wait_until(lambda: listener.payloads["pickglass/line-1/available"])
        station._components.callback(
            lambda: closing.set() or go_on.wait(PATIENCE_S)
        )  # as a camera that is slow to close
        station.stop()
        assert closing.wait(PATIENCE_S)
        with pytest.raises(Refused, match="stopping"):
            caller.call("line-1", "trigger", TriggerRequest(), TriggerResponse)
        go_on.set()


@pytest.mark.parametrize(("mishap", "alarm"), [("hangs", "hung_disk"), ("raises", "journal")])
def test_nothing_passes_while_the_journal_does_not_answer(pilling_model, tmp_path, monkeypatch, mishap, alarm):
    """The broker is down, and alarms are raised all the same."""
    mended = threading.Event()
    with running(station_file(tmp_path, pilling_model, ON_REQUEST, camera=CLEAN)) as station:
        write = station.recorder.journal.write

        def faulty(*rows):
            if not mended.wait(PATIENCE_S if mishap == "hangs" else 0):
                raise OverflowError
            write(*rows)

        def trigger():
            number = station.recorder.next_seq
            station.loop.submit(Trigger(at=time.monotonic(), source="request"))
            wait_until(lambda: station.recorder.next_seq > number)

        monkeypatch.setattr(station.recorder.journal, "write", faulty)
        trigger()
        with monkeypatch.context() as impatient:
            impatient.setattr(recorder, "STALL_S", 0.1)
            wait_until(lambda: alarm in station.alarms, "the alarm")
            trigger()
        mended.set()
        journalled(station, 2)
        wait_until(lambda: alarm not in station.alarms, "the alarm to clear")
        trigger()
        assert [result.verdict for result in journalled(station, 3)[1:]] == ["invalid", "pass"]


def test_a_result_too_large_for_the_broker_does_not_hold_back_the_rest(broker, pilling_model, tmp_path):
    broker.restart("max_packet_size 1024")
    listener, notes = broker.listen(), {f"note {n}": "x" * 250 for n in range(8)}
    with running(station_file(tmp_path, pilling_model, ON_REQUEST, broker.url, CLEAN)) as station:
        for context in notes, {"lot": "A7"}:
            station.loop.submit(Trigger(at=time.monotonic(), source="request", context=context))
        large, small = listener.json("pickglass/line-1/result", 2)
        assert journalled(station)[0].context == notes
    assert (large["grade"], large["abridged"], large["context"], small["context"]) == (5, True, {}, {"lot": "A7"})


def test_the_link_outlives_an_exception_in_its_own_thread(broker, pilling_model, tmp_path):
    listener = broker.listen()
    with running(station_file(tmp_path, pilling_model, ON_REQUEST, broker.url, CLEAN)) as station:
        words = listener.payloads["pickglass/line-1/available"]
        wait_until(lambda: words)
        station.link.serve = lambda *_: 1 / 0
        listener.publish("pickglass/line-1/request/trigger", {})
        wait_until(lambda: words.count(b"online") > 1, "a new connection")
        station.link.serve = station.dispatcher.receive
        with StationClient(broker.settings, PATIENCE_S) as caller:
            assert caller.call("line-1", "trigger", TriggerRequest(), TriggerResponse).result.seq == 1


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_retained_request_is_not_replayed_on_connecting(broker, pilling_model, tmp_path, version):
    listener = broker.listen()
    listener.publish("pickglass/line-1/request/trigger", {"transaction": "stale"}, retain=True)
    path = station_file(tmp_path, pilling_model, f'version = "{version}"\n{ON_REQUEST}', broker.url, CLEAN)
    with running(path), StationClient(broker.settings, PATIENCE_S) as caller:
        wait_until(lambda: listener.payloads["pickglass/line-1/available"])
        assert caller.call("line-1", "trigger", TriggerRequest(), TriggerResponse).result.seq == 1


def test_a_pass_that_was_still_being_drawn_is_not_repeated_after_the_camera_failed(monkeypatch):
    shown, failed, picture = [], threading.Event(), draw_knit(1, 5)
    model = SimpleNamespace(
        card=SimpleNamespace(lamps=1), overlay=lambda image, *_, **__: failed.wait(PATIENCE_S) and image
    )
    monkeypatch.setattr(snapshots, "_REPEAT_S", 0)
    outbox = SimpleNamespace(connected=True, limit=1 << 20, show=shown.append)
    drawing = snapshots.Snapshots(SnapshotSettings(interval_s=1e-9), outbox, worker := Worker("drawing", 1), False)
    drawing.note(model, [picture], result(1))
    drawing.tick()
    drawing.note(model, [], result(2, verdict="invalid"))
    failed.set()
    wait_until(lambda: shown)
    drawing.close()
    worker.close()
    assert len(shown) == 1
