"""Running totals of the parts on a belt. They are committed with the results that they count, so the two agree."""

from collections.abc import Iterable

from msgspec import Struct, structs

from pickglass.mqtt.messages import BELT, Result, Totals
from pickglass.station.line.context import key_of


class Tally(Struct, frozen=True):
    """The journal's fact `totals`."""

    overall: Totals | None = None
    lot: Totals | None = None  # of the latest part's lot, since the station last had another

    def plus(self, results: Iterable[Result]) -> "Tally":
        """With the parts among these results. It is the same object if there are none."""
        tally = self
        for result in results:
            if result.trigger == BELT:
                key, lot = key_of(result.context, "lot"), tally.lot
                if lot is None or key_of({"lot": lot.lot}, "lot") != key:
                    lot = Totals(since=result.time, lot=str(result.context.get("lot")))
                tally = Tally(
                    _plus(tally.overall or Totals(since=result.time), result), _plus(lot, result) if key else None
                )
        return tally


def _plus(totals: Totals, result: Result) -> Totals:
    def counted(verdicts: dict[str, int]) -> dict[str, int]:
        return verdicts | {result.verdict: verdicts.get(result.verdict, 0) + 1}

    named = {result.label: counted(totals.labels.get(result.label, {}))} if result.label else {}
    return structs.replace(
        totals, parts=totals.parts + 1, verdicts=counted(totals.verdicts), labels=totals.labels | named
    )
