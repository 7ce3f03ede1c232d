"""The roll report: the four-point score, a map, and a picture of each defect."""

import math
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.errors import PickglassError
from pickglass.finding import Region
from pickglass.inspection.overlay import COLOURS
from pickglass.io.pictures import Image
from pickglass.labels import name_key
from pickglass.reports.common import Records, Report, Rows, context_text, not_found, render_page, why_text
from pickglass.reports.corrections import ReviewedResult
from pickglass.reports.inspections import RollInspection
from pickglass.reports.roll_defects import ScoredDefect
from pickglass.reports.roll_map import RollMap
from pickglass.reports.verdict_counts import corrected_text
from pickglass.rolls.fourpoint import INCH, YARD
from pickglass.station.line.context import key_of
from pickglass.wording import count, percent

# These are choices of layout, for an A4 page.
MOST_PICTURES = 120
MOST_STRIPS = 6
OVERHANG = 0.025  # of a strip: the last may be this much longer, rather than leave a stub
SHORTEST_STRIP_MM = 500.0
CLOSE_UP = (320, 240)  # px
MOST_ZOOM = 2.0
SURROUND = 1.3  # a close-up shows at least this multiple of the region's size
OUTLINE_GAP = 6  # px between a region and its outline


class MapLayout(NamedTuple):
    """The map shows the roll cut into strips, one below the other. All are in mm along the roll."""

    starts: list[float]
    length: float
    tick: float


def roll_report(
    records: Records,
    name: str | None,
    terms: dict[str, float],
    length_mm: float | None,
    holes: Collection[int] = (),
    holes_named: bool = False,
    number: int | None = None,
) -> Report:
    """The report of the named roll or the latest, and of its inspection with that `number` or the latest.

    The other arguments are those of `roll_map.map_roll`.
    """
    name = _roll_name(records, name)
    inspection = RollInspection(records, name_key(name), number)
    roll, header = inspection.roll_map(terms, length_mm, holes, holes_named), inspection.header

    def page() -> bytes:
        return render_page(
            "roll.html",
            f"Roll {name or 'without a name'}",
            header,
            roll=roll,
            holes=holes,
            inspection=inspection,
            outcome=roll.outcome,
            doubts=roll.doubts,
            uninspected=_uninspected_tile(roll),
            strips=_map_layout(roll),
            pictures=_pictures(records, roll),
            INCH=INCH,
            YARD=YARD,
        )

    score = "no score" if roll.score is None else f"score {roll.score:.1f} (limit {roll.terms.limit:g})"
    notes = [why] if (why := why_text(roll.failure, roll.doubts)) else []
    if inspection.count > 1:
        notes.append(f"this is inspection {inspection.number} of {inspection.count}")
    if roll.possible_holes and not (holes or holes_named):
        notes.append(
            f"{count(roll.possible_holes, 'defect')} of unknown kind scored by size: "
            "name any hole with --hole, or give --no-holes"
        )
    figures = (
        f"roll {name or 'without a name'}: {roll.outcome}, {score}, {count(roll.points, 'point')}, "
        f"{count(len(roll.defects), 'defect')}, {roll.length_mm / 1000:.2f} m, {_uninspected_text(roll)} uninspected"
    ) + corrected_text(len(header.corrections))
    return Report("; ".join([figures, *notes]), page, lambda: _rows(name, roll, header.corrections))


def _length_text(mm: float) -> str:
    """In metres, unless that would round a short stretch to nothing."""
    return f"{mm:.0f} mm" if 0 < mm < 10 else f"{mm / 1000:,.2f} m"


def _uninspected_text(roll: RollMap) -> str:
    """How much was not inspected, along the roll and across it. It is zero only for a complete roll."""
    parts = [_length_text(roll.uninspected_mm)] if roll.gaps or roll.is_complete else []
    if roll.unseen_width_mm:
        parts.append(f"{percent(roll.unseen_width_mm / roll.width_mm)} of the width")
    at_least = "at least " if roll.restarts or roll.unaccounted else ""
    return at_least + " and ".join(parts) if parts else "an unknown length"


def _uninspected_tile(roll: RollMap) -> tuple[str, str, str]:
    across = percent(roll.unseen_width_mm / roll.width_mm)
    if roll.gaps:
        beside = f", {across} of the width" if roll.unseen_width_mm else ""
        along = percent(min(roll.uninspected_mm / roll.length_mm, 1))
        return "Uninspected", _length_text(roll.uninspected_mm), f"{along} of the length{beside}"
    if roll.unseen_width_mm:
        return "Uninspected", across, "of the width"
    return "Uninspected", "none" if roll.is_complete else "unknown", ""


def _roll_name(records: Records, name: str | None) -> str:
    """The roll's name as it was first spelt."""
    spellings: dict[str, str] = {}  # by key, the latest last
    for result in records.results():
        if result.cloth:
            key = key_of(result.context, "roll")
            spellings[key] = spellings.pop(key, context_text(result, "roll"))
    if not spellings:
        raise PickglassError("no result has a place on a roll", "give the station file a [roll] table")
    key = next(reversed(spellings)) if name is None else name_key(name)
    if key not in spellings:
        raise not_found("roll", name, spellings.values())
    return spellings[key]


def _rows(name: str, roll: RollMap, corrections: list[ReviewedResult]) -> Rows:
    """A row for the roll, then one for each defect, each stretch that was not inspected, and each correction."""

    def stretch(start: float, end: float, across: float, width: float) -> list[float]:
        return [round(start / 1000, 4), round(end / 1000, 4), *(round(mm, 1) for mm in (across, end - start, width))]

    place = ["from_m", "to_m", "across_mm", "length_mm", "width_mm"]
    yield ["roll", "item", "number", "what", *place, "points", "points_counted", "score", "limit", "seq", "why"]
    whole = stretch(roll.from_mm, roll.to_mm, 0, roll.width_mm)
    score = None if roll.score is None else round(roll.score, 2)
    points = sum(scored.points for scored in roll.defects)
    why = why_text(roll.failure, roll.doubts)
    yield [name, "roll", None, roll.outcome, *whole, points, roll.points, score, roll.terms.limit, None, why]
    for number, (defect, points, counted, confirmed, detections) in enumerate(roll.defects, 1):
        along, across, length, width, label = defect
        item = "defect" if confirmed else "unconfirmed"
        where = stretch(along, along + length, across, width)
        yield [name, item, number, label, *where, points, counted, None, None, detections[0].result.seq, None]
    unseen = [(gap.cause, stretch(gap.from_mm, gap.to_mm, 0, roll.width_mm)) for gap in roll.gaps]
    unseen += [("a restart, or a blocked view", stretch(at, at, 0, roll.width_mm)) for at in roll.restarts]
    if roll.unseen_width_mm:
        unseen.append(("outside the picture", stretch(roll.from_mm, roll.to_mm, roll.view_mm, roll.unseen_width_mm)))
    for cause, where in unseen:
        yield [name, "uninspected", None, cause, *where, *[None] * 6]
    for result in corrections:
        was = f"the station said {result.original.verdict}"
        yield [name, "correction", None, result.label or result.verdict, *[None] * 9, result.seq, was]


def _map_layout(roll: RollMap) -> MapLayout:
    wanted = max(SHORTEST_STRIP_MM, roll.length_mm / MOST_STRIPS)
    decade = 10.0 ** math.floor(math.log10(wanted))
    length = next(step * decade for step in (1, 2, 5, 10) if step * decade >= wanted)
    first = math.floor(roll.from_mm / (length / 10)) * length / 10
    count = max(1, math.ceil((roll.to_mm - first) / length - OVERHANG))
    return MapLayout([first + number * length for number in range(count)], length, length / 10)


def _pictures(records: Records, roll: RollMap) -> dict[int, str]:
    """By the defect's number; of the gravest, if there are too many."""
    from pickglass.pages import embedded

    worst = sorted(enumerate(roll.defects, 1), key=lambda pair: -pair[1].points)[:MOST_PICTURES]
    close_ups = ((number, _close_up(records, scored)) for number, scored in worst)
    return {number: embedded(image) for number, image in close_ups if image is not None}


def _close_up(records: Records, scored: ScoredDefect) -> Image | None:
    for detection in scored.detections:
        if (image := records.picture(detection.result)) is not None:
            return _outlined_crop(
                image, detection.region or Region(x=0, y=0, width=image.shape[1], height=image.shape[0])
            )
    return None


def _outlined_crop(image: Image, region: Region) -> Image:
    """The region amid some of its cloth, outlined clear of the defect itself."""
    zoom = min(MOST_ZOOM, CLOSE_UP[0] / (SURROUND * region.width + 1), CLOSE_UP[1] / (SURROUND * region.height + 1))
    width, height = (min(side, round(shown / zoom)) for side, shown in zip(image.shape[1::-1], CLOSE_UP, strict=True))
    left = min(max(0, region.x + (region.width - width) // 2), image.shape[1] - width)
    top = min(max(0, region.y + (region.height - height) // 2), image.shape[0] - height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    mode = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    canvas = cv2.resize(image[top : top + height, left : left + width], size, interpolation=mode)
    if canvas.ndim == 2:
        canvas = cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)
    x, y = round((region.x - left) * zoom), round((region.y - top) * zoom)
    corner = x + round(region.width * zoom) + OUTLINE_GAP - 1, y + round(region.height * zoom) + OUTLINE_GAP - 1
    cv2.rectangle(canvas, (x - OUTLINE_GAP, y - OUTLINE_GAP), corner, COLOURS["fail"], 2)
    return np.asarray(canvas, np.uint8)
