"""Running a model on labelled pictures, by the path that a station takes."""

from dataclasses import replace

from msgspec import structs

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image
from pickglass.labels import Classes, Flaws, Grades
from pickglass.training.data.screening import Signature, among, regrouped, signature_of
from pickglass.training.data.spelling import folded
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Outcome, Sample
from pickglass.wording import count, some


def inspected(model: Model, sample: Sample) -> tuple[Outcome, Image | None]:
    """A sample's outcome, and its picture if that can be read. A sample shows one part, so no kit is counted."""
    if isinstance(labels := model.card.labels, Classes) and labels.kit:
        model = replace(model, card=structs.replace(model.card, labels=structs.replace(labels, kit={})))
    try:
        frames, reference = sample.read_frames(), sample.read_reference() if model.takes_reference else []
    except PickglassError as error:
        return Outcome(sample, model.refuse(Reason("unreadable", str(error)))), None
    return Outcome(sample, model.inspect(*frames, reference=reference or None)), frames[0]


def judged(model: Model, dataset: Dataset) -> tuple[Dataset, list[Outcome]]:
    """The data set with its copies grouped and its notes complete, and every picture's outcome."""

    def judge(sample: Sample) -> tuple[Finding, Signature | None]:
        outcome, image = inspected(model, sample)
        return outcome.finding, None if image is None else signature_of(image)

    results = each(judge, dataset.samples, "judging pictures")
    dataset = regrouped(dataset, [seen for _, seen in results])
    outcomes = [Outcome(sample, finding) for sample, (finding, _) in zip(dataset.samples, results, strict=True)]
    notes = list(dataset.notes)
    if refused := [outcome for outcome in outcomes if outcome.finding.verdict == "invalid"]:
        names = some([outcome.sample.short_name for outcome in refused])
        notes.append(f"Invalid, and counted as wrong: {names}. The first reason: {refused[0].finding.reason}.")
    labels = model.card.labels
    if not model.takes_reference and any(sample.reference for sample in dataset.samples):
        notes.append("The unrubbed pieces were not used: this model takes none.")
    if not isinstance(labels, Grades | Flaws):
        taught = set(map(folded, labels.names))
        if strangers := sorted({s.label for s in dataset.samples if folded(s.label) not in taught}):
            notes.append(f"Never taught, and counted as wrong: {some([repr(label) for label in strangers])}.")
    return replace(dataset, notes=notes), outcomes


def trained_on(model: Model, dataset: Dataset) -> int:
    """How many of the pictures the model was trained on, pixel for pixel."""
    return len(among(dataset.samples, model.card.seen))


def optimistic_bias(number: int) -> str:
    """The warning for an evaluation on that many training pictures."""
    return (
        f"The model was trained on {count(number, 'picture')} of these, so the figures flatter it. "
        "Evaluate on other specimens."
    )
