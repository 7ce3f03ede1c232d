"""Runs a candidate model on the live model's pictures, and counts where they differ. It touches no verdict."""

from collections import deque
from collections.abc import Sequence

from pickglass.finding import Finding
from pickglass.messages import Difference, Result, Shadow
from pickglass.model import Model
from pickglass.pictures import Image
from pickglass.station.originals import Originals
from pickglass.station.shelf import Shelf
from pickglass.station.worker import BACKGROUND, Worker

LISTED = 100  # differences
_WAITING_BYTES = 8 << 20


class _Tally:
    def __init__(self, pair: tuple[str, str]) -> None:
        self.pair = pair  # the live model and the candidate
        self.compared = self.differed = self.verdicts_differed = self.skipped = 0
        self.differences: deque[Difference] = deque(maxlen=LISTED)


class Trial:
    def __init__(self, shelf: Shelf, originals: Originals) -> None:
        self._shelf, self._originals = shelf, originals
        self._tally = _Tally(("", ""))
        self._worker = Worker("running the candidate", _WAITING_BYTES, BACKGROUND)
        self._candidate: Model | None = None

    def compare(self, result: Result, live: Finding, views: Sequence[Image]) -> None:
        """`live` is what the live model made of the views. Never waits."""
        candidate = self._shelf.candidate
        if candidate is None:
            self._candidate = None
            return
        if candidate is not self._candidate or self._tally.pair[0] != live.model:
            self._candidate, self._tally = candidate, _Tally((live.model, candidate.sha256))
        tally = self._tally
        weight = sum(image.nbytes for image in views)
        if not self._worker.offer(lambda: self._compare(tally, result, live, candidate, views), weight):
            tally.skipped += 1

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

    def _compare(self, tally: _Tally, result: Result, live: Finding, candidate: Model, views: Sequence[Image]) -> None:
        other = candidate.inspect(*views)
        if _summary(live) != _summary(other):
            if not result.kept:
                self._originals.keep(result, views)
            tally.differences.append(Difference(result.seq, _summary(live), _summary(other), result.source))
            tally.differed += 1
            tally.verdicts_differed += live.verdict != other.verdict
        tally.compared += 1


def _summary(finding: Finding) -> str:
    grade = None if finding.grade is None else f"{finding.grade:g}"
    return " ".join(word for word in (finding.verdict, grade, finding.label) if word)
