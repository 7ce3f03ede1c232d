"""Writes results to the journal in groups, on a thread of its own, and copes with the faults of its disk."""

import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from pickglass.codes import AlarmCode
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Result, timestamp
from pickglass.station.config.settings import JournalSettings
from pickglass.station.health.alarms import Alarms
from pickglass.station.storage.disk import SLICE_BYTES, Disk
from pickglass.station.storage.journal import Event, Journal
from pickglass.station.storage.originals import Originals

log = logging.getLogger(__name__)

T = TypeVar("T")
Reply = Callable[[Result | PickglassError], None]

MOST_WAITING = 4000  # results in memory; beyond this the journal counts as stuck
_LARGEST_GROUP = 500
_CHORES_S = 1.0
_FORGET_ROWS = 500
_SCRUB_ROWS = 200  # read back at each turn of the chores, so that damage is found before a report meets it
_QUIET_S = 2.0  # for which a replaced folder is left alone, since a copy or a deletion may still be under way
STALL_S = 30.0  # for one write. A poor SD card pauses for a few seconds
_BEHIND = PickglassError("the journal cannot keep up, so nothing passes", "check the disk or the SD card")
_REPAIRING = PickglassError("the journal is damaged and is being repaired, so nothing passes", "wait")


class Deferred(PickglassError):
    """The reply to a trigger whose result cannot be written yet. The result follows, as a second reply."""


class Recorder:
    """A result exists once it is in the journal: only then is it sent, or given in reply to its trigger."""

    def __init__(
        self, state_dir: Path, settings: JournalSettings, disk: Disk, originals: Originals, alarms: Alarms
    ) -> None:
        self._settings, self._disk, self._originals, self._alarms = settings, disk, originals, alarms
        self._state_dir = state_dir
        self.journal = self._opened(state_dir)
        self.next_seq = self.journal.last + 1
        self.sent: int = self.journal.fact("sent")  # the broker has every result up to this
        self.on_commit: Callable[[], None] = lambda: None
        self._sent_on_disk = self.sent
        self._results: deque[Result] = deque()
        self._events: deque[Event] = deque([Event(timestamp(), "start")])
        self._replies: dict[int, Reply] = {}
        self._deferred: dict[int, Reply] = {}
        self._is_kept: dict[int, Callable[[], bool]] = {}
        self._stuck: PickglassError | None = None
        self._folder_fault: PickglassError | None = None
        self._folder_seen: tuple[object, float] = None, 0.0  # a displaced folder's contents, and since when
        self._scrubbed = 0
        self._closing = False
        self._busy_since = math.inf
        self._work, self._hurry = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    @property
    def trouble(self) -> PickglassError | None:
        """Why nothing may pass now."""
        behind = len(self._results) >= MOST_WAITING or self._is_stalled()
        return self._folder_fault or self._originals.fault or self._stuck or (self._hold_up if behind else None)

    def check_folder(self) -> None:
        """Makes a missing, replaced or read-only state folder a `trouble` at once. From any thread."""
        if not self._folder_fault and (fault := self._find_folder_fault()):
            self._folder_fault = fault
            self._work.set()

    def alarms(self) -> dict[AlarmCode, str]:
        """What its own thread cannot report."""
        return {"hung_disk": str(self._hold_up)} if self._is_stalled() else {}

    @property
    def has_room(self) -> bool:
        """In trouble, some more results can wait in memory for the disk to recover."""
        return len(self._results) < 2 * MOST_WAITING

    def add(self, result: Result, reply: Reply | None = None, is_kept: Callable[[], bool] | None = None) -> None:
        """Takes the result numbered `next_seq`, from the inspection thread. Never waits.

        `is_kept` has the last word on `result.kept`. It is asked on the journal's thread, and may wait a little.
        """
        self.next_seq += 1
        if is_kept:
            self._is_kept[result.seq] = is_kept
        if reply:
            self._replies[result.seq] = reply
        self._results.append(result)
        if not self._work.is_set():
            self._work.set()
        if reply or len(self._results) == _LARGEST_GROUP:
            self._hurry.set()

    def flush(self, patience: float = 5.0) -> None:
        """Waits until what was added is in the journal, unless that is stuck."""
        deadline = time.monotonic() + patience
        while (self._results or self._replies) and not self._stuck and time.monotonic() < deadline:
            self._work.set()
            self._hurry.set()
            time.sleep(0.002)

    def close(self) -> None:
        self._events.append(Event(timestamp(), "stop"))
        self._closing = True
        self._work.set()
        self._hurry.set()
        self._thread.join(10)
        if self._results:
            log.warning("%d inspections could not be recorded: %s", len(self._results), self._stuck or _BEHIND)
        if not self._thread.is_alive():
            self.journal.close()

    def with_room(self, write: Callable[[], T]) -> T:
        """Tries again for as long as old pictures or the reserve can give space."""
        while True:
            try:
                return write()
            except sqlite3.OperationalError:
                if not (self._disk.is_low() and (self._originals.evict(SLICE_BYTES) or self._disk.release())):
                    raise

    @property
    def _hold_up(self) -> PickglassError:
        return _REPAIRING if self.journal.damaged else _BEHIND

    def _is_stalled(self) -> bool:
        return time.monotonic() > self._busy_since + STALL_S

    def _opened(self, state_dir: Path) -> Journal:
        try:
            return self.with_room(lambda: Journal(state_dir, writable=True, make_room=self._originals.evict))
        except (sqlite3.Error, OSError) as error:
            raise PickglassError(
                f"cannot open the journal in {state_dir}: {error}", "check that the folder is writable and has space"
            ) from error

    def _run(self) -> None:
        chores_due = 0.0
        while True:
            closing = self._closing
            self._work.clear()
            self._hurry.clear()
            wrote = bool(self._results)
            try:
                self._busy_since = time.monotonic()
                if self._mind_folder(closing):
                    while self._results or self._events:
                        self._commit()
                    if closing or self.journal.damaged or time.monotonic() >= chores_due:
                        self._busy_since = time.monotonic()
                        chores_due = self._busy_since + _CHORES_S
                        self._chores()
            except (sqlite3.Error, OSError, PickglassError) as error:
                self._get_stuck(error)
            except Exception as error:  # if this thread ended, parts would go on passing with no record
                if not self._stuck:
                    log.exception("the journal failed")
                self._get_stuck(error)
            self._busy_since = math.inf
            if closing:
                return
            if self._stuck:
                self._defer_replies(self._stuck)
                time.sleep(0.1)
            elif wrote:
                self._hurry.wait(self._settings.commit_ms / 1000)
            self._work.wait(_CHORES_S)

    def _is_displaced(self) -> bool:
        return self._disk.is_displaced() or self.journal.is_displaced()

    def _find_folder_fault(self) -> PickglassError | None:
        if (fault := self._disk.fault()) or not self._is_displaced():
            return fault
        return PickglassError(
            f"the state folder {self._state_dir} was emptied or replaced, so nothing passes",
            "leave it alone, and the station will restore its journal",
        )

    def _mind_folder(self, closing: bool = False) -> bool:
        """Keeps the folder's alarm, and restores it when it can. Returns whether the journal may be written."""
        self._folder_fault = fault = self._find_folder_fault()
        self._alarms.set("state_folder", fault or self._originals.fault)
        if not (fault and self._is_displaced()):
            self._folder_seen = None, 0.0
            return True
        # A stop closes the only copy of a deleted journal, so it cannot wait for the folder to come back.
        if not closing and (self._disk.fault() or not self._is_folder_quiet()):
            self._stuck = fault
            return False
        self._disk.restore()
        if self.journal.is_displaced():
            self.with_room(self.journal.restore)
        self._originals.recount()
        log.warning("restored the journal and the models in %s; pictures that were deleted are lost", self._state_dir)
        self._commit()
        return self._mind_folder()

    def _is_folder_quiet(self) -> bool:
        contents = {path: path.lstat().st_ctime_ns for path in self._state_dir.iterdir()}
        if contents != self._folder_seen[0]:
            self._folder_seen = contents, time.monotonic()
        return time.monotonic() > self._folder_seen[1] + _QUIET_S

    def _commit(self) -> None:
        self._busy_since = time.monotonic()
        results = [self._results[index] for index in range(min(len(self._results), _LARGEST_GROUP))]
        for index, result in enumerate(results if self._is_kept else ()):
            if (is_kept := self._is_kept.pop(result.seq, None)) and is_kept():
                results[index] = self._results[index] = structs.replace(result, kept=True)
        events, sent = list(self._events), self.sent
        self.with_room(lambda: self.journal.write(results, events, {"sent": sent}))
        self._sent_on_disk = sent
        for _ in events:
            self._events.popleft()
        self._stuck = None
        self._alarms.set("journal", None)
        for result in results:
            if reply := self._replies.pop(result.seq, None) or self._deferred.pop(result.seq, None):
                reply(result)
            self._results.popleft()
        self.on_commit()

    def _chores(self) -> None:
        self._disk.refill()
        self._disk.hold_files()
        self._originals.review(self._disk.is_low())
        low = "the disk is full or nearly so, and pictures are being given up; free some space"
        self._alarms.set("disk", low if self._disk.is_low() else None)
        if self.sent != self._sent_on_disk or self._stuck:
            self._commit()
        self._scrub()
        journal, quota = self.journal, self._settings.results_mb * 1e6
        until = time.monotonic() + _CHORES_S / 4  # a lowered quota is reached over many turns
        while journal.oldest < self._sent_on_disk and journal.used_bytes() > quota and time.monotonic() < until:
            self.with_room(lambda: journal.forget(min(journal.oldest + _FORGET_ROWS, self._sent_on_disk)))

    def _scrub(self) -> None:
        """Reads on through the journal, which repairs what it meets, and tells of the repairs."""
        rows = self.journal.payloads(self._scrubbed + 1, limit=_SCRUB_ROWS)
        self._scrubbed = rows[-1][0] if rows else 0
        self._alarms.set("journal_damage", self.journal.unacknowledged_damage())

    def _get_stuck(self, error: Exception) -> None:
        if self._folder_fault and not isinstance(error, PickglassError) and not self._disk.is_low():
            self._stuck = self._folder_fault
            return
        if isinstance(error, PickglassError):
            cause, remedy = error.cause, error.remedy
        elif self._disk.is_low() and not self.journal.damaged:
            cause, remedy = "the disk is full and the journal's reserve is spent", "free some space"
            self._alarms.set("disk", "the disk is full; free some space")
        else:
            cause, remedy = f"the journal cannot be written ({error})", "check the disk or the SD card"
        self._stuck = PickglassError(f"{cause}, so nothing passes", remedy)
        self._alarms.set("journal", self._stuck)

    def _defer_replies(self, error: PickglassError) -> None:
        for seq in list(self._replies):
            self._deferred[seq] = reply = self._replies.pop(seq)
            reply(Deferred(error.cause, f"{error.remedy}. This trigger was served, and result {seq} will follow then"))
