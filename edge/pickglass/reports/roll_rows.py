"""The CSV of a roll."""

from collections.abc import Iterator
from itertools import chain

from pickglass.mqtt.messages import Mark
from pickglass.reports.common import Rows, why_text
from pickglass.reports.corrections import ReviewedResult
from pickglass.reports.roll_outcome import RollMap

COLUMNS = (
    *("roll", "item", "number", "what", "from_m", "to_m", "across_mm", "length_mm", "width_mm"),
    *("points", "points_counted", "score", "limit", "seq", "why", "station", "camera", "by", "time"),
)

Cells = dict[str, object]


def roll_rows(name: str, roll: RollMap, corrections: list[ReviewedResult]) -> Rows:
    """A row for the roll, then one for each defect, each part that was not inspected, and each person's decision."""
    yield COLUMNS
    for cells in chain(_findings(roll), _decisions(roll, corrections)):
        yield [name, *map(cells.get, COLUMNS[1:])]


def _findings(roll: RollMap) -> Iterator[Cells]:
    yield _place(roll.from_mm, roll.to_mm, 0, roll.width_mm) | {
        "item": "roll",
        "what": roll.outcome,
        "points": sum(scored.points for scored in roll.scoring),
        "points_counted": roll.points,
        "score": None if roll.score is None else round(roll.score, 2),
        "limit": roll.terms.limit,
        "why": why_text(roll.failure, roll.doubts),
    }
    for number, scored in enumerate(roll.defects, 1):
        result, change = scored.detections[0].result, scored.change
        yield _box(Mark(*scored.defect[:4])) | {
            "item": scored.standing,
            "number": number,
            "what": scored.defect.label,
            "points": scored.points if scored.may_score else 0,
            "points_counted": scored.counted,
            "seq": result.seq,
            "station": result.station,
            "camera": result.camera,
            "why": change and change.text,
            "by": change and change.request.by,
            "time": change and change.request.time,
        }
    for gap in roll.gaps:
        yield _place(gap.from_mm, gap.to_mm, 0, roll.width_mm) | {"item": "uninspected", "what": gap.cause}
    for place in roll.restarts:
        yield _place(place, place, 0, roll.width_mm) | {"item": "uninspected", "what": "a restart, or a blocked view"}
    for strip in roll.strips:
        yield _place(*strip[:4]) | {"item": "uninspected", "what": strip.cause, "camera": strip.cameras or None}
    if width := roll.measured_width:
        for what, mm in ("least", width.least), ("mean", width.mean), ("most", width.most):
            yield {"item": "width", "what": what, "width_mm": round(mm, 1)} | (
                {"from_m": round(width.least_at_mm / 1000, 4), "why": roll.narrowness or None}
                if what == "least"
                else {}
            )


def _decisions(roll: RollMap, corrections: list[ReviewedResult]) -> Iterator[Cells]:
    for each in roll.stops:
        stop, released = each.stop, each.acknowledgement
        yield (_box(stop.place) if stop.place else {}) | {
            "item": "stop",
            "number": stop.number,
            "what": stop.rule,
            "why": f"{stop.message}; {each.release}",
            "station": each.station,
            "by": released and released.by,
            "time": stop.time,
        }
    for change in roll.changes:
        request = change.request
        cells = {"item": "amendment", "number": change.number, "what": request.action, "why": change.text}
        yield _box(change.place) | cells | {"by": request.by, "time": request.time}
    for result in corrections:
        was = f"the station said {result.original.verdict}"
        cells = {"item": "correction", "what": result.label or result.verdict, "seq": result.seq, "why": was}
        yield cells | {"station": result.station, "camera": result.camera}


def _place(start: float, end: float, across: float, width: float) -> Cells:
    ends = {"from_m": round(start / 1000, 4), "to_m": round(end / 1000, 4)}
    return {**ends, "across_mm": round(across, 1), "length_mm": round(end - start, 1), "width_mm": round(width, 1)}


def _box(mark: Mark) -> Cells:
    return _place(mark.along_mm, mark.along_mm + mark.length_mm, mark.across_mm, mark.width_mm)
