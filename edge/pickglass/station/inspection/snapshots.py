"""A small JPEG of the latest picture with its overlay, now and then."""

import time
from collections.abc import Sequence

from pickglass.inspection.model import MIN_SIDE, Model
from pickglass.io.pictures import Image, jpeg_bytes
from pickglass.mqtt.messages import Result
from pickglass.mqtt.snapshot_tag import TAG_BYTES, tagged
from pickglass.station.config.settings import SnapshotSettings
from pickglass.station.link.outbox import Outbox
from pickglass.station.worker import Worker

_REPEAT_S = 10.0  # so that a dashboard opened between two triggers has a picture
_QUALITY = 80
_SMALLEST_SIDE = 32  # px


def as_jpeg(canvas: Image, side: int, limit: int) -> bytes:
    """At most `side` px wide and high, and smaller still until it is at most `limit` bytes."""
    side = min(side, max(canvas.shape[:2]))
    while len(content := jpeg_bytes(canvas, side, _QUALITY)) > limit and side > _SMALLEST_SIDE:
        side = side * 2 // 3
    return content


class Snapshots:
    """For the inspection thread. The drawing is done elsewhere."""

    def __init__(self, settings: SnapshotSettings, outbox: Outbox, worker: Worker, free_running: bool) -> None:
        self._settings, self._outbox = settings, outbox
        self._latest: tuple[Model, Sequence[Image], Result] | None = None
        # Holds the JPEG once it is drawn. Each result has its own list, so a late drawing is never repeated.
        self._repeat: list[bytes] = []
        self._shown_at = -float("inf")
        self._worker, self._free_running, self._drawing = worker, free_running, False

    def note(self, model: Model, views: Sequence[Image], result: Result) -> None:
        """Takes the latest result. Without a picture, the last snapshot is out of date and no longer repeated."""
        self._repeat = []
        self._latest = (model, views[: model.card.lamps], result) if views and self._settings.interval_s else None

    def tick(self) -> None:
        """Draws the latest picture if a snapshot is due, or else repeats the last one now and then."""
        waited, latest, repeat = time.monotonic() - self._shown_at, self._latest, self._repeat
        if waited < self._settings.interval_s or self._drawing or not self._outbox.connected:
            if self._free_running:  # a newer picture will come, so this one need not stay in memory
                self._latest = None
        elif latest:
            self._drawing = True
            if self._worker.offer(lambda: self._draw(*latest, repeat), weight=0):
                self._shown_at, self._latest = time.monotonic(), None
            else:
                self._drawing = False
        elif repeat and waited > _REPEAT_S:
            self._shown_at = time.monotonic()
            self._outbox.show(repeat[0])

    def close(self) -> None:
        """Sends the last picture, if a snapshot is due."""
        self.tick()

    def _draw(self, model: Model, view: Sequence[Image], result: Result, repeat: list[bytes]) -> None:
        image, *others = view
        try:
            if min(image.shape[:2]) >= MIN_SIDE:
                canvas = model.overlay(image, result, others=others)
                repeat.append(tagged(as_jpeg(canvas, self._settings.side, self._outbox.limit - TAG_BYTES), result.id))
                self._outbox.show(repeat[0])
        finally:
            self._drawing = False
