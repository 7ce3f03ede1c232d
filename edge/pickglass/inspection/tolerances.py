"""Limits on the dimensions of each class of part: how they are typed, and how a part is held to them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

from msgspec import structs

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding, reviewed
from pickglass.labels import MAX_LIMIT_MM, Dimension, Limits, Tolerances, name_key

Conformity = Literal["within", "beyond", "uncertain", "lacking"]

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)
DECIMALS = 3  # of a millimetre, in a measure. It is compared as it is shown
NO_TOLERANCE = "none"  # as the only --tolerance, it drops those that --like would keep
MAX_TEXT = 1000  # letters, in one --tolerance
NO_SCALE = Reason("no_scale", "the part has tolerances, and the picture has no scale; calibrate the camera")

_NUMBER = r"([0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:mm)?"
_RANGE = re.compile(rf"(?:{_NUMBER})?\.\.(?!\.)(?:{_NUMBER})?")
_DEVIATIONS = re.compile(rf"{_NUMBER}(?:(?:\+/?-|±){_NUMBER}|\+{_NUMBER}/?-{_NUMBER})")
_FORMS = "write it in mm, as in bolt:length=40+-0.2,width=13.8..14.1"


def parse_tolerances(texts: Sequence[str], names: Sequence[str]) -> Tolerances:
    """From the values of `--tolerance`, for these classes. Raises PickglassError if one is not understood."""
    tolerances: Tolerances = {}
    for text in () if list(texts) == [NO_TOLERANCE] else texts:
        if len(text) > MAX_TEXT:
            raise PickglassError(f"a --tolerance has over {MAX_TEXT} letters", _FORMS)
        typed, colon, items = text.rpartition(":")
        if not colon:
            raise PickglassError(f"--tolerance {text} names no part", _FORMS)
        if re.search("[0-9],[0-9]", items):
            raise PickglassError(f"--tolerance {text} has a decimal comma", "write decimals with a point")
        own = tolerances.setdefault(name := _class_named(typed, names), {})
        for item in "".join(items.lower().split()).split(","):
            dimension, limits = _parsed_item(item, text)
            if dimension in own:
                raise PickglassError(f"--tolerance limits the {dimension} of {name!r} twice", "give it once")
            own[dimension] = limits
    return {name: {one: own[one] for one in DIMENSIONS if one in own} for name, own in sorted(tolerances.items())}


def tolerance_texts(tolerances: Tolerances) -> tuple[str, ...]:
    """As `--tolerance` takes them, a class each."""
    return tuple(
        f"{name}:" + ",".join(f"{one}={'..'.join(map(_number, limits))}" for one, limits in own.items())
        for name, own in tolerances.items()
    )


def limits_in_words(limits: Limits) -> str:
    """As in `18.8 to 19.2 mm`."""
    low, high = map(_number, limits)
    return f"{low} to {high} mm" if low and high else f"at least {low} mm" if low else f"at most {high} mm"


def tolerances_in_words(tolerances: Tolerances) -> list[str]:
    """A phrase for each limit."""
    return [
        f"{name} {one} {limits_in_words(limits)}" for name, own in tolerances.items() for one, limits in own.items()
    ]


def interval(limits: Limits) -> tuple[float, float]:
    """The least and the most, with an open end as 0 or infinity."""
    low, high = limits
    return low or 0.0, math.inf if high is None else high


def are_sound(tolerances: Tolerances, names: Iterable[str]) -> bool:
    """Whether a model file's tolerances are of its own classes, and each leaves room for a part."""
    every = [limits for own in tolerances.values() for limits in own.values()]
    return set(tolerances) <= set(names) and all(any(one) and interval(one)[0] < interval(one)[1] for one in every)


def uncertainty_key(dimension: str) -> str:
    """The name under which a finding's `measures` hold a dimension's uncertainty."""
    return f"{dimension}_uncertainty_mm"


def conformity(measures: Mapping[str, float], dimension: Dimension, limits: Limits) -> Conformity:
    """As in ISO 14253-1, a measure is within or beyond its limits only if all that its uncertainty allows is."""
    if (value := measures.get(f"{dimension}_mm")) is None:
        return "lacking"
    uncertainty, (low, high) = measures.get(uncertainty_key(dimension), 0.0), interval(limits)
    least, most = max(round(value - uncertainty, DECIMALS), 0.0), round(value + uncertainty, DECIMALS)
    return "within" if low <= least and most <= high else "beyond" if most < low or high < least else "uncertain"


def checked(finding: Finding, own: Mapping[Dimension, Limits], measures: Mapping[str, float]) -> Finding:
    """A part fails if one of these measures is beyond its limits, and passes only if all are surely within them.

    A part of the wrong size may well be unlike the taught ones too. Any other doubt of its name stands.
    """
    if finding.verdict != "pass" and finding.code != "unlike_taught":
        return finding

    def that_are(kind: Conformity) -> list[Dimension]:
        return [one for one, limits in own.items() if conformity(measures, one, limits) == kind]

    if beyond := that_are("beyond"):
        facts = (f"{one} {_number(measures[f'{one}_mm'])} mm, not {limits_in_words(own[one])}" for one in beyond)
        reason = f"out of tolerance: {finding.label} {'; '.join(facts)}"
        return structs.replace(finding, verdict="fail", reason=reason, code="out_of_tolerance")
    if finding.verdict != "pass":
        return finding
    if lacking := that_are("lacking"):
        text = f"the {' and '.join(lacking)} of the {finding.label} cannot be measured"
        return reviewed(finding, Reason("not_measured", f"{text}; it must lie whole and apart, with its edges clear"))
    if uncertain := that_are("uncertain"):
        facts = (
            f"{one} {_number(measures[f'{one}_mm'])} +- {_number(measures[uncertainty_key(one)])} mm, "
            f"for {limits_in_words(own[one])}"
            for one in uncertain
        )
        text = f"too near a limit to tell: {finding.label} {'; '.join(facts)}"
        return reviewed(finding, Reason("not_measured", f"{text}; gauge it by hand"))
    return finding


def _class_named(typed: str, names: Sequence[str]) -> str:
    alike = [typed] if typed in names else [name for name in names if name_key(name) == name_key(typed)]
    if len(alike) != 1:
        remedy = f"add its pictures, or give --tolerance for {', '.join(names)}, or --tolerance {NO_TOLERANCE}"
        raise PickglassError(f"there is a tolerance for {typed!r}, which is not a class", remedy)
    return alike[0]


def _parsed_item(item: str, text: str) -> tuple[Dimension, Limits]:
    typed, _, value = item.partition("=")
    dimension = next((one for one in DIMENSIONS if typed in (one, f"{one}_mm")), None)
    if dimension is None:
        remedy = f"limit the {', '.join(DIMENSIONS)}; {_FORMS}"
        raise PickglassError(f"--tolerance {text}: {typed!r} is not a measure", remedy)
    low: float | None
    high: float | None
    if match := _DEVIATIONS.fullmatch(value):
        nominal, above, below = float(match[1]), float(match[2] or match[3]), float(match[2] or match[4])
        low, high = nominal - below, nominal + above
    elif (match := _RANGE.fullmatch(value)) and any(match.groups()):
        low, high = (float(end) if end else None for end in match.groups())
    else:
        raise PickglassError(f"--tolerance {text}: {value!r} is not a pair of limits", _FORMS)
    low, high = (None if end is None else round(end, DECIMALS) for end in (low, high))
    least, most = interval((low, high))
    if not (0 <= least < most and 0 < max(least, high or 0) <= MAX_LIMIT_MM):
        remedy = f"give the lower limit first, both from 0 to {MAX_LIMIT_MM} mm, and at least 0.001 mm apart"
        raise PickglassError(f"--tolerance {text}: {value} is no range for a {dimension}", remedy)
    return dimension, (low or None, high)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.{DECIMALS}f}".rstrip("0").rstrip(".")
