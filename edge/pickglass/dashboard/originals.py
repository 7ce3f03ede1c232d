"""The pictures behind results, fetched from their stations and held for a while."""

import threading
from collections import OrderedDict

import cv2
import numpy as np

from pickglass.caller import Caller
from pickglass.dashboard.fleet import Fleet
from pickglass.errors import PickglassError
from pickglass.messages import Result
from pickglass.overlay import COLOURS
from pickglass.pictures import Image, decode_picture

HELD_BYTES = 64 << 20
THUMBNAIL_PX = 400


class Originals:
    def __init__(self, fleet: Fleet, caller: Caller) -> None:
        self._fleet = fleet
        self._caller = caller
        self._held: OrderedDict[tuple[str, str, int], bytes] = OrderedDict()
        self._lock = threading.Lock()

    def png(self, result: Result, view: int = 0) -> bytes:
        """Raises `caller.Refused` if the station does not have it."""
        key = result.station, result.id, view
        content = self._held.get(key) or self._fetch(result, view)
        with self._lock:
            self._held[key] = content
            self._held.move_to_end(key)
            while len(self._held) > 1 and sum(map(len, self._held.values())) > HELD_BYTES:
                self._held.popitem(last=False)
        return content

    def image(self, result: Result, view: int = 0) -> Image:
        return decode_picture(self.png(result, view), f"picture {result.seq} of {result.station}")

    def thumbnail(self, result: Result) -> bytes:
        """A small JPEG, with the finding's regions outlined."""
        image = self.image(result)
        scale = min(1.0, THUMBNAIL_PX / max(image.shape[:2]))
        size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
        small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        small = cv2.cvtColor(small, cv2.COLOR_GRAY2BGR) if small.ndim == 2 else small
        for region in result.regions:
            corners = region.x, region.y, region.x + region.width, region.y + region.height
            left, top, right, bottom = (round(min(max(each, 0), 1 << 20) * scale) for each in corners)
            for colour, thickness in ((255, 255, 255), 4), (COLOURS["fail"], 2):
                cv2.rectangle(small, (left, top), (right, bottom), colour, thickness)
        return np.asarray(cv2.imencode(".jpg", small)[1]).tobytes()

    def _fetch(self, result: Result, view: int) -> bytes:
        status = self._fleet.live_statuses().get(result.station)
        if status is None:
            raise PickglassError(f"{result.station} holds the picture, and is not live", "try again when it is")
        if status.journal != result.journal:  # The same seq now names another picture.
            raise PickglassError(f"{result.station} has lost the journal of that picture", "choose a later one")
        return self._caller.picture(result.station, result.seq, view)
