"""A model's pass rule: the options that teach it again, and how one model's rule differs from another's."""

import math
from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.inspection.kit import kit_text, parse_kit
from pickglass.inspection.model_file import Card
from pickglass.inspection.tolerances import (
    DIMENSIONS,
    interval,
    limits_in_words,
    tolerance_texts,
    tolerances_in_words,
)
from pickglass.io.pictures import decode_picture
from pickglass.labels import DEFAULT_REVIEWS, Classes, Flaws, Grades, Labels, name_key
from pickglass.wording import percent, some


class RuleChange(NamedTuple):
    """One difference between two pass rules."""

    text: str
    is_looser: bool  # something may pass that did not before


def options_like(card: Card) -> dict[str, Any]:
    """The arguments of `teach` that give a new model this one's rule, method and article."""
    options: dict[str, Any] = {"method": card.method, "article": card.article}
    match card.labels:
        case Grades(limit=limit):
            options["pass_grade"] = limit
        case Flaws() as labels if card.method != "paper":  # the paper's limit is fixed
            options["false_alarms"], options["speed_range"] = _false_alarms(labels), _speed_range(card)
            if (reviews := _reviews(card, labels)) is not None:
                options["reviews"] = reviews
            options |= {"per_100m": labels.per_100m, "min_size": labels.min_size_mm, "allow": labels.allowed or None}
        case Classes(kit=kit) if kit:
            options["expect"] = kit_text(kit)
        case Classes(names=names, passing=passing) if set(passing) != set(names):
            if len(passing) != 1:
                raise PickglassError(f"the old model passes {_parts(passing)}, but not every part", "give --expect")
            (options["expect"],) = passing
    if isinstance(card.labels, Classes) and card.labels.tolerances:
        options["tolerance"] = tolerance_texts(card.labels.tolerances)
    if damage := card.settings.get("damage"):
        options["false_alarms"] = damage["false_alarms"]
    elif card.settings.get("damage_is_off"):
        options["damage"] = False
    return {name: value for name, value in options.items() if value is not None}


def spelt_as_in(names: Iterable[str], part: str) -> str:
    """The old model's expected part or kit as the new data spells it. Raises PickglassError if the data lacks it."""
    names = set(names)
    if name_key(part) not in map(name_key, names) and (kit := parse_kit(part)):
        return kit_text({spelt_as_in(names, name): number for name, number in kit})
    alike = sorted({name for name in names if name_key(name) == name_key(part)})
    if part not in alike and len(alike) != 1:
        raise PickglassError(
            f"the old model passes only {part!r}, and the data has no such class",
            "add its pictures, or name the part that passes with --expect",
        )
    return part if part in alike else alike[0]


def may_share_article(one: str | None, other: str | None) -> bool:
    """A model that names no article judges any."""
    return one is None or other is None or name_key(one) == name_key(other)


def rule_changes(old: Card, new: Card) -> list[RuleChange]:
    """Every difference between the two rules, in words."""
    if old.task != new.task:
        return [RuleChange(f"the task changes from {old.task} to {new.task}", True)]
    if not (isinstance(old.labels, Flaws) and isinstance(new.labels, Flaws)):
        return [*label_changes(old.labels, new.labels), *_damage_changes(old, new)]
    if old.method != new.method:
        # Their scores have different scales, and only the default method bounds its false alarms.
        return [RuleChange(f"the method changes from {old.method} to {new.method}, and the defect limit with it", True)]
    changes = [*label_changes(old.labels, new.labels), *_mask_changes(mask_of(old), mask_of(new))]
    before, after = old.labels.reviews, new.labels.reviews
    if before is None and after == 0:  # a model that does not record the option shows only whether it was 0
        before = _reviews(old, old.labels)
    if before is not None and after is not None and before != after:
        text = f"the share of good frames that may go to review goes from {before:g} to {after:g}"
        changes.append(RuleChange(text, after < before))
    if (was := _speed_range(old)) and (now := _speed_range(new)) and was != now:
        changes.append(RuleChange(f"the range of line speeds that pass goes from {was:g} to {now:g} times", now > was))
    return changes


def mask_of(card: Card) -> NDArray[np.bool_] | None:
    """What a defects model leaves out of its frame, if anything."""
    exclusions = (card.settings.get("optics") or {}).get("exclusions") or {}
    # The mask that it was trained with, and the one that tuning added.
    stored = filter(None, map(exclusions.get, ("ignored", "added")))
    masks = [decode_picture(b64decode(png), "the model's mask") > 0 for png in stored]
    return np.logical_or.reduce(masks) if masks else None


def loosening(old: Card, new: Card) -> str:
    """The changes that let more pass, as one phrase. Empty if there are none."""
    return ", and ".join(change.text for change in rule_changes(old, new) if change.is_looser)


def label_changes(old: Labels, new: Labels) -> Iterator[RuleChange]:
    """The differences that the labels alone show."""
    match old, new:
        case Grades(limit=before), Grades(limit=after) if before != after:
            way = "falls" if after < before else "rises"
            yield RuleChange(f"the pass grade {way} from {before:g} to {after:g}", after < before)
        case Flaws(limit=before), Flaws(limit=after) if before != after:
            way = "rises" if after > before else "falls"
            yield RuleChange(f"the defect limit {way} from {before:g} to {after:g}", after > before)
        case Classes(kit=was), Classes(kit=kit) if was and kit:
            # Counts must be exact, so any other kit passes what failed before.
            if {name_key(name): n for name, n in was.items()} != {name_key(name): n for name, n in kit.items()}:
                yield RuleChange(f"the kit changes from {kit_text(was)} to {kit_text(kit)}", True)
        case Classes(passing=passed, kit=was), Classes(passing=passing, kit=kit):
            if was:
                yield RuleChange(f"the kit {kit_text(was)} would no longer be counted", True)
            elif len(kit) > 1:  # without a kit, parts of different kinds in one picture go to review
                yield RuleChange(f"the parts of the kit {kit_text(kit)} would now pass together", True)
            elif kit:
                yield RuleChange(f"only the count {kit_text(kit)} would pass", False)
            if gained := _lacking(passing, passed):
                yield RuleChange(f"{_parts(gained)} would now pass", True)
            if lost := _lacking(passed, passing):
                yield RuleChange(f"{_parts(lost)} would no longer pass", False)
    if isinstance(old, Classes) and isinstance(new, Classes):
        yield from _tolerance_changes(old, new)
    if isinstance(old, Flaws) and isinstance(new, Flaws):
        yield from _allowance_changes(old, new)


def rule_in_words(labels: Labels) -> str:
    """What passes, as a phrase."""
    match labels:
        case Grades(limit=limit):
            return f"passes grade {limit:g} and up"
        case Flaws(limit=limit, per_100m=rate, min_size_mm=size, allowed=kinds):
            stops = f"stops a score above {limit:g}, and fails good cloth at {rate:g} in 100 m" if rate else None
            allowances = [*map(repr, kinds), *([f"what is under {size:g} mm"] if size else [])]
            return (stops or f"fails a score above {limit:g}") + f", but allows {some(allowances, 8)}" * any(allowances)
        case Classes(kit=kit) if kit:
            return f"passes the kit {kit_text(kit)}{_within(labels)}"
        case Classes(passing=passing):
            return f"passes {_parts(passing)}{_within(labels)}"


def _within(labels: Classes) -> str:
    return f", with {some(tolerances_in_words(labels.tolerances), 8)}" if labels.tolerances else ""


def _allowance_changes(old: Flaws, new: Flaws) -> Iterator[RuleChange]:
    """A rate for rolls lets no frame pass. But a defect that only goes to review counts no points on a roll."""
    if old.per_100m != new.per_100m:
        before, after = (f"{rate:g}" if rate else "any number" for rate in (old.per_100m, new.per_100m))
        is_looser = (new.per_100m or math.inf) < (old.per_100m or math.inf)
        effect = "go to review in place of failing" if is_looser else "fail in place of going to review"
        text = f"the false defects in 100 m go from {before} to {after}, so more faint defects {effect}"
        yield RuleChange(text, is_looser)
    if (was := old.min_size_mm or 0) != (size := new.min_size_mm or 0):
        yield RuleChange(f"the least size {'rises' if size > was else 'falls'} from {was:g} to {size:g} mm", size > was)
    if gained := _lacking(new.allowed, old.allowed):
        yield RuleChange(f"defects of the kind {_parts(gained)} would now pass", True)
    if lost := _lacking(old.allowed, new.allowed):
        yield RuleChange(f"defects of the kind {_parts(lost)} would no longer pass", False)


def _tolerance_changes(old: Classes, new: Classes) -> Iterator[RuleChange]:
    """Of the parts that pass under both. A range that moves lets some size pass that did not, so it is looser."""
    spellings = {name_key(name): name for name in old.passing}
    for name in new.passing:
        if (was := name if name in old.passing else spellings.get(name_key(name))) is None:
            continue
        for dimension in DIMENSIONS:
            before, after = old.tolerances.get(was, {}).get(dimension), new.tolerances.get(name, {}).get(dimension)
            if before != after:
                (low, high), (least, most) = (interval(limits or (None, None)) for limits in (before, after))
                texts = [limits_in_words(limits) if limits else "any" for limits in (before, after)]
                text = f"the {dimension} of {name!r} may be {texts[1]}, where it was {texts[0]}"
                yield RuleChange(text, least < low or most > high)


def _damage_changes(old: Card, new: Card) -> Iterator[RuleChange]:
    """Of the parts that pass under both."""
    if not (isinstance(old.labels, Classes) and isinstance(new.labels, Classes)):
        return
    before, after = (card.settings.get("damage") or {"classes": {}} for card in (old, new))
    other = [*_lacking(old.labels.names, old.labels.passing), *_lacking(old.labels.names, new.labels.passing)]
    if dropped := _lacking(before["classes"], [*after["classes"], *other]):
        yield RuleChange(f"{_parts(dropped)} would no longer be checked for damage", True)
    if added := _lacking(after["classes"], [*before["classes"], *other, *_lacking(new.labels.names, old.labels.names)]):
        yield RuleChange(f"{_parts(added)} would now be checked for damage", False)
    if before["classes"] and after["classes"] and (was := before["false_alarms"]) != (rate := after["false_alarms"]):
        yield RuleChange(f"the share of sound pictures that may fail goes from {was:g} to {rate:g}", rate < was)


def _mask_changes(old: NDArray[np.bool_] | None, new: NDArray[np.bool_] | None) -> Iterator[RuleChange]:
    comparable = old is not None and new is not None and old.shape == new.shape
    for mask, other, verb, is_looser in ((new, old, "no longer", True), (old, new, "now", False)):
        if mask is not None and (only := mask > other if comparable and other is not None else mask).any():
            yield RuleChange(f"{percent(float(only.mean()))} of the frame would {verb} be judged", is_looser)


def _false_alarms(labels: Flaws) -> float:
    """The roundest share that gives the limit, which is its logarithm to four places."""
    shares = [float(f"{10**-labels.limit:.{digits}g}") for digits in range(1, 7)]
    return next((share for share in shares if share and round(-math.log10(share), 4) == labels.limit), shares[-1])


def _speed_range(card: Card) -> float | None:
    return (card.settings.get("optics") or {}).get("speed_range")


def _reviews(card: Card, labels: Flaws) -> float | None:
    """None: the default keeps the rule, as far as the card tells.

    A model of format 1 holds only the review limit that training chose. That is never below log10(1 / reviews), so a
    limit under the default's bound shows the least share that was asked for.
    """
    if labels.reviews is not None:
        return labels.reviews
    review_limit = (card.settings.get("kinds") or {}).get("review_limit", labels.limit)
    if review_limit >= labels.limit:
        return None
    return min(0.5, max(DEFAULT_REVIEWS, math.ceil(round(100 * 10**-review_limit, 1)) / 100))


def _lacking(names: Iterable[str], others: Iterable[str]) -> list[str]:
    keys = set(map(name_key, others))
    return [name for name in names if name_key(name) not in keys]


def _parts(names: Iterable[str]) -> str:
    return some([repr(name) for name in names], 8)
