"""Runs a candidate model on the live model's pictures, and counts where they differ. It touches no verdict."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from pickglass.finding import Finding
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image
from pickglass.mqtt.messages import Difference, Result, Shadow
from pickglass.station.models.store import ModelStore
from pickglass.station.storage.originals import Originals
from pickglass.station.worker import BACKGROUND, Worker

LISTED = 100  # differences
_WAITING_BYTES = 8 << 20
_PATIENCE_S = 0.2  # for which a result waits for the candidate: the default of `commit_ms`


class _Tally:
    def __init__(self, pair: tuple[str, str]) -> None:
        self.pair = pair  # the live model and the candidate
        self.compared = self.differed = self.verdicts_differed = self.skipped = 0
        self.differences: deque[Difference] = deque(maxlen=LISTED)


class _Picture:
    """A result's views, until it is known whether they are to be kept."""

    def __init__(self, originals: Originals, result: Result, views: Sequence[Image]) -> None:
        self._originals, self._result, self._views = originals, result, views
        self._kept = result.kept
        self._deadline = time.monotonic() + _PATIENCE_S
        self._lock, self._decided = threading.Lock(), threading.Event()

    def decide(self, keep: bool) -> None:
        """The first decision stands."""
        with self._lock:
            if keep and not self._kept and not self._decided.is_set():
                self._kept = self._originals.keep(self._result, self._views)
            self._views = ()
            self._decided.set()

    def is_kept(self) -> bool:
        """Waits a little for the candidate. If that is slow, the picture is kept in case it differs."""
        if not (self._kept or self._decided.wait(self._deadline - time.monotonic())):
            self.decide(keep=True)
        return self._kept


class Trial:
    def __init__(self, shelf: ModelStore, originals: Originals) -> None:
        self._shelf, self._originals = shelf, originals
        self._tally = _Tally(("", ""))
        self._worker = Worker("running the candidate", _WAITING_BYTES, BACKGROUND)
        self._candidate: Model | None = None

    def compare(self, result: Result, live: Finding, views: Sequence[Image]) -> Callable[[], bool] | None:
        """`live` is what the live model made of the views. Never waits.

        If they will be compared, it returns a function that waits to learn whether they were kept.
        """
        candidate = self._shelf.candidate
        if candidate is None:
            self._candidate = None
            return None
        if candidate is not self._candidate or self._tally.pair[0] != live.model:
            self._candidate, self._tally = candidate, _Tally((live.model, candidate.sha256))
        tally = self._tally
        weight = sum(image.nbytes for image in views)
        picture = _Picture(self._originals, result, views)
        if self._worker.offer(lambda: _compare(tally, result, live, candidate.inspect(*views), picture), weight):
            return picture.is_kept
        tally.skipped += 1
        return None

    def report(self) -> Shadow | None:
        """Since the station started, or either model changed."""
        candidate, tally = self._shelf.candidate, self._tally
        if candidate is None:
            return None
        if candidate is not self._candidate or tally.pair[0] != self._shelf.live.sha256:
            tally = _Tally(("", ""))
        return Shadow(
            model=candidate.sha256,
            name=self._shelf.name_of(candidate.sha256),
            compared=tally.compared,
            differed=tally.differed,
            verdicts_differed=tally.verdicts_differed,
            skipped=tally.skipped,
            differences=list(tally.differences),
        )

    def close(self) -> None:
        self._worker.close()


def _compare(tally: _Tally, result: Result, live: Finding, other: Finding, picture: _Picture) -> None:
    differs = _summary(live) != _summary(other)
    picture.decide(keep=differs)
    if differs:
        tally.differences.append(Difference(result.seq, _summary(live), _summary(other), result.source))
        tally.differed += 1
        tally.verdicts_differed += live.verdict != other.verdict
    tally.compared += 1


def _summary(finding: Finding) -> str:
    grade = None if finding.grade is None else f"{finding.grade:g}"
    return " ".join(word for word in (finding.verdict, grade, finding.label) if word)
