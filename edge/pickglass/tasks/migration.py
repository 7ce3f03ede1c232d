"""Brings the card of a format-1 model up to date. Its scores stay as they were.

Format 1 did not record how much of the taught pictures was judged, so its coverage limits come from what its settings
and its self-test picture do tell.
"""

from msgspec import structs

from pickglass.inspection import coverage
from pickglass.inspection.coverage import CLUTTER_FLOOR, NO_LIMIT, SLACK, Aspect, Interval, uniformity
from pickglass.inspection.model_file import Card
from pickglass.io.pictures import Image
from pickglass.vision.block_texture import block_texture

AREA_SHARE = 0.85  # of the least specimen, or the usual window: the scatter of the taught ones is unknown
EDGE_SHARE = 0.15  # of the frame, which may be background without a selvedge if the taught pictures had some
PLAIN = 1.75  # the reading `smooth` of a self-test picture that can stand for the whole cloth
SMOOTH_MARGIN = 3  # whole pictures of plain real cloth read up to twice as much as their self-test picture


def migrated(card: Card, probe: Image) -> Card:
    """Raises KeyError or TypeError if the settings are not those of the task."""
    if card.format > 1:
        return card
    settings = dict(card.settings)
    intervals: dict[Aspect, Interval] = {"colour": (coverage.colour_of(probe), 1.0)}
    intervals |= dict.fromkeys(("surplus", "cut", "faint", "small"), (0.0, CLUTTER_FLOOR))
    if card.task == "pilling":
        intervals["area"] = AREA_SHARE * settings.pop("least_cloth"), NO_LIMIT
        intervals["hidden"] = 0.0, SLACK if settings["fills_frame"] else 1.0
    elif "window_area" in settings:
        intervals["area"] = AREA_SHARE * settings["window_area"], NO_LIMIT
        intervals["hidden"] = 0.0, EDGE_SHARE if settings["optics"]["layout"]["edged"] else SLACK
    else:  # the self-test picture is no larger than a taught one
        intervals["area"] = AREA_SHARE * probe.shape[0] * probe.shape[1], NO_LIMIT
    smooth = uniformity.measure(block_texture(probe), None).smooth
    if smooth < PLAIN and (card.task == "pilling" or intervals.get("hidden") == (0.0, SLACK)):
        intervals["smooth"] = 0.0, SMOOTH_MARGIN * smooth
    return structs.replace(card, settings=settings, coverage=coverage.CoverageLimits(intervals))
