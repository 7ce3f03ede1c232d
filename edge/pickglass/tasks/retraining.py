"""Training a model like an older one: what it keeps, and how the two then differ."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from pickglass.inspection.model import SAME_SCALE
from pickglass.inspection.model_file import Card
from pickglass.inspection.pass_rule import mask_of, options_like, rule_changes, spelt_as_in
from pickglass.labels import Flaws
from pickglass.training.records import Dataset

# Steps of size, as a mean over the kinds of planted defect. Chance moves one kind by about a step, and the mean by 0.3.
MAX_LOST_STEPS = 0.75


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
    """In rule, article, method, scale and what it can see: a sentence each."""
    name, old, _ = like
    changes = rule_changes(old, new)
    lines = [f"{'Looser' if change.is_looser else 'Stricter'} than {name}: {change.text}." for change in changes]
    if any(change.is_looser for change in changes):
        lines.append("To replace it on a station, deploy with --allow-looser.")
    others = {"article": (old.article, new.article), "method": (old.method, new.method)}
    if not math.isclose(old.mm_per_px or 0, new.mm_per_px or 0, rel_tol=SAME_SCALE):
        others["scale in mm per pixel"] = (f"{old.mm_per_px:g}" if old.mm_per_px else None, f"{new.mm_per_px:g}")
    lines = lines or [f"The pass rule is that of {name}."]
    if sees_less(old, new):
        lines.append(f"It sees clearly less than {name}. Look for flaws among the pictures that were added as good.")
    return lines + [
        f"The {what} is {after}, where {name} has {before or 'none'}."
        for what, (before, after) in others.items()
        if before != after
    ]


def sees_less(old: Card, new: Card) -> bool:
    """Whether a defects model needs clearly larger planted defects than the old one did, at the old one's limit."""
    if not isinstance(labels := old.labels, Flaws):
        return False
    before, after = (
        {(own.kind, own.contrast, own.sizes): sum(score > labels.limit for score in own.scores) for own in trials}
        for trials in (old.sensitivity, new.sensitivity)
    )
    lost = [before[kind] - after[kind] for kind in before.keys() & after.keys()]
    return sum(lost) > MAX_LOST_STEPS * len(lost)
