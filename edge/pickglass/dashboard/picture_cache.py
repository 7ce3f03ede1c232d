"""The pictures behind results: from memory, from the dashboard's own copies, or from their stations."""

import threading
from collections import OrderedDict

import cv2
import numpy as np

from pickglass.dashboard.monitor import StationMonitor
from pickglass.dashboard.picture_store import PictureStore
from pickglass.errors import PickglassError
from pickglass.inspection.overlay import COLOURS, captioned
from pickglass.io.pictures import decode_picture, jpeg_bytes
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import MAX_VIEWS, Result

MAX_BYTES = 64 << 20
MAX_PICTURES = 500
_PREVIEW_SIDE, _PREVIEW_QUALITY = 480, 80  # as a station's


def views_of(result: Result) -> range:
    """The numbers of a result's pictures."""
    return range(max(1, min(result.views, MAX_VIEWS)))


class PictureCache:
    """A least-recently-used cache. Thread-safe."""

    def __init__(self, monitor: StationMonitor, client: StationClient, store: PictureStore) -> None:
        self.store = store
        self._monitor = monitor
        self._client = client
        self._cache: OrderedDict[tuple[str, str, int, bool], bytes] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, result: Result, view: int = 0, *, preview: bool = False) -> bytes:
        """The lossless PNG, or a small JPEG with the overlay. Raises Refused if the station has none."""
        key, cache = (result.station, result.id, view, preview), self._cache
        content = cache.get(key) or self._load(result, view, preview)
        with self._lock:
            cache[key] = content
            cache.move_to_end(key)
            while len(cache) > MAX_PICTURES or (len(cache) > 1 and sum(map(len, cache.values())) > MAX_BYTES):
                cache.popitem(last=False)
        return content

    def fetch(self, result: Result, view: int, *, preview: bool = False) -> bytes:
        """As `read`, but always from the station, and without holding it."""
        status = self._monitor.live_statuses().get(result.station)
        if status is None:
            raise PickglassError(f"{result.station} holds the picture, and is not live", "try again when it is")
        if status.journal != result.journal:  # The same seq now names another picture.
            raise PickglassError(f"{result.station} has lost the journal of that picture", "choose a later one")
        return self._client.picture(result.station, result.seq, view, preview=preview)

    def _load(self, result: Result, view: int, preview: bool) -> bytes:
        if not preview:
            return self.store.read(result, view) or self.fetch(result, view)
        try:
            return self.fetch(result, view, preview=True)
        except PickglassError:
            if original := self.store.read(result, view):
                return _plain_preview(result, original)
            raise


def _plain_preview(result: Result, original: bytes) -> bytes:
    """With the result's boxes and verdict. Only the station has the model, which draws the rest."""
    image = decode_picture(original, f"picture {result.seq} of {result.station}")
    canvas = np.dstack([image] * 3) if image.ndim == 2 else image.copy()
    stroke = 2 * max(1, max(canvas.shape[:2]) // _PREVIEW_SIDE)
    for region in result.regions:
        box = np.clip([region.x, region.y, region.width, region.height], 0, max(canvas.shape[:2]))
        cv2.rectangle(canvas, tuple(map(int, box)), COLOURS[result.verdict], stroke)
    return jpeg_bytes(captioned(canvas, result), _PREVIEW_SIDE, _PREVIEW_QUALITY)
