"""Accuracy of the shipped parts model on test halves, on simulated parts, and on classes that it was never taught."""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import data_set, header, row
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset, read_dataset

SIMULATED = {"hardware": (belt.HARDWARE, "belt"), "tools": (belt.TOOLS, "table"), "tokens": (belt.TOKENS, "paper")}
ROUNDS = 5  # each leaves out every fifth class


def turned(image, random):
    """On a black canvas that is large enough to hold it."""
    height, width = image.shape[:2]
    side = int(np.hypot(width, height)) + 2
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(0, 360), 1)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(image, matrix, (side, side))


def share(flags):
    return f"{np.mean(flags):.1%} ({sum(flags)}/{len(flags)})"


def named(model, test):
    findings = [(label, model.inspect(image)) for label, image in test]
    return share([f.label == label for label, f in findings]), share([f.verdict != "pass" for _, f in findings])


def left_out(train, test):
    names = sorted({sample.label for sample in train.samples})
    strangers, known = [], []
    for start in range(min(ROUNDS, len(names))):
        out = names[start::ROUNDS]
        model = teach("parts", replace(train, samples=[s for s in train.samples if s.label not in out])).model
        for label, image in test:
            (strangers if label in out else known).append(model.inspect(image).verdict != "pass")
    return share(strangers), share(known)


def halves(folder):
    test = [(sample.label, sample.read()) for sample in list_dataset(folder / "test", Classes).samples]
    return read_dataset(folder / "train", Classes), test


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: data_set(f"parts/{name}") for name in ("shapes", "nuts", "fasteners", "steel")}
        for name, (parts, surface) in SIMULATED.items():
            folder = folders[f"simulated {name}"] = Path(scratch, name)
            belt.write_set(folder / "train", list(parts), 12, seed=101, surface=surface)
            belt.write_set(folder / "test", list(parts), 15, seed=102, surface=surface)
        sets = {name: halves(folder) for name, folder in folders.items() if folder}

        for method in ("default", "paper"):
            header(f"{method} method", "named rightly", "did not pass")
            for name, (train, test) in sets.items():
                model = teach("parts", train, method=method).model
                row(name, *named(model, test))
                if name == "shapes":
                    random = np.random.default_rng(0)
                    row("shapes, turned", *named(model, ((label, turned(image, random)) for label, image in test)))
            if method == "default":
                header("classes left out", "of those, did not pass", "of taught ones, did not pass")
                for name, (train, test) in sets.items():
                    row(name, *left_out(train, test))
