"""Tunes a parts model: the part or kit that passes, the tolerances, and the false alarms of its damage check."""

from collections.abc import Sequence

import msgspec
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.anomaly.false_alarms import score_limit
from pickglass.inspection.kit import expecting, kit_text
from pickglass.inspection.model_file import Card, Contents
from pickglass.inspection.tolerances import parse_tolerances, tolerance_texts
from pickglass.labels import NONE, Classes, Tolerances
from pickglass.tasks.parts.segmentation import WHOLE_FRAME
from pickglass.tasks.parts.settings import MAX_PARTS, PartsSettings
from pickglass.tasks.tuning import Revision, Tuning


def settings_of(card: Card) -> Tuning:
    """It has false alarms only if it checks some part for damage."""
    labels, damage = card.labels, card.settings.get("damage")
    assert isinstance(labels, Classes)
    return Tuning(
        false_alarms=damage["false_alarms"] if damage and damage["classes"] else None,
        expect=kit_text(labels.kit) or (labels.passing[0] if len(labels.passing) == 1 else NONE),
        tolerance=tolerance_texts(labels.tolerances),
    )


def revised(contents: Contents, tuning: Tuning) -> Revision:
    """Raises PickglassError for a rule that this model could not check."""
    card, labels = contents.card, contents.card.labels
    assert isinstance(labels, Classes)
    settings, notes = msgspec.convert(card.settings, PartsSettings), []
    if tuning.expect is not None:
        labels = structs.replace(_expecting(labels, tuning.expect, card, settings), tolerances=labels.tolerances)
        if settings.damage and (unchecked := [name for name in labels.passing if name not in settings.damage.classes]):
            notes.append(f"Not checked for damage: {', '.join(unchecked)}.")
    if tuning.tolerance is not None:
        labels = structs.replace(labels, tolerances=_tolerances(labels, tuning.tolerance, card, settings))
    card = structs.replace(card, labels=labels)
    if tuning.false_alarms:
        limit = score_limit(tuning.false_alarms)
        sensitivity = tuple(structs.replace(own, smallest=own.smallest_above(limit)) for own in card.sensitivity)
        if blind := [own.part for own in sensitivity if own.kind == "hole" and not own.smallest]:
            raise PickglassError(
                f"with so few false alarms the model would pass a {blind[0]} with a large hole in it",
                "allow more --false-alarms",
            )
        stored = card.settings | {"damage": card.settings["damage"] | {"false_alarms": tuning.false_alarms}}
        card = structs.replace(card, settings=stored, sensitivity=sensitivity)
    return Revision(card, notes)


def _expecting(old: Classes, expect: str, card: Card, settings: PartsSettings) -> Classes:
    is_off = expect == NONE and NONE not in old.names
    labels = expecting(old.names, None if is_off else expect, MAX_PARTS)
    if settings.scene.segmenter == WHOLE_FRAME and sum(labels.kit.values()) > 1:
        raise PickglassError("a kit cannot be counted, since the model names whole surfaces", "expect one class")
    # Format 1 has no `step`, and never had a verifier.
    if not is_off and card.method == "paper" and settings.scene.step and not settings.verifier:
        raise PickglassError(
            "this model of the paper's method was not taught to tell an unknown part", "train it again with --expect"
        )
    return labels


def _tolerances(labels: Classes, texts: Sequence[str], card: Card, settings: PartsSettings) -> Tolerances:
    """The parts that the texts do not name keep theirs, unless one of the texts is NONE."""
    given = parse_tolerances([text for text in texts if text != NONE], labels.names)
    if given and not card.mm_per_px:
        raise PickglassError("--tolerance is in millimetres, and the model has no scale", "give --mm-per-px")
    if given and settings.scene.segmenter == WHOLE_FRAME:
        raise PickglassError("--tolerance cannot be checked, since the model names whole surfaces", "leave it out")
    return dict(sorted((({} if NONE in texts else labels.tolerances) | given).items()))
