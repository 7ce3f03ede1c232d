"""A small model of each task and method, from simulated pictures."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from pickglass.simulation import belt, knit, prints, weave
from pickglass.tasks import TASKS
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset


def teach_all(folder):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        knits = knit.write_knits(
            root / "knit", ((n % 3 * 2 + 1, knit.draw_knit(n, n % 3 * 2 + 1, size=(192, 192))) for n in range(9))
        )
        parts = belt.write_set(root / "parts", list(belt.PARTS)[:3], 6, size=(240, 180))
        flawed = _cloth(root / "flawed", list(weave.DEFECTS)[:2])
        lessons = {
            "pilling": (knits, "default"),
            "pilling-paper": (knits, "paper"),
            "defects-good": (_cloth(root / "good", []), "default"),
            "defects-print": (_print(root / "print"), "default"),
            "defects-kinds": (flawed, "default"),
            "defects-paper": (flawed, "paper"),
            "parts": (parts, "default"),
            "parts-paper": (parts, "paper"),
            "parts-surface": (_surfaces(root / "surfaces"), "default"),
        }
        for name, (data, method) in lessons.items():
            task = name.partition("-")[0]
            trained = teach(task, read_dataset(data, TASKS[task].labels, 0.1), method=method)
            (folder / f"{name}.npz").write_bytes(trained.content)
    return list(lessons)


def _cloth(folder, kinds):
    rng = np.random.default_rng(0)
    _save(folder / "good", [weave.cloth(rng, 128, 128) for _ in range(16)])
    for kind in kinds:
        _save(folder / kind, [weave.plant(rng, weave.cloth(rng, 128, 128), kind, at=(64, 64))[0] for _ in range(6)])
    return folder


def _print(folder):
    rng = np.random.default_rng(0)
    _save(folder / "good", [prints.printed(rng, 128, 128) for _ in range(24)])
    return folder


def _surfaces(folder):
    rng = np.random.default_rng(0)
    for name, article in (("plain", weave.PLAIN), ("canvas", weave.CANVAS)):
        _save(folder / name, [weave.cloth(rng, 96, 96, article) for _ in range(6)])
    return folder


def _save(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / f"{number}.png"), image)
