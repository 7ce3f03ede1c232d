"""Tunes a defects model: its limit, the rule for which defects fail, and a mask."""

import math
from base64 import b64encode
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.anomaly.false_alarms import score_limit
from pickglass.inspection.model import MIN_SIDE
from pickglass.inspection.model_file import Card, Contents
from pickglass.inspection.pass_rule import mask_of, options_like
from pickglass.io.pictures import decode_picture
from pickglass.labels import Flaws
from pickglass.tasks.defects.masks import MAX_IGNORED, MIN_GAP, mask_png, white_of
from pickglass.tasks.defects.rule import restated, with_rule
from pickglass.tasks.defects.settings import DefectSettings
from pickglass.tasks.defects.view import Exclusions
from pickglass.tasks.tuning import Revision, Tuning
from pickglass.wording import percent

ORDINARY_FALSE_ALARMS = 0.01  # the default of training
MAX_MASK_SIDE = (1 << 15) - 2  # px: what OpenCV can remap


def settings_of(card: Card) -> Tuning:
    """The paper's method has none: its limit is fixed, and it judges the picture as a whole."""
    if card.method == "paper":
        return Tuning()
    options, mask = options_like(card), mask_of(card)
    return Tuning(
        false_alarms=options["false_alarms"],
        per_100m=options.get("per_100m", 0),
        min_size=options.get("min_size", 0),
        allow=options.get("allow", ()),
        ignore=b"" if mask is None else mask_png(mask, "its mask"),
    )


def revised(contents: Contents, tuning: Tuning) -> Revision:
    """Raises PickglassError if a setting cannot be kept to."""
    card, old = contents.card, contents.card.labels
    assert isinstance(old, Flaws)
    if card.method == "paper":
        return Revision(card)
    settings, notes = dict(card.settings), []
    false_alarms = tuning.false_alarms
    if tuning.per_100m and not (false_alarms or old.per_100m) and old.limit > score_limit(ORDINARY_FALSE_ALARMS):
        false_alarms = ORDINARY_FALSE_ALARMS
        notes.append(f"--false-alarms is back at {false_alarms:g}, so that what it let pass now goes to review.")
    labels = with_rule(
        structs.replace(old, limit=score_limit(false_alarms) if false_alarms else old.limit),
        (old.per_100m or 0) if tuning.per_100m is None else tuning.per_100m,
        (old.min_size_mm or 0) if tuning.min_size is None else tuning.min_size,
        old.allowed if tuning.allow is None else tuning.allow,
        card.mm_per_px,
    )
    if (kinds := settings.get("kinds")) and kinds["review_limit"] == old.limit:  # training chose to have no reviews
        settings["kinds"] = kinds | {"review_limit": labels.limit}
    if labels.limit > old.limit:
        _check_sight(card, labels.limit)
    if labels.min_size_mm and labels.min_size_mm != old.min_size_mm:
        notes.append(f"A defect of any kind passes if its box is under {labels.min_size_mm:g} mm, even a hole.")
    if tuning.ignore is not None:
        settings["optics"] = _masked(card, tuning.ignore, notes)
    sensitivity = tuple(restated(card.sensitivity, labels, card.mm_per_px))
    return Revision(structs.replace(card, labels=labels, settings=settings, sensitivity=sensitivity), notes)


def _check_sight(card: Card, limit: float) -> None:
    """Training writes no model that passes a large hole, and nor does tuning."""
    for own in card.sensitivity:
        if own.kind == "hole" and own.smallest and not own.smallest_above(limit):
            least = math.ceil(10 ** (9 - own.scores[-1]) + 1e-6) / 1e9
            raise PickglassError(
                f"with so few false alarms the model would pass a hole of {own.sizes[-1]} px",
                f"give a --false-alarms above {least:.2g}; for rolls, give --per-100m",
            )


def _masked(card: Card, picture: bytes, notes: list[str]) -> dict[str, Any]:
    """The stored `FeatureConfig` with this mask in place of any added one. The taught mask stays."""
    optics, taught = card.settings["optics"], msgspec.convert(card.settings, DefectSettings).config.exclusions
    if taught and not taught.obstacles:
        taught = None
    if not picture and taught and taught.ignored and not taught.added:
        raise PickglassError(
            "the model was trained with its mask, and knows nothing of what lies under it",
            "train it again without --ignore",
        )
    mask = white_of(decode_picture(picture, "the mask")) if picture else None
    if mask is not None:
        _check_size(mask.shape, taught, card)
        mask_png(mask, "the mask")
    if taught and taught.mask is not None:
        if mask is None or (taught.mask > mask).any():
            notes.append("The mask that it was trained with stays: it knows nothing of what lies under that.")
        mask = None if mask is None else mask > taught.mask
    stored = optics["exclusions"] if taught else None
    if mask is None or not mask.any():
        return optics | {"exclusions": stored and stored | {"added": ""}} if optics.get("exclusions") else optics
    added = b64encode(mask_png(mask, "the mask")).decode()
    stored = (stored or {"width": mask.shape[1], "height": mask.shape[0]}) | {"added": added}
    notes += _unjudged_notes(msgspec.convert(stored, Exclusions), float(mask.mean()))
    return optics | {"exclusions": stored}


def _check_size(shape: tuple[int, ...], taught: Exclusions | None, card: Card) -> None:
    """A model without a mask or fixed things knows only the least area of its frames."""
    height, width = shape
    least = card.coverage.intervals.get("area", (0, 0))[0]
    if taught and (height, width) != (taught.height, taught.width):
        frames = f"are {taught.width}x{taught.height}"
    elif height * width < least or min(shape) < MIN_SIDE:
        frames = "are larger"
    elif max(shape) > MAX_MASK_SIDE:
        frames = f"may have at most {MAX_MASK_SIDE:,} px a side"
    else:
        return
    raise PickglassError(
        f"the mask is {width}x{height} px, but the model's frames {frames}", "paint it over one of the frames"
    )


def _unjudged_notes(exclusions: Exclusions, painted: float) -> list[str]:
    assert exclusions.judged is not None and exclusions.added_mask
    if 1 - np.mean(exclusions.judged) > MAX_IGNORED:
        raise PickglassError(
            f"the mask leaves nearly nothing to judge that is {MIN_GAP} px wide",
            "paint what is to be left out white, and the rest black",
        )
    size, beside = f"{exclusions.width}x{exclusions.height} px", float(exclusions.added_mask.area.mean()) - painted
    notes = [f"The mask is for frames of {size}. A frame of another size goes to review."]
    if beside > 0:
        notes.append(
            f"A further {percent(beside)} of the frame is not judged: steps along the mask's slanting edges, and gaps "
            f"under {MIN_GAP} px. An overlay shows them in blue. `train --like` judges those too."
        )
    return notes
