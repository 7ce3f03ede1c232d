"""Runs a candidate model on the live model's pictures, and counts where they differ. It touches no verdict."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence

from pickglass.finding import Finding
from pickglass.inspection.model import Model
from pickglass.inspection.pass_rule import may_share_article
from pickglass.inspection.sighting import box_of
from pickglass.io.pictures import Image
from pickglass.mqtt.messages import Difference, Result, Shadow
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.roll_span import cloth_span
from pickglass.station.models.articles import article_of
from pickglass.station.models.store import ModelStore
from pickglass.station.storage.originals import IsKept, OriginalsStore
from pickglass.station.worker import BACKGROUND, Worker

LISTED = 100  # differences
_WAITING_BYTES = 8 << 20
_CANDIDATE_WAIT_S = 0.2  # for which a result waits for the candidate: the default of `commit_ms`


class _Comparison:
    def __init__(self, pair: tuple[str, str]) -> None:
        self.pair = pair  # the live model and the candidate
        self.compared = self.differed = self.verdicts_differed = self.skipped = 0
        self.differences: deque[Difference] = deque(maxlen=LISTED)


class _PendingViews:
    """A result's views, until it is known whether they are to be kept."""

    def __init__(self, originals: OriginalsStore, result: Result, views: Sequence[Image], kept: IsKept | None) -> None:
        self._originals, self._result, self._views = originals, result, views
        self._kept = kept
        self._deadline = time.monotonic() + _CANDIDATE_WAIT_S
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
        return self._kept is not None and self._kept()


class ShadowRun:
    """The candidate's run beside the live model, on a background thread. It skips pictures when it is behind."""

    def __init__(self, model_store: ModelStore, originals: OriginalsStore, roll: RollSettings | None) -> None:
        self._model_store, self._originals, self._roll = model_store, originals, roll
        self._comparison = _Comparison(("", ""))
        self._worker = Worker("running the candidate", _WAITING_BYTES, BACKGROUND)
        self._candidate: Model | None = None

    def compare(self, result: Result, live: Finding, views: Sequence[Image], kept: IsKept | None) -> IsKept | None:
        """`live` is what the live model made of the views. Never waits.

        `kept` is given if they are being kept already. What is returned takes its place.
        """
        candidate = self._model_store.candidate
        if candidate is None:
            self._candidate = None
            return kept
        if not may_share_article(article_of(result.context), candidate.card.article):
            return kept
        if candidate is not self._candidate or self._comparison.pair[0] != live.model:
            self._candidate, self._comparison = candidate, _Comparison((live.model, candidate.sha256))
        comparison = self._comparison
        weight = sum(image.nbytes for image in views)
        pending = _PendingViews(self._originals, result, views, kept)
        if self._worker.offer(
            lambda: _compare(comparison, result, live, _judged(candidate, result, views, self._roll), pending), weight
        ):
            return pending.is_kept
        comparison.skipped += 1
        return kept

    def report(self) -> Shadow | None:
        """Since the station started, or either model changed."""
        candidate, comparison = self._model_store.candidate, self._comparison
        if candidate is None:
            return None
        if candidate is not self._candidate or comparison.pair[0] != self._model_store.live.sha256:
            comparison = _Comparison(("", ""))
        return Shadow(
            model=candidate.sha256,
            name=self._model_store.name_of(candidate.sha256),
            compared=comparison.compared,
            differed=comparison.differed,
            verdicts_differed=comparison.verdicts_differed,
            skipped=comparison.skipped,
            differences=list(comparison.differences),
        )

    def close(self) -> None:
        """Finishes the comparisons in hand."""
        self._worker.close()


def _judged(candidate: Model, result: Result, views: Sequence[Image], roll: RollSettings | None) -> Finding:
    """The candidate's finding for what the result speaks of: the pictures, or one part in them."""
    if result.mm_per_px != candidate.mm_per_px:  # another camera than the first
        candidate = candidate.at_scale(result.mm_per_px)
    if roll and result.cloth:
        candidate = candidate.over(cloth_span(roll, candidate, result.cloth.offset_mm, result.cloth.width_mm))
    if result.focus is None:
        return candidate.inspect(*views)
    place, objects = box_of(result.focus), candidate.inspect_objects(views[0])[1]
    there = [one for one in objects if one.box.overlaps(place)]
    nearest = min(there, key=lambda one: math.dist(one.box, place), default=None)
    return nearest.finding if nearest else Finding(verdict="invalid")


def _compare(comparison: _Comparison, result: Result, live: Finding, other: Finding, pending: _PendingViews) -> None:
    differs = _summary(live) != _summary(other)
    pending.decide(keep=differs)
    if differs:
        comparison.differences.append(Difference(result.seq, _summary(live), _summary(other), result.source))
        comparison.differed += 1
        comparison.verdicts_differed += live.verdict != other.verdict
    comparison.compared += 1


def _summary(finding: Finding) -> str:
    grade = None if finding.grade is None else f"{finding.grade:g}"
    return " ".join(word for word in (finding.verdict, grade, finding.label) if word)
