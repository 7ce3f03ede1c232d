"""Opens the results that a report is made from: a station's journal, or a dashboard's history."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.history import database
from pickglass.history.decisions import DecisionStore
from pickglass.history.last_status import LastStatus, await_results
from pickglass.history.recorder import model_facts
from pickglass.inspection import model_file
from pickglass.labels import Labels, name_key
from pickglass.mqtt import topics
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import Acknowledgement, Change, Result, ResultsRequest, ResultsResponse
from pickglass.reports.common import Records, short_list
from pickglass.reports.corrections import apply_review
from pickglass.station.config.settings import read_station_file
from pickglass.station.line.context import key_of
from pickglass.station.line.names import read_names
from pickglass.station.models.held_files import held_path
from pickglass.station.running import is_running
from pickglass.station.storage import journal
from pickglass.station.storage.decisions import read_acknowledgements, read_amendments
from pickglass.station.storage.originals import original_path
from pickglass.station.storage.reviews import read_reviews, reviews_lost_at

log = logging.getLogger(__name__)

PictureReader = Callable[[Result], bytes | None]


class _Source(NamedTuple):
    """A station within a journal or a history, before its results are read."""

    origin: Path
    open: Callable[[], Records]
    has_name: Callable[[str, str], bool]  # takes a context key, such as "lot", and a name's key


@contextmanager
def open_records(source: Path, station: str | None, broker: BrokerSettings | None) -> Iterator[Records]:
    """`source` is a station file, its state folder, or a dashboard's. A history's pictures come through `broker`.

    The records are those of `station`, or of the only one. A history's other stations are `elsewhere`.
    """
    with ExitStack() as stack:
        stations = _open_sources(stack, [source], broker)
        yield stations.records(_choose_station(stations.names, station if is_history(source) else None))


@contextmanager
def open_roll(
    sources: Sequence[Path], name: str | None, station: str | None, broker: BrokerSettings | None
) -> Iterator[Records]:
    """As `open_records`, for several sources. Without `station`, it is the last to inspect that roll, or any."""
    with ExitStack() as stack:
        stations = _open_sources(stack, sources, broker)
        names = stations.names
        if len(sources) == 1 and not is_history(sources[0]):
            station = None
        elif station is None and len(names) > 1:
            times = {each: last_roll_time(stations.records(each), name) for each in stations.having("roll", name)}
            for each in times if name and not any(map(is_history, sources)) and any(times.values()) else ():
                if not times[each]:
                    log.warning("%s has no result of roll %r, so it adds nothing; check the name there", each, name)
            station = max(times, key=times.__getitem__, default=names[0])
        yield stations.records(_choose_station(names, station))


def history_records(source: Path, station: str, png: PictureReader) -> Records:
    """The records of one of a history's stations, which know of all its others."""
    return _Stations(_history_stations(source, png)).records(_choose_station(database.read_stations(source), station))


def is_source(path: Path) -> bool:
    """Whether it is a station file, a journal or a history, and so no roll's name."""
    try:
        files = (path / journal.FILE_NAME, path / database.FILE_NAME)
        return path.suffix.lower() in (".toml", ".sqlite") or any(file.exists() for file in files)
    except (OSError, ValueError):  # no file can have that name
        return False


def is_history(source: Path) -> bool:
    """Whether it is a dashboard's folder or its history file, and may be read."""
    if source.suffix.lower() == ".toml" or source.name == journal.FILE_NAME or _holds_journal(source):
        return False
    return os.access(source / database.FILE_NAME, os.R_OK) or (os.access(source, os.R_OK) and source.is_file())


def last_roll_time(records: Records, name: str | None) -> str:
    """Of the last result that has a place on that roll, or on any; empty if none has."""
    key = None if name is None else name_key(name)
    placed = (each for each in records.results() if each.cloth and key in (None, key_of(each.context, "roll")))
    return next((each.time for each in deque(placed, maxlen=1)), "")


def station_history(source: Path, station: str, status: LastStatus, is_current: bool, png: PictureReader) -> Records:
    """One station's records. `status` is its last, and `is_current` says whether that accounts for all its results."""
    labels, last_seqs = cache(partial(_recorded_labels, source)), database.read_last_seqs(source, station)
    if status.journal in last_seqs:  # a backlog that has not arrived is then a gap at the end
        last_seqs[status.journal] = max(last_seqs[status.journal], status.seq)

    def results(since: str | None = None, until: str | None = None) -> Iterator[Result]:
        for entry in database.read_entries(source, station, since, until):
            if entry.result.seq <= last_seqs.get(entry.result.journal, 0):  # as for a journal
                yield as_reviewed(entry, labels)

    def newest_first() -> Iterator[Result]:
        held = database.read_newest_first(source, station)
        return (result for result in held if result.seq <= last_seqs.get(result.journal, 0))

    decisions = DecisionStore(source)
    return Records(
        results,
        newest_first,
        png,
        _model_names(database.read_changes(source, station)),
        labels,
        last_seqs,
        unheard=None if is_current else status.context,
        amendments=decisions.amendments(station),
        acknowledgements=_by_stop(decisions.acknowledgements(station)),
    )


def as_reviewed(entry: database.Entry, labels: Callable[[str], Labels | None]) -> Result:
    """A history's result, as a person's review left it."""
    result = entry.result
    return apply_review(result, entry.reviewed_as, labels(result.model)) if entry.reviewed_at else result


class _Stations:
    """The stations of all sources, by name. The records of each know of the others."""

    def __init__(self, sources: Mapping[str, _Source]) -> None:
        self.names, self._sources = list(sources), sources
        self._opened: dict[str, Records] = {}

    def having(self, kind: str, name: str | None) -> list[str]:
        return [each for each, source in self._sources.items() if not name or source.has_name(kind, name_key(name))]

    def records(self, name: str) -> Records:
        if name not in self._opened:
            self._opened[name] = self._sources[name].open()._replace(elsewhere=partial(self._elsewhere, name))
        return self._opened[name]

    def _elsewhere(self, own: str, kind: str, key: str) -> dict[str, Records]:
        others = (name for name, source in self._sources.items() if key and name != own and source.has_name(kind, key))
        return {name: self.records(name) for name in others}


def _open_sources(stack: ExitStack, paths: Sequence[Path], broker: BrokerSettings | None) -> _Stations:
    found: dict[str, _Source] = {}
    png = _PictureFetcher(stack, broker).png if broker else None
    for path in paths:
        stations = _history_stations(path, png or _no_picture) if is_history(path) else _journal_station(stack, path)
        if twice := sorted(stations.keys() & found.keys()):
            cause = f"{found[twice[0]].origin} and {path} both hold the results of {twice[0]}"
            raise PickglassError(cause, "name only one of them, or give the stations different names")
        found |= stations
    return _Stations(found)


def _holds_journal(folder: Path) -> bool:
    return os.access(folder / journal.FILE_NAME, os.R_OK)


def _journal_station(stack: ExitStack, source: Path) -> dict[str, _Source]:
    if source.suffix.lower() == ".toml":
        folder = read_station_file(source).state_dir
    else:
        folder = source.parent if source.name == journal.FILE_NAME else source
    if not _holds_journal(folder):
        raise PickglassError(
            f"{folder} holds neither a journal nor a history",
            "name a station that has run, or the dashboard's --state-dir, as a user who may read it (sudo)",
        )
    opened = stack.enter_context(journal.Journal(folder))
    last = opened.result(opened.last) or next(opened.results(), None)
    return {last.station if last else str(folder): _Source(source, partial(_of_journal, opened, folder), _any_name)}


def _of_journal(opened: journal.Journal, folder: Path) -> Records:
    labels, reviews = cache(partial(_stored_labels, folder)), read_reviews(opened)

    def results(since: str = "", until: str = "~") -> Iterator[Result]:
        for result in opened.results(since, until):
            if result.seq <= opened.last:  # a running station adds more, and every reading must give the same
                yield apply_review(result, reviews[result.id], labels(result.model)) if result.id in reviews else result

    return Records(
        results,
        opened.newest_first,
        partial(_read_original, folder),
        _model_names(opened.changes()),
        labels,
        {opened.id: opened.last},
        read_names(folder).lots,
        reviews_lost_at(opened),
        amendments=read_amendments(opened),
        acknowledgements=_by_stop((opened.id, each) for each in read_acknowledgements(opened)),
        was_killed=not is_running(folder) and bool(opened.fact("busy")),
    )


def _history_stations(source: Path, png: PictureReader) -> dict[str, _Source]:
    now = time.time()

    def open_station(station: str) -> Records:
        return station_history(source, station, *await_results(source, station, now), png)

    @cache
    def keys(station: str, kind: str) -> set[str]:
        return set(map(name_key, database.read_names(source, station, kind)))

    def has_name(station: str, kind: str, key: str) -> bool:
        return key in keys(station, kind)

    return {
        station: _Source(source, partial(open_station, station), partial(has_name, station))
        for station in database.read_stations(source)
    }


def _any_name(kind: str, key: str) -> bool:
    return True


def _no_picture(result: Result) -> None:
    return None


def _by_stop(stored: Iterable[tuple[str, Acknowledgement]]) -> dict[tuple[str, int], Acknowledgement]:
    return {(journal_id, number): each for journal_id, each in stored for number in each.numbers}


def _choose_station(stations: list[str], wanted: str | None) -> str:
    found = [wanted] if wanted in stations else topics.matching(wanted or "*", stations)
    if len(found) == 1:
        return found[0]
    if not stations:
        raise PickglassError("the history holds no station", "let the dashboard run first")
    cause = "the history has several stations" if found else f"there are no results of a station {wanted!r}"
    raise PickglassError(cause, f"choose with --station among {short_list(found or stations)}")


def _model_names(changes: Iterable[Change]) -> dict[str, str]:
    return {change.model: change.name for change in changes}


def _stored_labels(state_dir: Path, sha256: str) -> Labels | None:
    try:
        return model_file.unpack(model_file.read_bytes(held_path(state_dir, sha256)), sha256).card.labels
    except PickglassError:
        return None


def _recorded_labels(source: Path, sha256: str) -> Labels | None:
    with database.reading(source) as connection:
        return model_facts(connection, sha256).labels


def _read_original(state_dir: Path, result: Result) -> bytes | None:
    try:
        return original_path(state_dir, result).read_bytes()
    except OSError:
        return None


class _PictureFetcher:
    """Asks the station for pictures, and gives up for good once it cannot be reached."""

    def __init__(self, stack: ExitStack, broker: BrokerSettings) -> None:
        self._stack, self._broker = stack, broker
        self._client: StationClient | None = None
        self._is_unreachable = False

    def png(self, result: Result) -> bytes | None:
        if self._is_unreachable:
            return None
        try:
            self._client = self._client or self._stack.enter_context(StationClient(self._broker))
            # After a lost state folder, the same number names another picture.
            request = ResultsRequest(first=result.seq, last=result.seq)
            held = self._client.call(result.station, "results", request, ResultsResponse).results
            return self._client.picture(result.station, result.seq) if held and held[0].id == result.id else None
        except Refused:
            return None
        except PickglassError as error:
            log.warning("The report lacks its pictures: %s", error)
            self._is_unreachable = True
            return None
