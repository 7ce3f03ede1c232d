"""A station whose camera is triggered by a wire."""

import queue
import threading
import time

from pickglass.devices.cameras import holding, live
from pickglass.devices.cameras.holding import EveryFrame
from pickglass.devices.cameras.live import LiveSource, RawFrame, Waiting
from pickglass.devices.cameras.source import Frame
from pickglass.errors import PickglassError
from pickglass.simulation.knit import draw_knit
from pickglass.station.config.settings import read_station_file
from tests.rigs.broker import wait_until
from tests.rigs.line import journalled, running, station_file


def test_it_is_ready_again_before_its_next_pulse_and_each_lost_part_is_invalid(tmp_path, pilling_model, monkeypatch):
    monkeypatch.setattr(live, "RETRY", 0.02)
    monkeypatch.setattr(live, "TRIGGER_POLL_S", 0.02)
    plugged, pulses = threading.Event(), queue.SimpleQueue()

    def raw_frames():
        while plugged.is_set():
            try:
                seed, missed = pulses.get(timeout=0.01)
                yield RawFrame(now := time.monotonic(), now, draw_knit(seed, 5).copy, missed=missed)
            except queue.Empty:
                yield Waiting.FOR_TRIGGER
        raise PickglassError("it is unplugged", "plug it in")

    with running(station_file(tmp_path, pilling_model), LiveSource("it", raw_frames, keeps_all=True)) as station:
        journalled(station, 1)
        assert not station.loop.ready
        plugged.set()
        wait_until(lambda: station.loop.ready, "ready")
        for pulse in (700, 0), (701, 2), (702, 0):
            pulses.put(pulse)
        results = journalled(station, 5)
    assert [result.code for result in results] == ["camera_fault", None, "unreadable", None, None]
    assert station.counters.frames_lost == 2


def test_frames_that_find_no_room_leave_one_gap_and_are_all_counted(monkeypatch):
    monkeypatch.setattr(holding, "QUEUE_BYTES", 10 * draw_knit(0, 5).nbytes)
    held, pixels = EveryFrame("it"), draw_knit(0, 5)
    for number in range(100):
        held.add(Frame(pixels, number, "it"), number, 0)
    gap, *rest = iter(lambda: held.take(float("-inf"), 0), None)
    assert "faster than they were judged" in gap.problem
    assert [frame.time for frame in rest] == list(range(gap.skipped + 1, 100))
    assert 5 <= len(rest) <= 10


def test_mm_per_frame_implies_it_unless_the_file_says_otherwise(tmp_path):
    roll = '[roll]\nwidth_mm = 100\ndirection = "up"\nmm_per_frame = 50'
    for tables, key, is_triggered in ("", "", False), (roll, "", True), (roll, "external_trigger = false", False):
        settings = read_station_file(station_file(tmp_path, "model.npz", tables, camera=f'kind = "v4l2"\n{key}'))
        assert settings.camera.external_trigger == is_triggered
