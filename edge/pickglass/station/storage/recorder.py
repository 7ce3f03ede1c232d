"""Writes results to the journal by group commit, on a thread of its own, and copes with the faults of its disk."""

import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from pickglass.codes import AlarmCode
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Result, timestamp
from pickglass.station.config.settings import JournalSettings
from pickglass.station.health.alarms import Alarms
from pickglass.station.storage.disk import SLICE_BYTES, Disk
from pickglass.station.storage.folder_watch import FolderWatch
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.journal_format import Event
from pickglass.station.storage.originals import IsKept, OriginalsStore
from pickglass.station.storage.totals import Tally

log = logging.getLogger(__name__)

T = TypeVar("T")
Reply = Callable[[Result | PickglassError], None]

MAX_PENDING = 4000  # results in memory; beyond this the journal counts as stuck
_MAX_GROUP = 500
_MAINTENANCE_INTERVAL_S = 1.0
_QUIET_S = 2.0  # without a result, after which the line counts as standing. It is a choice
_RETRY_S = 0.1  # after a failed write
_FORGET_ROWS = 500
_UNWRITTEN_ROWS = 20_000  # looked at after a kill, at most: ten seconds of the fastest station
_SCRUB_ROWS = 200  # read back at each maintenance, so that damage is found before a report meets it
STALL_S = 30.0  # for one write. A poor SD card pauses for a few seconds
_BEHIND = PickglassError("the journal cannot keep up, so nothing passes", "check the disk or the SD card")
_REPAIRING = PickglassError("the journal is damaged and is being repaired, so nothing passes", "wait")


class Deferred(PickglassError):
    """The reply to a trigger whose result cannot be written yet. The result follows, as a second reply."""


class ResultRecorder:
    """A result exists once it is in the journal: only then is it sent, or given in reply to its trigger."""

    def __init__(
        self, state_dir: Path, settings: JournalSettings, disk: Disk, originals: OriginalsStore, alarms: Alarms
    ) -> None:
        self._settings, self._disk, self._originals, self._alarms = settings, disk, originals, alarms
        self.journal = self._open_journal(state_dir)
        self._folder = FolderWatch(state_dir, disk, self.journal)
        self.next_seq = self.journal.last + 1
        self.sent: int = self.journal.fact("sent")  # the broker has acknowledged every result up to this `seq`
        self.tally = msgspec.json.decode(self.journal.fact("totals") or "{}", type=Tally)  # of what is committed
        self.on_commit: Callable[[], None] = lambda: None
        self._sent_on_disk = self.sent
        # While results come that no sender waits for, the fact `busy` is set: a kill may then cost some unnoticed.
        self._was_interrupted = self._busy_on_disk = bool(self.journal.fact("busy"))
        self._quiet_at = -math.inf
        self._pending: deque[Result] = deque()
        self._pending_events: deque[Event] = deque([Event(timestamp(), "start")])
        self._replies: dict[int, Reply] = {}  # by `seq`: called once that result is committed
        self._deferred: dict[int, Reply] = {}  # those that have been told that their result is delayed
        self._is_kept: dict[int, IsKept] = {}
        self._write_fault: PickglassError | None = None
        self._folder_fault: PickglassError | None = None
        self._scrubbed = 0  # the last `seq` that was read back
        self._closing = False
        self._busy_since = math.inf
        self._wakeup, self._commit_now = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    @property
    def storage_fault(self) -> PickglassError | None:
        """Why results or pictures cannot be stored now. Nothing may pass while it is set."""
        behind = len(self._pending) >= MAX_PENDING or self._is_stalled()
        return (
            self._folder_fault
            or self._originals.fault
            or self._write_fault
            or (self._backlog_fault if behind else None)
        )

    def check_folder(self) -> None:
        """Sets `storage_fault` at once if the state folder is missing, replaced or read-only. From any thread."""
        if not self._folder_fault and (fault := self._folder.find_fault()):
            self._folder_fault = fault
            self._wakeup.set()

    def alarms(self) -> dict[AlarmCode, str]:
        """The alarm of a write that hangs, which the journal's thread cannot raise itself."""
        return {"hung_disk": str(self._backlog_fault)} if self._is_stalled() else {}

    @property
    def has_room(self) -> bool:
        """Whether another result can wait in memory for the disk to recover."""
        return len(self._pending) < 2 * MAX_PENDING

    def add(self, result: Result, reply: Reply | None = None, is_kept: IsKept | None = None) -> None:
        """Takes the result numbered `next_seq`, from the inspection thread. Never waits.

        `is_kept` decides `result.kept`. It is asked on the journal's thread, and may wait a little.
        """
        self.next_seq += 1
        if not reply:
            self._quiet_at = time.monotonic() + _QUIET_S
        if is_kept:
            self._is_kept[result.seq] = is_kept
        if reply:
            self._replies[result.seq] = reply
        self._pending.append(result)
        if not self._wakeup.is_set():
            self._wakeup.set()
        if reply or len(self._pending) == _MAX_GROUP:
            self._commit_now.set()

    def flush(self, timeout: float = 5.0) -> None:
        """Waits until what was added is in the journal, unless that is stuck."""
        deadline = time.monotonic() + timeout
        while (self._pending or self._replies) and not self._write_fault and time.monotonic() < deadline:
            self._wakeup.set()
            self._commit_now.set()
            time.sleep(0.002)

    def close(self) -> None:
        """Commits what is pending and a `stop` event, and closes the journal."""
        self._pending_events.append(Event(timestamp(), "stop"))
        self._closing = True
        self._wakeup.set()
        self._commit_now.set()
        self._thread.join(10)
        if self._pending:
            log.warning("%d inspections could not be recorded: %s", len(self._pending), self._write_fault or _BEHIND)
        if not self._thread.is_alive():
            self.journal.close()

    def with_room(self, write: Callable[[], T]) -> T:
        """Calls `write`. On a full disk it tries again, for as long as old pictures or the reserve can give space."""
        while True:
            try:
                return write()
            except sqlite3.OperationalError:
                if not (self._disk.is_low() and (self._originals.evict(SLICE_BYTES) or self._disk.release())):
                    raise

    @property
    def _backlog_fault(self) -> PickglassError:
        return _REPAIRING if self.journal.damaged else _BEHIND

    def _is_busy(self) -> bool:
        return time.monotonic() < self._quiet_at and not self._closing

    def _is_stalled(self) -> bool:
        return time.monotonic() > self._busy_since + STALL_S

    def _open_journal(self, state_dir: Path) -> Journal:
        try:
            journal = self.with_room(lambda: Journal(state_dir, writable=True, make_room=self._originals.evict))
            if any(event.kind != "stop" for event in journal.events()[-1:]):
                with suppress(sqlite3.Error):  # the first commit reports a disk that is at fault
                    journal.amend(list(self._without_unwritten_pictures(journal)))
            return journal
        except (sqlite3.Error, OSError) as error:
            raise PickglassError(
                f"cannot open the journal in {state_dir}: {error}", "check that the folder is writable and has space"
            ) from error

    def _without_unwritten_pictures(self, journal: Journal) -> Iterator[Result]:
        """The last results whose pictures a kill left in memory, with `kept` false."""
        for seq in range(journal.last, max(journal.oldest, journal.last - _UNWRITTEN_ROWS) - 1, -1):
            if (result := journal.result(seq)) and result.kept:
                if self._originals.has(result):  # pictures are written in order
                    return
                yield structs.replace(result, kept=False)

    def _run(self) -> None:
        maintenance_due = 0.0
        while True:
            closing = self._closing
            self._wakeup.clear()
            self._commit_now.clear()
            wrote = bool(self._pending)
            try:
                self._busy_since = time.monotonic()
                if self._recover_folder(closing):
                    due = self.next_seq  # later ones wait their turn, or maintenance might never get one
                    while (self._pending and self._pending[0].seq < due) or self._pending_events:
                        self._commit()
                    if closing or self.journal.damaged or time.monotonic() >= maintenance_due:
                        self._busy_since = time.monotonic()
                        maintenance_due = self._busy_since + _MAINTENANCE_INTERVAL_S
                        self._maintain()
            except (sqlite3.Error, OSError, PickglassError) as error:
                self._note_write_fault(error)
            except Exception as error:  # if this thread ended, parts would go on passing with no record
                if not self._write_fault:
                    log.exception("the journal failed")
                self._note_write_fault(error)
            self._busy_since = math.inf
            if closing:
                return
            if self._write_fault:
                self._defer_replies(self._write_fault)
                time.sleep(_RETRY_S)
            elif wrote:
                self._commit_now.wait(self._settings.commit_ms / 1000)
            self._wakeup.wait(_MAINTENANCE_INTERVAL_S)

    def _recover_folder(self, closing: bool = False) -> bool:
        """Updates the folder's alarm, and restores the folder if it can. Returns whether the journal may be written."""
        self._folder_fault = fault = self._folder.find_fault()
        self._alarms.set("state_folder", fault or self._originals.fault)
        if not (fault and self._folder.is_displaced()):
            self._folder.reset()
            return True
        # A stop closes the only copy of a deleted journal, so it cannot wait for the folder to come back.
        if not (closing or self._folder.can_restore()):
            self._write_fault = fault
            return False
        self.with_room(self._folder.restore)
        self._originals.recount()
        self._commit()
        return self._recover_folder()

    def _next_group(self) -> list[Result]:
        """The oldest pending results. Each may wait for its pictures, so a group ends after `commit_ms`."""
        results: list[Result] = []
        until = time.monotonic() + self._settings.commit_ms / 1000
        for index in range(min(len(self._pending), _MAX_GROUP)):
            result = self._pending[index]
            if results and result.seq in self._is_kept and time.monotonic() > until:
                break
            if (is_kept := self._is_kept.pop(result.seq, None)) and is_kept():
                result = self._pending[index] = structs.replace(result, kept=True)
            results.append(result)
        return results

    def _commit(self) -> None:
        self._busy_since = time.monotonic()
        results = self._next_group()
        if results and self._was_interrupted:
            results[0] = structs.replace(results[0], interrupted=True)
        events, sent = list(self._pending_events), self.sent
        busy = self._is_busy() or (self._was_interrupted and not results)
        facts: dict[str, object] = {"sent": sent, "busy": busy}
        if (tally := self.tally.plus(results)) is not self.tally:
            facts["totals"] = msgspec.json.encode(tally).decode()
        self.with_room(lambda: self.journal.write(results, events, facts))
        self._sent_on_disk, self._busy_on_disk, self.tally = sent, busy, tally
        self._was_interrupted &= not results
        for _ in events:
            self._pending_events.popleft()
        self._write_fault = None
        self._alarms.set("journal", None)
        for result in results:
            if reply := self._replies.pop(result.seq, None) or self._deferred.pop(result.seq, None):
                reply(result)
            self._pending.popleft()
        self.on_commit()

    def _maintain(self) -> None:
        self._disk.refill()
        self._disk.hold_files()
        self._originals.retry(self._disk.is_low())
        low = "the disk is full or nearly so, and pictures are being given up; free some space"
        self._alarms.set("disk", low if self._disk.is_low() else None)
        has_quietened = self._busy_on_disk and not (self._is_busy() or self._was_interrupted)
        if self.sent != self._sent_on_disk or has_quietened or self._write_fault:
            self._commit()
        self._scrub()
        journal, quota = self.journal, self._settings.results_mb * 1e6
        until = time.monotonic() + _MAINTENANCE_INTERVAL_S / 4  # a lowered quota is reached over many turns
        # Only results that the broker has acknowledged are dropped, so a backlog may exceed the quota.
        while journal.oldest < self._sent_on_disk and journal.used_bytes() > quota and time.monotonic() < until:
            self.with_room(lambda: journal.forget(min(journal.oldest + _FORGET_ROWS, self._sent_on_disk)))

    def _scrub(self) -> None:
        """Reads on through the journal, which repairs what it meets, and tells of the repairs."""
        rows = self.journal.payloads(self._scrubbed + 1, limit=_SCRUB_ROWS)
        self._scrubbed = rows[-1][0] if rows else 0
        self._alarms.set("journal_damage", self.journal.unacknowledged_damage())

    def _note_write_fault(self, error: Exception) -> None:
        if self._folder_fault and not isinstance(error, PickglassError) and not self._disk.is_low():
            self._write_fault = self._folder_fault
            return
        if isinstance(error, PickglassError):
            cause, remedy = error.cause, error.remedy
        elif self._disk.is_low() and not self.journal.damaged:
            cause, remedy = "the disk is full and the journal's reserve is spent", "free some space"
            self._alarms.set("disk", "the disk is full; free some space")
        else:
            cause, remedy = f"the journal cannot be written ({error})", "check the disk or the SD card"
        self._write_fault = PickglassError(f"{cause}, so nothing passes", remedy)
        self._alarms.set("journal", self._write_fault)

    def _defer_replies(self, error: PickglassError) -> None:
        for seq in list(self._replies):
            self._deferred[seq] = reply = self._replies.pop(seq)
            reply(Deferred(error.cause, f"{error.remedy}. This trigger was served, and result {seq} will follow then"))
