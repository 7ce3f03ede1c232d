"""The report's sections on parts: what training chose and why, and the paper's comparisons."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from pickglass.tasks.parts.classifier import KernelRidgeClassifier
from pickglass.tasks.parts.features import FAMILIES, extract_features
from pickglass.tasks.parts.fit.baselines import BASELINES
from pickglass.tasks.parts.fit.classifier import Weights, fit_whitening, principal_axes
from pickglass.tasks.parts.fit.kernel_weights import (
    SEARCH_PICTURES,
    KernelCrossValidation,
    SelectionStep,
    equal_weights,
)
from pickglass.tasks.parts.fit.segmenter_choice import SegmenterScore
from pickglass.tasks.parts.fit.training_set import PartsTrainingSet
from pickglass.tasks.parts.judge import PartsJudge
from pickglass.tasks.parts.paper.features import PAPER_FAMILIES, extract_paper_features
from pickglass.tasks.parts.paper.search import FOLDS, PaperSearch, recognition_rate
from pickglass.tasks.parts.segmentation import SEGMENTERS, Segment
from pickglass.tasks.parts.window import Floats
from pickglass.training.records import Indices, Section

TIMED_PARTS = 10
OPTIMISTIC = (
    "These rates come from the folds that made the choice, so they flatter it; the held-out figure above does not. "
    "Times are for measuring one part that has been found, on the computer that trained."
)


def report_sections(
    judge: PartsJudge,
    data: PartsTrainingSet,
    scores: Mapping[str, SegmenterScore],
    search: Sequence[SelectionStep] | PaperSearch,
) -> list[Section]:
    """The sections for either method. This repeats cross-validations, and times the features."""
    scene = judge.scene
    pictures = (sample.read() for sample in data.samples[:: len(data) // TIMED_PARTS + 1])
    parts = [part for picture in pictures if (part := scene.segment(picture))]
    if isinstance(search, PaperSearch):
        return _paper_sections(search, parts)
    assert isinstance(judge.classifier, KernelRidgeClassifier)
    return [
        *_default_sections(judge.classifier.hyperparameters.weights, data, search, parts),
        _segmenters_section(judge, scores),
    ]


def _default_sections(
    weights: Weights, data: PartsTrainingSet, steps: Sequence[SelectionStep], parts: list[Segment]
) -> list[Section]:
    sample, weights = data.for_search(SEARCH_PICTURES), dict.fromkeys(data.features, 0.0) | weights
    validation, chosen = KernelCrossValidation(sample), [family for family in weights if weights[family]]

    def rate(tried: Weights) -> float:
        return float(np.mean(validation.margins(tried) > 0))

    def extract(part: Segment, families: Collection[str]) -> object:
        return extract_features(part, families, data.gallery)

    def points(train: Indices) -> Floats:
        blocks = []
        for family in chosen:
            matrix = sample.features[family]
            whitening = fit_whitening(matrix[train], sample.classes[train], principal_axes(matrix))
            blocks.append(weights[family] ** 0.5 * whitening.transform(matrix))
        return np.hstack(blocks)

    shares = [
        (family, FAMILIES[family].description, f"{weight / sum(weights.values()):.0%}" if weight else "not chosen")
        for family, weight in sorted(weights.items(), key=lambda pair: -pair[1])
    ]
    rows = [(family, rate({family: 1.0}), _extraction_time(extract, parts, [family])) for family in weights]
    rows.append(("all, evenly", rate(equal_weights(list(weights))), _extraction_time(extract, parts, weights)))
    rows.append(("adaptive choice", rate(weights), _extraction_time(extract, parts, chosen)))
    return [
        Section(
            "Features chosen",
            "A family that is not chosen has no say in the name. Any but `appearance` still sends a part to review "
            "if the part is far from all that were taught under that name.",
            table=[("family", "what it measures", "weight"), *shares],
        ),
        Section(
            "Why they were chosen",
            "Each change was kept because it lowered the loss on held-out pictures by more than two standard errors. "
            "The loss is 0 when every picture is named rightly and by a wide margin.",
            table=[
                ("change", "named rightly", "loss"),
                *((s.change, f"{s.accuracy:.1%}", f"{s.loss:.3f}") for s in steps),
            ],
        ),
        _families_section(rows),
        _baselines_section(rate(weights), sample, validation.folds, points),
    ]


def _paper_sections(search: PaperSearch, parts: list[Segment]) -> list[Section]:
    sample, chosen = search.data, search.chosen
    rows = []
    for family in PAPER_FAMILIES:
        own = (c for c in search.candidates if c.shared and c.shared.family == family)
        best = max(own, key=lambda candidate: candidate.rate)
        rows.append((best.title, best.rate, _extraction_time(extract_paper_features, parts, [family])))
    rows.append(
        (
            "adaptive choice",
            chosen.rate,
            _extraction_time(extract_paper_features, parts, {c.family for c in chosen.choices}),
        )
    )
    why = (
        f"the first to pass {search.rung:.0%}, the highest rung reached"
        if search.rung
        else "the best: none reached a rung"
    )
    tuned = recognition_rate(sample, search.points, search.c, search.gamma)
    return [
        Section(
            "Features chosen",
            f"Of {len(search.candidates)} candidates, '{chosen.title}' was {why} on the ladder from 90% to 99%. "
            f"The SVM has C = {search.c:g} and gamma = {search.gamma:g}.",
            table=[
                ("class", "family", "n"),
                *((name, c.family, str(c.n)) for name, c in zip(sample.names, chosen.choices, strict=True)),
            ],
        ),
        Section(
            "Why they were chosen",
            "Every candidate, in the order tried.",
            bars=[(c.title, 100 * c.rate) for c in search.candidates],
            axes=("", "named rightly, %"),
        ),
        _families_section(rows),
        _baselines_section(tuned, sample, sample.folds(FOLDS), lambda _: search.points),
    ]


def _segmenters_section(judge: PartsJudge, scores: Mapping[str, SegmenterScore]) -> Section:
    rows = [
        (
            name,
            SEGMENTERS[name].description,
            f"{score.found:.0%}",
            f"{score.accuracy:.1%}",
            f"{score.losses.mean():.3f}",
        )
        for name, score in scores.items()
    ]
    header = ("finder", "takes for the part", "part found", "named rightly", "loss")
    return Section("How the part is found", f"Training chose '{judge.scene.segmenter}'.", table=[header, *rows])


def _families_section(rows: Sequence[tuple[str, float, float]]) -> Section:
    table = [(name, f"{rate:.1%}", f"{seconds * 1e3:.2f}") for name, rate, seconds in rows]
    bars = [(name, 100 * rate) for name, rate, _ in rows]
    return Section(
        "Each family alone against the adaptive choice",
        OPTIMISTIC,
        [("features", "named rightly", "ms"), *table],
        bars,
        axes=("", "named rightly, %"),
    )


def _baselines_section(
    svm_rate: float,
    data: PartsTrainingSet,
    folds: Sequence[tuple[Indices, Indices]],
    points: Callable[[Indices], Floats],
) -> Section:
    right = dict.fromkeys(BASELINES, 0)
    for train, held in folds:
        whitened = points(train)
        for name, baseline in BASELINES.items():
            named = baseline(whitened[train], data.classes[train], whitened[held], data.seed)
            right[name] += int(np.sum(named == data.classes[held]))
    rates = {"SVM": svm_rate} | {name: count / len(data) for name, count in right.items()}
    return Section(
        "The SVM against other classifiers",
        "On the chosen features, by cross-validation. The features were chosen for the SVM.",
        table=[("classifier", "named rightly"), *((name, f"{rate:.1%}") for name, rate in rates.items())],
    )


def _extraction_time(
    extract: Callable[[Segment, Collection[str]], object], parts: list[Segment], families: Collection[str]
) -> float:
    """The median time, in seconds, to extract those families from one part."""
    laps = []
    for part in parts * 3:
        start = time.perf_counter()
        extract(part, families)
        laps.append(time.perf_counter() - start)
    return float(np.median(laps))
