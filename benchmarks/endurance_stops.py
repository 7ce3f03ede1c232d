"""Stop rules: 10 running and 10 repeating faults among 200 specks of lint, on pictures and at the level of marks.

The web is that of endurance_web.py. Its faults and its lint are real defects, laid on it; the line is simulated.
"""

import itertools
import logging
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from benchmarks import endurance_web as wide
from benchmarks.harness import data_set, header, row
from pickglass.devices.cameras import EndOfFrames, Frame
from pickglass.mqtt.messages import Mark
from tests.rigs import marked_web
from tests.rigs.broker import free_port, wait_until
from tests.rigs.line import journalled, running
from tests.rigs.station import write_station_file
from tests.rigs.web import Patch, levelled, quilt

SLOT_MM = 6000  # of the roll, for each fault
STEP_PX = 3 * wide.SHAPE[0] // 4
FRAME_MM = wide.SHAPE[0] * wide.MM_PER_PX
BAND_ROWS = 56  # of tiles: over 3 m, or the quilt itself would repeat at a pitch that the rule looks for
STREAK_PX = 25, 170  # a defect that runs along a tile is at most so wide, and at least so long


def streaks(data):
    """What each narrow, plain defect that runs along a test tile adds to its cloth, followed by its mirror image."""
    changes = []
    for path in sorted((data / "test" / "defect").glob("*.png")):
        mask = cv2.imread(str(data / "masks" / path.name), cv2.IMREAD_GRAYSCALE) > 0
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        if width <= STREAK_PX[0] and height >= STREAK_PX[1]:
            change = cv2.GaussianBlur(levelled(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)), (0, 0), 1.5) * mask
            change = change[y : y + height, x : x + width].round().astype(np.int16)
            changes += [np.vstack([change, change[::-1]])] if np.abs(change).max() >= wide.CLEAR_CHANGE else []
    return changes


def laid(faults, lint, long, small):
    """The patches of a planned web."""

    def patch(mark, change):
        return Patch(round(mark.along_mm / wide.MM_PER_PX), round(mark.across_mm / wide.MM_PER_PX), change)

    patches = [patch(mark, change) for mark, change in zip(lint, itertools.cycle(small))]
    for number, fault in enumerate(faults):
        if fault.pitch_mm:
            patches += [patch(mark, small[number // 2 % len(small)]) for mark in fault.marks]
        else:
            change, rows = long[number // 2 % len(long)], round(fault.marks[0].length_mm / wide.MM_PER_PX)
            patches.append(patch(fault.marks[0], change[np.arange(rows) % len(change)]))
    return patches


class SteppedCamera:
    """The cameras take each step of the web together, and as fast as the station can judge."""

    live, fps, fault = False, 0, None

    def __init__(self, web, offset_mm, length_mm, together):
        self._web, self._left, self._together = web, round(offset_mm / web.mm_per_px), together
        self._rows = iter(range(0, round(length_mm / web.mm_per_px), STEP_PX))
        self._rng, self.has_ended = np.random.default_rng(self._left), False

    def frame(self, after, timeout):
        with suppress(threading.BrokenBarrierError):
            self._together.wait()
        if (top := next(self._rows, None)) is None:
            self.has_ended = True
            raise EndOfFrames
        return Frame(self._web.picture(self._rng, top, self._left), time.monotonic(), str(top))

    def close(self):
        self._together.abort()


def run(folder, model, web, length_mm, **tables):
    """The results of a real station with four cameras and the default stop rules. No stop is acknowledged."""
    (folder / "model.npz").write_bytes(model)
    settings = {
        "station": "frame",
        "model": "model.npz",
        "camera": [{"kind": "folder", "path": ".", "name": str(mm), "offset_mm": mm} for mm in wide.OFFSETS_MM],
        "mqtt": {"url": f"mqtt://127.0.0.1:{free_port()}"},
        "roll": {"width_mm": wide.WIDTH_MM, "direction": "up", "mm_per_frame": STEP_PX * wide.MM_PER_PX},
        "journal": {"pictures_mb": 0},
        "stop": {},
    }
    together = threading.Barrier(len(wide.OFFSETS_MM))
    cameras = [SteppedCamera(web, offset, length_mm, together) for offset in wide.OFFSETS_MM]
    with running(write_station_file(folder / "station.toml", settings | tables), cameras) as station:
        wait_until(lambda: all(camera.has_ended for camera in cameras), "the end of the roll", timeout=3600)
        station.recorder.flush(60)
        return journalled(station)


def seen_specks(lint, results):
    """How many of them a picture failed for."""
    failed = np.array([(m.along_mm, m.across_mm) for r in results if r.verdict == "fail" for m in r.cloth.marks])
    return sum(np.abs(failed - (speck.along_mm, speck.across_mm)).max(axis=1).min() < 15 for speck in lint)


def on_pictures(data, scratch, seeds=(0,)):
    strips = sorted((data.parent / "strips" / "good").glob("*.png"))  # two to teach on, and two to run
    model = wide.taught(wide.tiles_of(strips[:2]), scratch)
    tiles, long, small = wide.tiles_of(strips[2:]), streaks(data), wide.small_defects(data)
    band = quilt(np.random.default_rng(100), tiles, round(wide.WIDTH_MM / wide.MM_PER_PX), BAND_ROWS)
    web = wide.web_of(tiles, 0)._replace(band=band)
    header("web", "frames", "specks that failed", "faults", "stopped", "in time", "other stops")
    for seed in seeds:
        faults, lint = marked_web.planned(np.random.default_rng(seed), slot_mm=SLOT_MM)
        flawed = web._replace(patches=laid(faults, lint, long, small))
        results = run(Path(tempfile.mkdtemp(dir=scratch)), model, flawed, len(faults) * SLOT_MM + 3000)
        raised = [(stop, result.cloth.to_mm) for result in results for stop in result.stops]
        counts = marked_web.tally(faults, *zip(*raised, strict=True), FRAME_MM)
        row(f"real tiles, seed {seed}", len(results), seen_specks(lint, results), len(faults), *counts)


def on_marks():
    header("specks", "marks missed", "webs", "faults", "stopped", "in time", "other stops")
    for specks, missed, seeds in (200, 0, 200), (200, 0.1, 100), (2000, 0, 50), (20_000, 0, 5):
        trials = (marked_web.trial(seed, specks, missed) for seed in range(1000, 1000 + seeds))
        counts = np.sum([marked_web.tally(*trial, marked_web.FRAME_MM) for trial in trials], axis=0)
        row(specks, f"{missed:.0%}", seeds, 20 * seeds, *counts)


def cost():
    """CPU time of the rules for a frame, up to as many marks as a finding can have."""
    header("marks in each frame", "ms a frame")
    for count in 0, 1, 10, 100:
        places = np.random.default_rng(0).uniform((0, 0, 1, 1), (24_000, 1800, 6, 6), (300 * count, 4))
        shown = list(marked_web.frames([Mark(*place) for place in places.tolist()], 24_000))
        began = time.process_time()
        marked_web.watched(shown, points=40, unjudged_mm=5000)
        row(count, f"{1000 * (time.process_time() - began) / len(shown):.2f}")


def main():
    logging.disable(logging.WARNING)  # the broker is down on purpose
    on_marks()
    cost()
    if data := data_set("defects/aitex-02"):
        with tempfile.TemporaryDirectory() as scratch:
            on_pictures(data, Path(scratch), seeds=(1, 2))
