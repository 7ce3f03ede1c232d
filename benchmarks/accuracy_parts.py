"""Accuracy of the shipped parts model on test halves, on simulated parts, on classes that it was never taught,
and on scenes that are composed from the test halves.
"""

import shutil
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from msgspec import structs

from benchmarks.harness import data_set, header, row
from benchmarks.held_out import coverage_table, trial
from benchmarks.parts_scenes import crowds, wrong_parts
from pickglass.io.pictures import read_picture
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
WRONG_PART_ROUNDS, CROWDS = 40, 50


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


def passing_all(model):
    """The model with every class passing, so that a wrong name shows whatever `--expect` names."""
    labels = Classes(model.card.labels.names, model.card.labels.names)
    return replace(model, card=structs.replace(model.card, labels=labels), judge=replace(model.judge, labels=labels))


def wrong_passes(model, cutter, samples, rounds=WRONG_PART_ROUNDS):
    """By kind: how many scenes passed wrongly, and how many were tried. `cutter` is the model that cuts parts out."""
    passed, tried = Counter(), Counter()
    for kind, image, label in wrong_parts(cutter, samples, rounds):
        finding = model.inspect(image)
        tried[kind] += 1
        passed[kind] += finding.verdict == "pass" and finding.label != label
    return passed, tried


def counted(model, samples, scenes=CROWDS, *, touching=False):
    """Of so many scenes: those with the right total, the right counts, a pass as their own kit, and a wrong pass.

    A pass is wrong if the counts are, since the kit of those counts would then pass.
    """
    labels = structs.replace(model.card.labels, kit=dict.fromkeys(model.card.labels.names, 1))
    any_kit = replace(model, judge=replace(model.judge, labels=labels))
    outcomes = []
    for image, names in crowds(model, samples, scenes, touching=touching):
        finding = any_kit.inspect(image)
        exact, passes = finding.counts == Counter(names), finding.verdict == "pass"
        outcomes.append((sum(finding.counts.values()) == len(names), exact, passes and exact, passes and not exact))
    return np.sum(outcomes, axis=0).tolist()


def scene_tables(folders, trials):
    samples = {name: [sample for sample, _ in trials[name].outcomes] for name in REAL[:5] if name in trials}
    columns = {name: wrong_passes(trials[name].model, trials[name].model, own) for name, own in samples.items()}
    for name in samples.keys() & REAL[:2]:
        train = read_dataset(folders[name] / "train", Classes)
        paper = passing_all(teach("parts", train, method="paper", expect=train.samples[0].label).model)
        columns[f"{name}, `--method paper`"] = wrong_passes(paper, trials[name].model, samples[name])
    columns = dict(sorted(columns.items(), key=lambda pair: ("paper" in pair[0], pair[0])))
    header("wrong passes", *columns)
    for kind in dict.fromkeys(kind for _, tried in columns.values() for kind in tried):
        row(kind, *(f"{passed[kind]} of {tried[kind]}" if tried[kind] else "" for passed, tried in columns.values()))
    row("all", *(f"{passed.total()} of {tried.total()}" for passed, tried in columns.values()))

    header(
        "scenes of 5 to 50 parts", "scenes", "total exact", "every count exact", "passed", "passed with a wrong count"
    )
    for name in (name for name in ("nuts", "fasteners", "belt") if name in samples):
        row(name, CROWDS, *counted(trials[name].model, samples[name]))
        row(f"{name}, a third touching", CROWDS, *counted(trials[name].model, samples[name], touching=True))


def damage_outcomes(scratch):
    """Bottles and biscuits, taught as two parts: the findings of their test halves, by (part, "good" or "defect")."""
    sets = {name: data_set(f"defects/{name}") for name in ("bottle", "cookies")}
    if not all(sets.values()):
        return {}
    for name, folder in sets.items():
        shutil.copytree(folder / "train" / "good", scratch / name)
    model = teach("parts", read_dataset(scratch, Classes)).model
    return {
        (name, kind): [model.inspect(read_picture(path)) for path in sorted((folder / "test" / kind).iterdir())]
        for name, folder in sets.items()
        for kind in ("defect", "good")
    }


def damage_table(outcomes):
    header("damage", "pictures", "stopped", "of those, failed as `damaged`")
    for (name, kind), findings in outcomes.items():
        stopped, failed = sum(f.verdict != "pass" for f in findings), sum(f.code == "damaged" for f in findings)
        row(f"{name}, {'sound' if kind == 'good' else 'damaged'}", len(findings), stopped, failed)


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
        damage_table(damage_outcomes(Path(scratch, "damage")))
        scene_tables(folders, trials)

        papers = {name: trial("parts", folder, method="paper") for name, folder in compared.items()}
        header("parts, `--method paper`", *columns)
        for name, done in with_turned_shapes(papers).items():
            row(name, *cells(done))

        header("classes left out", "left-out parts stopped", "taught parts stopped")
        for name, folder in compared.items():
            row(name, *map(share, left_out(folder)))
