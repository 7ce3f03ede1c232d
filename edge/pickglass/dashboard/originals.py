"""The pictures behind results, fetched from their stations and held for a while."""

import threading
from collections import OrderedDict

from pickglass.dashboard.fleet import Fleet
from pickglass.errors import PickglassError
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import Result

HELD_BYTES = 64 << 20
HELD_PICTURES = 500


class Originals:
    def __init__(self, fleet: Fleet, caller: StationClient) -> None:
        self._fleet = fleet
        self._caller = caller
        self._held: OrderedDict[tuple[str, str, int, bool], bytes] = OrderedDict()
        self._lock = threading.Lock()

    def read(self, result: Result, view: int = 0, *, preview: bool = False) -> bytes:
        """The lossless PNG, or a small JPEG with the overlay. Raises `caller.Refused` if the station has none."""
        key, held = (result.station, result.id, view, preview), self._held
        content = held.get(key) or self._fetch(result, view, preview)
        with self._lock:
            held[key] = content
            held.move_to_end(key)
            while len(held) > HELD_PICTURES or (len(held) > 1 and sum(map(len, held.values())) > HELD_BYTES):
                held.popitem(last=False)
        return content

    def _fetch(self, result: Result, view: int, preview: bool) -> bytes:
        status = self._fleet.live_statuses().get(result.station)
        if status is None:
            raise PickglassError(f"{result.station} holds the picture, and is not live", "try again when it is")
        if status.journal != result.journal:  # The same seq now names another picture.
            raise PickglassError(f"{result.station} has lost the journal of that picture", "choose a later one")
        return self._caller.picture(result.station, result.seq, view, preview=preview)
