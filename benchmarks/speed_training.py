"""`pickglass train` on 2,000 grey JPEG files of 1920x1080, beside the version in PICKGLASS_EARLIER."""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import pickglass
from benchmarks.harness import SKIPPED, duration, header, row
from pickglass.io.pictures import as_grey
from pickglass.simulation import weave
from pickglass.simulation.knit import Fabric, draw_knit

PICTURES = 2000
WIDTH, HEIGHT = 1920, 1080


def main():
    earlier = os.environ.get("PICKGLASS_EARLIER")
    header("training", "CPU time", "earlier", "share of its time", "target")
    for task, pieces in {"defects": woven_pieces, "pilling": knitted_pieces}.items():
        with tempfile.TemporaryDirectory() as scratch:
            data = write_frames(Path(scratch) / "cloth", pieces)
            ours = training_time(Path(pickglass.__file__).parents[1], task, data)
            theirs = earlier and training_time(Path(earlier).resolve(), task, data)
        compared = (duration(theirs), f"{ours / theirs:.0%}", "33%") if theirs else ("", "", "")
        row(f"{task}, {PICTURES:,} pictures", duration(ours), *compared)
    if not earlier:
        print(f"{SKIPPED}the earlier version: set PICKGLASS_EARLIER")


def woven_pieces(rng):
    for _ in range(4):
        yield "good", PICTURES // 4, weave.cloth(rng, 2 * WIDTH, 2 * HEIGHT)


def knitted_pieces(_):
    for grade in range(1, 6):
        piece = draw_knit(grade, grade, Fabric(pitch=12, pill_radius=9), size=(2 * WIDTH, 2 * HEIGHT))
        yield str(grade), PICTURES // 5, as_grey(piece)


def write_frames(data, pieces):
    """They are cut from a few larger pieces, since drawing each would take longer than the training."""
    rng, numbers = np.random.default_rng(0), itertools.count()
    for label, count, piece in pieces(rng):
        (data / label).mkdir(parents=True, exist_ok=True)
        for _ in range(count):
            x, y = rng.integers(WIDTH), rng.integers(HEIGHT)
            cv2.imwrite(str(data / label / f"{next(numbers):04}.jpg"), piece[y : y + HEIGHT, x : x + WIDTH])
    return data


def training_time(source, task, data):
    """The CPU seconds of the command, from the package in `source`."""
    command = [sys.executable, "-m", "pickglass", "train", task, data, "-o", data.with_suffix(".npz")]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True, cwd=data, env=os.environ | {"PYTHONPATH": str(source)})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
