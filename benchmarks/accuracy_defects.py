"""Defect figures of the shipped file on the test halves, and false alarms on simulated cloth."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import data_set, header, row
from benchmarks.held_out import coverage_table, tested, trial
from pickglass.io.pictures import as_grey, read_picture
from pickglass.labels import GOOD, Flaws
from pickglass.simulation import weave
from pickglass.tasks.defects.paper import judge, learner
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset
from pickglass.wording import percent
from tests.tasks.defects.cloths import dataset_of, touches

FABRICS = ("aitex-00", "aitex-02", "aitex-04")
PEERS = {  # AUROC of PatchCore, PaDiM, DINOv2 and DFM, measured apart. docs/accuracy.md says how
    "aitex-00": ("0.986", "0.818", "", "0.84"),
    "aitex-02": ("0.888", "0.813", "", "0.63"),
    "aitex-04": ("0.990", "0.881", "", "0.59"),
    "gingham": ("0.97", "", "0.96", "0.91"),
    "stains-c1r1": ("1.00", "", "1.00", "0.94"),
    "print-flowers": ("0.95", "", "0.98", "0.73"),
    "print-tulips": ("0.60", "", "0.98", "0.24"),
    "print-feathers": ("0.65", "", "0.77", "0.41"),
    "bottle": ("1.00", "", "1.00", "1.00"),
    "cookies": ("0.99", "", "1.00", "0.97"),
    "kolektor": ("0.89", "", "0.95", "0.83"),
}


def main():
    if root := data_set("defects"):
        trials = {name: trial("defects", root / name) for name in PEERS}
        trials["strips"] = tested(trials["aitex-02"].model, root / "strips")
        good_only(trials)
        predictions(root, {name: trials[name] for name in PEERS})
        aitex(root, {name: trials[name] for name in FABRICS})
        tilda = {method: trial("defects", root / "tilda", method=method) for method in ("default", "paper")}
        labelled(tilda)
        coverage_table(trials | {"tilda": tilda["default"]})
        papers_experiment(root)
    false_alarms()


def good_only(trials):
    header(
        "good cloth alone",
        "taught",
        "defects passed",
        "good stopped",
        "AUROC",
        "PatchCore†",
        "PaDiM†",
        "DINOv2†",
        "DFM†",
    )
    for name, done in trials.items():
        figures = done.figures
        passed = f"{figures.false_passes} of {figures.should_fail}"
        stopped = f"{len(done.good_stopped)} of {figures.should_pass}"
        row(name, done.model.card.pictures, passed, stopped, f"{figures.auroc:.3f}", *PEERS.get(name, [""] * 4))


def predictions(root, trials):
    """Whether what a model says that it can see foretells what it catches of the real defects."""
    header("`--false-alarms`, all sets", "planted sizes found", "real defects stopped", "good stopped")
    for rate in (0.05, 0.01, 0.001, 0.0001, 0.00001):
        limit = -np.log10(rate)
        planted = np.mean(
            [np.mean([s > limit for own in t.model.card.sensitivity for s in own.scores]) for t in trials.values()]
        )
        flawed, good = (
            np.mean(
                [
                    np.mean([f.score is None or f.score > limit for s, f in t.outcomes if (s.label == GOOD) == side])
                    for t in trials.values()
                ]
            )
            for side in (False, True)
        )
        row(f"{rate:g}", *map(percent, (planted, flawed, good)))
    header("real defects with masks", "foretold as found", "of those, stopped", "the others", "of those, stopped")
    for name in (*FABRICS, "gingham", "kolektor"):
        model, outcomes = trials[name]
        stops = {True: [], False: []}
        for sample, finding in outcomes:
            if sample.label != GOOD:
                mask = as_grey(read_picture(root / name / "masks" / f"{sample.path.stem}.png")) > 127
                stops[is_foretold(model, as_grey(sample.read()), mask)].append(finding.verdict != "pass")
        row(name, *(number for side in (True, False) for number in (len(stops[side]), sum(stops[side]))))


def is_foretold(model, grey, mask):
    """Whether the marked defect holds a spot or a line at least as large and as strong as one that is claimed."""
    change = (grey - (ground := cv2.medianBlur(grey, 81).astype(float))) / ground.clip(50)
    if not mask.any():
        return False
    length = max(cv2.boundingRect(mask.astype(np.uint8))[2:])
    for own in model.card.sensitivity:
        if own.smallest and own.kind in ("speck", "stain", "shade", "line"):
            side = 2 if own.kind == "line" else own.smallest
            contrasts = abs(cv2.blur(change, (side, side)))[mask]
            strength = np.quantile(contrasts, 0.75) if own.kind == "line" else contrasts.max()
            if length >= own.smallest and strength >= own.contrast * (0.5 if own.kind == "stain" else 1):
                return True
    return False


def aitex(root, trials):
    header("AITEX fabric", "failed defects with the top region on the mask", "other fabrics' tiles passed")
    for name, (model, outcomes) in trials.items():
        caught = [(s, f) for s, f in outcomes if s.label != GOOD and f.verdict == "fail"]
        placed = sum(touches(f.regions[0], read_picture(root / name / "masks" / s.path.name)) for s, f in caught)
        others = [tested(model, root / other / "test").figures for other in trials if other != name]
        passed, pictures = sum(other.passed for other in others), sum(other.pictures for other in others)
        row(name, f"{placed} of {len(caught)}", f"{passed} of {pictures}")


def labelled(trials):
    header(
        "tilda, by method", "balanced accuracy", "AUROC", "defects passed", "good failed", "good to review or invalid"
    )
    for method, done in trials.items():
        figures = done.figures
        shares = figures.false_pass_rate, figures.false_reject_rate, figures.held_back / figures.should_pass
        row(method, f"{figures.balanced_accuracy:.3f}", f"{figures.auroc:.3f}", *map(percent, shares))
    row("frozen ResNet-18†", "0.56", "0.901", "", "", "")


def papers_experiment(root):
    """Good against defective, as in the paper. Only the test halves of AITEX hold defects."""
    header("good against defective", *(f"{size} a class" for size in learner.PAPERS_SIZES))
    for folder in ("aitex-02/test", "aitex-04/test", "tilda/train"):
        samples = list_dataset(root / folder, Flaws).samples
        inputs = np.array([judge.features(sample.read()) for sample in samples])
        classes = np.array([int(sample.label != GOOD) for sample in samples])
        row(folder, *(percent(learner.experiment(inputs, classes, n, 0)) for n in learner.PAPERS_SIZES))


def false_alarms():
    """Each simulated article is taught from 64 tiles, at the default of 1%."""
    header("simulated good frames", "stopped")
    rng = np.random.default_rng(0)
    models = {}
    for article in (weave.PLAIN, weave.TWILL, weave.CANVAS):
        with tempfile.TemporaryDirectory() as folder:
            tiles = [weave.cloth(rng, article=article) for _ in range(64)]
            models[article] = teach("defects", dataset_of(Path(folder), {GOOD: tiles})).model
    for width, height, frames in ((256, 256, 600), (1024, 768, 100)):
        stopped = sum(
            model.inspect(weave.cloth(rng, width, height, article)).verdict != "pass"
            for article, model in models.items()
            for _ in range(frames)
        )
        row(f"{width}x{height}", f"{stopped} of {frames * len(models)}")
