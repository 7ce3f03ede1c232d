"""Writing the history: each result once, a note of every gap, and no more than the quota."""

import fcntl
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from pickglass.errors import PickglassError
from pickglass.finding import Verdict
from pickglass.history import database, repair
from pickglass.io import sqlite, sqlite_salvage
from pickglass.io.checksums import sealed
from pickglass.labels import Labels
from pickglass.mqtt.messages import Result, Status, timestamp

log = logging.getLogger(__name__)

# The order in which kept pictures are offered for review, highest first.
URGENCY: dict[Verdict, int] = {"pass": 1, "invalid": 2, "fail": 3, "review": 4}
MAX_CHANGES = 1000  # of one station
_SET_REVIEW = "unsent = 1, urgency = ?, reviewed_at = ?, reviewed_as = ?, reviewed_by = ?, filed = ?"


class ModelFacts(msgspec.Struct, frozen=True):
    """What a status told of a model. Its results outlast its time on the station."""

    name: str = ""
    article: str | None = None
    labels: Labels | None = None


class MissingRange(NamedTuple):
    """A range of `seq`, inclusive, in which results of one journal are missing."""

    station: str
    journal: str
    first: int
    last: int


def is_untaught(result: Result) -> bool:
    """Whether it comes from a station that had no model yet, and so is no verdict on anything."""
    return result.code == "no_model"


def urgency_of(result: Result) -> int:
    """Its place in the review queue while it has no review; 0: it does not wait there."""
    return URGENCY[result.verdict] if result.kept and not is_untaught(result) else 0


def model_facts(connection: sqlite3.Connection, model: str) -> ModelFacts:
    """What is known of the model with that hash; empty if nothing is."""
    row = connection.execute("SELECT body FROM models WHERE model = ?", (model,)).fetchone()
    return msgspec.json.decode(row[0], type=ModelFacts) if row else ModelFacts()


class HistoryWriter:
    """The one writer of a history. Thread-safe."""

    def __init__(self, folder: Path, quota_bytes: int) -> None:
        self.path = folder / database.FILE_NAME
        self._quota = quota_bytes
        self._lock = threading.Lock()
        self._closed = False
        self.damage_suspected = threading.Event()  # set when a write meets damage: it is time for `check_and_repair`
        with ExitStack() as opened:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                lock_file = os.open(folder, os.O_RDONLY)
                opened.callback(os.close, lock_file)
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                sqlite_salvage.finish_replacing(self.path)
                self._connect()
                opened.callback(lambda: self._connection.close())
                try:
                    self._prepare()
                except (sqlite3.Error, UnicodeDecodeError) as error:
                    if not sqlite_salvage.is_damage(error):
                        raise
                    self._repair()
            except BlockingIOError:
                raise PickglassError(
                    f"another dashboard uses {folder}", "stop it, or name another --state-dir"
                ) from None
            except OSError as error:
                raise PickglassError(f"cannot use {folder}: {error.strerror}", "name another --state-dir") from error
            except sqlite3.Error as error:
                raise PickglassError(f"cannot open the history {self.path}: {error}", "check its disk") from error
            self._opened = opened.pop_all()

    def close(self) -> None:
        """Closes the file, and frees the folder for another dashboard."""
        with self._lock:
            self._closed = True
            self._opened.close()

    def check_and_repair(self) -> None:
        """Checks the whole file, which takes a while, and repairs it if it is damaged."""
        self.damage_suspected.clear()
        if repair.is_damaged(self.path):
            try:
                with self._lock:
                    if not self._closed:
                        self._repair()
            except (sqlite3.Error, OSError) as error:
                cause = f"the history {self.path} is damaged, and cannot be repaired: {error}"
                raise PickglassError(cause, "free as much space as it takes, or move it away") from error

    def unacknowledged_damage(self) -> PickglassError | None:
        """Tells of a repair for as long as its damaged file is kept."""
        if (folder := max(self.path.parent.glob("damaged-*"), default=None)) is None:
            return None
        return PickglassError(
            "the history was damaged and has been repaired, and lost results are fetched again from the stations",
            f"check its disk, then move {folder} away to clear this",
        )

    def add(
        self, results: Iterable[Result], statuses: Iterable[Status] = (), retained: Iterable[Status] = ()
    ) -> list[Result]:
        """Returns the results that were new. `retained` are statuses of any age, which the broker had stored."""
        with self._transaction():
            new = [result for result in results if self._add_result(result)]
            for status in retained:
                self._add_status(status, heard_at=0)
            for status in statuses:
                self._add_status(status, time.time())
            self._enforce_quota()
        return new

    def gaps(self) -> list[MissingRange]:
        """For each run, a range that spans its gaps.

        What came before the dashboard first saw a station is fetched only into the first half of the quota.
        """
        with self._transaction():
            rows = self._connection.execute(
                "SELECT station, journal, min(first), max(last) FROM gaps JOIN runs USING (run)"
                " WHERE first > 1 OR ? GROUP BY run",
                (self._used_bytes() < self._quota / 2,),
            )
            return [MissingRange(*row) for row in rows]

    def give_up(self, gap: MissingRange) -> None:
        """The station cannot send what is still missing of this range."""
        with self._transaction():
            run, _ = self._run(gap.station, gap.journal)
            # A gap from seq 1 lies before the dashboard first saw the station, and is not counted as lost.
            cut = [(first, last) for first, last in self._close_gaps(run, gap.first, gap.last) if first > 1]
            lost = sum(min(last, gap.last) - max(first, gap.first) + 1 for first, last in cut)
            self._connection.execute("UPDATE runs SET lost = lost + ? WHERE run = ?", (lost, run))

    def mark_reviewed(self, entry: database.Entry, label: str | None, by: str = "", filed: Iterable[str] = ()) -> None:
        """Stores a review, and takes the result off the review queue. It is unsent until `mark_sent`."""
        self._update(entry, _SET_REVIEW, 0, timestamp(), label, by, " ".join(filed))

    def mark_withdrawn(self, entry: database.Entry, by: str) -> None:
        """Takes a review back, and returns the result to the queue. That is unsent until `mark_sent`."""
        self._update(entry, _SET_REVIEW, urgency_of(entry.result), None, None, by, "")

    def mark_sent(self, entry: database.Entry) -> None:
        """The result's station has taken its review, or its withdrawal."""
        self._update(entry, "unsent = 0")

    def mark_pictureless(self, entry: database.Entry) -> None:
        """Takes a result off the review queue, since its station no longer has the picture."""
        self._update(entry, "urgency = 0")

    def set_hidden(self, station: str, hidden: bool) -> None:
        """Stores whether a station's tile is hidden."""
        with self._transaction():
            self._connection.execute("REPLACE INTO stations VALUES (?, ?)", (station, hidden))

    def _update(self, entry: database.Entry, assignments: str, *values: object) -> None:
        with self._transaction():
            statement = f"UPDATE results SET {assignments} WHERE run = ? AND seq = ? AND id = ?"
            self._connection.execute(statement, (*values, entry.run, entry.result.seq, entry.result.id))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._lock, self._connection:
                yield
        except sqlite3.Error as error:
            if sqlite_salvage.is_damage(error):
                self.damage_suspected.set()
            remedy = "check its disk: what is missed is fetched from the stations afterwards"
            raise PickglassError(f"cannot write the history: {error}", remedy) from error

    def _connect(self) -> None:
        self._connection = sqlite.connect(self.path, "rwc", database.WAIT_S)

    def _repair(self) -> None:
        draft = sqlite_salvage.draft_of(self.path)
        try:
            saved = repair.rebuild(self.path, draft)
            sqlite_salvage.replace(self.path, draft, sqlite_salvage.spare_folder(self.path, "damaged"))
        finally:
            draft.unlink(missing_ok=True)
        self._connection.close()
        self._connect()
        self._prepare()
        log.warning("The history %s was damaged; %d results were saved", self.path, saved)

    def _prepare(self) -> None:
        if not self._connection.execute("SELECT 1 FROM sqlite_schema").fetchone():
            self._connection.executescript(f"PRAGMA auto_vacuum = FULL; BEGIN; {database.SCHEMA} COMMIT;")
        database.check_format(self._connection, self.path)
        if database.is_format_1(self._connection):
            log.info("Upgrading the history %s to format %d", self.path, database.VERSION)
            with self._connection:  # A failure leaves format 1 whole.
                self._connection.executescript(f"BEGIN; {database.UPGRADE} COMMIT;")
        # NORMAL may lose the last commits at a power cut. They then form a gap, and are fetched again.
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 16000000;"
        )

    def _run(self, station: str, journal: str) -> tuple[int, int]:
        """The run's number, and its highest seq."""
        query = "SELECT run, high FROM runs WHERE station = ? AND journal = ?"
        while (row := self._connection.execute(query, (station, journal)).fetchone()) is None:
            self._connection.execute("INSERT OR IGNORE INTO stations (station) VALUES (?)", (station,))
            self._connection.execute("INSERT INTO runs (station, journal) VALUES (?, ?)", (station, journal))
        return row

    def _add_result(self, result: Result) -> bool:
        run, high = self._run(result.station, result.journal)
        body = sealed(msgspec.json.encode(result))
        inserted = self._connection.execute(
            "INSERT OR IGNORE INTO results (run, seq, id, time, verdict, urgency, body) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (run, result.seq, result.id, result.time, result.verdict, urgency_of(result), body),
        ).rowcount
        if result.seq > high:
            self._advance(run, high, missing_to=result.seq - 1, seq=result.seq)
        else:
            self._close_gaps(run, result.seq, result.seq)
        return bool(inserted)

    def _add_status(self, status: Status, heard_at: float) -> None:
        last = status.journal, status.seq, status.state == "stopped", heard_at, msgspec.json.encode(status.context)
        self._connection.execute("REPLACE INTO statuses VALUES (?, ?, ?, ?, ?, ?)", (status.station, *last))
        run, high = self._run(status.station, status.journal)
        if (sent := status.seq - status.backlog) > high:  # No later result may ever come to show this gap.
            self._advance(run, high, missing_to=sent, seq=sent)
        if status.labels is not None:
            facts = msgspec.json.encode(ModelFacts(status.model_name, status.article, status.labels))
            self._connection.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (status.model, facts))
        changes = [(status.station, msgspec.json.encode(change)) for change in status.changes[-MAX_CHANGES:]]
        if self._connection.executemany("INSERT OR IGNORE INTO changes VALUES (NULL, ?, ?)", changes).rowcount > 0:
            self._connection.execute(
                "DELETE FROM changes WHERE entry IN"
                " (SELECT entry FROM changes WHERE station = ? ORDER BY entry DESC LIMIT -1 OFFSET ?)",
                (status.station, MAX_CHANGES),
            )

    def _advance(self, run: int, high: int, *, missing_to: int, seq: int) -> None:
        if missing_to > high:
            # Gaps that touch are joined, so that one request fetches what a run of statuses revealed.
            touching = "DELETE FROM gaps WHERE run = ? AND last = ? RETURNING first"
            (first,) = self._connection.execute(touching, (run, high)).fetchone() or (high + 1,)
            self._connection.execute("INSERT INTO gaps VALUES (?, ?, ?)", (run, first, missing_to))
        self._connection.execute("UPDATE runs SET high = ? WHERE run = ?", (seq, run))

    def _close_gaps(self, run: int, first: int, last: int) -> list[tuple[int, int]]:
        """Takes a range out of the gaps, and returns those that it touched, as they were."""
        cut = self._connection.execute(
            "DELETE FROM gaps WHERE run = ? AND last >= ? AND first <= ? RETURNING first, last", (run, first, last)
        ).fetchall()
        rests = [(run, a, b) for start, end in cut for a, b in ((start, first - 1), (last + 1, end)) if a <= b]
        self._connection.executemany("INSERT INTO gaps VALUES (?, ?, ?)", rests)
        return cut

    def _used_bytes(self) -> int:
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count,"
        return self._connection.execute(f"{query} pragma_page_size").fetchone()[0]

    def _enforce_quota(self) -> None:
        oldest = "DELETE FROM results WHERE arrival IN (SELECT arrival FROM results ORDER BY arrival LIMIT 200)"
        while self._used_bytes() > self._quota and self._connection.execute(oldest).rowcount:
            pass
