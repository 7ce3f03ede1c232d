"""The page that `train --report` and `evaluate --report` write, for any task."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from pickglass import pages
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection.kit import kit_text
from pickglass.inspection.model import Model
from pickglass.inspection.tolerances import tolerances_in_words
from pickglass.io.pictures import Image, shown
from pickglass.labels import GOOD, Classes, Flaws, Grades, Labels
from pickglass.training.evaluation import optimistic_bias, trained_on
from pickglass.training.metrics import INVALID, Metrics, answer, error_of, is_right, measure, should_pass
from pickglass.training.records import Dataset, Outcome, Section, Validation
from pickglass.training.report import articles, sensitivity, summary
from pickglass.training.report.advice import among_graders, more_specimens
from pickglass.training.report.charts import line_chart
from pickglass.training.report.conclusion import conclude, division_caveat
from pickglass.wording import count, percent, some

MAX_MISSES = 9
MAX_MATRIX_SIDE = 14  # more do not fit across a sheet of paper
MAX_ROWS = 25


class Cell(NamedTuple):
    """Of the confusion matrix."""

    pictures: int
    share: float  # of its row
    is_right: bool


class Matrix(NamedTuple):
    """The confusion matrix, laid out for the page."""

    answers: list[str]
    rows: list[tuple[str, list[Cell], str]]  # a label, its cells and the share that is right


class Miss(NamedTuple):
    """A wrong answer, with its overlay as a data URL."""

    picture: str | None
    name: str
    label: str
    answer: str
    finding: Finding


def training_report(model: Model, data: Path, dataset: Dataset, validation: Validation) -> bytes:
    """The HTML page of the cross-validation."""
    held_out, divided, notes, sections, with_share, examples, on_new_cloth = validation
    # On good pictures alone, the error is the false-alarm rate that was asked for, however many are taught.
    varied = len({sample.label for sample, _ in held_out}) > 1
    unseen = "not seen it" if divided else "seen nothing of its specimen"
    return _page(
        model,
        data,
        dataset,
        held_out,
        title="training report",
        basis=f"Each picture was judged as a station would judge it, by a model that had {unseen}.",
        caveats=division_caveat(held_out, divided),
        notes=[*dataset.notes, *notes],
        sections=[
            *articles.sections(on_new_cloth, model.card.labels),
            *sensitivity.sections(model.card, examples),
            *([more_specimens(held_out, with_share, model.card.labels)] if varied else []),
            *sections(),
        ],
    )


def evaluation_report(model: Model, data: Path, dataset: Dataset, outcomes: Sequence[Outcome]) -> bytes:
    """The HTML page of a model file on other pictures."""
    seen = trained_on(model, dataset)
    return _page(
        model,
        data,
        dataset,
        outcomes,
        title="evaluation report",
        basis="Each picture was judged by the model file, as a station would judge it.",
        caveats=[optimistic_bias(seen)] if seen else [],
        notes=dataset.notes,
        sections=sensitivity.sections(model.card, ()),
    )


def _page(
    model: Model,
    data: Path,
    dataset: Dataset,
    outcomes: Sequence[Outcome],
    *,
    title: str,
    basis: str,
    caveats: Sequence[str],
    notes: Sequence[str],
    sections: list[Section],
) -> bytes:
    labels = model.card.labels
    figures = measure(outcomes, labels)
    misses, miss_count = worst_misses(outcomes, labels)
    return pages.render(
        "pickglass.training.report",
        "report.html",
        title=f"{model.task.capitalize()} {title}",
        card=model.card,
        data=shown(data),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        basis=basis,
        rule=_rule(labels),
        conclusion=conclude(outcomes, labels, caveats),
        figures=figures,
        summary=summary,
        good_only=isinstance(labels, Flaws) and set(figures.confusion) == {GOOD},
        matrix=_matrix(figures, labels),
        confusions=_confusions(figures, labels),
        miss_count=miss_count,
        misses=[_pictured(model, outcome) for outcome in misses],
        sections=[part for part in (among_graders(outcomes, dataset.graders), *sections, _copies(dataset)) if part],
        line_chart=line_chart,
        embedded=pages.embedded,
        notes=notes,
        sha256=model.sha256,
    )


def _rule(labels: Labels) -> str:
    limits = tolerances_in_words(labels.tolerances) if isinstance(labels, Classes) else []
    return _what_passes(labels) + (f" A part fails beyond its tolerances: {'; '.join(limits)}." if limits else "")


def _what_passes(labels: Labels) -> str:
    match labels:
        case Grades():
            return f"A specimen passes from grade {labels.limit:g} up."
        case Flaws():
            return f"Cloth with a score above {labels.limit:.3g} does not pass."
        case Classes() if labels.kit:
            return f"Only the kit {kit_text(labels.kit)} passes. The figures are for its parts, one at a time."
        case Classes() if set(labels.passing) == set(labels.names):
            return "No part fails for its name."
        case Classes():
            return f"Only {some(labels.passing, 5)} may pass."


def _matrix(figures: Metrics, labels: Labels) -> Matrix | None:
    def order(name: str) -> tuple[bool, bool, str]:
        return name == INVALID, name != GOOD, name.casefold()

    answers = {said for row in figures.confusion.values() for said in row}
    answers |= {label for label in figures.confusion if not isinstance(labels, Flaws) or label in (GOOD, *labels.names)}
    if max(len(answers), len(figures.confusion)) > MAX_MATRIX_SIDE:
        return None
    columns, rows = sorted(answers, key=order), []
    for label in sorted(figures.confusion, key=order):
        row = figures.confusion[label]
        total = sum(row.values())
        cells = [Cell(row.get(said, 0), row.get(said, 0) / total, is_right(label, said, labels)) for said in columns]
        rows.append((label, cells, percent(sum(cell.pictures for cell in cells if cell.is_right) / total)))
    return Matrix(columns, rows)


def _confusions(figures: Metrics, labels: Labels) -> list[tuple[str, ...]]:
    """The commonest wrong answers, for when there are too many labels for a matrix."""
    wrong = [
        (pictures, label, said, sum(row.values()))
        for label, row in figures.confusion.items()
        for said, pictures in row.items()
        if not is_right(label, said, labels)
    ]
    wrong.sort(key=lambda entry: -entry[0])
    return [(label, said, f"{pictures} of {total}") for pictures, label, said, total in wrong[:MAX_ROWS]]


def worst_misses(outcomes: Sequence[Outcome], labels: Labels) -> tuple[list[Outcome], int]:
    """Those that a report shows, and how many misses there are in all."""
    misses = _misses(outcomes, labels)
    return _varied(misses), len(misses)


def overlay_of(model: Model, outcome: Outcome) -> Image | None:
    """The picture with its evidence drawn on it. None if it cannot be read: its finding's reason says why."""
    try:
        image, *others = outcome.sample.read_frames()
        return model.overlay(image, outcome.finding, caption=False, others=others)
    except PickglassError:
        return None


def _misses(outcomes: Sequence[Outcome], labels: Labels) -> list[Outcome]:
    """Worst first: false passes, then false rejects, then by the size of the error."""

    def gravity(outcome: Outcome) -> tuple[bool, bool, float, float]:
        sample, finding = outcome
        wrong_verdict = "fail" if should_pass(sample, labels) else "pass"
        score = finding.score or 0.0
        if not isinstance(labels, Classes):
            score = abs(score - (labels.limit if sample.grade is None else sample.grade))
        is_wrong = finding.verdict == wrong_verdict
        return is_wrong and wrong_verdict == "pass", is_wrong, error_of(outcome, labels), score

    ranked = sorted(((gravity(outcome), n) for n, outcome in enumerate(outcomes)), reverse=True)
    return [outcomes[n] for key, n in ranked if any(key[:3])]


def _varied(misses: Sequence[Outcome]) -> list[Outcome]:
    """The worst picture of each specimen, with a third of the room kept for other verdicts than the first one's."""
    first: dict[str, Outcome] = {}
    for outcome in misses:
        first.setdefault(outcome.sample.group, outcome)
    worst = list(first.values())
    if not worst:
        return []
    alike = [outcome for outcome in worst if outcome.finding.verdict == worst[0].finding.verdict]
    others = [outcome for outcome in worst if outcome.finding.verdict != worst[0].finding.verdict]
    kept = {outcome.sample.group for outcome in alike[: MAX_MISSES - min(len(others), MAX_MISSES // 3)] + others}
    return [outcome for outcome in worst if outcome.sample.group in kept][:MAX_MISSES]


def _pictured(model: Model, outcome: Outcome) -> Miss:
    sample, finding = outcome
    picture = None if (overlay := overlay_of(model, outcome)) is None else pages.embedded(overlay)
    return Miss(picture, sample.short_name, sample.label, answer(outcome), finding)


def _copies(dataset: Dataset) -> Section:
    title = "Near-duplicates"
    if not dataset.copies:
        return Section(title, "No picture had to be joined to another specimen as its copy.")
    text = f"{count(len(dataset.copies), 'set')} of copies, each counted as one specimen and never split."
    rows = [
        (some([sample.short_name for sample in members], 6), ", ".join(sorted({sample.label for sample in members})))
        for members in dataset.copies[:MAX_ROWS]
    ]
    more = f" The first {MAX_ROWS}:" if len(dataset.copies) > MAX_ROWS else ""
    return Section(title, text + more, [("Pictures", "Labels"), *rows])
