"""What the screen of one roll shows. However long the roll, it is a bounded amount."""

import hashlib
from collections import Counter
from typing import Any

import msgspec

from pickglass.dashboard.page_words import in_page_words
from pickglass.labels import DEFECT, Flaws
from pickglass.reports.inspections import RollInspection
from pickglass.reports.roll import uninspected_tile
from pickglass.reports.roll_drawing import map_shapes
from pickglass.reports.roll_outcome import RollMap, ScoredDefect

CARDS = 12  # defects on a page
MOST_NOTES = 12  # of the doubts, of the stops and of the changes
MOST_KINDS = 40
SCREEN_CELLS = (300, 8)  # of the map, along it and across it


def roll_view(
    inspection: RollInspection, roll: RollMap, stretch: tuple[float, float], before: int | None
) -> dict[str, Any]:
    """The roll's figures, the map of that stretch, and a page of its defects: the last ones with a number `before`."""
    start, end = stretch
    shown = [
        number
        for number, scored in enumerate(roll.defects, 1)
        if scored.defect.along_mm <= end and scored.defect.along_mm + scored.defect.length_mm >= start
    ]
    stop = max(sum(before is None or number < before for number in shown), min(CARDS, len(shown)))
    page, later = shown[max(0, stop - CARDS) : stop], shown[stop:]
    return {
        "name": inspection.name,
        "stations": list(inspection.records),
        "elsewhere": inspection.header.other_stations,
        "inspection": inspection.number,
        "inspections": inspection.count,
        "outcome": roll.outcome,
        "failure": roll.failure,
        "doubts": list(map(in_page_words, roll.doubts[:MOST_NOTES])),
        "score": roll.score,
        "limit": roll.terms.limit,
        "points": roll.points,
        "counts": Counter(scored.standing for scored in roll.defects),
        "from_mm": roll.from_mm,
        "to_mm": roll.to_mm,
        "width_mm": roll.width_mm,
        "measured_width": roll.measured_width and roll.measured_width._asdict(),
        "narrowness": roll.narrowness,
        "uninspected": uninspected_tile(roll)[1:],
        "cameras": roll.cameras,
        "stretch": stretch,
        "shapes": [shape._asdict() for shape in map_shapes(roll, start, end, SCREEN_CELLS)],
        "defects": [defect_view(roll, number) for number in reversed(page)],
        "in_stretch": len(shown),
        "earlier": page[0] if stop > CARDS else None,  # the `before` of the neighbouring pages; 0 for the last
        "later": None if not later else later[CARDS] if later[CARDS:] else 0,
        "kinds": _kinds(inspection, roll),
        "stops": [
            {"station": each.station, "stop": each.stop, "acknowledgement": each.acknowledgement}
            for each in reversed(roll.stops[-MOST_NOTES:])
        ],
        "changes": [
            {"number": each.number, "text": each.text, "time": each.request.time}
            for each in reversed(roll.changes[-MOST_NOTES:])
        ],
    }


def defect_view(roll: RollMap, number: int) -> dict[str, Any]:
    """One defect, with what fetches its picture and what amends it."""
    scored = roll.defects[number - 1]
    change, picture = scored.change, None
    if kept := next((each for each in scored.detections if each.result.kept), None):
        result, box = kept.result, ("x", "y", "width", "height") if kept.region else ()
        picture = {"station": result.station, "journal": result.journal, "seq": result.seq}
        picture |= {side: getattr(kept.region, side) for side in box}
    return scored.defect._asdict() | {
        "number": number,
        "version": version_of(scored),
        "standing": scored.standing,
        "points": scored.points,
        "counted": scored.counted,
        "camera": scored.detections[0].result.camera,
        "change": change and change.text,
        "is_amended": bool(change and change.request.action != "restore"),
        "picture": picture,
    }


def version_of(scored: ScoredDefect) -> str:
    """It differs once the defect has been seen again, or a person has decided on it."""
    facts = scored.defect, scored.standing, len(scored.detections), scored.change and scored.change.request.id
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]


def _kinds(inspection: RollInspection, roll: RollMap) -> list[str]:
    """The names to offer for a defect: the hole's, the model's, and those on this roll."""
    last = inspection.header.last
    labels = inspection.records[last.station].labels(last.model) if last else None
    taught = labels.names if isinstance(labels, Flaws) else ()
    names = dict.fromkeys([roll.terms.holes[0], *taught, *(scored.defect.label for scored in roll.scoring)])
    return [name for name in names if name != DEFECT][:MOST_KINDS]
