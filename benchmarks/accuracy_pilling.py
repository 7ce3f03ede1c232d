"""Pilling grades of the shipped file on specimens that it never saw."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import data_set, header, row
from benchmarks.held_out import Trial, coverage_table, trial
from pickglass.labels import Grades
from pickglass.simulation.knit import FABRICS, draw_knit, varied_light, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from pickglass.training.records import Dataset, Outcome


def judged(taught, tested, **options):
    model = teach("pilling", Dataset(taught), **options).model
    return Trial(model, [Outcome(sample, model.inspect(sample.read())) for sample in tested])


def pooled(trials):
    return Trial(trials[0].model, [outcome for done in trials for outcome in done.outcomes])


def one_specimen_left_out(folder, **options):
    """Each specimen's pictures, by the file that is trained on all the others."""
    samples = read_dataset(folder / "labels.csv", Grades).samples
    sides = (
        [[sample for sample in samples if (sample.group == group) == held] for held in (False, True)]
        for group in sorted({sample.group for sample in samples})
    )
    return pooled([judged(taught, tested, **options) for taught, tested in sides])


def table(title, trials):
    header(title, "mean error", "exact", "band covers", "band width", "review", "invalid", "false passes")
    for name, done in trials.items():
        figures = done.figures
        row(
            name,
            f"{figures.mean_error:.2f}",
            f"{figures.accuracy:.1%}",
            f"{figures.band_coverage:.1%}",
            f"{figures.band_width:.2f}",
            f"{figures.review / figures.pictures:.1%}",
            f"{figures.invalid / figures.pictures:.1%}",
            f"{figures.false_passes} of {figures.should_fail}",
        )


def few(samples, seed):
    rng = np.random.default_rng(seed)
    by_grade = [[sample for sample in samples if sample.grade == grade] for grade in range(1, 6)]
    return [own[i] for own in by_grade for i in rng.choice(len(own), 3, replace=False)]


def simulated(folder, fabric, seeds):
    pictures = ((k % 5 + 1, draw_knit(k, k % 5 + 1, FABRICS[fabric], varied_light(k))) for k in seeds)
    return [replace(s, group=str(s.path)) for s in read_dataset(write_knits(folder, pictures), Grades).samples]


def main():
    if root := data_set("pilling"):
        knits = "knit-fixed", "knit-varied"
        trials = {"discs": one_specimen_left_out(root / "discs")}
        trials |= {name: trial("pilling", root / name) for name in (*knits, "articles")}
        table("pilling set", trials)
        coverage_table(trials)
        draws = {}
        for name in knits:
            train, test = (read_dataset(root / name / half, Grades).samples for half in ("train", "test"))
            draws[name] = pooled([judged(few(train, seed), test) for seed in range(10)])
        table("3 a grade, ten draws", draws)
        papers = {"discs": one_specimen_left_out(root / "discs", method="paper")}
        table("pilling, `--method paper`", papers | {n: trial("pilling", root / n, method="paper") for n in knits})
    fabrics = {}
    for fabric in FABRICS:
        with tempfile.TemporaryDirectory() as folder:
            train = simulated(Path(folder) / "train", fabric, range(5000, 5060))
            fabrics[fabric] = judged(train, simulated(Path(folder) / "test", fabric, range(6000, 6100)))
    table("simulated fabric", fabrics)
