"""The report of a lot or of one specimen: grades against rubs, or for other tasks what did not pass."""

import math
from collections.abc import Iterator
from typing import Literal

from pickglass.errors import PickglassError
from pickglass.labels import name_key
from pickglass.mqtt.messages import Result
from pickglass.mqtt.result_columns import BAND_COLUMNS, CONTEXT_COLUMNS, result_row
from pickglass.reports.corrections import Reviewed, as_judged, is_corrected
from pickglass.reports.inspections import Inspection
from pickglass.reports.losses import Audit, Span
from pickglass.reports.series import Outcome, Series, rubs_of, stage_text
from pickglass.reports.sheet import Heading, Records, Rows, Sheet, listed, moment, not_found, numbers, printed, text_of
from pickglass.reports.tally import Tally
from pickglass.station.line.context import key_of

MOST_LISTED = 200
MOST_PICTURES = 48
COLUMNS = (
    *(*CONTEXT_COLUMNS, "verdict", "grade", *BAND_COLUMNS, "label", "score", "reason", "time", "seq", "model"),
    *("review", "station_verdict", "station_grade", "station_label", "outcome", "why", "code"),
)

Kind = Literal["lot", "specimen"]


class Account:
    """Every result of a lot, or of one of its specimens, and what is missing. Both are given by their name's key."""

    def __init__(self, records: Records, lot: str, specimen: str | None) -> None:
        self._records, self._lot, self._specimen = records, lot, specimen
        self.heading = Heading(records, "lot" if specimen is None else "specimen", "specimen", "rubs")
        self.tally, self.series = Tally(), Series()
        self.shown: list[Result] = []
        self._rolls: dict[str, str] = {}
        self._strays: list[int] = []  # results that did not pass, and may be its own under no name
        self._began_with: Result | None = None
        self._lowest_rubs = math.inf  # of any lot
        audit = Audit(records, "lot")
        self._read(audit)
        self.failures = self.series.counting("fail")
        self.doubts = [*self._missing(audit), *self.series.doubts()]
        if not (self.failures or self.doubts):
            self.doubts = self._unseen_cloth()

    @property
    def outcome(self) -> Outcome:
        """A known failure outweighs any doubt."""
        return "failed" if self.failures else "incomplete" if self.doubts else "passed"

    def results(self) -> Iterator[Result]:
        """Reads them again."""
        for result in self._records.results():
            if key_of(result.context, "lot") == self._lot and self._is_wanted(result):
                yield result

    def _is_wanted(self, result: Result) -> bool:
        return self._specimen in (None, key_of(result.context, "specimen"))

    def _read(self, audit: Audit) -> None:
        without_lot: list[int] = []  # since the last result that named one
        last_lot = None
        for result in audit:
            lot, rubs = key_of(result.context, "lot"), rubs_of(result)
            if isinstance(rubs, float):
                self._lowest_rubs = min(self._lowest_rubs, rubs)
            if lot == self._lot:
                self._strays += without_lot if self._began_with else []
                self._began_with = self._began_with or result
                self.series.stages |= {rubs} - {""}  # a specimen owes every stage of its lot
                self._add(result)
            elif not lot:
                if self._began_with and result.verdict != "pass":
                    # After the lot's last result, only one that names a specimen of it is taken for a slip.
                    slip = last_lot == self._lot and self.series.has(key_of(result.context, "specimen"))
                    (self._strays if slip else without_lot).append(result.seq)
                continue
            without_lot, last_lot = [], lot

    def _add(self, result: Result) -> None:
        specimen = key_of(result.context, "specimen")
        if not self._is_wanted(result):
            if not specimen and result.verdict != "pass":
                self._strays.append(result.seq)
            return
        self.tally.add(self.heading.add(result))
        self.series.add(result)
        if result.cloth:
            self._rolls.setdefault(key_of(result.context, "roll"), text_of(result, "roll"))
        listable = specimen or result.grade is not None or result.verdict != "pass" or is_corrected(result)
        if listable and len(self.shown) < MOST_LISTED:
            self.shown.append(result)

    def _missing(self, audit: Audit) -> list[str]:
        assert self._began_with
        span = audit.spans.get(self._lot) or Span(0, audit.position)  # a specimen may have no lot
        stages = [rubs for rubs in self.series.stages if isinstance(rubs, float)]
        # Specimens leave for hours between two stages, while other lots come and go.
        doubts = audit.doubts(span, or_earlier=min(stages, default=0) > self._lowest_rubs, or_later=any(stages))
        first, held = self._records.first_results.get(self._lot), self._began_with
        if first and (first.journal != held.journal or first.seq < held.seq):
            doubts.append(f"the lot began with result no. {first.seq:,}, which is no longer held")
        if self._strays:
            name = "lot" if self._specimen is None else "lot or specimen"
            doubts.append(f"{numbers(sorted(self._strays))} named no {name} meanwhile, and did not pass")
        return doubts

    def _unseen_cloth(self) -> list[str]:
        """Frames that all passed may yet have left cloth between or beside them."""
        rolls = ((name, Inspection(self._records, key).survey({})) for key, name in self._rolls.items())
        return [f"roll {name or 'without a name'} is {roll.outcome}" for name, roll in rolls if not roll.is_accepted]


def lot_sheet(records: Records, kind: Kind, name: str | None, lot: str | None = None) -> Sheet:
    """Without a name, of the latest. `lot` tells apart specimens of one name."""
    name, lot_key = _chosen(records, kind, name, lot)
    account = Account(records, lot_key, name_key(name) if kind == "specimen" else None)
    series, tally, why = account.series, account.tally, "; ".join(account.doubts)
    graded = [result for result in series.standing if result.grade is not None]

    def page() -> bytes:
        return printed(
            "lot.html",
            f"{kind.capitalize()} {name}",
            account.heading,
            outcome=account.outcome,
            doubts=account.doubts,
            failures=account.failures and numbers(account.failures),
            tally=tally,
            series=series if graded else None,
            shown=account.shown,
            cut=len(account.shown) == MOST_LISTED,
            pictures=_pictures(records, graded or account.shown),
            moment=moment,
            stage=stage_text,
            rubs_of=rubs_of,
            text_of=text_of,
        )

    lowest = f", lowest grade {min(result.grade or 0 for result in graded):g}" if graded else ""
    return Sheet(
        f"{kind} {name}: {tally.summary}{lowest}; {account.outcome}{why and ': '}{why}",
        page,
        lambda: _rows(account, why),
    )


def _rows(account: Account, why: str) -> Rows:
    """Each row repeats the report's outcome, so that it survives sorting and filtering."""
    yield COLUMNS
    for result in account.results():
        review = "corrected" if is_corrected(result) else "confirmed" if isinstance(result, Reviewed) else None
        was = as_judged(result)
        original = {"station_verdict": was.verdict, "station_grade": was.grade, "station_label": was.label}
        yield result_row(result, COLUMNS, review=review, outcome=account.outcome, why=why, **original)


def _chosen(records: Records, kind: Kind, name: str | None, lot: str | None) -> tuple[str, str]:
    """The name as it was first spelt, and the key of its lot."""
    spellings: dict[str, str] = {}  # by key, the latest last
    lots: dict[str, dict[str, str]] = {}
    wanted, context = None if lot is None else name_key(lot), None
    for result in records.results():
        if result.context != context:
            context = result.context
            key, its_lot = key_of(context, kind), key_of(context, "lot")
            if key and wanted in (None, its_lot):
                spellings[key] = spellings.pop(key, text_of(result, kind))
                lots.setdefault(key, {}).setdefault(its_lot, text_of(result, "lot"))
    chosen = next(reversed(spellings), None) if name is None else name_key(name)
    if chosen is None or chosen not in spellings:
        raise not_found(kind, name, spellings.values())
    if len(lots[chosen]) > 1:
        raise PickglassError(
            f"several lots have a specimen {spellings[chosen]!r}",
            f"choose with --lot among {listed(map(repr, sorted(lots[chosen].values())))}",
        )
    return spellings[chosen], next(iter(lots[chosen]))


def _pictures(records: Records, results: list[Result]) -> dict[str, str]:
    """By the result's id."""
    from pickglass.pages import embedded

    pictures: dict[str, str] = {}
    for result in results:
        if len(pictures) < MOST_PICTURES and (image := records.picture(result)) is not None:
            pictures[result.id] = embedded(image, 480)
    return pictures
