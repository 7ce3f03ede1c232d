"""Plain-cloth defects on changing frames: beside an earlier version, and on two cores.

PICKGLASS_EARLIER names the `edge` folder of another checkout, with its kernels built in place.
"""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import pickglass
from benchmarks.harness import SKIPPED, duration, header, one_core, row
from pickglass.simulation import weave
from pickglass.simulation.prints import printed
from pickglass.tasks.teaching import teach
from tests.tasks.defects.cloths import dataset_of, tiles

ROUNDS = 9
# It prints the mean CPU seconds of a frame, for each name of frames that it reads.
TIMER = """
import pickle, sys, time, cv2, pickglass
cv2.setNumThreads(1)
model, cases = pickglass.load(sys.argv[1]), pickle.load(open(sys.argv[2], "rb"))
for name in sys.stdin:
    frames = cases[name.strip()]
    model.inspect(frames[-1])
    start = time.process_time()
    for frame in frames:
        model.inspect(frame)
    print((time.process_time() - start) / len(frames), flush=True)
"""


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = teach("defects", dataset_of(folder / "cloth", {"good": tiles(rng, 64)})).model
        cases = frames(rng)
        if earlier := os.environ.get("PICKGLASS_EARLIER"):
            beside(earlier, folder, cases)
        else:
            print(f"{SKIPPED}the earlier version: set PICKGLASS_EARLIER")
        prints = teach("defects", dataset_of(folder / "print", {"good": [printed(rng) for _ in range(16)]})).model
    header("one frame, by the clock", "one core", "two cores", "ratio", "target")
    on_two_cores("1920x1080", model, cases["1920x1080, good"])
    on_two_cores("4000x3000", model, [weave.cloth(rng, 4000, 3000)])
    on_two_cores("1920x1080 print", prints, [printed(rng, 1920, 1080)])


def frames(rng):
    cases, kinds = {}, list(weave.DEFECTS)
    for width, height, count in ((256, 256, 24), (640, 480, 6), (1920, 1080, 3)):
        cases[f"{width}x{height}, good"] = good = [weave.cloth(rng, width, height) for _ in range(count)]
        flawed = [weave.plant(rng, frame, kinds[k % len(kinds)], 1.2)[0] for k, frame in enumerate(good)]
        cases[f"{width}x{height}, defective"] = flawed
    holes = (np.arange(1080) % 100 < 6)[:, None] & (np.arange(1920) % 100 < 6)
    cases["1920x1080, 220 holes"] = [np.where(holes, np.uint8(30), frame) for frame in good]
    cases["1920x1080, with selvedge"] = [weave.with_selvedge(rng, frame) for frame in good]
    return cases


def beside(earlier, folder, cases):
    """Each version runs a model that it has taught itself."""
    (folder / "cases").write_bytes(pickle.dumps(cases))

    def timer(name, source):
        options = {
            "env": os.environ | {"PYTHONPATH": str(source)},
            "stdout": subprocess.PIPE,
            "text": True,
            "cwd": folder,
        }
        command = [sys.executable, "-m", "pickglass", "train", "defects", "cloth", "-o", name]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL, **options)
        return subprocess.Popen([sys.executable, "-c", TIMER, name, "cases"], stdin=subprocess.PIPE, **options)

    def lap(process, name):
        print(name, file=process.stdin, flush=True)
        return float(process.stdout.readline())

    header("changing frames", "ours", "ns a pixel", "earlier", "share of its time", "target")
    own = Path(pickglass.__file__).parents[1]
    with one_core(), timer("ours.npz", own) as ours, timer("earlier.npz", Path(earlier).resolve()) as theirs:
        for name, (frame, *_) in cases.items():
            laps = [(lap(ours, name), lap(theirs, name)) for _ in range(ROUNDS)]
            now, then = map(statistics.median, zip(*laps, strict=True))
            row(name, duration(now), f"{1e9 * now / frame.size:.1f}", duration(then), f"{now / then:.0%}", "50%")


def on_two_cores(title, model, images):
    laps, threads = {1: [], 2: []}, cv2.getNumThreads()
    for _ in range(ROUNDS):
        for count, own in laps.items():
            cv2.setNumThreads(count)
            model.inspect(images[-1])
            start = time.perf_counter()
            for image in images:
                model.inspect(image)
            own.append((time.perf_counter() - start) / len(images))
    cv2.setNumThreads(threads)
    one, two = map(statistics.median, laps.values())
    row(title, duration(one), duration(two), f"{one / two:.2f}x", "1.8x")
