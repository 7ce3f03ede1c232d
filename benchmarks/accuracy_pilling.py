"""Pilling grades of the shipped file on specimens that it never saw."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import data_set, header, row
from pickglass.labels import Grades
from pickglass.simulation.knit import FABRICS, draw_knit, varied_light, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from pickglass.training.records import Dataset


def judged(taught, tested, **options):
    model = teach("pilling", Dataset(taught), **options).model
    return [(sample.grade, model.inspect(sample.read())) for sample in tested]


def report(name, pairs):
    """An invalid picture counts as wrong, and as outside the band."""
    truth = np.array([grade for grade, _ in pairs])
    grades = np.array([finding.grade or np.nan for _, finding in pairs])
    low, high = np.array([finding.band or (np.nan, np.nan) for _, finding in pairs]).T
    verdicts = np.array([finding.verdict for _, finding in pairs])
    row(
        name,
        f"{np.nanmean(abs(grades - truth)):.2f}",
        f"{np.mean(grades == truth):.1%}",
        f"{np.mean((low <= truth) & (truth <= high)):.1%}",
        f"{np.nanmean(high - low):.2f}",
        f"{np.mean(verdicts == 'review'):.1%}",
        f"{np.mean(verdicts == 'invalid'):.1%}",
        f"{np.sum((verdicts == 'pass') & (truth < 3.5))} of {np.sum(truth < 3.5)}",
    )


def few(samples, seed):
    rng = np.random.default_rng(seed)
    by_grade = [[sample for sample in samples if sample.grade == grade] for grade in range(1, 6)]
    return [own[i] for own in by_grade for i in rng.choice(len(own), 3, replace=False)]


def simulated(folder, fabric, seeds):
    pictures = ((k % 5 + 1, draw_knit(k, k % 5 + 1, FABRICS[fabric], varied_light(k))) for k in seeds)
    return [replace(s, group=str(s.path)) for s in read_dataset(write_knits(folder, pictures), Grades).samples]


def main():
    header("set", "mean error", "exact", "band covers", "band width", "review", "invalid", "false passes")
    if discs := data_set("pilling/discs"):
        samples = read_dataset(discs / "labels.csv", Grades).samples
        for method in "default", "paper":
            pairs = []
            for group in sorted({sample.group for sample in samples}):
                sides = [[s for s in samples if (s.group == group) == held] for held in (False, True)]
                pairs += judged(*sides, method=method)
            report(f"discs, one specimen left out, {method}", pairs)
    for name in "knit-fixed", "knit-varied":
        if folder := data_set(f"pilling/{name}"):
            train, test = (read_dataset(folder / half, Grades).samples for half in ("train", "test"))
            report(name, judged(train, test))
            report(f"{name}, 3 a grade, ten draws", [p for seed in range(10) for p in judged(few(train, seed), test)])
            report(f"{name}, paper", judged(train, test, method="paper"))
    for fabric in FABRICS:
        with tempfile.TemporaryDirectory() as folder:
            train = simulated(Path(folder) / "train", fabric, range(5000, 5060))
            report(
                f"simulated {fabric}, 12 a grade",
                judged(train, simulated(Path(folder) / "test", fabric, range(6000, 6100))),
            )
