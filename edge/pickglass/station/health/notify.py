"""Tells systemd that the station is ready, and that it makes progress (sd_notify). Silent outside systemd."""

import os
import socket
import time
from contextlib import suppress

_FEED_S = 0.25


class Notifier:
    """A client of the socket in NOTIFY_SOCKET."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._fed = 0.0

    def send(self, message: str) -> None:
        """Sends one message, such as READY=1. Never waits or raises."""
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
                connection.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)

    def progress(self) -> None:
        """Feeds the watchdog. Only the inspection loop calls it, so a hung loop starves it."""
        if self._address and (now := time.monotonic()) > self._fed + _FEED_S:
            self._fed = now
            self.send("WATCHDOG=1")
