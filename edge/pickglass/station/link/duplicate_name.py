"""Notices another station under this one's name, as after cloning an SD card."""

import time
from contextlib import suppress

import msgspec

from pickglass.mqtt.messages import MALFORMED
from pickglass.station.health.alarms import Alarms

_CONFIRM_S = 1.0  # a shorter burst may be the last statuses of this station's previous run
_FORGET_S = 7.0  # the alarm clears once three of the other station's statuses have failed to come


class _Sender(msgspec.Struct):
    instance: str
    state: str


class DuplicateNameWatch:
    """Raises the alarm `clash` while another instance keeps publishing this station's status."""

    def __init__(self, station: str, instance: str, alarms: Alarms) -> None:
        self._station, self._instance, self._alarms = station, instance, alarms
        self._other = ""
        self._first = self._last = 0.0

    def on_status(self, status: bytes) -> None:
        """Takes each payload on this station's own status topic."""
        with suppress(*MALFORMED):
            sender = msgspec.json.decode(status, type=_Sender)
            if sender.instance != self._instance:
                self._last = time.monotonic()
                if sender.instance != self._other or sender.state == "stopped":
                    self._other, self._first = sender.instance, self._last
                self.refresh_alarm()

    def refresh_alarm(self) -> None:
        """Raises or clears the alarm. Call it now and then."""
        if self._last - self._first > _CONFIRM_S and time.monotonic() < self._last + _FORGET_S:
            cause = f"name clash: another station on this broker is also called {self._station}"
            self._alarms.set("clash", f"{cause}; give each its own `station` and an empty state folder")
        else:
            self._alarms.set("clash", None)
