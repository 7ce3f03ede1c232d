"""Trying tuned models on pictures: which settings are worth a look, and judging a station's kept pictures again."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import structs

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection.model import Model
from pickglass.inspection.model_file import Card
from pickglass.inspection.pass_rule import may_share_article
from pickglass.io.pictures import Image
from pickglass.labels import NONE, Grades
from pickglass.mqtt.messages import Result
from pickglass.tasks.tuning import Tuner, Tuning, flag_of

FALSE_ALARMS = (0.05, 0.01, 0.001, 0.0001)
MIN_SIZES_PX = (8, 16, 32)  # from a speck of lint up; they are rounded in millimetres
PASS_GRADES = (2.5, 3, 3.5, 4, 4.5)


class Trial(NamedTuple):
    """A model to be tried, and its settings in words."""

    title: str
    model: Model


def trials(tuner: Tuner, tuning: Tuning) -> list[Trial]:
    """The model as it is, with each given setting alone, with all of them, and then with other values of each."""
    given, scale = tuning.given(), Tuning(mm_per_px=tuning.mm_per_px)
    given.pop("mm_per_px", None)
    new = tuner.tuned(tuning).model
    found = [Trial("as it is", tuner.model)]
    if len(given) > 1:
        for name, value in given.items():
            with suppress(PickglassError):  # it may stand only with another
                alone = tuner.tuned(structs.replace(scale, **{name: value})).model
                found.append(Trial(f"only {in_words(name, value)}", alone))
    if given:
        found.append(Trial("the new model", new))
    for name, value in _other_values(tuner.settings, new.card):
        with suppress(PickglassError):  # such as a limit at which it would be blind
            other = tuner.tuned(structs.replace(tuning, **{name: value})).model
            if other.sha256 != new.sha256:
                found.append(Trial(f"  with {in_words(name, value)}", other))
    return found


def is_for(card: Card, result: Result) -> bool:
    """Whether a result has kept pictures that this model might have been given."""
    article = result.context.get("article")
    is_alike = (result.task or card.task, result.lamps) == (card.task, card.lamps)
    return result.kept and is_alike and may_share_article(card.article, None if article is None else str(article))


def judged_again(model: Model, result: Result, frames: Sequence[Image]) -> Finding:
    """A result's kept pictures, at the scale at which the station took them."""
    try:
        return model.at_scale(result.mm_per_px).inspect(*frames)
    except PickglassError as error:
        return model.refuse(Reason("magnification", str(error)))


def _other_values(settings: Tuning, card: Card) -> Iterator[tuple[str, Any]]:
    if settings.false_alarms:
        yield from (("false_alarms", rate) for rate in FALSE_ALARMS)
    if settings.min_size is not None and card.mm_per_px:
        yield from (("min_size", float(f"{size * card.mm_per_px:.1g}")) for size in MIN_SIZES_PX)
    if isinstance(card.labels, Grades):
        yield from (("pass_grade", grade) for grade in PASS_GRADES)


def in_words(name: str, value: object) -> str:
    """A setting as it is typed."""
    if isinstance(value, bytes):
        return "a mask" if value else f"--ignore {NONE}"
    values = (value or (NONE,)) if isinstance(value, tuple) else (value,)
    return " ".join(f"{flag_of(name)} {f'{one:g}' if isinstance(one, float) else one}" for one in values)
