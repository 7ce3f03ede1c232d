"""Defect figures of the shipped file on the test halves, and false alarms on simulated cloth. See docs/defects.md."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import data_set, header, row
from pickglass.io.pictures import read_picture
from pickglass.labels import GOOD, Flaws
from pickglass.simulation import weave
from pickglass.tasks.defects.paper import judge, learner
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset, read_dataset
from pickglass.training.evaluation import judged
from pickglass.training.metrics import measure
from pickglass.wording import percent
from tests.tasks.defects.cloths import dataset_of, touches

FABRICS = ("aitex-00", "aitex-02", "aitex-04")


def main():
    if root := data_set("defects"):
        models = {name: teach("defects", read_dataset(root / name / "train", Flaws)).model for name in FABRICS}
        good_only(root, models)
        strips(root, models["aitex-02"])
        tilda(root)
        papers_experiment(root)
    false_alarms()


def outcomes_of(model, folder):
    return judged(model, list_dataset(folder, Flaws))[1]


def good_only(root, models):
    header("good-only", "AUROC", "good stopped", "defects failed", "top region on the mask", "other fabrics passed")
    aurocs, totals, everything = [], np.zeros(7, int), []
    for name, model in models.items():
        outcomes = outcomes_of(model, root / name / "test")
        good = [finding.verdict != "pass" for sample, finding in outcomes if sample.label == GOOD]
        flawed = [outcome for outcome in outcomes if outcome.sample.label != GOOD]
        caught = [outcome for outcome in flawed if outcome.finding.verdict == "fail"]
        placed = sum(touches(f.regions[0], read_picture(root / name / "masks" / s.path.name)) for s, f in caught)
        others = [o for other in FABRICS if other != name for o in outcomes_of(model, root / other / "test")]
        passed = sum(finding.verdict == "pass" for _, finding in others)
        counts = np.array([sum(good), len(good), len(caught), len(flawed), placed, passed, len(others)])
        aurocs.append(measure(outcomes, model.card.labels).auroc)
        totals += counts
        everything += outcomes
        good_only_row(name, aurocs[-1], *counts)
    good_only_row("all", np.mean(aurocs), *totals)
    header("--false-alarms", "good stopped", "defects failed")
    for rate in (0.01, 0.003, 0.001):  # a score does not depend on the limit
        stopped = [s.label == GOOD for s, f in everything if f.score is None or 10**-f.score < rate]
        row(rate, sum(stopped), len(stopped) - sum(stopped))


def good_only_row(name, auroc, stopped, good, caught, flawed, placed, passed, others):
    pairs = (stopped, good), (caught, flawed), (placed, caught), (passed, others)
    row(name, f"{auroc:.3f}", *(f"{some} of {every}" for some, every in pairs))


def strips(root, model):
    header("strip, taught on aitex-02", "verdict", "score", "cloth", "regions at x")
    for sample, finding in outcomes_of(model, root / "strips"):
        cloth = f"{finding.measures.get('cloth_percent')}%"
        row(sample.short_name, finding.verdict, finding.score, cloth, [region.x for region in finding.regions])


def tilda(root):
    header("TILDA", "balanced accuracy", "AUROC", "good failed", "good to review or invalid", "defects passed")
    dataset = read_dataset(root / "tilda" / "train", Flaws)
    for method in ("default", "paper"):
        model = teach("defects", dataset, method=method).model
        figures = measure(outcomes_of(model, root / "tilda" / "test"), model.card.labels)
        shares = figures.false_reject_rate, figures.held_back / figures.should_pass, figures.false_pass_rate
        row(method, f"{figures.balanced_accuracy:.3f}", f"{figures.auroc:.3f}", *map(percent, shares))


def papers_experiment(root):
    """Good against defective, as in the paper. Only the test halves of AITEX hold defects."""
    header("the paper's experiment: balanced accuracy", *(f"{size} a class" for size in learner.PAPERS_SIZES))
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
