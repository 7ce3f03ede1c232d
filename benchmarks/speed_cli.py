"""The command line: two cores against one, and the time to the first result. Wall-clock times: use a quiet machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import duration, header, race, row
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.training.data.near_duplicates import detail, near_copies

PICKGLASS = str(Path(sys.executable).with_name("pickglass"))
IMPORTS = [sys.executable, "-c", "import numpy, cv2, paho.mqtt.client; print()"]
# Prints the seconds that training spends on reading the pictures and taking their features.
FEATURES = """
import sys, time
from pathlib import Path
from pickglass.labels import Grades
from pickglass.tasks.pilling.fit.feature_table import build_feature_table
from pickglass.training.data.datasets import list_dataset
samples = list_dataset(Path(sys.argv[1]), Grades).samples
start = time.perf_counter()
build_feature_table(samples, False)
print(time.perf_counter() - start)
"""


def main():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        data = write_knits(root / "data", ((seed % 5 + 1, draw_knit(seed, seed % 5 + 1)) for seed in range(100)))
        model = root / "model.npz"
        subprocess.run([PICKGLASS, "train", "pilling", data, "-o", model], check=True, capture_output=True)
        small = copies(draw_knit(500, 3), root / "small", 4000)
        large = copies(draw_knit(501, 3, size=(1920, 1080)), root / "large", 300)

        header("path", "one core", "two cores", "ratio", "target")
        if len(os.sched_getaffinity(0)) > 1:
            for name, folder in (("4,000 JPEGs of 288x288", small), ("300 JPEGs of 1920x1080", large)):
                command = [PICKGLASS, "inspect", model, folder, "--json"]
                both(f"`inspect`, {name}, start included", lambda cores, command=command: whole(command, cores))
            command = [sys.executable, "-c", FEATURES, data]
            both("pilling features, 100 pictures", lambda cores: float(run(command, cores).stdout))

        header("path", "ours", "peer", "ratio", "target")
        ours, peer = in_turn(
            lambda: first_line([PICKGLASS, "inspect", model, small / "00000.jpg"]), lambda: first_line(IMPORTS), 15
        )
        row(
            "start to first result, against importing numpy, cv2 and paho",
            duration(ours),
            duration(peer),
            f"{ours / peer:.2f}x its time",
            "at most 2x",
        )

    header("near-duplicates among", "time", "a picture")
    rng = np.random.default_rng(0)
    details = [detail(rng.integers(0, 256, (64, 64), np.uint8)) for _ in range(10_000)]
    for number in (1000, 10_000):
        (spent,) = race(lambda number=number: list(near_copies(details[:number])), rounds=1)
        row(f"{number:,} pictures", duration(spent), duration(spent / number))


def copies(image, folder, number):
    folder.mkdir()
    cv2.imwrite(str(folder / "00000.jpg"), image)
    for name in range(1, number):
        (folder / f"{name:05}.jpg").hardlink_to(folder / "00000.jpg")
    return folder


def run(command, cores):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    return subprocess.run(command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, allowed))


def whole(command, cores):
    start = time.perf_counter()
    run(command, cores)
    return time.perf_counter() - start


def first_line(command):
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        return time.perf_counter() - start


def in_turn(one, other, rounds):
    return map(statistics.median, zip(*((one(), other()) for _ in range(rounds)), strict=True))


def both(path, seconds_on):
    one, two = in_turn(lambda: seconds_on(1), lambda: seconds_on(2), 3)
    row(path, duration(one), duration(two), f"{one / two:.2f}x", "1.8x")
