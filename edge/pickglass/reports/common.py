"""What the reports share: their source, their form, the header of a page, and wording."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image, decode_picture
from pickglass.labels import Grades, Labels, name_key
from pickglass.mqtt.messages import Acknowledgement, AmendRequest, Context, Result
from pickglass.reports.corrections import ReviewedResult, is_corrected
from pickglass.station.line.names import FirstResult

Rows = Iterable[Sequence[object]]
LISTED = 8  # names in one line


class Records(NamedTuple):
    """One station's stored results, from its journal or from a dashboard's history, as people's reviews left them."""

    results: Callable[..., Iterator[Result]]  # in the order in which they were made; takes `since` and `until`
    newest_first: Callable[[], Iterator[Result]]  # the same without their reviews, in the reverse order
    png: Callable[[Result], bytes | None]  # the kept original
    model_names: Mapping[str, str] = {}
    labels: Callable[[str], Labels | None] = lambda sha256: None  # of a model, if it is still known
    last_seqs: Mapping[str, int] = {}  # of each journal, oldest first, whether or not that result is held
    first_results: Mapping[str, FirstResult] = {}  # of the lots that the station remembers, by their key
    reviews_lost_at: str = ""  # damage may have cost the reviews of the results before this time
    unheard: Context | None = None  # the station's last known context, if it may have made results since
    # The records of each other station that has results under a context key, such as "lot", and a name's key.
    elsewhere: Callable[[str, str], Mapping[str, "Records"]] = lambda kind, key: {}
    amendments: Sequence[AmendRequest] = ()  # of the defects of all its rolls
    acknowledgements: Mapping[tuple[str, int], Acknowledgement] = {}  # by the journal and the stop's number
    was_killed: bool = False  # while results were coming, and it has not started since

    def picture(self, result: Result) -> Image | None:
        """The kept original, or None if it is gone or damaged."""
        try:
            content = self.png(result) if result.kept else None
            return decode_picture(content, f"picture {result.seq}") if content else None
        except PickglassError:
            return None

    def model_name(self, sha256: str) -> str:
        """The model's name, if it is known, and the start of its hash."""
        if not sha256:
            return "none"
        return f"{self.model_names[sha256]} ({sha256[:12]})" if sha256 in self.model_names else sha256[:12]


class Report(NamedTuple):
    """A report in its three forms. The HTML page and the CSV rows are made on demand."""

    summary: str  # one line
    page: Callable[[], bytes]
    rows: Callable[[], Rows]


class PlainHeader(NamedTuple):
    """The head of a page that is not made from a station's results."""

    particulars: list[tuple[str, str]]
    clock_synced: bool = True
    corrections: tuple[()] = ()


class ReportHeader:
    """Gathers the particulars at the head of a page from the results that it covers."""

    def __init__(self, records: Records, *left_out: str) -> None:
        self._records, self._left_out = records, left_out
        self._context: dict[str, dict[str, str]] = {}
        self._models: dict[str, None] = {}
        self.first: Result | None = None
        self.last: Result | None = None
        self.clock_synced = True
        self.other_stations: list[str] = []  # that inspected the same lot or roll
        self.corrections: list[ReviewedResult] = []
        self.beside: Sequence[ReportHeader] = ()  # of the stations that watched the same roll side by side

    def add(self, result: Result) -> Result:
        """Takes a result, and returns it."""
        if self.last is None or result.context != self.last.context:
            for key in result.context.keys() - self._left_out:
                values = self._context.setdefault(key, {})
                if len(values) <= LISTED and (value := context_text(result, key)):
                    values.setdefault(name_key(value), value)
        if isinstance(result, ReviewedResult) and result.is_corrected:
            self.corrections.append(result)
        self._models[result.model] = None
        self.clock_synced &= result.clock_synced
        self.first, self.last = self.first or result, result
        return result

    def joined(self, beside: Sequence["ReportHeader"]) -> "ReportHeader":
        """A copy that also covers these."""
        whole, parts = copy.copy(self), [self, *beside]
        whole.beside, whole.other_stations = beside, []
        whole.corrections = [result for part in parts for result in part.corrections]
        whole.clock_synced = all(part.clock_synced for part in parts)
        return whole

    @property
    def particulars(self) -> list[tuple[str, str]]:
        """The names and values to print."""
        assert self.first and self.last
        named = [
            (key.replace("_", " ").capitalize(), short_list(values.values()))
            for key, values in sorted(self._context.items())[: 2 * LISTED]
            if values
        ]
        known = map(self._records.labels, list(self._models)[:LISTED])
        if limits := sorted({labels.limit for labels in known if isinstance(labels, Grades)}):
            named.append(("Passes", f"grade {' or '.join(map(grade_text, limits))} and above"))
        parts = [self, *self.beside]
        ends = [(part.first, part.last) for part in parts if part.first and part.last]
        start, end = min(first.time for first, _ in ends), max(last.time for _, last in ends)
        models = (part._records.model_name(model) for part in parts for model in part._models)
        ranges = (f"no. {a.seq:,} to {b.seq:,}" + (f" of {b.station}" if self.beside else "") for a, b in ends)
        return [
            *named,
            ("Stations" if self.beside else "Station", short_list(last.station for _, last in ends)),
            *([("Also at", short_list(self.other_stations))] if self.other_stations else []),
            ("Inspected", period_text(local_time(start), local_time(end))),
            ("Model", short_list(dict.fromkeys(models))),
            ("Results", short_list(ranges)),
        ]


def context_text(result: Result, key: str) -> str:
    """A context value as text, since a PLC may send the lot as 7 and a person as "7". Empty if it is not set."""
    value = result.context.get(key)
    return "" if value is None else str(value)


def grade_text(grade: float) -> str:
    """Textile practice writes the half grade 3.5 as 3-4."""
    return f"{grade - 0.5:g}\N{EN DASH}{grade + 0.5:g}" if grade % 1 == 0.5 else f"{grade:g}"


def short_list(names: Iterable[str]) -> str:
    """The first LISTED names, for a sentence."""
    every = list(islice(names, LISTED + 1))
    return ", ".join(every[:LISTED]) + (" and more" if len(every) > LISTED else "")


def seq_list(seqs: Iterable[int]) -> str:
    """Results by their `seq`, for a sentence."""
    return f"no. {short_list(map(str, seqs))}"


def finding_text(result: Result) -> str:
    """A result's grade or label, if it has one."""
    return result.label or "" if result.grade is None else f"grade {grade_text(result.grade)}"


def why_text(failure: str, doubts: Sequence[str]) -> str:
    """The grounds of an outcome: what failed, if anything did, and apart from that why the sheet is incomplete."""
    reasons = "; ".join(doubts)
    return f"{failure}; also incomplete: {reasons}" if failure and reasons else failure or reasons


def not_found(what: str, name: str | None, known: Iterable[str]) -> PickglassError:
    """The error for a roll, lot or specimen that no result names. `known` are the other names, oldest first."""
    latest = [repr(other) for other in reversed(list(known)) if other]
    return PickglassError(
        f"no result is of {what} {name!r}" if name else f"no result names a {what}",
        f"the latest are {short_list(latest)}" if latest else f"name it with `pickglass trigger --{what} NAME`",
    )


def local_time(stamp: str) -> datetime:
    """An ISO 8601 time, in this machine's time zone."""
    return datetime.fromisoformat(stamp).astimezone()


def period_text(start: datetime, end: datetime) -> str:
    """As in "1 Mar 2024, 06:00 to 14:00 UTC"."""
    ends = f"{end:%H:%M}" if start.date() == end.date() else f"{end:%-d %b %Y, %H:%M}"
    until = "" if ends == f"{start:%H:%M}" else f" to {ends}"
    return f"{start:%-d %b %Y, %H:%M}{until} {end:%Z}"


def render_page(template: str, title: str, header: ReportHeader | PlainHeader, **values: object) -> bytes:
    """A report's HTML, from its template and these values."""
    from pickglass.pages import render

    running_title = "".join(f"\\{ord(letter):06x} " for letter in title[:80])  # CSS escapes keep it text
    values |= {"title": title, "grade": grade_text, "running_title": running_title, "made": datetime.now().astimezone()}
    values |= {"finding": finding_text, "is_corrected": is_corrected}
    return render("pickglass.reports", template, header=header, **values)
