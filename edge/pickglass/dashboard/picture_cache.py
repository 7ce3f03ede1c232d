"""The pictures behind results, fetched from their stations and held for a while."""

import threading
from collections import OrderedDict

from pickglass.dashboard.monitor import StationMonitor
from pickglass.errors import PickglassError
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import Result

MAX_BYTES = 64 << 20
MAX_PICTURES = 500


class PictureCache:
    """A least-recently-used cache. Thread-safe."""

    def __init__(self, monitor: StationMonitor, client: StationClient) -> None:
        self._monitor = monitor
        self._client = client
        self._cache: OrderedDict[tuple[str, str, int, bool], bytes] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, result: Result, view: int = 0, *, preview: bool = False) -> bytes:
        """The lossless PNG, or a small JPEG with the overlay. Raises Refused if the station has none."""
        key, cache = (result.station, result.id, view, preview), self._cache
        content = cache.get(key) or self._fetch(result, view, preview)
        with self._lock:
            cache[key] = content
            cache.move_to_end(key)
            while len(cache) > MAX_PICTURES or (len(cache) > 1 and sum(map(len, cache.values())) > MAX_BYTES):
                cache.popitem(last=False)
        return content

    def _fetch(self, result: Result, view: int, preview: bool) -> bytes:
        status = self._monitor.live_statuses().get(result.station)
        if status is None:
            raise PickglassError(f"{result.station} holds the picture, and is not live", "try again when it is")
        if status.journal != result.journal:  # The same seq now names another picture.
            raise PickglassError(f"{result.station} has lost the journal of that picture", "choose a later one")
        return self._client.picture(result.station, result.seq, view, preview=preview)
