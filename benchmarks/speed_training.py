"""`pickglass train defects` on 2,000 grey JPEG files of 1920x1080, beside the version in PICKGLASS_EARLIER."""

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
from pickglass.simulation import weave

PICTURES, PICTURES_PER_PIECE = 2000, 500
WIDTH, HEIGHT = 1920, 1080


def main():
    with tempfile.TemporaryDirectory() as scratch:
        data = write_frames(Path(scratch) / "cloth")
        ours = training_time(Path(pickglass.__file__).parents[1], data)
        header("training", "CPU time", "earlier", "share of its time", "target")
        if earlier := os.environ.get("PICKGLASS_EARLIER"):
            theirs = training_time(Path(earlier).resolve(), data)
            row(f"defects, {PICTURES:,} pictures", duration(ours), duration(theirs), f"{ours / theirs:.0%}", "33%")
        else:
            row(f"defects, {PICTURES:,} pictures", duration(ours), "", "", "")
            print(f"{SKIPPED}the earlier version: set PICKGLASS_EARLIER")


def write_frames(data):
    """They are cut from a few larger pieces, since weaving each would take longer than the training."""
    rng = np.random.default_rng(0)
    (data / "good").mkdir(parents=True)
    for number in range(PICTURES):
        if number % PICTURES_PER_PIECE == 0:
            piece = weave.cloth(rng, 2 * WIDTH, 2 * HEIGHT)
        x, y = rng.integers(WIDTH), rng.integers(HEIGHT)
        cv2.imwrite(str(data / "good" / f"{number:04}.jpg"), piece[y : y + HEIGHT, x : x + WIDTH])
    return data


def training_time(source, data):
    """The CPU seconds of the command, from the package in `source`."""
    command = [sys.executable, "-m", "pickglass", "train", "defects", data, "-o", data.with_suffix(".npz")]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True, cwd=data, env=os.environ | {"PYTHONPATH": str(source)})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
