"""Notices a camera that has fallen silent, among several that one wire triggers.

To a single triggered camera, a loose cable looks like a line that stands. Its neighbours tell the two apart.
"""

import threading
import time
from collections import deque

from pickglass.errors import PickglassError

MISSED_PULSES = 3  # so that a camera whose frames come a little later is not taken for silent. It is a choice
SILENT = PickglassError(
    "it gives no pictures, though the other cameras do",
    "check its trigger wire and its cable, then inch the cloth on or restart the station",
)


class TriggerWire:
    """Thread-safe. A camera is given by its name, and a moment is one of time.monotonic()."""

    def __init__(self) -> None:
        self._pulses: dict[str | None, deque[float]] = {}  # the moments of each camera's latest frames
        self._heard_at: dict[str | None, float] = {}
        self._began = time.monotonic()  # the cameras were opened one by one before this
        self._lock = threading.Lock()

    def note_frame(self, camera: str | None, moment: float) -> None:
        """The camera took a frame then."""
        with self._lock:
            self._pulses.setdefault(camera, deque(maxlen=MISSED_PULSES)).append(moment)
            self._heard_at[camera] = max(moment, self._began)

    def excuse(self, camera: str | None, moment: float) -> None:
        """Its driver has a fault of its own, which explains the pulses that it missed until then."""
        with self._lock:
            self._heard_at[camera] = moment

    def is_silent(self, camera: str | None) -> bool:
        """Whether another camera has had several pulses since this one's last."""
        with self._lock:
            heard_at = self._heard_at.get(camera, self._began)
            return any(len(pulses) == MISSED_PULSES and pulses[0] > heard_at for pulses in self._pulses.values())
