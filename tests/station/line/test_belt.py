"""A whole calibrated station over a belt of drawn parts, with mock pins and Mosquitto."""

import base64
import csv
import time

import cv2
import numpy as np
import pytest
from msgspec import structs

from pickglass.calibration.profile import Profile, ProfileCard
from pickglass.devices.cameras import Frame
from pickglass.errors import PickglassError
from pickglass.io.pictures import png_bytes
from pickglass.station.config.settings import read_station_file
from pickglass.station.service import Station
from pickglass.tasks import load_bytes
from tests.rigs import gauge_blocks as blocks
from tests.rigs.broker import wait_until
from tests.rigs.line import journalled, running, station_file
from tests.rigs.station import StationProcess
from tests.rigs.swaps import variant
from tests.station.line.test_line import OUTPUTS, PASS, REJECT, pulses

WIDTH, HEIGHT, PITCH, STEP = 320, 240, 170, 34
BELT = '[belt]\ndirection = "down"\n'
PLATE, RING, OVAL = (blocks.shapes()[name] for name in ("plate", "ring", "oval"))
PARTS = [PLATE, RING, blocks.ring(80.6, 37.8), OVAL, RING]
EXPECTED = [("plate", None), ("ring", None), ("ring", "out_of_tolerance"), ("oval", None), ("ring", None)]


@pytest.fixture(scope="module")
def frames():
    """The belt starts bare, and ends bare."""
    bare = blocks.draw(blocks.plate(0, 0), 0, size=(WIDTH, HEIGHT + STEP))
    cells = [blocks.draw(block, 200 + n, size=(WIDTH, PITCH)) for n, block in enumerate(PARTS)]
    strip = np.concatenate([bare, *cells[::-1], bare])
    return [strip[top : top + HEIGHT] for top in range(len(strip) - HEIGHT, -1, -STEP)]


@pytest.fixture
def profile(tmp_path):
    card = ProfileCard(width=WIDTH, height=HEIGHT, mm_per_px=blocks.MM_PER_PX)
    (tmp_path / "profile.npz").write_bytes(Profile(card).pack())
    return tmp_path / "profile.npz"


class Playback:
    """A camera that shows frames up to the one that the test names, and then stands at it."""

    live, fps, fault = False, 25, None

    def __init__(self, frames, first, last):
        self.frames, self.at, self.last, self.stood = frames, first - 1, last, 0

    def frame(self, after, timeout):
        self.stood += self.at == self.last
        self.at = min(self.at + 1, self.last)
        return Frame(self.frames[self.at].copy(), time.monotonic(), f"frame {self.at}")

    def close(self):
        pass


@pytest.mark.slow
def test_each_part_gives_one_result_and_the_totals_outlive_a_kill(tmp_path, gauged, frames, profile, broker, cli):
    (tmp_path / "frames").mkdir()
    paths = [tmp_path / "frames" / f"{number:04}.png" for number in range(2000)]
    for path, frame in zip(paths, frames, strict=False):
        path.write_bytes(png_bytes(frame))
    for path in paths[len(frames) :]:  # then the belt stands
        path.hardlink_to(paths[len(frames) - 1])
    listener, tables = broker.listen(), {"belt": {"direction": "down"}, "context": {"lot": "A7"}}
    camera = {"kind": "folder", "path": "frames", "fps": 20}
    with StationProcess(tmp_path, gauged.model, broker.url, camera=camera, calibration=profile, **tables) as station:
        results = listener.json(station.topic("result"), len(PARTS))
        assert [(result["label"], result["code"]) for result in results] == EXPECTED
        assert [(r["trigger"], r["trigger_number"], len(r["regions"])) for r in results] == [
            ("belt", n, 1) for n in range(1, 6)
        ]
        assert results[2]["measures"]["hole_mm"] == pytest.approx(37.8 * blocks.MM_PER_PX, abs=0.3 * blocks.MM_PER_PX)
        assert station.ask(listener, "trigger", {})["result"]["code"] == "no_part"

        preview = station.ask(listener, "picture", {"seq": 3, "preview": True})["data"]
        preview, box = cv2.imdecode(np.frombuffer(base64.b64decode(preview), np.uint8), 0), results[2]["regions"][0]
        assert preview[HEIGHT // 2, 5] < 0.7 * preview[box["y"] + box["height"] // 2, box["x"] + box["width"] // 2]

        station.kill()
        station.file.write_text(station.file.read_text().replace("A7", "B8"))
        station.start()
        status = station.status(listener, lambda status: (status["totals"] or {}).get("parts") == 2 * len(PARTS))
        assert (status["trigger"], status["totals"]["verdicts"]) == ("belt", {"pass": 8, "fail": 2})
        assert status["totals"]["labels"] == {"plate": {"pass": 2}, "ring": {"pass": 4, "fail": 2}, "oval": {"pass": 2}}
        assert (status["lot_totals"]["lot"], status["lot_totals"]["parts"]) == ("B8", len(PARTS))
        assert "lot B8: 5 parts since" in cli("status", "--broker", broker.url).stdout
        assert station.stop() == 0
    cli("report", "shift", station.file, "-o", tmp_path / "shift.csv", "-o", tmp_path / "shift.html")
    with (tmp_path / "shift.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["count"] == str(2 * len(PARTS) + 1)
    assert "ring out of tolerance" in (tmp_path / "shift.html").read_text()


@pytest.mark.slow
def test_a_stop_in_mid_run_counts_no_part_twice_and_passes_none_out_of_turn(tmp_path, gauged, frames, profile, pins):
    path = station_file(tmp_path, gauged.model, BELT + OUTPUTS + "pulse_ms = 20", top=f'calibration = "{profile}"')
    halt, signals, differences = 3 * PITCH // STEP + 4, [], []
    for first, last in (0, halt), (halt, len(frames) - 1):
        with running(path, camera := Playback(frames, first, last)) as station:
            labels = structs.replace(station.model_store.live.card.labels, tolerances={})
            station.model_store.candidate = load_bytes(variant(gauged.model.read_bytes(), labels=labels))
            wait_until(lambda camera=camera: camera.stood > 3, "the belt to stand")
            signals.append((pulses(pins, PASS), pulses(pins, REJECT)))
        pins.reset()
        differences += [(one.live, one.candidate) for one in station.shadow_run.report().differences]
    results = journalled(station)
    assert [result.verdict for result in results] == ["pass", "pass", "fail", "review", "pass"]
    assert [result.missed for result in results] == [False, False, True, True, False]
    assert differences in ([("fail ring", "pass ring")], [("fail ring", "review ring")])
    assert signals == [(2, 0), (1, 2)]
    assert station.recorder.tally.overall.parts == len(PARTS)


@pytest.mark.parametrize("table", ['[trigger]\nkind = "request"', "[trigger]\nviews = 2"])
def test_a_belt_needs_a_free_run(tmp_path, table):
    with pytest.raises(PickglassError, match="followed from frame to frame"):
        read_station_file(station_file(tmp_path, "model.npz", BELT + table))


def test_a_belt_needs_a_parts_model(tmp_path, pilling_model):
    with pytest.raises(PickglassError, match="a pilling model finds no parts to follow"):
        Station(station_file(tmp_path, pilling_model, BELT))


@pytest.mark.slow
def test_a_belt_refuses_a_kit(tmp_path, gauged):
    labels = load_bytes(content := gauged.model.read_bytes()).card.labels
    kit = structs.replace(labels, kit=dict.fromkeys(labels.names, 1), tolerances={})
    (tmp_path / "kit.npz").write_bytes(variant(content, labels=kit))
    with pytest.raises(PickglassError, match="a kit is counted in one picture"):
        Station(station_file(tmp_path, tmp_path / "kit.npz", BELT))
