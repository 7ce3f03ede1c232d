"""Gives a model its tolerances, and tells how the taught parts measure against them."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.tolerances import conformity, limits_in_words, parse_tolerances, uncertainty_key
from pickglass.labels import Classes
from pickglass.tasks.parts.segmentation import WHOLE_FRAME
from pickglass.training.records import Outcome


def with_tolerances(labels: Classes, texts: Sequence[str], mm_per_px: float | None) -> Classes:
    """Raises PickglassError if they are not understood, or the pictures have no scale."""
    tolerances = parse_tolerances(texts, labels.names)
    if tolerances and not mm_per_px:
        raise PickglassError(
            "--tolerance is in millimetres, and the pictures have no scale",
            "give --profile or --mm-per-px, or take them with `pickglass capture` on a calibrated station",
        )
    return structs.replace(labels, tolerances=tolerances)


def check_measurable(labels: Classes, segmenter: str) -> None:
    """Raises PickglassError if there are tolerances, and no outlines to measure."""
    if labels.tolerances and segmenter == WHOLE_FRAME:
        remedy = "show one whole part a picture, on a plain background of another shade or colour"
        raise PickglassError("--tolerance cannot be checked, since no part stands out in the pictures", remedy)


def tolerance_notes(labels: Classes, held_out: Sequence[Outcome]) -> list[str]:
    """A line for each limit, so that a wrong scale or a mistyped limit shows at once."""
    notes = []
    for name, own in labels.tolerances.items():
        findings = [outcome.finding for outcome in held_out if outcome.sample.label == name]
        for dimension, limits in own.items():
            values = [value for one in findings if (value := one.measures.get(f"{dimension}_mm")) is not None]
            facts = [f"the taught ones measure {min(values):.2f} to {max(values):.2f} mm"] if values else []
            if doubts := [doubt for one in findings if (doubt := one.measures.get(uncertainty_key(dimension)))]:
                facts.append(f"a measure is uncertain by about {median(doubts):.2g} mm")
            outcomes = Counter(conformity(one.measures, dimension, limits) for one in findings)
            if beyond := outcomes["beyond"]:
                facts.append(f"{beyond} of {len(findings)} would fail")
            if uncertain := outcomes["uncertain"]:
                facts.append(f"{uncertain} of {len(findings)} are within that of a limit, and would go to review")
            if lacking := outcomes["lacking"]:
                facts.append(f"{lacking} of {len(findings)} cannot be measured, and would not pass")
            if name not in labels.passing:
                facts.append("it fails at any size, by --expect")
            notes.append("; ".join([f"Tolerance: {name} {dimension} {limits_in_words(limits)}", *facts]) + ".")
    return notes
