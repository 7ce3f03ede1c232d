"""The sheet of a pilling test at the bench. It holds people's confirmed grades, and no station's verdict."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pickglass.io.pictures import Image
from pickglass.reports.bench_grades import PIECE, Assessment, GradeTable, LogEntry
from pickglass.reports.common import (
    PlainHeader,
    Report,
    Rows,
    grade_text,
    local_time,
    period_text,
    render_page,
    short_list,
)
from pickglass.reports.series import stage_text

PICTURE_SIDE = 360  # px, at most
COLUMNS = (
    *("item", "job", "lot", "article", "specimen", "rubs", "pilling", "pilling_text", "fuzzing", "matting", "basis"),
    *("station_grade", "band_low", "band_high", "by", "time", "note"),
    *("method", "load", "abradant", "deviations", "required_grade", "required_rubs", "outcome", "why"),
)


class BenchTest(NamedTuple):
    """What the sheet is made from. Its keys are a specimen's number and its rubs."""

    number: int
    table: GradeTable
    log: Sequence[LogEntry]  # oldest first
    notes: dict[tuple[int, int], str]  # on a confirmed grade, such as that it has no picture
    stations: Sequence[str]
    models: Sequence[str]  # the hashes of those that gave a grade
    picture: Callable[[tuple[int, int]], Image | None]


def bench_report(test: BenchTest) -> Report:
    """In all three forms."""
    table, conclusion = test.table, test.table.conclusion

    def page() -> bytes:
        return render_page(
            "bench.html",
            f"Lot {table.terms.lot}",
            PlainHeader(_particulars(test)),
            test=test,
            table=table,
            terms=table.terms,
            conclusion=conclusion,
            bases=Counter(each.basis for each in table.graded),
            pictures=_pictures(test),
            piece=PIECE,
            stage=stage_text,
            local_time=local_time,
        )

    return Report(f"lot {table.terms.lot}: {conclusion.outcome}. {conclusion.grounds}", page, lambda: _rows(test))


def _particulars(test: BenchTest) -> list[tuple[str, str]]:
    terms, graded = test.table.terms, test.table.graded
    times = sorted(local_time(each.time) for each in graded)
    given = {"Article": terms.article, "Method": terms.method, "Load": terms.load, "Abradant": terms.abradant}
    known = {
        "Graded by": ", ".join(dict.fromkeys(each.by for each in graded)),
        "Graded": period_text(times[0], times[-1]) if times else "",
        "Station": short_list(test.stations),
        "Model": short_list(model[:12] for model in test.models),
    }
    return [
        *((name, value or "not stated") for name, value in given.items()),
        ("Specimens", str(terms.specimens)),
        ("Job", f"no. {test.number}"),
        *((name, value) for name, value in known.items() if value),
    ]


def _pictures(test: BenchTest) -> dict[tuple[int, int], str]:
    from pickglass.pages import embedded

    images = ((place, test.picture(place)) for place in test.table.assessments)
    return {place: embedded(image, PICTURE_SIDE) for place, image in images if image is not None}


def _rows(test: BenchTest) -> Rows:
    """Each row repeats the terms and the outcome, so that they survive sorting and filtering."""
    table, terms, conclusion = test.table, test.table.terms, test.table.conclusion
    shared: dict[str, object] = {
        **{name: getattr(terms, name) for name in ("lot", "article", "method", "load", "abradant", "deviations")},
        "job": test.number,
        "required_grade": terms.requirement and terms.requirement.grade,
        "required_rubs": terms.requirement and terms.requirement.rubs,
        "outcome": conclusion.outcome,
        "why": conclusion.grounds,
    }

    def row(item: str, **cells: object) -> list[object]:
        pilling = cells.get("pilling")
        # With the word before it, no spreadsheet takes the grade for a date.
        text = f"grade {grade_text(pilling)}" if isinstance(pilling, float) else None
        return [(shared | cells | {"item": item, "pilling_text": text}).get(column) for column in COLUMNS]

    yield COLUMNS
    for rubs in terms.stages:
        for specimen, each in zip(table.specimens, table.stage(rubs), strict=True):
            cells = _cells(each) | {"note": test.notes.get((specimen, rubs))} if each else {"note": "not graded"}
            yield row("specimen", specimen=specimen, rubs=rubs, **cells)
        means = table.means(rubs)
        yield row("mean", rubs=rubs, pilling=means.pilling, fuzzing=means.fuzzing, matting=means.matting)
    for entry in test.log:
        if entry.is_correction:
            yield row("correction", by=entry.by, time=entry.time, note=entry.text)


def _cells(assessment: Assessment) -> dict[str, object]:
    cells = {name: getattr(assessment, name) for name in ("pilling", "fuzzing", "matting", "basis", "by", "time")}
    if said := assessment.suggestion:
        cells |= {"station_grade": said.grade, "band_low": said.band[0], "band_high": said.band[1]}
    return cells
