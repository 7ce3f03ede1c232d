"""Several cameras over one roll, through a real station."""

import queue
import threading
import time
from contextlib import suppress
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest

from pickglass.devices.cameras import EndOfFrames, Frame
from pickglass.errors import PickglassError
from pickglass.finding import Finding, Region
from pickglass.inspection.model import Model
from pickglass.mqtt.capture import capture
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import ContextRequest, TriggerRequest, TriggerResponse
from pickglass.reports.roll import find_roll
from pickglass.reports.roll_map import map_roll
from pickglass.reports.sources import open_roll
from pickglass.simulation import weave
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.config.settings import read_cameras, read_station_file
from pickglass.station.line.camera_offsets import View, place_cameras
from pickglass.station.line.cloth_edges import find_edges
from pickglass.station.line.outputs import Outputs
from pickglass.station.line.roll_book import RollBook
from pickglass.station.line.rolls import RollTracker
from pickglass.station.line.web_position import open_web_positions
from pickglass.station.service import Station
from pickglass.station.storage.journal import Journal
from tests.rigs.broker import PATIENCE_S, free_port, wait_until
from tests.rigs.line import journalled, running
from tests.rigs.station import write_station_file
from tests.rigs.web import Patch, Web

SHAPE, STEP, WIDTH, OFFSETS = (128, 200), 96, 480, (-20, 140, 300)  # px, and mm
FRAMES = 12
HOLES = [(150, 40), (330, 155), (500, 315), (700, 230), (900, 440)]  # along, across: the second and third in overlaps


@pytest.fixture(scope="module")
def web():
    cloth = weave.cloth(np.random.default_rng(0), WIDTH, 1400)
    return Web(cloth, [Patch(*place, np.full((8, 8), -255)) for place in HOLES], SHAPE, 1.0, 0, 0)


@pytest.fixture(autouse=True)
def faultless(monkeypatch):
    """A model that finds just the black holes, so that these tests are of placing and counting."""

    def inspect(model, image):
        rows, columns = np.nonzero(image <= 1)
        if not len(rows):
            return model._inspector.signed(Finding(verdict="pass"))
        x, y = int(columns.min()), int(rows.min())
        region = Region(x=x, y=y, width=int(columns.max()) + 1 - x, height=int(rows.max()) + 1 - y)
        return model._inspector.signed(Finding(verdict="fail", regions=[region]))

    monkeypatch.setattr(Model, "inspect", inspect)


class Recording:
    """One camera's frames. From frame `fails_at` on it has a fault, until `until` is set."""

    live, fps, fault = False, 0, None

    def __init__(self, web, left, fails_at=None):
        self._web, self._left, self._fails_at, self._rng = web, left, fails_at, np.random.default_rng(abs(left))
        self.number, self.until = 0, threading.Event()

    def frame(self, after, timeout):
        if self.number == self._fails_at and not self.until.wait(0.01):
            raise PickglassError("it gave no frame", "check its cable")
        if self.number in (FRAMES, self._fails_at):
            raise EndOfFrames
        self.number += 1
        return Frame(self._web.picture(self._rng, STEP * (self.number - 1), self._left), time.monotonic(), "recording")

    def close(self):
        pass


class Wired:
    """A live camera that gives a frame for each pulse that reaches it, and otherwise says nothing."""

    live, fps, fault = True, 0, None

    def __init__(self, web, left):
        self._web, self._left, self._rng = web, left, np.random.default_rng(abs(left))
        self.pulses = queue.SimpleQueue()

    def frame(self, after, timeout):
        if self.fault:
            time.sleep(0.01)
            raise self.fault
        with suppress(queue.Empty):
            row, moment = self.pulses.get(timeout=0.01)
            return Frame(self._web.picture(self._rng, row, self._left).clip(2), moment, "wired")
        return None

    def close(self):
        pass


def pulse(station, cameras, numbers, results_each):
    """Returns the results that came of them."""
    first = station.recorder.journal.last
    for number in numbers:
        count, moment = station.recorder.journal.last + results_each, time.monotonic()
        for camera in cameras:
            camera.pulses.put((STEP * number, moment))
        journalled(station, count)
    return journalled(station)[first:]


def hold_back(source, leader):
    """Its frames come only once the leader's first has been judged."""
    frame = source.frame
    source.frame = lambda *given: wait_until(lambda: leader.number > 1) and frame(*given)


def station_file(folder, model, url=None, cameras=None, **tables):
    cameras = cameras or [{"kind": "simulated", "name": "abc"[n], "offset_mm": mm} for n, mm in enumerate(OFFSETS)]
    settings = {"station": "line-1", "model": model, "camera": cameras, "context": {"roll": "R1"}}
    settings["roll"] = {"width_mm": WIDTH, "direction": "up", "mm_per_frame": STEP, "mm_per_px": 1}
    settings["mqtt"] = {"url": url or f"mqtt://127.0.0.1:{free_port()}"}
    return write_station_file(folder / "station.toml", settings | tables)


def to_the_end(path, sources):
    with running(path, sources) as station:
        wait_until(lambda: station.loop.ended, "the end of the roll")
    return journalled(station)


def test_the_cameras_give_one_map_on_which_a_defect_in_an_overlap_counts_once(tmp_path, pilling_model, web):
    results = to_the_end(station_file(tmp_path, pilling_model), [Recording(web, left) for left in OFFSETS])
    assert [result.seq for result in results] == list(range(1, 3 * FRAMES + 1))
    assert len({result.cloth.began for result in results}) == 1
    roll = map_roll(results, {})
    assert [scored.defect[:2] for scored in roll.defects] == HOLES
    assert [len({each.result.camera for each in scored.detections}) for scored in roll.defects] == [1, 2, 2, 1, 1]
    assert roll.is_complete
    edges = {result.camera: result.cloth.edges_mm for result in results}
    assert edges == {"a": (pytest.approx(0, abs=2), None), "b": (None, None), "c": (None, pytest.approx(WIDTH, abs=2))}


def test_a_failed_camera_has_its_own_alarm_and_leaves_its_strip_uninspected(tmp_path, pilling_model, web, pins):
    sources = [Recording(web, left, fails_at=0 if left == 140 else None) for left in OFFSETS]
    with running(station_file(tmp_path, pilling_model, outputs={"pass_pin": 23}), sources) as station:
        journalled(station, 2 * FRAMES + 1)
        [alarm] = [alarm for alarm in station.alarms.raised() if alarm.code == "camera"]
        assert (alarm.camera, alarm.message) == ("b", "camera b: it gave no frame; check its cable")
        assert not station.loop.ready
    assert not any(change.state for change in pins.pin(23).states)
    roll = map_roll(journalled(station), {"limit": 10_000})
    assert roll.outcome == "incomplete"
    assert {(strip.across_mm, strip.width_mm) for strip in roll.strips} == {(180, 120)}


@pytest.fixture
def passes():
    """Counts the pass pulses."""
    with mock.patch.object(Outputs, "settle", autospec=True, side_effect=Outputs.settle) as settle:
        yield lambda: sum(call.args[2].verdict == "pass" for call in settle.call_args_list)


@pytest.mark.slow
def test_a_camera_that_misses_its_pulses_stops_the_machine_and_finds_its_place_again(
    tmp_path, pilling_model, web, pins, passes
):
    a, _, c = sources = [Wired(web, left) for left in OFFSETS]
    with running(station_file(tmp_path, pilling_model, outputs={"run_pin": 21}), sources) as station:
        pulse(station, sources, range(3), 3)
        assert (pins.pin(21).state, passes()) == (1, 3)
        pulse(station, [a, c], range(3, 6), 2)
        wait_until(lambda: not pins.pin(21).state, "the machine to stop")
        assert [alarm.camera for alarm in station.alarms.raised() if alarm.code == "camera"] == ["b"]
        journalled(station, 3 * 3 + 3 * 2 + 1)
        assert passes() == 3
        assert {result.cloth.from_mm for result in pulse(station, sources, [6], 3)} == {6 * STEP}
        wait_until(lambda: pins.pin(21).state, "the machine to run")


@pytest.mark.slow
def test_a_camera_that_died_while_it_rested_is_missed_on_the_next_wide_roll(tmp_path, pilling_model, web, pins, passes):
    *awake, resting = sources = [Wired(web, left) for left in OFFSETS]
    with running(station_file(tmp_path, pilling_model, outputs={"pass_pin": 23}), sources) as station:
        pulse(station, sources, [0], 3)
        station.line.context.update({"roll": "narrow", "width_mm": 320})
        pulse(station, sources, [1], 2)
        resting.fault = PickglassError("it gave no frame", "check its cable")
        journalled(station, 6)
        station.line.context.update({"roll": "wide"})
        pulse(station, awake, [2, 3], 2)
        assert passes() == 2


@pytest.mark.parametrize(
    ("guide", "needed"), [("edge", {"a": -20, "b": 140}), ("centre", {"a": -100, "b": 60, "c": 220})]
)
def test_a_width_and_a_limit_come_with_the_roll_and_a_camera_beside_it_rests(
    tmp_path, pilling_model, web, guide, needed
):
    roll = {"width_mm": WIDTH, "direction": "up", "mm_per_frame": STEP, "mm_per_px": 1, "guide": guide}
    path = station_file(tmp_path, pilling_model, roll=roll, context={"roll": "R1", "width_mm": "320", "limit": 25})
    sources = [Recording(web, left) for left in OFFSETS]
    hold_back(sources[2], sources[1])
    results = to_the_end(path, sources)
    assert {result.camera: result.cloth.offset_mm for result in results} == needed
    assert {(result.cloth.width_mm, result.cloth.terms.limit) for result in results} == {(320, 25)}


@pytest.mark.parametrize("stated", [100, 330])
def test_a_roll_that_is_wider_than_stated_is_not_accepted_while_a_camera_rests(tmp_path, pilling_model, web, stated):
    path = station_file(tmp_path, pilling_model, context={"roll": "R1", "width_mm": stated})
    sources = [Recording(web._replace(patches=[]), left) for left in OFFSETS]
    for before, source in pairwise(sources):
        hold_back(source, before)
    [doubt] = map_roll(to_the_end(path, sources), {}).doubts
    assert doubt.startswith(f"the cloth is wider than the stated {stated} mm")


def test_a_camera_that_rested_keeps_its_place_when_the_roll_before_comes_back(web):
    book, picture = RollBook(None), web.picture(np.random.default_rng(0), 0, 0)
    settings = RollSettings(width_mm=WIDTH, direction="up", mm_per_frame=STEP)
    awake, resting = (RollTracker(settings, position, book) for position in open_web_positions(settings, False, 2))
    for roll in "AABBBBBA":
        given = Frame(picture, 0, ""), Finding(verdict="pass"), {"roll": roll}, 1
        cloth = awake.place(*given)
        if roll == "B":
            resting.pass_by(given[0], given[2])
        else:
            assert resting.place(*given).from_mm == cloth.from_mm


def test_a_rolls_terms_go_with_its_name_and_nonsense_in_them_passes_nothing(tmp_path, pilling_model, web):
    sources = [Recording(web, left) for left in OFFSETS]
    path = station_file(tmp_path, pilling_model, context={"roll": "R1", "limit": "forty"})
    assert {result.code for result in to_the_end(path, sources)} == {"bad_context"}
    with running(station_file(tmp_path, pilling_model), sources) as station:
        station.line.context.update({"roll": "R2", "width_mm": 300, "limit": 20})
        station.line.context.update({"roll": "R3", "limit": 30})
        assert station.line.context.keys == {"roll": "R3", "limit": 30}
        [answer] = station.context_check.serve(ContextRequest(context={"limit": "forty", "width": 300, "lot": "A"}))
        assert [warning[-11:] for warning in answer.warnings] == ["n with both", "`width_mm`?"]
        assert list(station.context_check.alarms()) == ["context"]


def test_a_roll_is_not_accepted_from_the_journal_of_a_station_that_was_killed_in_it(tmp_path, pilling_model, web):
    path = station_file(tmp_path, pilling_model)
    to_the_end(path, [Recording(web._replace(patches=[]), left) for left in OFFSETS])

    def outcome():
        with open_roll([path], None, None, None) as records:
            return find_roll(records, None, None).roll_map().outcome

    assert outcome() == "accepted"
    with Journal(tmp_path / "state", writable=True) as journal:
        journal.write(facts={"busy": True})
    assert outcome() == "incomplete"


def test_captures_take_turns_and_a_trigger_is_refused(tmp_path, pilling_model, broker):
    heard = broker.listen("pickglass/line-1/available").payloads["pickglass/line-1/available"]
    with (
        running(station_file(tmp_path, pilling_model, broker.url)),
        StationClient(broker.settings, PATIENCE_S) as client,
    ):
        wait_until(lambda: b"online" in heard, "the station")
        assert [capture(client, "line-1", name).camera for name in (None, None, None, "b")] == ["a", "b", "c", "b"]
        with pytest.raises(Refused, match="choose among a, b, c"):
            capture(client, "line-1", "d")
        with pytest.raises(Refused, match="takes no trigger"):
            client.call("line-1", "trigger", TriggerRequest(), TriggerResponse)


def test_a_camera_that_lags_keeps_its_roll_and_then_joins_the_next():
    book = RollBook(None)
    first = book.next_run({"roll": "R1"}, None, 0)
    second = book.next_run({"roll": "R2"}, first, 500)
    assert book.next_run({"roll": "r1"}, None, 480) is first
    assert book.next_run({"roll": "R2"}, first, 560) is second
    assert book.next_run({"roll": "R1"}, second, 900).is_resumed


def test_a_camera_that_comes_back_takes_the_others_count_of_frames():
    sound, failing = open_web_positions(RollSettings(width_mm=1, direction="up", mm_per_frame=10), True, 2)
    picture = np.zeros((16, 16), np.uint8)
    for pulse in range(1, 30):
        if pulse in (1, 2, 20, 21):  # at 20 it comes back, and is quicker than the other
            assert failing.at(pulse + 0.01, picture, 1) == 10 * pulse
        else:
            failing.at(pulse, None, 0)
        assert sound.at(pulse, picture, 1) == 10 * pulse


def test_at_a_set_speed_the_cameras_agree_and_one_still_view_does_not_stop_the_roll(web):
    rng, settings = np.random.default_rng(0), RollSettings(width_mm=1, direction="up", speed_m_per_min=6)
    running_cloth, clamp = open_web_positions(settings, True, 2)
    for second in range(8):
        row = 100 * min(second, 5)
        assert running_cloth.at(second, web.picture(rng, row, 0), 1) == pytest.approx(row, abs=51)
        assert clamp.at(second + 0.5, web.picture(rng, 0, 200), 1) == pytest.approx(row + 25, abs=26)


@pytest.mark.parametrize("seed", range(4))
def test_offsets_are_found_from_the_overlaps(web, seed):
    rng = np.random.default_rng(seed)
    lefts, rows = np.array([-30, 110, 260]) + rng.integers(-8, 9, 3), np.append(0, rng.integers(-30, 31, 2))
    views = [View("", web.picture(rng, 1000 + row, left), 0.5) for row, left in zip(rows, lefts, strict=True)]
    found = np.array([placement[:2] for placement in place_cameras(views, None)])
    assert found == pytest.approx(0.5 * np.transpose([lefts, rows]), abs=1)
    with pytest.raises(PickglassError, match="no cloth in common"):
        place_cameras([views[0], views[2]], None)
    with pytest.raises(PickglassError, match="--first"):
        place_cameras(views[1:], None)


def test_real_selvedges_are_found_and_cloth_and_prints_show_no_edge(data):
    import cv2

    strips = [cv2.imread(str(path), 0) for path in sorted((data / "defects/strips").glob("*/*.png"))]
    edges = [find_edges(strip, left=True, right=True) for strip in strips]
    assert all(200 < left < 400 and right is None for left, right in edges)
    tiles = [*data.glob("defects/print-flowers/test/*/*"), *data.glob("defects/aitex-02/test/defect/*")]
    assert {find_edges(cv2.imread(str(path), 0), left=True, right=True) for path in tiles} == {(None, None)}


def two(first=(), second=()):
    return [
        {"kind": "simulated", "name": "a", **dict(first)},
        {"kind": "simulated", "name": "b", "offset_mm": 9, **dict(second)},
    ]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"cameras": two(second={"name": " A"})}, "its own name"),
        ({"cameras": two(second={"offset_mm": 0})}, "calibrate offsets"),
        ({"cameras": two(second={"ofset_mm": 3})}, "camera 2: unknown key `ofset_mm`.*did you mean `offset_mm`"),
        ({"cameras": two(first={"calibration": "a.npz"})}, "only some of the cameras have a profile"),
        ({"calibration": "one.npz"}, "a `calibration` of its own"),
        ({"trigger": {"kind": "request"}}, "several cameras run free"),
        ({"light": {"pin": 18, "strobe": True}}, "one steady lamp"),
        ({"cameras": two() * 9}, "1 to 16"),
    ],
)
def test_a_mistake_among_the_cameras_is_named(tables, message, tmp_path, pilling_model):
    with pytest.raises(PickglassError, match=message):
        Station(station_file(tmp_path, pilling_model, **tables))


def test_each_camera_has_its_own_profile(tmp_path, pilling_model):
    path = station_file(tmp_path, pilling_model, cameras=two({"calibration": "a.npz"}, {"calibration": "b.npz"}))
    assert [each.calibration for each in read_cameras(path)] == [tmp_path / "a.npz", tmp_path / "b.npz"]
    assert read_station_file(path, "B").calibration == tmp_path / "b.npz"
