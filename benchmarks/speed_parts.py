"""Parts: speed by frame, by count and by training set, and beside ResNet-18 if PICKGLASS_PEER_PYTHON has torch."""

import os
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import data_set, duration, header, one_core, race, row
from benchmarks.parts_scenes import crowds
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset

# Weights do not change the time, so none are fetched. It prints the CPU seconds for each picture that it is named.
PEER = """
import sys, time, cv2, torch
from torch import nn
torch.set_grad_enabled(False)
torch.set_num_threads(1)
cv2.setNumThreads(1)
def conv(given, made, side, stride):
    return nn.Sequential(nn.Conv2d(given, made, side, stride, side // 2, bias=False), nn.BatchNorm2d(made))
class Block(nn.Module):
    def __init__(self, given, made):
        super().__init__()
        self.path = nn.Sequential(conv(given, made, 3, made // given), nn.ReLU(True), conv(made, made, 3, 1))
        self.short = nn.Identity() if given == made else conv(given, made, 1, 2)
    def forward(self, x):
        return self.path(x).add_(self.short(x)).relu_()
widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
stem = conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
net = nn.Sequential(*stem, *map(Block, widths, widths[1:]), nn.AdaptiveAvgPool2d(1)).eval()
for path in sys.stdin:
    image = cv2.imread(path.strip())
    for _ in range(2):
        start = time.process_time()
        net(torch.from_numpy(cv2.resize(image, (224, 224), interpolation=cv2.INTER_AREA)).permute(2, 0, 1)[None] / 255)
    print(time.process_time() - start, flush=True)
"""


def taught(folder):
    dataset, start = list_dataset(folder, Classes), time.process_time()
    trained = teach("parts", dataset)
    row(folder.parent.name, len(dataset.samples), duration(time.process_time() - start), len(trained.content) >> 10)
    return trained.model, dataset.samples


def frames(model):
    header("frame", "inspect", "times a copy of it", "memory that a call adds")
    part, random = belt.photograph("nut", seed=1), np.random.default_rng(0)
    cases = {}
    for size in ((85, 64), (480, 360), (1920, 1080), (4000, 3000)):
        colour = cases[f"{size[0]}x{size[1]} BGR"] = cv2.resize(part, size)
        cases[f"{size[0]}x{size[1]} grey"] = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    cases["1920x1080 BGR, padded rows"] = cv2.resize(part, (1984, 1080))[:, :1920]
    cases["1920x1080 noise"] = random.integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    for cell in (1, 16, 120):
        board = (np.arange(1080)[:, None] // cell + np.arange(1920) // cell) % 2 * 255
        cases[f"1920x1080 checkerboard of {cell} px"] = cv2.cvtColor(board.astype(np.uint8), cv2.COLOR_GRAY2BGR)
    for title, image in cases.items():
        ours, copy = race(lambda image=image: model.inspect(image), image.copy, rounds=5)
        tracemalloc.start()
        model.inspect(image)
        row(title, duration(ours), f"{ours / copy:.1f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


def counts(model, samples):
    header("parts in view", "frame", "inspect", "for each part")
    for image, labels in sorted(crowds(model, samples, 8), key=lambda scene: len(scene[1])):
        (ours,) = race(lambda image=image: model.inspect(image), rounds=3)
        row(len(labels), "{1}x{0}".format(*image.shape), duration(ours), duration(ours / len(labels)))


def network(sets):
    python = os.environ.get("PICKGLASS_PEER_PYTHON")
    if not python:
        print("\nskipped ResNet-18: set PICKGLASS_PEER_PYTHON")
        return
    header("against ResNet-18", "ours", "peer", "ratio", "target")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with one_core(), subprocess.Popen([python, "-c", PEER], **pipes) as peer:
        for name, (model, samples) in sets.items():
            laps = []
            for sample in samples[:: len(samples) // 9]:
                print(sample.path, file=peer.stdin, flush=True)
                theirs, image = float(peer.stdout.readline()), sample.read()
                laps.append([theirs, *race(lambda model=model, image=image: model.inspect(image), rounds=1)])
            theirs, ours = map(statistics.median, zip(*laps, strict=True))
            row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x", "10x")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: data_set(f"parts/{name}/train") for name in ("nuts", "fasteners", "steel", "shapes")}
        folders["simulated"] = belt.write_set(Path(scratch, "simulated", "train"), list(belt.HARDWARE), 10)
        header("teaching", "pictures", "CPU time", "model, kB")
        sets = {name: taught(folder) for name, folder in folders.items() if folder}
        frames(sets["simulated"][0])
        counts(*sets["simulated"])
        network(sets)
        header("teaching", "pictures", "CPU time", "model, kB")
        for count in (5, 500, 5000):
            taught(belt.write_set(Path(scratch, "small frames", str(count)), ["nut", "bolt"], count, size=(128, 96)))
