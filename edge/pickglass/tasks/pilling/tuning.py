"""Tunes a pilling model: its pass grade."""

import msgspec
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.model_file import Card, Contents
from pickglass.labels import Grades
from pickglass.tasks.pilling.classifier import ONE_GRADE
from pickglass.tasks.pilling.judge import open_judge
from pickglass.tasks.pilling.settings import PillingSettings
from pickglass.tasks.pilling.untaught import untaught_range
from pickglass.tasks.tuning import Revision, Tuning

UNRECORDED = (
    "This model does not record which grades it was taught. If one beside the new pass grade was lacking, "
    "train it again with --like and --pass-grade."
)


def settings_of(card: Card) -> Tuning:
    """The pass grade."""
    assert isinstance(card.labels, Grades)
    return Tuning(pass_grade=card.labels.limit)


def revised(contents: Contents, tuning: Tuning) -> Revision:
    """A grade beside the new pass grade that was never taught goes to review, as it would after training."""
    card, grade = contents.card, tuning.pass_grade
    assert isinstance(card.labels, Grades)
    if grade is None or grade == card.labels.limit:
        return Revision(card)
    settings, labels = msgspec.convert(card.settings, PillingSettings), structs.replace(card.labels, limit=grade)
    if not settings.taught_grades:
        _check_failing_grades(contents, labels)
        return Revision(structs.replace(card, labels=labels), [UNRECORDED])
    untaught = untaught_range(settings.taught_grades, settings.members, grade)
    stored = msgspec.json.decode(msgspec.json.encode(structs.replace(settings, untaught_range=untaught)))
    note = f"A grade beside {grade:g} was not taught, so a specimen that may be of that grade goes to review."
    return Revision(structs.replace(card, labels=labels, settings=stored), [note] if untaught else [])


def _check_failing_grades(contents: Contents, labels: Grades) -> None:
    """Of a model of format 1, whose worst taught grade shows only in what it gives for the ends of its inputs."""
    ensemble = open_judge(contents.card.settings, contents.arrays, labels).ensemble
    worst = int(ensemble.predict(ensemble.ranges).min()) / ONE_GRADE
    if min(labels.steps, key=lambda step: abs(step - worst)) >= labels.limit:
        raise PickglassError(
            f"the model gives no grade under {labels.limit:g}, so every specimen would pass",
            "train it again, with specimens of the grades that should fail",
        )
