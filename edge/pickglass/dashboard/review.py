"""The review queue. A person's label is stored, sent to the station, and saved with its picture for training."""

import itertools
import random
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from pickglass.dashboard import reviewed_folder
from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_cache import PictureCache, views_of
from pickglass.dashboard.picture_copier import PictureCopier
from pickglass.errors import PickglassError
from pickglass.history import database, waiting
from pickglass.history.recorder import HistoryWriter, model_facts, urgency_of
from pickglass.io.data_folders import folder_name
from pickglass.io.pictures import decode_picture
from pickglass.labels import DEFECT, GOOD, Classes, Flaws, Grades, Labels
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import Response, Result, ReviewRequest
from pickglass.training.data.spelling import MAX_LABEL_LENGTH, folded, means_good, tidy

# Each half grade has the letter that lies between its two digits on a keyboard.
GRADE_KEYS = {1.0: "1", 1.5: "q", 2.0: "2", 2.5: "w", 3.0: "3", 3.5: "e", 4.0: "4", 4.5: "r", 5.0: "5"}
_NAME_KEYS = "1234567890"  # A letter starts a typed name.
_RESEND_S = 10.0  # as for a gap in the history
_TRIES = 10  # results whose pictures are tried in one search for the next item


class LabelOption(msgspec.Struct):
    """A label that the reviewer may choose, and its key on the keyboard."""

    label: str
    key: str | None


class Review(msgspec.Struct):
    """A person's word on a result."""

    label: str | None  # None: it cannot be judged
    by: str
    time: str


class ReviewItem(msgspec.Struct):
    """A result as the review page shows it."""

    result: Result
    suggested: str | None  # None: it cannot be judged
    choices: list[LabelOption]
    open: bool  # any other name may be given
    reviewed: Review | None
    not_taught: str | None  # why its picture is not saved for teaching


class Receipt(msgspec.Struct):
    """What became of a decision or a withdrawal."""

    reviewed: Review | None
    folder: str | None  # the DATA folder that its picture went into
    warning: str | None


class Backlog(msgspec.Struct):
    """How many results wait for review."""

    ready: int  # their pictures can be had now
    away: dict[str, int]  # the others, by the station that has their pictures and is not live


def with_key(entry: database.Entry) -> Result:
    """The result with its key in the history as its `id`, which is how the page knows it."""
    return msgspec.structs.replace(entry.result, id=entry.key)


def label_of(result: Result) -> str | None:
    """The station's grade or label, as text."""
    return result.label if result.grade is None else f"{result.grade:g}"


def choices_for(result: Result, labels: Labels | None, given: Sequence[str] = ()) -> list[LabelOption]:
    """The labels to offer: the model's or, if those are not known, what the result implies; then those `given`.

    The latter have no key, since a new one would move the others'.
    """
    if isinstance(labels, Grades) or result.grade is not None:
        taught = labels.steps if isinstance(labels, Grades) else ()
        return [LabelOption(f"{grade:g}", GRADE_KEYS.get(grade)) for grade in sorted({*GRADE_KEYS, *taught})]
    if isinstance(labels, Flaws):
        names = [GOOD, *labels.names, DEFECT]
    else:
        names = list(labels.names) if isinstance(labels, Classes) else [result.label] if result.label else []
    keyed = map(LabelOption, dict.fromkeys(names), itertools.chain(_NAME_KEYS, itertools.repeat(None)))
    return [*keyed, *(LabelOption(name, None) for name in given if folded(name) not in map(folded, names))]


class ReviewQueue:
    """Offers results for review, and saves the decisions."""

    def __init__(
        self, monitor: StationMonitor, recorder: HistoryWriter, pictures: PictureCache, client: StationClient
    ) -> None:
        self._client = client
        self._monitor = monitor
        self._recorder = recorder
        self._pictures = pictures
        self._copier = PictureCopier(monitor, recorder, pictures)
        self._saving = threading.Lock()  # so that the history, the folder and the station end with the same review

    def find(self, key: str) -> database.Entry:
        """The result with that `Entry.key`."""
        with database.reading(self._recorder.path) as connection:
            return database.find(connection, key)

    def find_item(self, key: str) -> ReviewItem:
        """Likewise for the page, with the key as its `id`."""
        entry = self.find(key)
        result, (labels, data) = entry.result, self._subject(entry.result)
        graded = isinstance(labels, Grades) or result.grade is not None
        choices = choices_for(result, labels, [] if graded else reviewed_folder.labels_in(data))
        not_taught = reviewed_folder.why_not_taught(result)
        return ReviewItem(with_key(entry), label_of(result), choices, not graded, _review_of(entry), not_taught)

    def next_item(self, station: str | None, passes: bool, skipped: Sequence[str]) -> ReviewItem | None:
        """The most urgent, then the newest, whose picture can be had."""
        failures: dict[str, PickglassError] = {}  # by station: one that does not answer must not hold up the others
        for _ in range(_TRIES):
            if (entry := self._first(station, passes, set(skipped), set(failures))) is None:
                break
            try:
                self._pictures.read(entry.result)
            except Refused:
                self._copier.note_refusal(entry)
                skipped = [*skipped, entry.key]
            except PickglassError as error:
                failures[entry.result.station] = error
            else:
                return self.find_item(entry.key)
        if failures:
            raise next(iter(failures.values()))
        return None

    def backlog(self, station: str | None, passes: bool) -> Backlog:
        """A result of a journal that its station has lost counts only if its picture is held here."""
        backlog, urgencies = Backlog(0, {}), waiting.PASSED if passes else waiting.NOT_PASSED
        live = self._monitor.live_statuses()
        with database.reading(self._recorder.path) as connection:
            runs = waiting.runs(connection, station)
            newest = {run.station: run for run in runs}
            for run in runs:
                if run.station in live and live[run.station].journal == run.journal:
                    backlog.ready += waiting.count(connection, run.number, urgencies)
                    continue
                backlog.ready += (held := sum(1 for _ in self._held(connection, run, urgencies)))
                is_away = run.station not in live and run == newest[run.station]
                if is_away and (rest := waiting.count(connection, run.number, urgencies) - held):
                    backlog.away[run.station] = rest
        return backlog

    def decide(self, key: str, label: str | None, by: str = "", replaces: str | None = None) -> Receipt:
        """Saves a review. It takes the place of an earlier one only if `replaces` is that one's time."""
        item = self.find_item(key)
        label = None if label is None else self._spelt(label, item)
        with self._saving:
            entry = self.find(key)
            data = self._subject(entry.result)[1]
            is_taught = label is not None and not item.not_taught
            if entry.reviewed_at not in (None, replaces):
                if entry.reviewed_as != label:
                    raise _overtaken(entry)
                return Receipt(_review_of(entry), str(data) if entry.filed else None, None)  # said twice
            if label is not None and is_taught:
                filed, warning = self._file(data, entry.result, label), None
            else:
                filed, warning = [], self._unfile(data, entry)
            self._recorder.mark_reviewed(entry, label, by.strip(), filed)
            entry, unsent = self._settle(entry.result)
        return Receipt(_review_of(entry), str(data) if is_taught else None, warning or unsent)

    def withdraw(self, key: str, by: str = "", replaces: str | None = None) -> Receipt:
        """Takes back the review of that time. The station's verdict counts again, and waits for review."""
        with self._saving:
            entry = self.find(key)
            if entry.reviewed_at is None:
                return Receipt(None, None, None)
            if entry.reviewed_at != replaces:
                raise _overtaken(entry)
            warning = self._unfile(self._subject(entry.result)[1], entry)
            self._recorder.mark_withdrawn(entry, by.strip())
            _, unsent = self._settle(entry.result)
        return Receipt(None, None, warning or unsent)

    def record(self, result: Result, label: str | None, by: str, *, withdrawn: bool = False) -> None:
        """For a screen that keeps its own pictures: replaces any review, and saves no picture.

        Raises PickglassError if the history does not hold the result yet.
        """
        with self._saving:
            with database.reading(self._recorder.path) as connection:
                entry = database.find_result(connection, result)
            reviewed_folder.remove_pictures(self._subject(result)[1], entry.filed)
            if withdrawn:
                self._recorder.mark_withdrawn(entry, by)
            else:
                self._recorder.mark_reviewed(entry, label, by)
            self._settle(result)

    def work_until(self, stopping: threading.Event) -> None:
        """Sends each live station the reviews that it has not taken, and copies its pictures, again and again."""
        threading.Thread(target=self._copier.run, args=(stopping,), name="pictures", daemon=True).start()
        while not stopping.wait(_RESEND_S):
            with suppress(PickglassError):  # the monitor reports a history that cannot be read
                with database.reading(self._recorder.path) as connection:
                    unsent = database.unsent_reviews(connection)
                live = self._monitor.live_statuses()
                for entry in random.sample(unsent, len(unsent)):  # so that one refusal cannot hold up the rest
                    status = live.get(entry.result.station)
                    if status and status.journal == entry.result.journal and status.oldest <= entry.result.seq:
                        with self._saving:
                            if self._settle(entry.result)[1]:
                                del live[entry.result.station]  # its other reviews wait for the next round

    def _subject(self, result: Result) -> tuple[Labels | None, Path]:
        """The labels of the result's model, and the DATA folder for its picture."""
        with database.reading(self._recorder.path) as connection:
            facts = model_facts(connection, result.model)
        return facts.labels, reviewed_folder.data_folder(self._monitor.folder, result, facts.article)

    def _spelt(self, label: str, item: ReviewItem) -> str:
        """A typed label as the model or an earlier review spells it."""
        known = [choice.label for choice in item.choices]
        if label not in (*known, item.suggested):
            if isinstance(self._subject(item.result)[0], Flaws) and means_good(label):
                return GOOD  # Training reads it so, and the sheets must agree.
            label = next((each for each in known if folded(each) == folded(label)), tidy(label))
            if not item.open and label not in known:
                raise PickglassError(f"{label[:40]!r} is not a grade", "choose one of those shown")
            if len(label) > MAX_LABEL_LENGTH:
                raise PickglassError("that name is too long", f"give one of at most {MAX_LABEL_LENGTH} letters")
        folder_name(label)
        return label

    def _file(self, data: Path, result: Result, label: str) -> list[str]:
        name = f"picture {result.seq} of {result.station}"
        images = [decode_picture(self._pictures.read(result, view), name) for view in views_of(result)]
        return reviewed_folder.file_pictures(data, result, images, label)

    def _unfile(self, data: Path, entry: database.Entry) -> str | None:
        """Deletes the pictures of an earlier review. Returns a warning if they cannot be found."""
        filed = list(entry.filed)
        if entry.reviewed_as is not None and not filed and not reviewed_folder.why_not_taught(entry.result):
            try:  # Format 1 did not note their names, which come from their pixels.
                filed = self._file(data, entry.result, entry.reviewed_as)
            except PickglassError:
                return f"Its picture may still lie in {data}, under {entry.reviewed_as}: delete it there."
        reviewed_folder.remove_pictures(data, filed)
        return None

    def _settle(self, result: Result) -> tuple[database.Entry, str | None]:
        """Passes on what the history says of a result. Returns that, and a warning if a live station refused it."""
        with database.reading(self._recorder.path) as connection:
            entry = database.find_result(connection, result)
        withdrawn = entry.reviewed_at is None
        self._pictures.store.set_urgency(result, urgency_of(result) if withdrawn else 0)
        if result.station not in self._monitor.live_statuses():
            return entry, None
        request = ReviewRequest(
            id=result.id, seq=result.seq, label=entry.reviewed_as, withdrawn=withdrawn, by=entry.reviewed_by
        )
        try:
            self._client.call(result.station, "review", request, Response)
        except PickglassError as error:
            return entry, (
                f"The {'withdrawal' if withdrawn else 'review'} of no. {result.seq} is saved here,"
                f" but {result.station} did not take it ({error.cause})."
                " It will be sent again; meanwhile make its sheets from the dashboard's history. Check that the"
                " station is up to date, and that the broker's ACL allows request/review."
            )
        self._recorder.mark_sent(entry)
        return entry, None

    def _first(self, station: str | None, passes: bool, skipped: set[str], silent: set[str]) -> database.Entry | None:
        live, firsts = self._monitor.live_statuses(), []
        urgencies = waiting.PASSED if passes else waiting.NOT_PASSED
        with database.reading(self._recorder.path) as connection:
            for run in waiting.runs(connection, station):
                if run.station in live.keys() - silent and live[run.station].journal == run.journal:
                    queue = waiting.in_order(connection, run.number, urgencies)
                else:
                    queue = self._held(connection, run, urgencies)
                left = (each for each in queue if each.key not in skipped and not self._copier.was_refused(each.key))
                firsts += [database.find(connection, each.key) for each in itertools.islice(left, 1)]
        return max(firsts, key=lambda each: (urgency_of(each.result), each.result.time), default=None)

    def _held(
        self, connection: sqlite3.Connection, run: waiting.Run, urgencies: waiting.Urgencies
    ) -> Iterator[waiting.Waiting]:
        """Those whose pictures have been copied here."""
        store = self._pictures.store
        queue = waiting.in_order(connection, run.number, urgencies) if store.count(run.station) else ()
        return (each for each in queue if store.holds(run.station, each.id))


def _review_of(entry: database.Entry) -> Review | None:
    return Review(entry.reviewed_as, entry.reviewed_by, entry.reviewed_at) if entry.reviewed_at else None


def _overtaken(entry: database.Entry) -> PickglassError:
    said = "unusable" if entry.reviewed_as is None else entry.reviewed_as
    return PickglassError(
        f"{entry.reviewed_by or 'someone'} has meanwhile reviewed no. {entry.result.seq} as {said}, and that stands",
        "choose again to replace it",
    )
