"""The roll report: the four-point score, a map, and a picture of each defect."""

from collections import Counter
from collections.abc import Collection

from pickglass.errors import PickglassError
from pickglass.labels import name_key
from pickglass.reports.close_ups import close_up
from pickglass.reports.common import Records, Report, context_text, local_time, not_found, render_page, why_text
from pickglass.reports.inspections import RollInspection
from pickglass.reports.roll_drawing import map_layout, map_shapes
from pickglass.reports.roll_log import RollLog
from pickglass.reports.roll_map import RollOptions
from pickglass.reports.roll_outcome import RollMap
from pickglass.reports.roll_rows import roll_rows
from pickglass.reports.verdict_counts import corrected_text
from pickglass.rolls.fourpoint import INCH, YARD
from pickglass.station.line.context import key_of
from pickglass.wording import count, percent

# These are choices of layout, for an A4 page. The CSV has every defect.
MOST_PICTURES = 120
MOST_DEFECTS = 2000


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

    The other arguments are those of `RollOptions`.
    """
    return inspection_report(find_roll(records, name, number), RollOptions(terms, length_mm, holes, holes_named))


def find_roll(records: Records, name: str | None, number: int | None) -> RollInspection:
    """The named roll or the latest, with what other stations saw of it. Raises PickglassError if there is none."""
    key = next(reversed(_spellings(records))) if name is None else name_key(name)
    log = RollLog.read(records, key)
    if not log.passes:
        raise not_found("roll", name, _spellings(records).values())
    return RollInspection(
        [log, *(RollLog.read(other, key) for other in records.elsewhere("roll", key).values())], number
    )


def inspection_report(inspection: RollInspection, options: RollOptions) -> Report:
    """The report of one inspection."""
    roll, header = inspection.roll_map(options), inspection.header

    def page() -> bytes:
        gravest = sorted(enumerate(roll.defects, 1), key=lambda pair: (not pair[1].may_score, -pair[1].points))
        return render_page(
            "roll.html",
            f"Roll {inspection.name or 'without a name'}",
            header,
            roll=roll,
            holes=options.holes,
            inspection=inspection,
            outcome=roll.outcome,
            doubts=roll.doubts,
            uninspected=uninspected_tile(roll),
            strips=map_layout(roll),
            shapes=map_shapes(roll, roll.from_mm, roll.to_mm),
            unseen=sorted([*roll.gaps, *roll.strips], key=lambda part: part[:2]),
            listed=sorted(gravest[:MOST_DEFECTS], key=lambda pair: pair[0]),
            pictures=_pictures(inspection, roll, [number for number, _ in gravest[:MOST_PICTURES]]),
            local_time=local_time,
            INCH=INCH,
            YARD=YARD,
        )

    summary = roll_summary(inspection, roll, options)
    return Report(summary, page, lambda: roll_rows(inspection.name, roll, header.corrections))


def roll_summary(inspection: RollInspection, roll: RollMap, options: RollOptions) -> str:
    """The outcome and its grounds, in one line."""
    score = "no score" if roll.score is None else f"score {roll.score:.1f} (limit {roll.terms.limit:g})"
    notes = [why_text(roll.failure, roll.doubts), roll.narrowness]
    if inspection.count > 1:
        notes.append(f"this is inspection {inspection.number} of {inspection.count}")
    if roll.possible_holes and not (options.holes or options.holes_named):
        notes.append(
            f"{count(roll.possible_holes, 'defect')} of unknown kind scored by size: "
            "name any hole with --hole, or give --no-holes"
        )
    standings = Counter(scored.standing for scored in roll.defects)
    others = [f"{standings[each]:,} {each}" for each in ("allowed", "dismissed") if standings[each]]
    others += [count(len(found), noun) for found, noun in ((roll.seams, "seam"), (roll.stops, "stop")) if found]
    figures = (
        f"roll {inspection.name or 'without a name'}: {roll.outcome}, {score}, {count(roll.points, 'point')}, "
        f"{count(len(roll.scoring), 'defect')}, {roll.length_mm / 1000:.2f} m, {_uninspected_text(roll)} uninspected"
    )
    figures = ", ".join([figures, *others]) + corrected_text(len(inspection.header.corrections))
    return "; ".join(filter(None, [figures, *notes]))


def uninspected_tile(roll: RollMap) -> tuple[str, str, str]:
    """A heading, a figure, and a note."""
    area = roll.missed_mm2 / (roll.length_mm * roll.width_mm) if roll.missed_mm2 else 0
    parts = [
        (percent(share), f"of the {what}")
        for share, what in ((roll.unseen_width_mm / roll.width_mm, "width"), (area, "area"))
        if share
    ]
    if roll.gaps:
        along = f"{percent(min(roll.uninspected_mm / roll.length_mm, 1))} of the length"
        parts.insert(0, (_length_text(roll.uninspected_mm), along))
    if not parts:
        return "Uninspected", "none" if roll.is_complete else "unknown", ""
    return "Uninspected", parts[0][0], ", ".join([parts[0][1], *map(" ".join, parts[1:])])


def _length_text(mm: float) -> str:
    """In metres, unless that would round a short stretch to nothing."""
    return f"{mm:.0f} mm" if 0 < mm < 10 else f"{mm / 1000:,.2f} m"


def _uninspected_text(roll: RollMap) -> str:
    """How much was not inspected, along the roll and across it. It is zero only for a complete roll."""
    parts = [_length_text(roll.uninspected_mm)] if roll.gaps or roll.is_complete else []
    if roll.unseen_width_mm:
        parts.append(f"{percent(roll.unseen_width_mm / roll.width_mm)} of the width")
    if roll.missed_mm2:
        parts.append(f"{percent(roll.missed_mm2 / (roll.length_mm * roll.width_mm))} of the area")
    at_least = "at least " if roll.restarts or roll.unaccounted else ""
    return at_least + " and ".join(parts) if parts else "an unknown length"


def _spellings(records: Records) -> dict[str, str]:
    """Each roll's name as it was first spelt, by its key, the latest last."""
    spellings: dict[str, str] = {}
    context = None
    for result in records.results():
        if result.cloth and result.context != context:
            context, key = result.context, key_of(result.context, "roll")
            spellings[key] = spellings.pop(key, context_text(result, "roll"))
    if not spellings:
        raise PickglassError("no result has a place on a roll", "give the station file a [roll] table")
    return spellings


def _pictures(inspection: RollInspection, roll: RollMap, numbers: list[int]) -> dict[int, str]:
    """Of those defects, by their number."""
    from pickglass.pages import embedded

    close_ups = ((number, close_up(inspection.records, roll.defects[number - 1].detections)) for number in numbers)
    return {number: embedded(image) for number, image in close_ups if image is not None}
