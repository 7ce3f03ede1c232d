"""Opens the results that a report is made from: a station's journal, or a dashboard's history."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.history import database
from pickglass.history.last_status import await_results
from pickglass.history.recorder import model_facts
from pickglass.inspection import model_file
from pickglass.labels import Labels, name_key
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import Change, Result, ResultsRequest, ResultsResponse
from pickglass.reports.common import Records, short_list
from pickglass.reports.corrections import apply_review
from pickglass.station.config.settings import read_station_file
from pickglass.station.line.names import read_names
from pickglass.station.models.store import held_path
from pickglass.station.storage import journal
from pickglass.station.storage.originals import original_path
from pickglass.station.storage.reviews import read_reviews, reviews_lost_at

log = logging.getLogger(__name__)


@contextmanager
def open_records(source: Path, station: str | None, broker: BrokerSettings | None) -> Iterator[Records]:
    """`source` is a station file, its state folder, or a dashboard's. A history's pictures come through `broker`."""
    if source.suffix.lower() == ".toml":
        folder = read_station_file(source).state_dir
    else:
        folder = source.parent if source.name == journal.FILE_NAME else source
    if os.access(folder / journal.FILE_NAME, os.R_OK):
        with journal.Journal(folder) as opened:
            yield _of_journal(opened, folder)
    elif os.access(source / database.FILE_NAME, os.R_OK) or (os.access(source, os.R_OK) and source.is_file()):
        name, now = _choose_station(database.read_stations(source), station), time.time()
        with ExitStack() as stack:
            records = _of_history(source, name, now)
            records = records._replace(elsewhere=cache(partial(_other_stations, source, name, now)))
            yield records._replace(png=_PictureFetcher(stack, broker).png) if broker else records
    else:
        raise PickglassError(
            f"{folder} holds neither a journal nor a history",
            "name a station that has run, or the dashboard's --state-dir, as a user who may read it (sudo)",
        )


def _of_journal(opened: journal.Journal, folder: Path) -> Records:
    labels, reviews = cache(partial(_stored_labels, folder)), read_reviews(opened)

    def results(since: str = "", until: str = "~") -> Iterator[Result]:
        for result in opened.results(since, until):
            if result.seq <= opened.last:  # a running station adds more, and every reading must give the same
                yield apply_review(result, reviews[result.id], labels(result.model)) if result.id in reviews else result

    names, lots = _model_names(opened.changes()), read_names(folder).lots
    last_seqs = {opened.id: opened.last}
    return Records(results, partial(_read_original, folder), names, labels, last_seqs, lots, reviews_lost_at(opened))


def _of_history(source: Path, station: str, now: float) -> Records:
    status, is_current = await_results(source, station, now)
    labels, last_seqs = cache(partial(_recorded_labels, source)), database.read_last_seqs(source, station)
    if status.journal in last_seqs:  # a backlog that has not arrived is then a gap at the end
        last_seqs[status.journal] = max(last_seqs[status.journal], status.seq)

    def results(since: str | None = None, until: str | None = None) -> Iterator[Result]:
        for _, result, reviewed_at, label in database.read_entries(source, station, since, until):
            if result.seq <= last_seqs.get(result.journal, 0):  # as for a journal
                yield apply_review(result, label, labels(result.model)) if reviewed_at else result

    names, unheard = _model_names(database.read_changes(source, station)), None if is_current else status.context
    return Records(results, lambda result: None, names, labels, last_seqs, unheard=unheard)


def _other_stations(source: Path, own: str, now: float, kind: str, key: str) -> dict[str, Records]:
    return {
        station: _of_history(source, station, now)
        for station in database.read_stations(source)
        if key and station != own and key in map(name_key, database.read_names(source, station, kind))
    }


def _choose_station(stations: list[str], wanted: str | None) -> str:
    if wanted in stations or (wanted is None and len(stations) == 1):
        return wanted or stations[0]
    if not stations:
        raise PickglassError("the history holds no station", "let the dashboard run first")
    cause = f"the history has no station {wanted!r}" if wanted else "the history has several stations"
    raise PickglassError(cause, f"choose with --station among {short_list(stations)}")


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
