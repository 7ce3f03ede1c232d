"""Passes confirmed grades on: to the station's result as a review, and to a data set as pictures to teach from.

The job says what should have been passed on, and a file beside it what has been. A thread closes the gap, so no
grader waits for it, and neither a kill nor a station that is off loses anything.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec
from msgspec import Struct

from pickglass.dashboard.bench.job import Cell, Job, place_text
from pickglass.dashboard.bench.photograph import BENCH_TASKS, Photograph
from pickglass.dashboard.bench.store import JobStore
from pickglass.dashboard.review import ReviewQueue
from pickglass.dashboard.teaching.data_sets import MAX_NAME_LENGTH, DataSets
from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.mqtt.messages import MALFORMED
from pickglass.reports.bench_grades import PIECE

_FILE_NAME = "delivered.json"
# A result reaches the history a moment after its answer, so the first tries are quick and their failure is not shown.
_PAUSES_S = (0.2, 0.5, 1.0, 2.0, 10.0)

log = logging.getLogger(__name__)


class _Review(Struct, frozen=True):
    label: str | None  # None: the picture was set aside
    by: str


class _Example(Struct, frozen=True):
    """How a photograph is to be taught."""

    label: str
    group: str
    article: str
    reference: str | None  # the id of the unrubbed piece's photograph


class _Receipt(Struct):
    """What has been passed on of one photograph."""

    review: _Review | None = None
    example: _Example | None = None
    keys: list[str] = []  # of its views in the data set


class _Receipts(Struct):
    photographs: dict[str, _Receipt] = {}
    format: Literal[1] = 1


def data_set_name(station: str) -> str:
    """One for each station, since a model knows one camera and one light."""
    return f"Bench {station}"[:MAX_NAME_LENGTH]


class Delivery:
    """Thread-safe."""

    def __init__(self, store: JobStore, reviews: ReviewQueue, data_sets: DataSets) -> None:
        self._store, self._reviews, self._data_sets = store, reviews, data_sets
        self._changed = threading.Condition()
        self._woken: set[int] = set(store.numbers())  # jobs that have changed since they were last tried
        self._undelivered = set(self._woken)
        self._problems: dict[int, list[str]] = {}
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="bench", daemon=True)

    def start(self) -> None:
        """It begins with whatever was left undone."""
        self._thread.start()

    def stop(self) -> None:
        """Waits for the photograph in hand."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def wake(self, number: int) -> None:
        """That job has changed."""
        with self._changed:
            self._woken.add(number)
            self._undelivered.add(number)
            self._changed.notify()

    def is_done(self, number: int) -> bool:
        """Whether all of that job has been passed on."""
        return number not in self._undelivered

    def problems(self, number: int) -> list[str]:
        """What has held it up for a while."""
        return self._problems.get(number, [])

    def _run(self) -> None:
        tries: dict[int, int] = {}  # that have failed in a row, of each job that has a problem
        while True:
            pause = _PAUSES_S[min(*tries.values(), len(_PAUSES_S)) - 1] if tries else None
            with self._changed:
                self._changed.wait_for(lambda: self._woken or self._stopping, pause)
                numbers, self._woken = sorted(self._woken | tries.keys(), reverse=True), set()
            for number in numbers:
                problems = self._deliver(number)
                if self._stopping:
                    return
                failures = tries.pop(number, 0) + 1
                if problems:
                    tries[number] = failures
                self._problems[number] = problems if failures >= len(_PAUSES_S) else []
                with self._changed:
                    if not problems and number not in self._woken:
                        self._undelivered.discard(number)
            if self._stopping:
                return

    def _deliver(self, number: int) -> list[str]:
        problems: dict[str, str] = {}  # the first of each kind

        @contextmanager
        def attempt(failure: str) -> Iterator[None]:
            try:
                yield
            except PickglassError as error:
                problems.setdefault(failure, f"{failure}: {error}. The grades are saved, and this is tried again.")
            except Exception as error:  # the thread must go on, for the other jobs
                log.exception("passing on the grades of job %d failed", number)
                problems.setdefault(failure, f"{failure}: {error!r}. Report it, with the dashboard's log.")

        with attempt("The grades are not yet passed on"):
            job, receipts = self._store.read(number), self._receipts(number)
            written = msgspec.json.encode(receipts)
            for photograph, cell in _photographs(job):
                if self._stopping:
                    break
                receipt = receipts.photographs.setdefault(photograph.id, _Receipt())
                with attempt("A picture is not yet in the data set"):
                    self._teach(job, photograph, cell, receipt)
                with attempt("A grade has not yet reached the station's result"):
                    self._review(photograph, cell, receipt)
                if (content := msgspec.json.encode(receipts)) != written:
                    write_whole(self._store.folder(number) / _FILE_NAME, written := content)
        return list(problems.values())

    def _receipts(self, number: int) -> _Receipts:
        try:
            return msgspec.json.decode((self._store.folder(number) / _FILE_NAME).read_bytes(), type=_Receipts)
        except (OSError, *MALFORMED):
            return _Receipts()  # passing a grade on twice does no harm

    def _review(self, photograph: Photograph, cell: Cell | None, receipt: _Receipt) -> None:
        result, assessment = photograph.result, cell and cell.assessment
        unconfirmed = None if cell else _Review(None, "")
        wanted = _Review(f"{assessment.pilling:g}", assessment.by) if assessment else unconfirmed
        if result is None or result.task not in BENCH_TASKS or wanted == receipt.review:
            return
        if wanted:
            self._reviews.record(result, wanted.label, wanted.by)
        else:
            self._reviews.record(result, None, "", withdrawn=True)
        receipt.review = wanted

    def _teach(self, job: Job, photograph: Photograph, cell: Cell | None, receipt: _Receipt) -> None:
        name, wanted, unrubbed = data_set_name(photograph.station), None, None
        if cell and cell.assessment and photograph.frames:
            unrubbed = _unrubbed(job, cell)
            group = f"{job.terms.lot} {f'specimen {cell.specimen}' if cell.specimen else 'unrubbed'}"
            wanted = _Example(
                f"{cell.assessment.pilling:g}", group, job.terms.article, unrubbed.id if unrubbed else None
            )
        if wanted == receipt.example:
            return
        if wanted is None or cell is None:
            for key in receipt.keys:
                self._data_sets.remove(name, key)
            receipt.example, receipt.keys = None, []
            return
        frames, lamps = self._store.frames(job.number, photograph), photograph.lamps
        reference = self._store.frames(job.number, unrubbed)[:lamps] if unrubbed else []
        receipt.keys = [
            self._data_sets.add_picture(
                name,
                "pilling",
                frames[first : first + lamps],
                wanted.label,
                group=wanted.group,
                article=wanted.article,
                reference=reference,
                mm_per_px=photograph.mm_per_px,
                source=f"{job.terms.lot}, {place_text((cell.specimen, cell.rubs))}",
            )
            for first in range(0, len(frames) - lamps + 1, lamps)
        ]
        receipt.example = wanted


def _photographs(job: Job) -> list[tuple[Photograph, Cell | None]]:
    """Those that were set aside come first, since the same pixels may have been handed in again."""
    current = [(cell.photograph, cell) for cell in job.cells if cell.photograph]
    return [*((each, None) for each in job.set_aside), *current]


def _unrubbed(job: Job, cell: Cell) -> Photograph | None:
    """The confirmed picture that a rubbed specimen was compared with, if the same camera and lamps took it."""
    piece, own = job.cell((cell.specimen if job.terms.each_unrubbed else PIECE, 0)), cell.photograph
    taken = piece.photograph
    if not (cell.rubs and own and piece.assessment and taken and taken.frames):
        return None
    is_alike = (taken.station, taken.lamps, taken.mm_per_px) == (own.station, own.lamps, own.mm_per_px)
    return taken if is_alike else None
