"""A line-scan recording with a defect across each of many joins, through `calibrate`, a station and `report roll`."""

import csv
import logging
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.endurance_line import MM_PER_PX, SHAPE, WIDTH_MM, defects_model, pickglass
from benchmarks.harness import header, row
from tests.rigs.broker import wait_until
from tests.rigs.cloth import painted, scattered
from tests.rigs.line import running, station_file

BLOCK_MM, PITCH_MM = 100, 400  # from one join to the next, and from one defect to the next
LINES_PER_PX = 2
BLACK = 6


def sensor(rng):
    """Turns a scene into lines: each pixel has a response of its own, and the ends get a quarter less light."""
    response = rng.normal(1, 0.02, SHAPE[1]) * (1.08 - 0.27 * np.linspace(-1, 1, SHAPE[1]) ** 2)

    def expose(scene):
        lines = scene.repeat(LINES_PER_PX, axis=0) * response + BLACK
        return np.clip(lines + rng.normal(0.5, 0.7, lines.shape), 0, 255).astype(np.uint8)

    return expose


def roll(count, folder, model, seed, lost_blocks=(), overlap=SHAPE[0] // 4):
    """The known flaws, and the rows of the report's CSV."""
    rng, block = np.random.default_rng(seed), (round(BLOCK_MM / MM_PER_PX), SHAPE[1])
    expose, flaws = sensor(rng), scattered(rng, count, count * PITCH_MM, WIDTH_MM)
    flaws = [flaw._replace(along=(at + 0.5) * PITCH_MM - flaw.length / 2) for at, flaw in enumerate(flaws)]
    for step, level in ("dark", 0), ("flat", 180):
        cv2.imwrite(str(folder / f"{step}.png"), expose(np.full(block, level)))
        pickglass("calibrate", step, folder / f"{step}.png", "--line", "-o", folder / "line.npz")
    (folder / "blocks").mkdir()
    for number in range(count * PITCH_MM // BLOCK_MM):
        if number not in lost_blocks:
            lines = expose(painted(rng, flaws, number * BLOCK_MM, block, MM_PER_PX))
            cv2.imwrite(str(folder / "blocks" / f"{number:05}.pgm"), lines)
    scales = f"mm_per_px = {MM_PER_PX}\nmm_per_line = {MM_PER_PX / LINES_PER_PX}\nheight = {SHAPE[0]}"
    camera = f'kind = "folder"\npath = "blocks"\nfps = 0\n[camera.line_scan]\n{scales}\noverlap = {overlap}'
    tables = f'[roll]\nwidth_mm = {WIDTH_MM}\n[context]\nroll = "R1"'
    path = station_file(folder, model, tables, camera=camera, top='calibration = "line.npz"')
    with running(path) as station:
        wait_until(lambda: station.loop.ended, "the end of the roll", timeout=3600)
    pickglass("report", "roll", path, "R1", "-o", folder / "roll.csv", "-o", folder / "roll.html")
    with (folder / "roll.csv").open(encoding="utf-8-sig") as file:
        return flaws, list(csv.DictReader(file))


def pieces(flaw, defects):
    """The reported defects that touch a known one."""

    def touches(defect):
        start, end, left = 1000 * float(defect["from_m"]), 1000 * float(defect["to_m"]), float(defect["across_mm"])
        is_along = start < flaw.along + flaw.length and end > flaw.along
        return is_along and left < flaw.across + flaw.width and left + float(defect["width_mm"]) > flaw.across

    return list(filter(touches, defects))


def main():
    logging.disable(logging.WARNING)  # the broker is down on purpose
    with tempfile.TemporaryDirectory() as taught:
        model = defects_model(Path(taught))
        header("overlap", "defects across joins", "found", "once", "reported elsewhere", "uninspected stretches")
        for name, overlap in ("a quarter", SHAPE[0] // 4), ("half", SHAPE[0] // 2):
            with tempfile.TemporaryDirectory() as scratch:
                flaws, (_, *items) = roll(100, Path(scratch), model, seed=100, overlap=overlap)
            defects = [item for item in items if item["item"] == "defect"]
            counts = [len(pieces(flaw, defects)) for flaw in flaws]
            found = len(flaws) - counts.count(0)
            row(name, len(flaws), found, counts.count(1), len(defects) - sum(counts), len(items) - len(defects))
