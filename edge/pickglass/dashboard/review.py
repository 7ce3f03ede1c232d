"""The review queue. A person's label is stored, sent to the station, and saved with its picture for training."""

import itertools
import random
import string
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_cache import PictureCache
from pickglass.dashboard.web.detail import with_key
from pickglass.errors import PickglassError
from pickglass.history import database
from pickglass.history.recorder import URGENCY, HistoryWriter, model_facts
from pickglass.inspection import MAX_LAMPS
from pickglass.io.data_folders import add_view, folder_name
from pickglass.io.pictures import decode_picture
from pickglass.labels import DEFECT, GOOD, Classes, Flaws, Grades, Labels
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import MAX_VIEWS, Response, Result, ReviewRequest

FOLDER_NAME = "reviewed"
# Each half grade has the letter that lies between its two digits on a keyboard.
_GRADE_KEYS = {1.0: "1", 1.5: "q", 2.0: "2", 2.5: "w", 3.0: "3", 3.5: "e", 4.0: "4", 4.5: "r", 5.0: "5"}
_NAME_KEYS = "1234567890" + string.ascii_lowercase
_GROUPS = ("specimen", "roll", "lot")  # the keys of a context that say which pictures show the same cloth
_RESEND_S = 10.0  # as for a gap in the history
_TRIES = 10  # results whose pictures are tried in one search for the next item
_RETRY_S = 60  # before a picture that was refused is asked for once more: the station may only have been busy
_FORGET_S = 10 * _RETRY_S  # after this, a refusal no longer counts as the first of two


class LabelOption(msgspec.Struct):
    """A label that the reviewer may choose, and its key on the keyboard."""

    label: str
    key: str | None


class SavedReview(msgspec.Struct):
    """A review, and the DATA folder that its picture went into."""

    label: str | None
    task: str = ""
    folder: str | None = None
    warning: str | None = None  # it is saved here, but the station did not take it


class ReviewItem(msgspec.Struct):
    """A result as the review page shows it."""

    result: Result
    suggested: str | None  # None: it cannot be judged
    choices: list[LabelOption]
    open: bool  # any other name may be given
    reviewed: SavedReview | None


def label_of(result: Result) -> str | None:
    """The station's grade or label, as text."""
    return result.label if result.grade is None else f"{result.grade:g}"


def choices_for(result: Result, labels: Labels | None) -> list[LabelOption]:
    """The labels to offer: the model's or, if those are not known, what the result implies."""
    if isinstance(labels, Grades) or result.grade is not None:
        taught = labels.steps if isinstance(labels, Grades) else ()
        return [LabelOption(f"{grade:g}", _GRADE_KEYS.get(grade)) for grade in sorted({*_GRADE_KEYS, *taught})]
    if isinstance(labels, Flaws):
        names = [GOOD, *labels.names, DEFECT]
    else:
        names = list(labels.names) if isinstance(labels, Classes) else [result.label] if result.label else []
    return list(map(LabelOption, dict.fromkeys(names), itertools.chain(_NAME_KEYS, itertools.repeat(None))))


class ReviewQueue:
    """Offers results for review, and saves the decisions."""

    def __init__(
        self, monitor: StationMonitor, recorder: HistoryWriter, pictures: PictureCache, client: StationClient
    ) -> None:
        self._client = client
        self._monitor = monitor
        self._recorder = recorder
        self._pictures = pictures
        self._refused_at: dict[str, float] = {}
        self._saving = threading.Lock()

    def find_item(self, key: str) -> ReviewItem:
        """The result with that `Entry.key`."""
        with database.reading(self._recorder.path) as connection:
            entry = database.find(connection, key)
            labels = model_facts(connection, entry.result.model).labels
        graded = isinstance(labels, Grades) or entry.result.grade is not None
        reviewed = SavedReview(entry.reviewed_as) if entry.reviewed_at else None
        return ReviewItem(
            with_key(entry), label_of(entry.result), choices_for(entry.result, labels), not graded, reviewed
        )

    def next_item(self, station: str | None, passes: bool, skipped: Sequence[str]) -> ReviewItem | None:
        """The most urgent, then the newest, whose picture can be had."""
        for key, refused_at in list(self._refused_at.items()):
            if time.monotonic() - refused_at > _FORGET_S:
                self._refused_at.pop(key, None)
        postponed = [key for key, at in list(self._refused_at.items()) if time.monotonic() - at < _RETRY_S]
        for entry in self._pending(station, passes, {*skipped, *postponed}):
            try:
                self._pictures.read(entry.result)
            except Refused:
                if self._refused_at.pop(entry.key, None) is None:
                    self._refused_at[entry.key] = time.monotonic()
                else:
                    self._recorder.mark_pictureless(entry)
            else:
                return self.find_item(entry.key)
        return None

    def decide(self, key: str, label: str | None) -> SavedReview:
        """A second decision on a result replaces the first."""
        item = self.find_item(key)
        if label is None and item.suggested is not None:
            raise PickglassError("the review has no label", "choose one")
        if label is not None:
            known = {choice.label.casefold(): choice.label for choice in item.choices}
            label = label if label in known.values() else known.get(label.strip().casefold(), label.strip())
            if not item.open and label not in {*known.values(), item.suggested}:
                raise PickglassError(f"{label[:40]!r} is not a grade", "choose one of those shown")
            folder_name(label)
        with self._saving:
            with database.reading(self._recorder.path) as connection:
                entry = database.find(connection, key)
                article = model_facts(connection, entry.result.model).article
            result = entry.result
            # A folder for each thing that is taught, so that `train` never meets another model's labels.
            subject = " ".join(filter(None, (result.task, article))) or "pictures"
            data = self._recorder.path.absolute().parent / FOLDER_NAME / result.station / folder_name(subject)
            if label is not None:
                self._save(result, label, data)
            elif entry.reviewed_as is not None:
                for path in self._save(result, entry.reviewed_as, data):
                    path.unlink(missing_ok=True)
            self._recorder.mark_reviewed(entry, label)
            warning = self._tell_station(entry, label)  # under the lock, so that both end with the same review
        return SavedReview(label, result.task, None if label is None else str(data), warning)

    def resend_until(self, stopping: threading.Event) -> None:
        """Sends each live station the reviews that it has not taken, again and again."""
        while not stopping.wait(_RESEND_S):
            with suppress(PickglassError):  # the monitor reports a history that cannot be read
                with database.reading(self._recorder.path) as connection:
                    unsent = database.unsent_reviews(connection)
                live = self._monitor.live_statuses()
                for entry in random.sample(unsent, len(unsent)):  # so that one refusal cannot hold up the rest
                    status = live.get(entry.result.station)
                    is_held = status and status.journal == entry.result.journal and status.oldest <= entry.result.seq
                    if is_held and not self._resend(entry.key):
                        del live[entry.result.station]  # its other reviews wait for the next round

    def _resend(self, key: str) -> bool:
        with self._saving:
            with database.reading(self._recorder.path) as connection:
                entry = database.find(connection, key)  # a person may have changed it meanwhile
            return self._tell_station(entry, entry.reviewed_as) is None

    def _tell_station(self, entry: database.Entry, label: str | None) -> str | None:
        """Returns a warning if the sheets that are made from the station's journal lack the review for now."""
        result = entry.result
        try:
            request = ReviewRequest(id=result.id, seq=result.seq, label=label)
            self._client.call(result.station, "review", request, Response)
        except PickglassError as error:
            return (
                f"The review of no. {result.seq} is saved here, but {result.station} did not take it ({error.cause})."
                " It will be sent again; meanwhile make its sheets from the dashboard's history. Check that the"
                " station is live and up to date, and that the broker's ACL allows request/review."
            )
        self._recorder.mark_sent(entry)
        return None

    def _save(self, result: Result, label: str, data: Path) -> list[Path]:
        views, name = range(max(1, min(result.views, MAX_VIEWS))), f"picture {result.seq} of {result.station}"
        images = [decode_picture(self._pictures.read(result, view), name) for view in views]
        named = next((f"{key} {result.context[key]}" for key in _GROUPS if result.context.get(key) is not None), None)
        group = named or (result.id if len(images) > 1 else None)
        lamps = result.lamps if 1 < result.lamps <= MAX_LAMPS else 1
        article = str(result.context.get("article") or "") if result.task == "pilling" else None
        return [
            path
            for view in zip(*[iter(images)] * lamps, strict=False)
            for path in add_view(data, view, label, group=group, mm_per_px=result.mm_per_px, article=article)
        ]

    def _pending(self, station: str | None, passes: bool, left_out: set[str]) -> list[database.Entry]:
        live = self._monitor.live_statuses()
        low, high = (URGENCY["pass"],) * 2 if passes else (URGENCY["pass"] + 1, max(URGENCY.values()))
        with database.reading(self._recorder.path) as connection:
            runs = [
                run
                for run, name, journal in connection.execute("SELECT run, station, journal FROM runs")
                if station in (None, name) and name in live and live[name].journal == journal
            ]
            rows = connection.execute(
                f"SELECT {database.ENTRY_COLUMNS} FROM results INDEXED BY to_review"
                " WHERE urgency > 0 AND urgency BETWEEN ? AND ? AND run IN (SELECT value FROM json_each(?))"
                " ORDER BY urgency DESC, arrival DESC LIMIT ?",
                (low, high, str(runs), _TRIES + len(left_out)),
            )
            return [entry for entry in map(database.entry, rows) if entry.key not in left_out][:_TRIES]
