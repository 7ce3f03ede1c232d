"""What other threads leave for the link to send, besides results."""

import socket
import threading
from collections import deque
from contextlib import suppress

MOST_BYTES = 16 << 20  # of responses that wait for a slow or absent broker


class Outbox:
    """The queue of responses, and the latest snapshot. `select` can wait on it, through a pair of wake-up sockets."""

    def __init__(self, limit: int) -> None:
        self.limit = limit  # bytes: the largest payload that the broker takes
        self.connected = False
        self.responses: deque[tuple[str, bytes]] = deque()
        self._bytes = 0
        self._snapshots: deque[bytes] = deque(maxlen=1)
        self._lock = threading.Lock()
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)

    def respond(self, verb: str, payload: bytes) -> None:
        """Queues a response. If the queue is full the oldest go, since their callers will have given up first."""
        with self._lock:
            self.responses.append((verb, payload))
            self._bytes += len(verb) + len(payload)
        while self._bytes > MOST_BYTES:
            self.next_response()
        self.wake()

    def next_response(self) -> tuple[str, bytes] | None:
        """Takes the oldest response: its verb and payload."""
        with self._lock:
            if not self.responses:
                return None
            verb, payload = self.responses.popleft()
            self._bytes -= len(verb) + len(payload)
            return verb, payload

    def show(self, snapshot: bytes) -> None:
        """Queues a snapshot, in place of any that waits."""
        self._snapshots.append(snapshot)
        self.wake()

    def next_snapshot(self) -> bytes | None:
        """Takes the snapshot, if there is one and it fits the packet limit."""
        snapshot = self._snapshots.pop() if self._snapshots else None
        return snapshot if snapshot and len(snapshot) <= self.limit else None

    def wake(self) -> None:
        """Makes the link's `select` return."""
        with suppress(OSError):  # the socket is full of wake-ups already, or closed
            self._wakeup_writer.send(b"!")

    def clear_wakeup(self) -> None:
        """Drains the wake-up socket, once `select` has found it readable."""
        self._wakeup_reader.recv(4096)

    def fileno(self) -> int:
        """The descriptor for `select`."""
        return self._wakeup_reader.fileno()

    def close(self) -> None:
        """Closes the wake-up sockets."""
        self._wakeup_reader.close()
        self._wakeup_writer.close()
