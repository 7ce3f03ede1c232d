"""Accuracy of the shipped parts model on test halves, on simulated parts, and on classes that it was never taught."""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import data_set, header, row
from benchmarks.held_out import coverage_table, trial
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset, read_dataset
from pickglass.training.records import Outcome

SIMULATED = {"hardware": (belt.HARDWARE, "belt"), "tools": (belt.TOOLS, "table"), "tokens": (belt.TOKENS, "paper")}
REAL = ("nuts", "fasteners", "steel", "shapes", "belt", "coins")
COMPARED = REAL[:4]  # these are also tried with the paper's method, and with classes left out
# A frozen ResNet-18 with logistic regression, measured apart.
PEER = {"nuts": "100%", "fasteners": "100%", "steel": "97.4%", "shapes": "92.1%", "belt": "57.1%"}
ROUNDS = 5  # each leaves out every fifth class


def turned(image, random):
    """On a black canvas that is large enough to hold it."""
    height, width = image.shape[:2]
    side = int(np.hypot(width, height)) + 2
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(0, 360), 1)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(image, matrix, (side, side))


def share(flags):
    return f"{np.mean(flags):.1%} of {len(flags)}"


def with_turned_shapes(trials):
    if "shapes" not in trials:
        return trials
    shapes, random = trials["shapes"], np.random.default_rng(0)
    outcomes = [Outcome(s, shapes.model.inspect(turned(s.read(), random))) for s, _ in shapes.outcomes]
    return trials | {"shapes, turned at random": shapes._replace(outcomes=outcomes)}


def cells(done):
    figures = done.figures
    stopped = 1 - figures.passed / figures.pictures
    return done.model.card.pictures, figures.pictures, f"{figures.accuracy:.1%}", f"{stopped:.1%}", done.misnamed


def left_out(folder):
    """Whether each test picture was stopped: those of classes left out of training, and those of taught ones."""
    train = read_dataset(folder / "train", Classes)
    test = [(sample.label, sample.read()) for sample in list_dataset(folder / "test", Classes).samples]
    names = sorted({sample.label for sample in train.samples})
    strangers, known = [], []
    for start in range(min(ROUNDS, len(names))):
        out = names[start::ROUNDS]
        model = teach("parts", replace(train, samples=[s for s in train.samples if s.label not in out])).model
        for label, image in test:
            (strangers if label in out else known).append(model.inspect(image).verdict != "pass")
    return strangers, known


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: folder for name in REAL if (folder := data_set(f"parts/{name}"))}
        for name, (parts, surface) in SIMULATED.items():
            folder = folders[f"simulated {name}"] = Path(scratch, name)
            belt.write_set(folder / "train", list(parts), 12, seed=101, surface=surface)
            belt.write_set(folder / "test", list(parts), 15, seed=102, surface=surface)
        compared = {name: folder for name, folder in folders.items() if name in COMPARED or name not in REAL}
        columns = "taught", "tested", "named rightly", "stopped", "passed under a wrong name"

        trials = {name: trial("parts", folder) for name, folder in folders.items()}
        header("parts set", *columns, "ResNet-18†")
        for name, done in with_turned_shapes(trials).items():
            row(name, *cells(done), PEER.get(name, ""))
        coverage_table({name: done for name, done in trials.items() if name in REAL})

        papers = {name: trial("parts", folder, method="paper") for name, folder in compared.items()}
        header("parts, `--method paper`", *columns)
        for name, done in with_turned_shapes(papers).items():
            row(name, *cells(done))

        header("classes left out", "left-out parts stopped", "taught parts stopped")
        for name, folder in compared.items():
            row(name, *map(share, left_out(folder)))
