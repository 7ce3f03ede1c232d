"""From a data set to a model file and its held-out figures: what training does for every task."""

from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from pickglass.finding import Finding
from pickglass.inspection import coverage, gate, model_file
from pickglass.inspection.coverage import magnification
from pickglass.inspection.model import Judge, Model
from pickglass.labels import GOOD, Flaws, Grades
from pickglass.tasks import load_bytes, open_judge
from pickglass.training.cross_validation import (
    ARTICLE_FOLDS,
    article_folds,
    cross_validate,
    split,
    stratified_rows,
    subsample,
)
from pickglass.training.data.screening import fingerprints
from pickglass.training.gate_limits import fit_gate
from pickglass.training.learner import Fitted, Learner, Readings
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Indices, Outcome, Sample, Validation, article_count, is_of_many_cloths

GATE_PICTURES = 1000  # more than these do not move the gate's limits


class Trained(NamedTuple):
    """What training gives."""

    content: bytes  # the model file
    model: Model  # as loaded from it
    validation: Validation


def options_of(task: str) -> type[msgspec.Struct]:
    """The struct whose fields are the task's own training options."""
    return import_module(f"pickglass.tasks.{task}.fit.learner").Options


def teach(
    task: str, dataset: Dataset, *, method: str = "default", seed: int = 0, article: str | None = None, **options: Any
) -> Trained:
    """Fits a model to the whole data set, and measures the same procedure by cross-validation."""
    fitting = import_module(f"pickglass.tasks.{task}.fit.learner")
    # The matrices are small: BLAS threads would only spin, and make sums depend on the number of cores.
    with threadpool_limits(1):
        learner = fitting.open_learner(dataset, method, seed, msgspec.convert(options, fitting.Options))
        return _trained(learner, _Assembler(task, method, seed, article, dataset), dataset.samples, seed)


def _trained(learner: Learner[Any], assembler: "_Assembler", samples: Sequence[Sample], seed: int) -> Trained:
    fitted = learner.fit(np.arange(len(samples)))
    whole = assembler.model(fitted)
    folds, divided = split(samples, learner.fold_count, seed, learner.is_enough)

    def held_out(share: float) -> Sequence[Outcome]:
        thinned = [(subsample(samples, train, share, seed), held) for train, held in folds]
        usable = all(learner.is_enough([samples[row] for row in train]) for train, _ in thinned)
        return cross_validate(samples, thinned, lambda rows: assembler.model(learner.fit(rows))) if usable else []

    outcomes = held_out(1.0)
    unseen = cross_validate(
        samples, article_folds(samples, ARTICLE_FOLDS, seed), lambda rows: assembler.model(learner.fit(rows))
    )
    probe, notes, sections, sensitivity, examples = learner.describe(fitted, outcomes)
    seen = fingerprints([samples[row] for row in fitted.used])
    expected = whole.judge.judge(probe, None).finding
    card = structs.replace(whole.card, seen=seen, sensitivity=tuple(sensitivity), expected=expected)
    content = model_file.pack(model_file.Contents(card, probe, fitted.arrays))
    validation = Validation(outcomes, divided, notes, sections, held_out, examples, unseen)
    return Trained(content, load_bytes(content, "the new model", savable=True), validation)


class _Assembler:
    """Completes a task's fit with the picture gate and the coverage limits, for the model that ships and each fold."""

    def __init__(self, task: str, method: str, seed: int, article: str | None, dataset: Dataset) -> None:
        self._task, self._method, self._seed, self._article, self._dataset = task, method, seed, article, dataset
        classes = np.unique([sample.label for sample in dataset.samples], return_inverse=True)[1]
        self._gate_rows = stratified_rows(classes, GATE_PICTURES, seed)
        self._readings: dict[Hashable, dict[int, Readings]] = {}

    def model(self, fitted: Fitted) -> Model:
        """It lacks only its self-test."""
        settings = msgspec.json.decode(msgspec.json.encode(fitted.settings))
        judge = open_judge(self._task, settings, fitted.arrays, fitted.labels)
        rows = np.intersect1d(self._gate_rows, fitted.used)
        readings = self._read(judge, fitted.segmentation, rows)
        # A taught hole must not explain a bare patch on cloth that passes.
        flaws, samples = isinstance(fitted.labels, Flaws), self._dataset.samples
        sound = [readings[row][1] for row in rows if not flaws or samples[row].label == GOOD]
        sound += [own for _, own in fitted.drifted]
        used = [samples[row] for row in fitted.used]
        card = model_file.Card(
            task=self._task,
            method=self._method,
            labels=fitted.labels,
            article=self._article,
            articles=article_count(used),
            lamps=1 + len(samples[0].other_lamps),
            mm_per_px=self._dataset.mm_per_px,
            pictures=len(fitted.used),
            seed=self._seed,
            gate=fit_gate([readings[row][0] for row in rows], judge.checks, [own for own, _ in fitted.drifted]),
            coverage=coverage.learn(sound, one_cloth=isinstance(fitted.labels, Grades) and not is_of_many_cloths(used)),
            settings=settings,
            expected=Finding(verdict="invalid"),
        )
        return Model(card, "", judge, card.mm_per_px)

    def _read(self, judge: Judge, segmentation: Hashable, rows: Indices) -> dict[int, Readings]:
        def read(row: int) -> Readings:
            frames = self._dataset.samples[row].read_frames()
            image = frames[row % len(frames)]  # every lamp has its turn
            _, region, judged, blocks, _ = judge.judge(image, None)
            return gate.measure(image, region), coverage.read(image, region, judged, magnification.SIDES, blocks)

        known = self._readings.setdefault(segmentation, {})
        if new := [row for row in rows.tolist() if row not in known]:
            known |= zip(new, each(read, new, "picture limits"), strict=True)
        return known
