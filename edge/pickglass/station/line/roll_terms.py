"""A roll's width and limit: those of the station file, unless they came with its name."""

from typing import NamedTuple

import msgspec

from pickglass.codes import Reason
from pickglass.mqtt.messages import Context, FourPoint, PointLimit, RollWidth
from pickglass.station.config.line_settings import RollSettings
from pickglass.wording import mistaken_for


class _Given(msgspec.Struct):
    width_mm: RollWidth | None = None
    limit: PointLimit | None = None


KEYS = _Given.__struct_fields__  # of the context
_MALFORMED = Reason(
    "bad_context",
    "the roll's `width_mm` or `limit` in the context is not a number in its range; name the roll again with both",
)


class RollTerms(NamedTuple):
    """What a roll is measured and scored by."""

    width_mm: float
    four_point: FourPoint
    shift_mm: float  # to add to each camera's offset, which was measured from the edge of a roll of the usual width
    problem: Reason | None  # the context's values cannot be used


def terms_of(settings: RollSettings, context: Context) -> RollTerms:
    """The terms of the roll that a context names."""
    try:
        given, problem = msgspec.convert(context, _Given, strict=False), None
    except msgspec.ValidationError:
        given, problem = _Given(), _MALFORMED
    width, limit = given.width_mm or settings.width_mm, settings.limit if given.limit is None else given.limit
    shift = (width - settings.width_mm) / 2 if settings.guide == "centre" else 0.0
    return RollTerms(
        width, FourPoint(limit=limit, hole_points=settings.hole_points, holes=settings.holes), shift, problem
    )


def misspelt_keys(context: Context) -> list[str]:
    """A warning for each key that may have been meant as one of the terms."""
    return [
        f"`{key}` is only printed, and does not change the roll's terms; did you mean `{meant}`?"
        for key, value in context.items()
        if value not in (None, "") and (meant := mistaken_for(key, KEYS)) and meant not in context
    ]
