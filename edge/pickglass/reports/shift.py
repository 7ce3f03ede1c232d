"""The shift report: yield, the causes of rejects, downtime and model changes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.finding import Verdict, cause_of
from pickglass.mqtt.messages import Result, timestamp
from pickglass.reports.common import Records, Report, ReportHeader, Rows, local_time, period_text, render_page
from pickglass.reports.corrections import before_review
from pickglass.reports.losses import gaps_text
from pickglass.reports.stops import MachineStop, stops_of
from pickglass.reports.timeline import Timeline, latest_plausible_time
from pickglass.reports.verdict_counts import VERDICTS, VerdictCounts
from pickglass.wording import count

SHIFT = timedelta(hours=8)
SILENT = "no results: the line stood, or the station was off"
LOST = "its results are lost"
MOST_BARS = 48
_BAR_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 240, 480, 1440, 10_080)


class Stoppage(NamedTuple):
    """A stretch of time in which nothing was judged, or whose results are lost."""

    start: datetime
    end: datetime
    cause: str

    @property
    def seconds(self) -> float:
        """Its length."""
        return (self.end - self.start).total_seconds()


class ModelChange(NamedTuple):
    """A switch between two models, which are given by their hashes."""

    time: datetime
    seq: int  # the first result of the new model
    before: str
    after: str


class Shift:
    """A shift's counts, stoppages and model changes, gathered in one pass over its results."""

    def __init__(self, start: datetime, end: datetime, shortest_stop: timedelta) -> None:
        self.start, self.end, self.shortest_stop = start, end, shortest_stop
        self.counts = VerdictCounts()
        self.stops: list[Stoppage] = []
        self.unknown: list[Stoppage] = []  # stretches whose results are lost
        self.model_changes: list[ModelChange] = []
        self.machine_stops: list[MachineStop] = []  # by the station's stop rules
        self.seconds = (end - start).total_seconds()
        self.bar_minutes = next((m for m in _BAR_MINUTES if self.seconds <= 60 * m * MOST_BARS), _BAR_MINUTES[-1])
        midnight = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
        self.origin = start - (start - midnight) % timedelta(minutes=self.bar_minutes)  # bars begin on round minutes
        self.bars: dict[int, Counter[Verdict]] = defaultdict(Counter)
        self._judged_at = start
        self._invalid_causes: Counter[str] = Counter()
        self._invalid_time = timedelta()
        self._model: str | None = None
        self._camera_models: dict[str | None, str] = {}

    def read(self, results: Iterable[Result], timeline: Timeline) -> None:
        """The time of the timeline's losses is no downtime."""
        after_loss = {loss.after.id for loss in timeline.losses if loss.after}
        before = bar_start = bar_end = self.start
        bar = Counter[Verdict]()
        for result in results:
            now = datetime.fromisoformat(result.time)
            self.counts.add(result)
            if not bar_start <= now < bar_end:
                bar, bar_start, bar_end = self._bar_at(now)
            bar[result.verdict] += 1
            if result.model != self._camera_models.get(result.camera):
                self._follow_model(result, timeline.model_before)
            if result.stops:
                self.machine_stops += stops_of(result)
            if now < before:  # a clock that is set back must not count the same minutes twice
                now = before
            if after_loss and result.id in after_loss:
                after_loss.remove(result.id)
                self._add_unknown(before, now)
            if (original := before_review(result)).verdict == "invalid":
                self._invalid_causes[cause_of(original)] += 1
                self._invalid_time += now - before if now - before < self.shortest_stop else timedelta()
            elif self._invalid_causes or now - self._judged_at >= self.shortest_stop:
                self._end_idle(now)
            else:
                self._judged_at = now
            before = now
        if after_loss or any(loss.after is None for loss in timeline.losses):
            self._add_unknown(before, self.end)
        self._end_idle(self.end)

    @property
    def down_seconds(self) -> float:
        """The total length of `stops`."""
        return sum(stop.seconds for stop in self.stops)

    def _bar_at(self, moment: datetime) -> tuple[Counter[Verdict], datetime, datetime]:
        """The counts of the chart's bar for that time, with its start and end."""
        length = timedelta(minutes=self.bar_minutes)
        number = (moment - self.origin) // length
        start = (self.origin + number * length).astimezone(UTC)
        return self.bars[number], start, start + length

    def _follow_model(self, result: Result, model_before: str | None) -> None:
        """Takes a result whose model is new to its camera. A camera that lags behind has not changed back."""
        model = model_before if self._model is None else self._model
        if model != result.model != self._camera_models.get(result.camera, model_before):
            if model is not None:
                self.model_changes.append(ModelChange(local_time(result.time), result.seq, model, result.model))
            self._model = result.model
        self._camera_models[result.camera] = result.model

    def _add_unknown(self, since: datetime, until: datetime) -> None:
        self._end_idle(since)
        self.unknown.append(Stoppage(since.astimezone(), until.astimezone(), LOST))
        self._judged_at = until

    def _end_idle(self, now: datetime) -> None:
        """Ends a stretch in which nothing was judged. If `invalid` results fill most of it, they give its cause."""
        idle = now - self._judged_at
        if idle >= self.shortest_stop:
            cause = self._invalid_causes.most_common(1)[0][0] if 2 * self._invalid_time > idle else SILENT
            self.stops.append(Stoppage(self._judged_at.astimezone(), now.astimezone(), cause))
        self._judged_at, self._invalid_time = now, timedelta()
        self._invalid_causes.clear()


def shift_report(records: Records, start: datetime | None, end: datetime | None, shortest_stop: timedelta) -> Report:
    """The report of a shift: eight hours unless both ends are given; with neither, up to the latest result."""
    start, end = _period(records, start, end)
    since, until = timestamp(start.timestamp()), timestamp(end.timestamp())
    timeline = Timeline(records, since, until)

    def gathered(results: Iterable[Result]) -> tuple[ReportHeader, Shift]:
        header, shift = ReportHeader(records, "specimen", "rubs"), Shift(start, end, shortest_stop)
        shift.read(map(header.add, results), timeline)
        return header, shift

    header, shift = gathered(timeline.survey())
    if timeline.losses or timeline.misdated:  # the first reading could not yet allow for them
        header, shift = gathered(timeline.results())
    shift.machine_stops = [each.acknowledged_in(records) for each in shift.machine_stops]
    if header.first is None:
        lost = f" that is still held: lost are {gaps_text(timeline.losses)}" if timeline.losses else ""
        raise PickglassError(f"there is no result from {period_text(start, end)}{lost}", "check --from and --to")
    doubts = []
    if timeline.losses:
        seconds = sum(stop.seconds for stop in shift.unknown)
        unknown = f", so nothing is known of {duration_text(seconds)}" if seconds >= 1 else ""
        doubts.append(f"results are lost ({gaps_text(timeline.losses)}){unknown}")
    if timeline.ahead:
        doubts.append(f"the station's clock jumped ahead, which leaves out {count(timeline.ahead, 'later result')}")

    def page() -> bytes:
        return render_page(
            "shift.html",
            f"Shift report, {header.last and header.last.station}",
            header,
            outcome="incomplete",
            doubts=doubts,
            misdated=timeline.misdated,
            shift=shift,
            counts=shift.counts,
            period_text=period_text(start, end),
            model_name=records.model_name,
            duration_text=duration_text,
            local_time=local_time,
            minutes=lambda count: timedelta(minutes=count),
        )

    return Report(
        f"shift of {period_text(start, end)}: {shift.counts.summary}, yield {shift.counts.yield_percent:g}%, "
        f"down {duration_text(shift.down_seconds)}, model changes: {len(shift.model_changes)}"
        + (f", {count(len(shift.machine_stops), 'machine stop')}" if shift.machine_stops else "")
        + (f"; incomplete: {'; '.join(doubts)}" if doubts else ""),
        page,
        lambda: _rows(shift, doubts),
    )


def duration_text(seconds: float) -> str:
    """As in "0.4 s", "45 s", "12 min" or "1 h 05 min"."""
    if seconds < 1:
        return f"{seconds:.2g} s"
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
        if (oldest := next(records.results(), None)) is None:
            raise PickglassError("there are no results yet", "let the station run first")
        first, future = oldest.time, latest_plausible_time()
        plausible = (result for result in records.newest_first() if result.time <= future)
        last = next(chain(plausible, records.newest_first())).time  # a time in the future serves only if all are
        end = local_time(last) + timedelta(milliseconds=1)
        start = max(local_time(first), end - SHIFT) if first <= last else end - SHIFT
    if end <= start:
        raise PickglassError("the shift ends before it begins, or has not begun", "check --from and --to")
    return start, end


def _rows(shift: Shift, doubts: list[str]) -> Rows:
    def stamps(*times: datetime) -> list[str]:
        return [timestamp(time.timestamp()) for time in times]

    counts, whole = shift.counts, stamps(shift.start, shift.end)
    yield ["item", "what", "from", "to", "count", "percent", "seconds"]
    yield from (["incomplete", doubt, *whole, None, None, None] for doubt in doubts)
    yield ["shift", "results", *whole, counts.total, None, round(shift.seconds, 1)]
    yield ["shift", "yield", *whole, counts.verdicts["pass"], counts.yield_percent, None]
    yield ["shift", "downtime", *whole, len(shift.stops), None, round(shift.down_seconds, 1)]
    yield ["shift", "missed", *whole, counts.missed, None, None]
    yield ["shift", "corrected", *whole, counts.corrected, None, None]
    for verdict in VERDICTS:
        yield ["verdict", verdict, *whole, counts.verdicts[verdict], counts.percent(counts.verdicts[verdict]), None]
    for (verdict, cause), number in counts.causes.most_common():
        yield [f"cause of {verdict}", cause, *whole, number, counts.percent(number), None]
    for item, stops in (("downtime", shift.stops), ("unknown", shift.unknown)):
        for stop in stops:
            yield [item, stop.cause, *stamps(stop.start, stop.end), None, None, round(stop.seconds, 1)]
    for change in shift.model_changes:
        yield ["model change", change.after, *stamps(change.time), None, None, None, None]
    for each in shift.machine_stops:
        released = each.acknowledgement and each.acknowledgement.time
        yield ["machine stop", f"{each.stop.message}; {each.release}", each.stop.time, released, None, None, None]
