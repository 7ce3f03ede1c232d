"""Defect figures of the shipped file on the test halves, and false alarms on simulated cloth."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import data_set, header, row
from benchmarks.held_out import coverage_table, tested, trial
from pickglass.io.pictures import read_picture
from pickglass.labels import GOOD, Flaws
from pickglass.simulation import weave
from pickglass.tasks.defects.paper import judge, learner
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset
from pickglass.wording import percent
from tests.tasks.defects.cloths import dataset_of, touches

FABRICS = ("aitex-00", "aitex-02", "aitex-04")
PEERS = {  # AUROC of PatchCore, PaDiM and DINOv2, measured apart. docs/accuracy.md says how
    "aitex-00": ("0.986", "0.818", ""),
    "aitex-02": ("0.888", "0.813", ""),
    "aitex-04": ("0.990", "0.881", ""),
    "gingham": ("0.97", "", "0.96"),
    "stains-c1r1": ("1.00", "", "1.00"),
    "print-flowers": ("0.95", "", "0.98"),
    "print-tulips": ("0.60", "", "0.98"),
    "print-feathers": ("0.65", "", "0.77"),
    "bottle": ("1.00", "", "1.00"),
    "cookies": ("0.99", "", "1.00"),
    "kolektor": ("0.89", "", "0.95"),
}


def main():
    if root := data_set("defects"):
        trials = {name: trial("defects", root / name) for name in PEERS}
        trials["strips"] = tested(trials["aitex-02"].model, root / "strips")
        good_only(trials)
        aitex(root, {name: trials[name] for name in FABRICS})
        tilda = {method: trial("defects", root / "tilda", method=method) for method in ("default", "paper")}
        labelled(tilda)
        coverage_table(trials | {"tilda": tilda["default"]})
        papers_experiment(root)
    false_alarms()


def good_only(trials):
    header("good cloth alone", "taught", "defects passed", "good stopped", "AUROC", "PatchCore†", "PaDiM†", "DINOv2†")
    for name, done in trials.items():
        figures = done.figures
        passed = f"{figures.false_passes} of {figures.should_fail}"
        stopped = f"{len(done.good_stopped)} of {figures.should_pass}"
        row(name, done.model.card.pictures, passed, stopped, f"{figures.auroc:.3f}", *PEERS.get(name, [""] * 3))


def aitex(root, trials):
    header("AITEX fabric", "failed defects with the top region on the mask", "other fabrics' tiles passed")
    for name, (model, outcomes) in trials.items():
        caught = [(s, f) for s, f in outcomes if s.label != GOOD and f.verdict == "fail"]
        placed = sum(touches(f.regions[0], read_picture(root / name / "masks" / s.path.name)) for s, f in caught)
        others = [tested(model, root / other / "test").figures for other in trials if other != name]
        passed, pictures = sum(other.passed for other in others), sum(other.pictures for other in others)
        row(name, f"{placed} of {len(caught)}", f"{passed} of {pictures}")
    header("`--false-alarms`, all three fabrics", "defects passed", "good stopped")
    everything = [outcome for done in trials.values() for outcome in done.outcomes]
    for rate in (0.01, 0.003, 0.001):  # a score does not depend on the limit
        stopped = [(s.label == GOOD, f.score is None or 10**-f.score < rate) for s, f in everything]
        flawed, good = ([stop for is_good, stop in stopped if is_good == side] for side in (False, True))
        row(rate, f"{flawed.count(False)} of {len(flawed)}", f"{sum(good)} of {len(good)}")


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
