"""A person's word on a result, saved with its picture as DATA for `pickglass train`."""

import itertools
import string
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from pickglass.dashboard.fleet import Fleet
from pickglass.dashboard.history import database as history
from pickglass.dashboard.history.recorder import URGENCY, Recorder, model_facts
from pickglass.dashboard.originals import Originals
from pickglass.dashboard.web.detail import shown
from pickglass.errors import PickglassError
from pickglass.io.data_folders import add_picture, folder_name
from pickglass.io.pictures import decode_picture
from pickglass.labels import DEFECT, GOOD, Classes, Flaws, Grades, Labels
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import MAX_VIEWS, Response, Result, ReviewRequest

FOLDER_NAME = "reviewed"
# Each half grade has the letter that lies between its two digits on a keyboard.
_GRADE_KEYS = {1.0: "1", 1.5: "q", 2.0: "2", 2.5: "w", 3.0: "3", 3.5: "e", 4.0: "4", 4.5: "r", 5.0: "5"}
_NAME_KEYS = "1234567890" + string.ascii_lowercase
_GROUPS = ("specimen", "roll", "lot")  # the keys of a context that say which pictures show the same cloth
_TRIES = 10  # for one case
_REST_S = 60  # before a picture that was refused is asked for once more: the station may only have been busy


class Choice(msgspec.Struct):
    label: str
    key: str | None


class Reviewed(msgspec.Struct):
    label: str | None
    task: str = ""
    folder: str | None = None
    warning: str | None = None  # it is saved here, but the station did not take it


class Case(msgspec.Struct):
    result: Result
    suggested: str | None  # None: it cannot be judged
    choices: list[Choice]
    open: bool  # any other name may be given
    reviewed: Reviewed | None


def label_of(result: Result) -> str | None:
    return result.label if result.grade is None else f"{result.grade:g}"


def choices_for(result: Result, labels: Labels | None) -> list[Choice]:
    if isinstance(labels, Grades) or result.grade is not None:
        taught = labels.steps if isinstance(labels, Grades) else ()
        return [Choice(f"{grade:g}", _GRADE_KEYS.get(grade)) for grade in sorted({*_GRADE_KEYS, *taught})]
    if isinstance(labels, Flaws):
        names = [GOOD, *labels.names, DEFECT]
    else:
        names = list(labels.names) if isinstance(labels, Classes) else [result.label] if result.label else []
    return list(map(Choice, dict.fromkeys(names), itertools.chain(_NAME_KEYS, itertools.repeat(None))))


class Reviews:
    def __init__(self, fleet: Fleet, recorder: Recorder, originals: Originals, caller: StationClient) -> None:
        self._caller = caller
        self._fleet = fleet
        self._recorder = recorder
        self._originals = originals
        self._refused_at: dict[str, float] = {}
        self._saving = threading.Lock()

    def case(self, key: str) -> Case:
        with history.reading(self._recorder.path) as database:
            entry = history.find(database, key)
            labels = model_facts(database, entry.result.model).labels
        graded = isinstance(labels, Grades) or entry.result.grade is not None
        reviewed = Reviewed(entry.reviewed_as) if entry.reviewed_at else None
        return Case(shown(entry), label_of(entry.result), choices_for(entry.result, labels), not graded, reviewed)

    def next_case(self, station: str | None, passes: bool, skipped: Sequence[str]) -> Case | None:
        """The most urgent, then the newest, whose picture can be had."""
        for key, refused_at in list(self._refused_at.items()):
            if time.monotonic() - refused_at > 10 * _REST_S:
                self._refused_at.pop(key, None)
        resting = [key for key, at in list(self._refused_at.items()) if time.monotonic() - at < _REST_S]
        for entry in self._waiting(station, passes, {*skipped, *resting}):
            try:
                self._originals.read(entry.result)
            except Refused:
                if self._refused_at.pop(entry.key, None) is None:
                    self._refused_at[entry.key] = time.monotonic()
                else:
                    self._recorder.mark_pictureless(entry)
            else:
                return self.case(entry.key)
        return None

    def decide(self, key: str, label: str | None) -> Reviewed:
        """A second decision on a result replaces the first."""
        case = self.case(key)
        if label is None and case.suggested is not None:
            raise PickglassError("the review has no label", "choose one")
        if label is not None:
            known = {choice.label.casefold(): choice.label for choice in case.choices}
            label = label if label in known.values() else known.get(label.strip().casefold(), label.strip())
            if not case.open and label not in {*known.values(), case.suggested}:
                raise PickglassError(f"{label[:40]!r} is not a grade", "choose one of those shown")
            folder_name(label)
        with self._saving:
            with history.reading(self._recorder.path) as database:
                entry = history.find(database, key)
                article = model_facts(database, entry.result.model).article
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
            warning = self._tell_station(result, label)  # under the lock, so that both keep the same last word
        return Reviewed(label, result.task, None if label is None else str(data), warning)

    def _tell_station(self, result: Result, label: str | None) -> str | None:
        """Returns a warning if the sheets that are made from the station's journal will lack the review."""
        try:
            request = ReviewRequest(id=result.id, seq=result.seq, label=label)
            self._caller.call(result.station, "review", request, Response)
        except PickglassError as error:
            return (
                f"The review of no. {result.seq} is saved here, but {result.station} did not take it ({error.cause})."
                " Make its sheets from the dashboard's history, or save it again once the station is live and up to"
                " date, and the broker's ACL allows request/review."
            )
        return None

    def _save(self, result: Result, label: str, data: Path) -> list[Path]:
        views, name = range(max(1, min(result.views, MAX_VIEWS))), f"picture {result.seq} of {result.station}"
        images = [decode_picture(self._originals.read(result, view), name) for view in views]
        named = next((f"{key} {result.context[key]}" for key in _GROUPS if result.context.get(key) is not None), None)
        group = named or (result.id if len(images) > 1 else None)
        return [add_picture(data, image, label, group=group, mm_per_px=result.mm_per_px) for image in images]

    def _waiting(self, station: str | None, passes: bool, left_out: set[str]) -> list[history.Entry]:
        live = self._fleet.live_statuses()
        low, high = (URGENCY["pass"],) * 2 if passes else (URGENCY["pass"] + 1, max(URGENCY.values()))
        with history.reading(self._recorder.path) as database:
            runs = [
                run
                for run, name, journal in database.execute("SELECT run, station, journal FROM runs")
                if station in (None, name) and name in live and live[name].journal == journal
            ]
            rows = database.execute(
                f"SELECT {history.ENTRY_COLUMNS} FROM results INDEXED BY to_review"
                " WHERE urgency > 0 AND urgency BETWEEN ? AND ? AND run IN (SELECT value FROM json_each(?))"
                " ORDER BY urgency DESC, arrival DESC LIMIT ?",
                (low, high, str(runs), _TRIES + len(left_out)),
            )
            return [entry for entry in map(history.entry, rows) if entry.key not in left_out][:_TRIES]
