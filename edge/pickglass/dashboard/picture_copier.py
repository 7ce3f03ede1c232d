"""Copies the pictures that wait for review from their stations, while those are live."""

import logging
import threading
import time
from contextlib import suppress
from itertools import islice

from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_cache import PictureCache, views_of
from pickglass.errors import PickglassError
from pickglass.history import database, waiting
from pickglass.history.recorder import HistoryWriter, urgency_of
from pickglass.mqtt.client import Refused

log = logging.getLogger(__name__)

# These are choices, not measurements.
IDLE_S = 1.0  # between looks, when there was nothing to copy
REST = 3  # times as long as a copy took, so that stations and network are left alone most of the time
FULL_REST_S = 2.0  # after each copy, once the store is full: a busy line must not wear the disk out
RETRY_S = 60.0  # before a picture or a station is asked once more: it may only have been busy
_FORGET_S = 10 * RETRY_S  # after this, a refusal no longer counts as the first of two
_DEPTH = 200  # results of one station that are looked at beyond those held


class PictureCopier:
    """Stations take turns, a result each, in the order of the review queue."""

    def __init__(self, monitor: StationMonitor, recorder: HistoryWriter, pictures: PictureCache) -> None:
        self._monitor, self._recorder, self._pictures, self._store = monitor, recorder, pictures, pictures.store
        self._refused_at: dict[str, float] = {}  # by `Entry.key`
        self._unanswered_at: dict[str, float] = {}  # by station
        self._sizes: dict[str, tuple[str, int]] = {}  # the key and the bytes of what each station last sent

    def run(self, stopping: threading.Event) -> None:
        """Until `stopping` is set."""
        has_copied = False
        while self._store.quota and not stopping.wait(0 if has_copied else IDLE_S):
            has_copied = False
            try:
                for item in self._wanted():
                    if stopping.is_set():
                        return
                    has_copied = True
                    stopping.wait(self._copy(item))
            except Exception:  # if this thread ended, no picture would ever be copied
                log.exception("Pictures could not be copied")
                stopping.wait(RETRY_S)

    def note_refusal(self, entry: database.Entry) -> None:
        """The second refusal of a picture takes its result off the queue."""
        now = time.monotonic()
        self._refused_at = {key: at for key, at in self._refused_at.copy().items() if now - at < _FORGET_S}
        if now - self._refused_at.setdefault(entry.key, now) >= RETRY_S:
            self._recorder.mark_pictureless(entry)

    def was_refused(self, key: str) -> bool:
        """Whether its station refused that picture a moment ago."""
        return time.monotonic() - self._refused_at.get(key, -RETRY_S) < RETRY_S

    def _wanted(self) -> list[database.Entry]:
        """For each live station, the first in its queue that is not held, unless it is known to find no room."""
        live, wanted = self._monitor.live_statuses(), []
        with suppress(PickglassError), database.reading(self._recorder.path) as connection:  # the monitor reports it
            for run, station, journal in waiting.runs(connection):
                is_resting = time.monotonic() - self._unanswered_at.get(station, -RETRY_S) < RETRY_S
                if station not in live or live[station].journal != journal or is_resting:
                    continue
                queue = islice(waiting.in_order(connection, run, waiting.ALL), self._store.count(station) + _DEPTH)
                lacking = (each for each in queue if not self._store.holds(station, each.id))
                if first := next((each for each in lacking if not self.was_refused(each.key)), None):
                    key, size = self._sizes.get(station, ("", 0))
                    if key != first.key or self._store.would_take(station, first[:3], size):
                        wanted.append(database.find(connection, first.key))
        return wanted

    def _copy(self, entry: database.Entry) -> float:
        """Returns the seconds to rest."""
        result, begun = entry.result, time.monotonic()
        try:
            views = [self._pictures.fetch(result, view) for view in views_of(result)]
        except Refused:
            with suppress(PickglassError):
                self.note_refusal(entry)
            return REST * (time.monotonic() - begun)
        except PickglassError:
            self._unanswered_at[result.station] = time.monotonic()
            return 0
        self._sizes[result.station] = entry.key, sum(map(len, views))
        try:
            is_full = self._store.add(result, (urgency_of(result), entry.run, result.seq), views)
        except PickglassError as problem:
            cause = f"pictures cannot be kept for review while their station is off: {problem.cause}"
            self._monitor.report("pictures", PickglassError(cause, problem.remedy))
            return RETRY_S
        self._monitor.problems.pop("pictures", None)
        return max(REST * (time.monotonic() - begun), FULL_REST_S if is_full else 0)
