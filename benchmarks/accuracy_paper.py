"""The pilling paper's experiments on the training halves of the knit sets: grades 2-5, ten 80/20 splits."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import data_set, header, row
from pickglass.labels import Grades
from pickglass.tasks.pilling.fit.learner import Options, fold_count, make_estimator
from pickglass.training.cross_validation import group_folds
from pickglass.training.data.datasets import read_dataset


def accuracies(samples, method, train_size=0.8):
    estimator = make_estimator([sample for sample in samples if sample.grade >= 2], method, 0, Options())
    truth = np.array([sample.grade for sample in estimator.table.samples])
    one = replace(estimator, member_count=1)
    variants = {
        "one T2FCMAC, HGSABC": one,
        "one T2FCMAC, plain ABC": replace(one, hyperparameters=one.hyperparameters._replace(grouped=False)),
        "one T2FCMAC, its start alone": replace(one, hyperparameters=one.hyperparameters._replace(evaluations=0)),
    }
    if estimator.member_count > 1:
        variants = {"three T2FCMACs, fused": estimator} | variants
    baselines = {
        "straight line": LinearRegression(),
        "RBF SVM": SVC(C=10),
        "MLP": MLPClassifier((16,), solver="lbfgs", alpha=0.1, max_iter=2000, random_state=0),
    }
    right = defaultdict(list)
    for train, test in StratifiedShuffleSplit(10, train_size=train_size, random_state=0).split(truth, truth):
        for name, variant in variants.items():
            judge, selected = variant.fit(train)
            grades = np.array([variant.outcome(i, judge, selected).finding.grade for i in test])
            right[name].append(np.mean(grades == truth[test]))
        features = estimator.table.specimens.features[selected[0].detector, selected[0].threshold].T
        for name, baseline in baselines.items():
            grades = (
                make_pipeline(StandardScaler(), baseline).fit(features[train], truth[train]).predict(features[test])
            )
            right[name].append(np.mean(grades.round().clip(2, 5) == truth[test]))
    return {name: f"{100 * np.mean(splits):.1f} ± {100 * np.std(splits):.1f}" for name, splits in right.items()}


def rms_error(estimator):
    samples, errors = estimator.table.samples, []
    for train, held in group_folds(samples, fold_count(samples), 0):
        judge, selected = estimator.fit(train)
        errors += [estimator.outcome(i, judge, selected).finding.score - samples[i].grade for i in held]
    return np.sqrt(np.mean(np.square(errors)))


def fusion():
    header("all grades, cross-validated: RMS error of the score", "fused", "one T2FCMAC")
    for name in "discs", "knit-fixed/train", "knit-varied/train":
        if folder := data_set(f"pilling/{name}"):
            estimator = make_estimator(read_dataset(folder, Grades).samples, "default", 0, Options())
            row(
                name,
                *(
                    f"{rms_error(replace(estimator, member_count=member_count)):.3f}"
                    for member_count in (estimator.member_count, 1)
                ),
            )


def main():
    fusion()
    columns = {}
    for light in "fixed", "varied":
        if folder := data_set(f"pilling/knit-{light}/train"):
            samples = read_dataset(folder, Grades).samples
            columns |= {f"{method}, {light}": accuracies(samples, method) for method in ("default", "paper")}
            columns[f"default, {light}, 3 a grade"] = accuracies(samples, "default", 12)
    header("% exact", *columns)
    for name in next(iter(columns.values()), ()):
        row(name, *(column.get(name, "") for column in columns.values()))
