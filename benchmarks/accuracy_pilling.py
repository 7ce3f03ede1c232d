"""Pilling grades of the shipped file on specimens that it never saw."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import pilling_sets
from benchmarks.harness import data_set, header, row
from benchmarks.held_out import Trial, coverage_table, trial
from pickglass.labels import Grades
from pickglass.simulation.knit import FABRICS, draw_knit, varied_light, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from pickglass.training.evaluation import inspected
from pickglass.training.records import Dataset


def on(model, tested):
    return Trial(model, [inspected(model, sample)[0] for sample in tested])


def judged(taught, tested, **options):
    return on(teach("pilling", Dataset(taught), **options).model, tested)


def bare(samples):
    """Without their unrubbed pieces."""
    return [replace(sample, reference=()) for sample in samples]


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
    header(
        title, "mean error", "exact", "band covers", "band width", "review", "invalid", "false passes", "false rejects"
    )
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
            f"{figures.false_rejects} of {figures.should_pass}",
        )


def few(samples, seed):
    rng = np.random.default_rng(seed)
    by_grade = [[sample for sample in samples if sample.grade == grade] for grade in range(1, 6)]
    return [own[i] for own in by_grade for i in rng.choice(len(own), 3, replace=False)]


def simulated(folder, fabric, seeds):
    pictures = ((k % 5 + 1, draw_knit(k, k % 5 + 1, FABRICS[fabric], varied_light(k))) for k in seeds)
    return [replace(s, group=str(s.path)) for s in read_dataset(write_knits(folder, pictures), Grades).samples]


def rendered(seeds, specimen, folder):
    return read_dataset(
        pilling_sets.write_set(Path(tempfile.mkdtemp(dir=folder)) / "data", seeds, specimen), Grades
    ).samples


def one_cloth_on_the_others(root, step=1):
    """A model of each cloth of the test half, on all the other cloths of both halves."""
    train, test = (bare(read_dataset(root / half, Grades).samples) for half in ("train", "test"))
    sides = (
        ([s for s in test if s.article == name], [s for s in (*train, *test) if s.article != name])
        for name in sorted({sample.article for sample in test})[::step]
    )
    return pooled([judged(taught, others) for taught, others in sides])


def dark_knit(root, folder):
    train, test = (pilling_sets.dark_knit(root / half) for half in ("train", "test"))
    return judged(rendered(range(200), train, folder), rendered(range(1000, 1200), test, folder))


def nep_cloth(folder, kinds=tuple(pilling_sets.NEPS)):
    plain = rendered(range(100), pilling_sets.drawn(["jersey", "rib", "twill", "melange"]), folder)
    general, trials = teach("pilling", Dataset(plain)).model, {}
    for kind in kinds:
        for piece in ("another", "the same")[: 1 + (kind == "neps like pills")]:
            specimen = pilling_sets.nep_cloth(kind, same_piece=piece == "the same")
            train, test = (rendered(seeds, specimen, folder) for seeds in (range(100), range(1000, 1100)))
            if piece == "another":
                trials[f"{kind}: not taught, no reference"] = on(general, bare(test))
            trials[f"{kind}: not taught, {piece} piece"] = on(general, test)
            trials[f"{kind}: taught, {piece} piece"] = judged(train, test)
    return trials


def under_lamps(scans, folder, count):
    """Taught on plain cloth, and tested on patterned. The lamps stand evenly round it."""
    directions = np.arange(count) * 360 / count
    train, test = (
        pilling_sets.scanned(scans, n, directions) for n in (pilling_sets.PLAIN_SCANS, pilling_sets.PATTERNED)
    )
    return judged(rendered(range(80), train, folder), rendered(range(2000, 2150), test, folder))


def main():
    with tempfile.TemporaryDirectory() as folder:
        real_cloth(folder)
        table("cloth with neps", nep_cloth(folder))
        if scans := data_set("cloth"):
            table("lamps", {str(count): under_lamps(scans, folder, count) for count in (1, 2, 3, 4)})
    simulated_cloth()


def real_cloth(folder):
    if root := data_set("pilling"):
        knits = "knit-fixed", "knit-varied"
        trials = {"discs": one_specimen_left_out(root / "discs")}
        trials |= {name: trial("pilling", root / name) for name in (*knits, "articles")}
        articles = trials.pop("articles")
        trials["articles"] = on(articles.model, bare(sample for sample, _ in articles.outcomes))
        trials["articles, with references"] = articles
        trials["dark, coarse knit"] = dark_knit(root / "knit-fixed", folder)
        table("pilling set", trials | {"one article, on the others": one_cloth_on_the_others(root / "articles")})
        coverage_table(trials)
        draws = {}
        for name in knits:
            train, test = (read_dataset(root / name / half, Grades).samples for half in ("train", "test"))
            draws[name] = pooled([judged(few(train, seed), test) for seed in range(10)])
        table("3 a grade, ten draws", draws)
        papers = {"discs": one_specimen_left_out(root / "discs", method="paper")}
        table("pilling, `--method paper`", papers | {n: trial("pilling", root / n, method="paper") for n in knits})


def simulated_cloth():
    fabrics = {}
    for fabric in FABRICS:
        with tempfile.TemporaryDirectory() as folder:
            train = simulated(Path(folder) / "train", fabric, range(5000, 5060))
            fabrics[fabric] = judged(train, simulated(Path(folder) / "test", fabric, range(6000, 6100)))
    table("simulated fabric", fabrics)
