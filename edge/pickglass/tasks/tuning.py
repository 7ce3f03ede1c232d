"""A new model from an old one, with another pass rule and no training. Each task's share is in its `tuning.py`."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, structs

from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.inspection.model import Model
from pickglass.inspection.model_file import Card, Contents
from pickglass.inspection.pass_rule import RuleChange, rule_changes
from pickglass.labels import MAX_MIN_SIZE_MM, MAX_PER_100M, Classes, Flaws
from pickglass.tasks import load_bytes, open_judge

_Text = Annotated[str, Meta(max_length=1000)]


class Tuning(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The settings to change, named as the command's options. None keeps one as it is."""

    false_alarms: Annotated[float, Meta(ge=1e-9, le=0.5)] | None = None
    per_100m: Annotated[float, Meta(ge=0, le=MAX_PER_100M)] | None = None  # 0 takes it off
    min_size: Annotated[float, Meta(ge=0, le=MAX_MIN_SIZE_MM)] | None = None  # in mm; likewise
    allow: tuple[_Text, ...] | None = None  # all the kinds that are to be allowed
    ignore: bytes | None = None  # a picture file, whose white is left out. Empty takes it off
    pass_grade: Annotated[float, Meta(gt=1, le=5)] | None = None
    expect: _Text | None = None
    tolerance: tuple[_Text, ...] | None = None  # of the parts that they name; after "none", of all parts
    mm_per_px: Annotated[float, Meta(ge=1e-4, le=1e3)] | None = None  # of a model that was taught without a scale

    def given(self) -> dict[str, Any]:
        """Those that are to change."""
        return {name: value for name, value in structs.asdict(self).items() if value is not None}


class Revision(NamedTuple):
    """What a task makes of a `Tuning`."""

    card: Card
    notes: Sequence[str] = ()  # what the user would not expect


class Tuned(NamedTuple):
    """What tuning gives."""

    content: bytes  # the model file
    model: Model  # as loaded from it
    changes: list[RuleChange]
    notes: list[str]


class Tuner:
    """Tunes one model, as often as is wanted. Thread-safe."""

    def __init__(self, content: bytes, name: str = "the model") -> None:
        """Raises PickglassError unless `content` is a sound model file. `name` is for messages."""
        self.content, self.name, self.model = content, name, load_bytes(content, name, savable=True)
        self._contents = model_file.unpack(content, name)._replace(card=self.model.card)
        self._task = import_module(f"pickglass.tasks.{self.model.task}.tuning")

    @property
    def settings(self) -> Tuning:
        """Each setting that applies to this model, as it now is."""
        settings: Tuning = self._task.settings_of(self.model.card)
        return settings

    def tuned(self, tuning: Tuning) -> Tuned:
        """Raises PickglassError if a setting does not apply, or is out of range. No change gives the same file."""
        old = self.model.card
        card, notes = self._revised(self._checked(tuning))
        if card == old:
            return Tuned(self.content, self.model, [], list(notes))
        content = model_file.pack(self._with_self_test(card))
        model = load_bytes(content, "the tuned model", savable=True)
        return Tuned(content, model, rule_changes(old, model.card), [*notes, *_sensitivity_notes(old, model.card)])

    def _checked(self, tuning: Tuning) -> Tuning:
        try:
            tuning = msgspec.convert(tuning.given(), Tuning)
        except msgspec.ValidationError as error:
            raise PickglassError(f"a setting is out of range: {error}", "see `pickglass tune --help`") from None
        usable = self.settings.given()
        if lacking := [name for name in tuning.given() if name not in (*usable, "mm_per_px")]:
            remedy = f"it takes {', '.join(map(flag_of, usable))}" if usable else "train one by the default method"
            raise PickglassError(f"{flag_of(lacking[0])} does not apply to {self.name}, {self._kind}", remedy)
        return tuning

    @property
    def _kind(self) -> str:
        card = self.model.card
        unchecked = isinstance(card.labels, Classes) and self.settings.false_alarms is None
        return f"a {card.task} model" + (
            " of the paper's method" if card.method == "paper" else " without a damage check" * unchecked
        )

    def _revised(self, tuning: Tuning) -> Revision:
        card = self.model.card
        if tuning.mm_per_px and card.mm_per_px not in (None, tuning.mm_per_px):
            raise PickglassError(
                f"{self.name} was taught at {card.mm_per_px:g} mm per pixel, and tuning cannot change that",
                "leave out --mm-per-px; or train again, if that scale is wrong",
            )
        scaled = structs.replace(card, mm_per_px=card.mm_per_px or tuning.mm_per_px)
        revision: Revision = self._task.revised(self._contents._replace(card=scaled), tuning)
        return revision

    def _with_self_test(self, card: Card) -> Contents:
        """The old self-test has just shown that the arrays are sound, so the new finding can be trusted."""
        _, probe, arrays = self._contents
        expected = open_judge(card.task, card.settings, arrays, card.labels).judge(probe, None).finding
        return Contents(structs.replace(card, format=model_file.FORMAT, expected=expected), probe, arrays)


def flag_of(name: str) -> str:
    """A setting as the command spells it."""
    return f"--{name.replace('_', '-')}"


def _sensitivity_notes(old: Card, new: Card) -> list[str]:
    pairs = list(zip(old.sensitivity, new.sensitivity, strict=True))
    lost = sum(before.smallest is not None and after.smallest is None for before, after in pairs)
    if not lost:
        return []
    note = f"Of {len(pairs)} kinds of planted defect, {lost} that it found would now pass at every size that was tried."
    return [note + " For rolls, --per-100m sends them to review." * isinstance(new.labels, Flaws)]
