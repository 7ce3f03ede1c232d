"""Writes results to the journal in groups, on a thread of its own, and copes with a full disk."""

import logging
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pickglass.errors import PickglassError
from pickglass.messages import Result, timestamp
from pickglass.station.alarms import Alarms
from pickglass.station.disk import SLICE_BYTES, Disk
from pickglass.station.journal import Event, Journal
from pickglass.station.originals import Originals
from pickglass.station.settings import JournalSettings

log = logging.getLogger(__name__)

T = TypeVar("T")
Reply = Callable[[Result | PickglassError], None]

MOST_WAITING = 4000  # results in memory; beyond this the journal counts as stuck
_LARGEST_GROUP = 500
_CHORES_S = 1.0
_FORGET_ROWS = 500
STALL_S = 30.0  # for one write. A poor SD card pauses for a few seconds
_BEHIND = PickglassError("the journal cannot keep up, so nothing passes", "check the disk or the SD card")


class Recorder:
    """A result exists once it is in the journal: only then is it sent, or given in reply to its trigger."""

    def __init__(
        self, state_dir: Path, settings: JournalSettings, disk: Disk, originals: Originals, alarms: Alarms
    ) -> None:
        self._settings, self._disk, self._originals, self._alarms = settings, disk, originals, alarms
        self.journal = self._opened(state_dir)
        self.next_seq = self.journal.last + 1
        self.sent: int = self.journal.fact("sent")  # the broker has every result up to this
        self.on_commit: Callable[[], None] = lambda: None
        self._sent_on_disk = self.sent
        self._results: deque[Result] = deque()
        self._events: deque[Event] = deque([Event(timestamp(), "start")])
        self._replies: dict[int, Reply] = {}
        self._stuck: PickglassError | None = None
        self._closing = False
        self._busy_since = math.inf
        self._work, self._hurry = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="journal", daemon=True)
        self._thread.start()

    @property
    def trouble(self) -> PickglassError | None:
        """Why nothing may pass now."""
        return self._stuck or (_BEHIND if len(self._results) >= MOST_WAITING or self._is_stalled() else None)

    def alarms(self) -> dict[str, str]:
        """What its own thread cannot report."""
        return {"hung disk": str(_BEHIND)} if self._is_stalled() else {}

    @property
    def has_room(self) -> bool:
        """In trouble, some more results can wait in memory for the disk to recover."""
        return len(self._results) < 2 * MOST_WAITING

    def add(self, result: Result, reply: Reply | None = None) -> None:
        """Takes the result numbered `next_seq`, from the inspection thread. Never waits."""
        self.next_seq += 1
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

    def _is_stalled(self) -> bool:
        return time.monotonic() > self._busy_since + STALL_S

    def _opened(self, state_dir: Path) -> Journal:
        try:
            return self.with_room(lambda: Journal(state_dir, writable=True))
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
                while self._results or self._events:
                    self._commit()
                if closing or time.monotonic() >= chores_due:
                    self._busy_since = time.monotonic()
                    chores_due = self._busy_since + _CHORES_S
                    self._chores()
            except (sqlite3.Error, OSError) as error:
                self._get_stuck(error)
            except Exception as error:  # if this thread ended, parts would go on passing with no record
                if not self._stuck:
                    log.exception("the journal failed")
                self._get_stuck(error)
            self._busy_since = math.inf
            if closing:
                return
            if self._stuck:
                self._refuse_replies(self._stuck)
                time.sleep(0.1)
            elif wrote:
                self._hurry.wait(self._settings.commit_ms / 1000)
            self._work.wait(_CHORES_S)

    def _commit(self) -> None:
        self._busy_since = time.monotonic()
        results = [self._results[index] for index in range(min(len(self._results), _LARGEST_GROUP))]
        events, sent = list(self._events), self.sent
        self.with_room(lambda: self.journal.write(results, events, {"sent": sent}))
        self._sent_on_disk = sent
        for _ in events:
            self._events.popleft()
        self._stuck = None
        self._alarms.set("journal", None)
        for result in results:
            if reply := self._replies.pop(result.seq, None):
                reply(result)
            self._results.popleft()
        self.on_commit()

    def _chores(self) -> None:
        self._disk.refill()
        low = "the disk is full or nearly so, and pictures are being given up; free some space"
        self._alarms.set("disk", low if self._disk.is_low() else None)
        if self.sent != self._sent_on_disk or self._stuck:
            self._commit()
        journal, quota = self.journal, self._settings.results_mb * 1e6
        until = time.monotonic() + _CHORES_S / 4  # a lowered quota is reached over many turns
        while journal.oldest < self._sent_on_disk and journal.used_bytes() > quota and time.monotonic() < until:
            self.with_room(lambda: journal.forget(min(journal.oldest + _FORGET_ROWS, self._sent_on_disk)))

    def _get_stuck(self, error: Exception) -> None:
        if self._disk.is_low():
            cause, remedy = "the disk is full and the journal's reserve is spent", "free some space"
            self._alarms.set("disk", "the disk is full; free some space")
        else:
            cause, remedy = f"the journal cannot be written ({error})", "check the disk or the SD card"
        self._stuck = PickglassError(f"{cause}, so nothing passes", remedy)
        self._alarms.set("journal", self._stuck)

    def _refuse_replies(self, error: PickglassError) -> None:
        for seq in list(self._replies):
            self._replies.pop(seq)(error)
