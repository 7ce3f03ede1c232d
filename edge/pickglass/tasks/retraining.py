"""Training a model like an older one: what it keeps, and how the two then differ."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from pickglass.inspection.model import SAME_SCALE
from pickglass.inspection.model_file import Card
from pickglass.inspection.pass_rule import mask_of, options_like, rule_changes, spelt_as_in
from pickglass.training.records import Dataset


class OldModel(NamedTuple):
    """The model that `like` names."""

    name: str  # its path, if it has one
    card: Card
    content: bytes


def kept_options(old: OldModel, given: Collection[str], dataset: Dataset) -> dict[str, Any]:
    """The old model's options that are not given anew. Pictures that state their scale keep it."""
    options = options_like(old.card) | ({} if mask_of(old.card) is None else {"ignore": old.name})
    kept = {name: value for name, value in options.items() if name not in given}
    if "false_alarms" in given:  # it asks for a damage check
        kept.pop("damage", None)
    if "expect" in kept:
        kept["expect"] = spelt_as_in((sample.label for sample in dataset.samples), kept["expect"])
    if old.card.mm_per_px and not dataset.mm_per_px:
        kept["mm_per_px"] = old.card.mm_per_px
    return kept


def differences(like: OldModel, new: Card) -> list[str]:
    """In rule, article, method and scale: a sentence each."""
    name, old, _ = like
    changes = rule_changes(old, new)
    lines = [f"{'Looser' if change.is_looser else 'Stricter'} than {name}: {change.text}." for change in changes]
    if any(change.is_looser for change in changes):
        lines.append("To replace it on a station, deploy with --allow-looser.")
    others = {"article": (old.article, new.article), "method": (old.method, new.method)}
    if not math.isclose(old.mm_per_px or 0, new.mm_per_px or 0, rel_tol=SAME_SCALE):
        others["scale in mm per pixel"] = (f"{old.mm_per_px:g}" if old.mm_per_px else None, f"{new.mm_per_px:g}")
    return (lines or [f"The pass rule is that of {name}."]) + [
        f"The {what} is {after}, where {name} has {before or 'none'}."
        for what, (before, after) in others.items()
        if before != after
    ]
