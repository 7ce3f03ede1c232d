"""The report of a lot or of one specimen: grades against rubs, or for other tasks what did not pass."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pickglass.errors import PickglassError
from pickglass.messages import Result
from pickglass.reports.sheet import Heading, Records, Rows, Sheet, listed, moment, not_found, printed, text_of
from pickglass.reports.tally import Tally, result_rows

MOST_LISTED = 200
MOST_PICTURES = 48

Rubs = float | str  # text where it is no number, and "" where it was not given


class Series(NamedTuple):
    """The grade that stands for each specimen at each rub count: the latest that could be judged."""

    rubs: list[Rubs]
    specimens: dict[str, dict[Rubs, Result]]

    def mean(self, rubs: Rubs) -> float | None:
        grades = [row[rubs].grade for row in self.specimens.values() if rubs in row]
        judged = [grade for grade in grades if grade is not None]
        return statistics.fmean(judged) if judged else None

    @property
    def standing(self) -> list[Result]:
        return [row[rubs] for row in self.specimens.values() for rubs in self.rubs if rubs in row]


def lot_sheet(records: Records, kind: Literal["lot", "specimen"], name: str | None, lot: str | None = None) -> Sheet:
    """Without a name, of the latest. `lot` tells apart specimens of one name."""
    name = _chosen(records, kind, name, lot)

    def results() -> Iterator[Result]:
        for result in records.results():
            if text_of(result, kind) == name and lot in (None, text_of(result, "lot")):
                yield result

    heading, tally = Heading(records, kind, "specimen", "rubs"), Tally()
    specimens: dict[str, dict[Rubs, Result]] = defaultdict(dict)
    shown: list[Result] = []
    for result in results():
        tally.add(heading.add(result))
        specimen, rubs = text_of(result, "specimen"), _rubs(result)
        if specimen and (result.grade is not None or rubs not in specimens[specimen]):
            specimens[specimen][rubs] = result
        if len(shown) < MOST_LISTED and (specimen or result.verdict != "pass"):
            shown.append(result)
    stages = sorted(
        {rubs for row in specimens.values() for rubs in row}, key=lambda rubs: (isinstance(rubs, str), rubs)
    )
    series = Series(stages, dict(specimens))
    graded = [result for result in series.standing if result.grade is not None]

    def page() -> bytes:
        return printed(
            "lot.html",
            f"{kind.capitalize()} {name}",
            heading,
            tally=tally,
            series=series if graded else None,
            shown=shown,
            cut=len(shown) == MOST_LISTED,
            pictures=_pictures(records, graded or shown),
            moment=moment,
        )

    def rows() -> Rows:
        return result_rows(results())

    lowest = f", lowest grade {min(result.grade or 0 for result in graded):g}" if graded else ""
    return Sheet(f"{kind} {name}: {tally.summary}{lowest}", page, rows)


def _chosen(records: Records, kind: str, name: str | None, lot: str | None) -> str:
    lots: dict[str, set[str]] = {}  # by name, the latest last
    for result in records.results():
        if (found := text_of(result, kind)) and lot in (None, text_of(result, "lot")):
            lots[found] = lots.pop(found, set()) | {text_of(result, "lot")}
    chosen = next(reversed(lots), None) if name is None else name
    if chosen is None or chosen not in lots:
        raise not_found(kind, name, lots)
    if len(lots[chosen]) > 1:
        raise PickglassError(
            f"several lots have a specimen {chosen!r}",
            f"choose with --lot among {listed(map(repr, sorted(lots[chosen])))}",
        )
    return chosen


def _rubs(result: Result) -> Rubs:
    text = text_of(result, "rubs").strip()
    whole, _, decimals = text.partition(".")
    return float(whole) if whole.isdecimal() and decimals in ("", "0") else text


def _pictures(records: Records, results: list[Result]) -> dict[str, str]:
    """By the result's id."""
    from pickglass.pages import embedded

    pictures: dict[str, str] = {}
    for result in results:
        if len(pictures) < MOST_PICTURES and (image := records.picture(result)) is not None:
            pictures[result.id] = embedded(image, 480)
    return pictures
