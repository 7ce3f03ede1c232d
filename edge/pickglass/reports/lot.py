"""The report of a lot or of one specimen: grades against rubs, or for other tasks what did not pass."""

import math
from collections.abc import Iterator
from typing import Literal

from pickglass.errors import PickglassError
from pickglass.labels import name_key
from pickglass.mqtt.messages import Result
from pickglass.mqtt.result_columns import BAND_COLUMNS, CONTEXT_COLUMNS, result_row
from pickglass.reports.common import (
    Records,
    Report,
    ReportHeader,
    Rows,
    context_text,
    local_time,
    not_found,
    render_page,
    seq_list,
    short_list,
    why_text,
)
from pickglass.reports.corrections import is_corrected, review_cells
from pickglass.reports.inspections import RollInspection
from pickglass.reports.losses import SequenceAudit, Span
from pickglass.reports.series import MOST_PICTURES, Outcome, RubSeries, last_stage, missing_stages, rubs_of, stage_text
from pickglass.reports.verdict_counts import VerdictCounts
from pickglass.station.line.context import key_of

# A pilling test counts as finished at this many rubs, unless its lot says otherwise. The bench's recipe ends there.
FINAL_RUBS = 2000.0
MOST_LISTED = 200
PICTURE_SIDE = 480  # px, at most
COLUMNS = (
    *(*CONTEXT_COLUMNS, "verdict", "grade", *BAND_COLUMNS, "label", "score", "reason", "time", "seq", "model"),
    *("review", "station_verdict", "station_grade", "station_label", "outcome", "why", "code"),
)

Scope = Literal["lot", "specimen"]


class LotResults:
    """The results of a lot, or of one of its specimens, and what is missing. Both are given by `labels.name_key`."""

    def __init__(self, records: Records, lot: str, specimen: str | None) -> None:
        self._records, self._lot, self._specimen = records, lot, specimen
        self.header = ReportHeader(records, "lot" if specimen is None else "specimen", "specimen", "rubs", "final_rubs")
        self.counts, self.series = VerdictCounts(), RubSeries()
        self.shown: list[Result] = []
        self._rolls: dict[str, str] = {}
        self._unassigned: list[int] = []  # `seq` of results that did not pass, lack a name, and may belong here
        self._first: Result | None = None
        self._lowest_rubs = math.inf  # of any lot
        self._final_rubs: float | None = None  # by its context
        audit = SequenceAudit(records, "lot")
        self._read(audit)
        self.failure = self.series.failure()
        self.doubts = [*self._missing(audit), *self.series.doubts()]
        if not (self.failure or self.doubts):
            self.doubts = self._unseen_cloth()
        self.last_stage: float | None = None

    def conclude(self, final_rubs: float | None) -> None:
        """Adds what other stations found of the lot, and the stages that it lacks at all of them. Call it once."""
        parts = [self]
        for station, records in self._records.elsewhere("lot", self._lot).items():
            parts.append(other := LotResults(records, self._lot, self._specimen))
            if other.counts.total:
                self.header.other_stations.append(station)
            if other.failure:
                self.failure = ", ".join(filter(None, (self.failure, f"{other.failure} at {station}")))
            self.doubts += [f"at {station}, {doubt}" for doubt in other.doubts]
        if final_rubs is None:
            final_rubs = max((part._final_rubs for part in parts if part._final_rubs is not None), default=FINAL_RUBS)
        series = [part.series for part in parts]
        self.last_stage = last_stage(series)
        self.doubts += missing_stages(series, final_rubs)

    @property
    def outcome(self) -> Outcome:
        """A known failure outweighs any doubt."""
        return "failed" if self.failure else "incomplete" if self.doubts else "passed"

    def results(self) -> Iterator[Result]:
        """Its results, read from the source again."""
        for result in self._records.results():
            if key_of(result.context, "lot") == self._lot and self._is_wanted(result):
                yield result

    def _is_wanted(self, result: Result) -> bool:
        return self._specimen in (None, key_of(result.context, "specimen"))

    def _read(self, audit: SequenceAudit) -> None:
        without_lot: list[int] = []  # since the last result that named one
        last_lot = None
        for result in audit:
            lot, rubs = key_of(result.context, "lot"), rubs_of(result)
            if isinstance(rubs, float):
                self._lowest_rubs = min(self._lowest_rubs, rubs)
            if lot == self._lot:
                self._unassigned += without_lot if self._first else []
                self._first = self._first or result
                self.series.stages |= {rubs} - {""}  # each specimen needs a result at every stage of its lot
                if isinstance(final_rubs := rubs_of(result, "final_rubs"), float):
                    self._final_rubs = final_rubs
                self._add(result)
            elif not lot:
                if self._first and result.verdict != "pass":
                    # After the lot's last result, one without a lot counts as its own only if it names its specimen.
                    is_own = last_lot == self._lot and self.series.has(key_of(result.context, "specimen"))
                    (self._unassigned if is_own else without_lot).append(result.seq)
                continue
            without_lot, last_lot = [], lot

    def _add(self, result: Result) -> None:
        specimen = key_of(result.context, "specimen")
        if not self._is_wanted(result):
            if not specimen and result.verdict != "pass":
                self._unassigned.append(result.seq)
            return
        self.counts.add(self.header.add(result))
        self.series.add(result)
        if result.cloth:
            self._rolls.setdefault(key_of(result.context, "roll"), context_text(result, "roll"))
        is_listed = specimen or result.grade is not None or result.verdict != "pass" or is_corrected(result)
        if is_listed and len(self.shown) < MOST_LISTED:
            self.shown.append(result)

    def _missing(self, audit: SequenceAudit) -> list[str]:
        assert self._first
        span = audit.spans.get(self._lot) or Span(0, audit.position)  # a specimen may have no lot
        stages = [rubs for rubs in self.series.stages if isinstance(rubs, float)]
        # Other lots are inspected between two stages, so a gap far from the lot's results may hide one of its stages.
        doubts = audit.doubts(span, or_earlier=min(stages, default=0) > self._lowest_rubs, or_later=any(stages))
        first, held = self._records.first_results.get(self._lot), self._first
        if first and (first.journal != held.journal or first.seq < held.seq):
            doubts.append(f"the lot began with result no. {first.seq:,}, which is no longer held")
        if self._unassigned:
            name = "lot" if self._specimen is None else "lot or specimen"
            doubts.append(f"{seq_list(sorted(self._unassigned))} named no {name} meanwhile, and did not pass")
        return doubts

    def _unseen_cloth(self) -> list[str]:
        """Frames that all passed may yet have left cloth between or beside them."""
        rolls = ((name, RollInspection.read(self._records, key).roll_map()) for key, name in self._rolls.items())
        return [f"roll {name or 'without a name'} is {roll.outcome}" for name, roll in rolls if not roll.is_accepted]


def lot_report(
    records: Records, kind: Scope, name: str | None, lot: str | None = None, final_rubs: float | None = None
) -> Report:
    """The report of the named lot or specimen, or of the latest. `lot` tells apart specimens of one name."""
    name, lot_key = _name_and_lot(records, kind, name, lot)
    lot_results = LotResults(records, lot_key, name_key(name) if kind == "specimen" else None)
    lot_results.conclude(final_rubs)
    last = lot_results.last_stage
    extent = f" at {stage_text(last)} rubs" if lot_results.outcome == "passed" and last is not None else ""
    series, counts, why = lot_results.series, lot_results.counts, why_text(lot_results.failure, lot_results.doubts)
    graded = series.graded
    has_table = any(result.grade is not None for result in series.effective)
    # Without a table of specimens, a gallery shows the lowest grades and then the other listed results.
    pictured = graded if has_table else list({result.id: result for result in graded + lot_results.shown}.values())

    def page() -> bytes:
        return render_page(
            "lot.html",
            f"{kind.capitalize()} {name}",
            lot_results.header,
            outcome=lot_results.outcome,
            extent=extent,
            doubts=lot_results.doubts,
            failure=lot_results.failure,
            lowest=graded[0] if graded else None,
            counts=counts,
            series=series if has_table else None,
            gallery=series.unplaced if has_table else pictured,
            shown=lot_results.shown,
            cut=len(lot_results.shown) == MOST_LISTED,
            pictures=_pictures(records, pictured),
            local_time=local_time,
            stage=stage_text,
            rubs_of=rubs_of,
            context_text=context_text,
        )

    lowest = f", lowest grade {graded[0].grade:g}" if graded else ""
    return Report(
        f"{kind} {name}: {counts.summary}{lowest}; {lot_results.outcome}{extent}{why and ': '}{why}",
        page,
        lambda: _rows(lot_results, why),
    )


def _rows(lot_results: LotResults, why: str) -> Rows:
    """Each row repeats the report's outcome, so that it survives sorting and filtering."""
    yield COLUMNS
    for result in lot_results.results():
        yield result_row(result, COLUMNS, outcome=lot_results.outcome, why=why, **review_cells(result))


def _name_and_lot(records: Records, kind: Scope, name: str | None, lot: str | None) -> tuple[str, str]:
    """The name as it was first spelt, and the key of its lot."""
    spellings: dict[str, str] = {}  # by key, the latest last
    lots: dict[str, dict[str, str]] = {}
    wanted, context = None if lot is None else name_key(lot), None
    for result in records.results():
        if result.context != context:
            context = result.context
            key, its_lot = key_of(context, kind), key_of(context, "lot")
            if key and wanted in (None, its_lot):
                spellings[key] = spellings.pop(key, context_text(result, kind))
                lots.setdefault(key, {}).setdefault(its_lot, context_text(result, "lot"))
    chosen = next(reversed(spellings), None) if name is None else name_key(name)
    if chosen is None or chosen not in spellings:
        raise not_found(kind, name, spellings.values())
    if len(lots[chosen]) > 1:
        raise PickglassError(
            f"several lots have a specimen {spellings[chosen]!r}",
            f"choose with --lot among {short_list(map(repr, sorted(lots[chosen].values())))}",
        )
    return spellings[chosen], next(iter(lots[chosen]))


def _pictures(records: Records, results: list[Result]) -> dict[str, str]:
    """By the result's id."""
    from pickglass.pages import embedded

    pictures: dict[str, str] = {}
    for result in results:
        if len(pictures) < MOST_PICTURES and (image := records.picture(result)) is not None:
            pictures[result.id] = embedded(image, PICTURE_SIDE)
    return pictures
