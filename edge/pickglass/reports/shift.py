"""The shift report: yield, the causes of rejects, downtime and model changes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.finding import Verdict, cause_of
from pickglass.mqtt.messages import Result, timestamp
from pickglass.reports.corrections import as_judged
from pickglass.reports.losses import Loss, described
from pickglass.reports.sheet import Heading, Records, Rows, Sheet, moment, period, printed
from pickglass.reports.tally import VERDICTS, Tally
from pickglass.reports.timeline import Timeline, horizon
from pickglass.wording import count

SHIFT = timedelta(hours=8)
SILENT = "no results: the line stood, or the station was off"
LOST = "its results are lost"
MOST_BARS = 48
_BAR_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 240, 480, 1440, 10_080)


class Stop(NamedTuple):
    start: datetime
    end: datetime
    cause: str

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


class Swap(NamedTuple):
    time: datetime
    seq: int  # the first result of the new model
    before: str
    after: str


class Shift:
    """Reads the results once, however many they are."""

    def __init__(self, start: datetime, end: datetime, shortest_stop: timedelta) -> None:
        self.start, self.end, self.shortest_stop = start, end, shortest_stop
        self.tally = Tally()
        self.stops: list[Stop] = []
        self.unknown: list[Stop] = []  # stretches whose results are lost
        self.swaps: list[Swap] = []
        self.seconds = (end - start).total_seconds()
        self.bar_minutes = next((m for m in _BAR_MINUTES if self.seconds <= 60 * m * MOST_BARS), _BAR_MINUTES[-1])
        midnight = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
        self.origin = start - (start - midnight) % timedelta(minutes=self.bar_minutes)  # bars begin on round minutes
        self.bars: dict[int, Counter[Verdict]] = defaultdict(Counter)
        self._judged_at = start
        self._refusals: Counter[str] = Counter()
        self._refusing: timedelta = timedelta()

    def read(self, results: Iterable[Result], model: str | None, losses: list[Loss]) -> None:
        """`model` is that of the last result before the shift. The time of `losses` is no downtime."""
        before = self.start
        after_loss = {loss.after.id for loss in losses if loss.after}
        for result in results:
            now = datetime.fromisoformat(result.time)
            self.tally.add(result)
            self.bars[int((now - self.origin).total_seconds() // (60 * self.bar_minutes))][result.verdict] += 1
            if model not in (None, result.model):
                self.swaps.append(Swap(now.astimezone(), result.seq, model or "", result.model))
            model = result.model
            # A clock that is set back must not count the same minutes twice.
            now = max(now, before)
            if result.id in after_loss:
                after_loss.remove(result.id)
                self._lost(before, now)
            if as_judged(result).verdict == "invalid":
                self._refusals[cause_of(as_judged(result))] += 1
                self._refusing += now - before if now - before < self.shortest_stop else timedelta()
            else:
                self._judged(now)
            before = now
        if after_loss or any(loss.after is None for loss in losses):
            self._lost(before, self.end)
        self._judged(self.end)

    @property
    def down_seconds(self) -> float:
        return sum(stop.seconds for stop in self.stops)

    def _lost(self, since: datetime, until: datetime) -> None:
        self._judged(since)
        self.unknown.append(Stop(since.astimezone(), until.astimezone(), LOST))
        self._judged_at = until

    def _judged(self, now: datetime) -> None:
        """A stop is a stretch in which nothing was judged. It is laid to the refusals if they fill most of it."""
        idle = now - self._judged_at
        if idle >= self.shortest_stop:
            cause = self._refusals.most_common(1)[0][0] if 2 * self._refusing > idle else SILENT
            self.stops.append(Stop(self._judged_at.astimezone(), now.astimezone(), cause))
        self._judged_at, self._refusing = now, timedelta()
        self._refusals.clear()


def shift_sheet(records: Records, start: datetime | None, end: datetime | None, shortest_stop: timedelta) -> Sheet:
    """Eight hours unless both ends are given; with neither, up to the latest result."""
    start, end = _period(records, start, end)
    since, until = timestamp(start.timestamp()), timestamp(end.timestamp())
    heading, shift = Heading(records, "specimen", "rubs"), Shift(start, end, shortest_stop)
    timeline = Timeline(records, since, until)
    shift.read(map(heading.add, timeline.results()), timeline.model_before, timeline.losses)
    if heading.first is None:
        lost = f" that is still held: lost are {described(timeline.losses)}" if timeline.losses else ""
        raise PickglassError(f"there is no result from {period(start, end)}{lost}", "check --from and --to")
    doubts = []
    if timeline.losses:
        unknown = span(sum(stop.seconds for stop in shift.unknown))
        doubts.append(f"results are lost ({described(timeline.losses)}), so nothing is known of {unknown}")
    if timeline.ahead:
        doubts.append(f"the station's clock jumped ahead, which leaves out {count(timeline.ahead, 'later result')}")

    def page() -> bytes:
        return printed(
            "shift.html",
            f"Shift report, {heading.last and heading.last.station}",
            heading,
            outcome="incomplete",
            doubts=doubts,
            misdated=timeline.misdated,
            shift=shift,
            tally=shift.tally,
            period=period(start, end),
            model_name=records.model_name,
            span=span,
            minutes=lambda count: timedelta(minutes=count),
        )

    return Sheet(
        f"shift of {period(start, end)}: {shift.tally.summary}, yield {shift.tally.yield_percent:g}%, "
        f"down {span(shift.down_seconds)}, model changes: {len(shift.swaps)}"
        + (f"; incomplete: {'; '.join(doubts)}" if doubts else ""),
        page,
        lambda: _rows(shift, doubts),
    )


def span(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def _period(records: Records, start: datetime | None, end: datetime | None) -> tuple[datetime, datetime]:
    if start:
        end = min(end or start + SHIFT, datetime.now().astimezone())  # what is still to come is not downtime
    elif end:
        start = end - SHIFT
    else:
        first, last, future = "", "", horizon()
        for result in records.results():
            first = first or result.time
            if result.time <= future or not "" < last <= future:  # a time in the future serves only if all are
                last = result.time
        if not last:
            raise PickglassError("there are no results yet", "let the station run first")
        end = moment(last) + timedelta(milliseconds=1)
        start = max(moment(first), end - SHIFT) if first <= last else end - SHIFT
    if end <= start:
        raise PickglassError("the shift ends before it begins, or has not begun", "check --from and --to")
    return start, end


def _rows(shift: Shift, doubts: list[str]) -> Rows:
    def stamps(*times: datetime) -> list[str]:
        return [timestamp(time.timestamp()) for time in times]

    tally, whole = shift.tally, stamps(shift.start, shift.end)
    yield ["item", "what", "from", "to", "count", "percent", "seconds"]
    yield from (["incomplete", doubt, *whole, None, None, None] for doubt in doubts)
    yield ["shift", "results", *whole, tally.total, None, round(shift.seconds, 1)]
    yield ["shift", "yield", *whole, tally.verdicts["pass"], tally.yield_percent, None]
    yield ["shift", "downtime", *whole, len(shift.stops), None, round(shift.down_seconds, 1)]
    yield ["shift", "missed", *whole, tally.missed, None, None]
    yield ["shift", "corrected", *whole, tally.corrected, None, None]
    for verdict in VERDICTS:
        yield ["verdict", verdict, *whole, tally.verdicts[verdict], tally.percent(tally.verdicts[verdict]), None]
    for (verdict, cause), number in tally.causes.most_common():
        yield [f"cause of {verdict}", cause, *whole, number, tally.percent(number), None]
    for item, stops in (("downtime", shift.stops), ("unknown", shift.unknown)):
        for stop in stops:
            yield [item, stop.cause, *stamps(stop.start, stop.end), None, None, round(stop.seconds, 1)]
    for swap in shift.swaps:
        yield ["model change", swap.after, *stamps(swap.time), None, None, None, None]
