"""Keeps a station's process running, as its systemd unit would: it is started again if it fails or hangs."""

import ctypes
import logging
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

log = logging.getLogger(__name__)

WATCHDOG_S = 30.0  # as in the systemd unit
START_S = 300.0  # for a station to get ready, which may include repairing its journal
STOP_S = 20.0  # for a station to stop, before it is killed
FIRST_PAUSE_S, LONGEST_PAUSE_S = 1.0, 30.0  # before a restart; it doubles while the station keeps failing
STEADY_S = 60.0  # of running, after which the pause is the first again
MOST_LINE_BYTES = 4096
_PR_SET_PDEATHSIG = 1


def end_with_parent() -> None:
    """For the supervised process: SIGTERM comes when its supervisor dies, so that no orphan keeps the camera."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


class Supervisor:
    """`poll` and `close` are for the main thread, since the station's life is tied to the thread that started it."""

    def __init__(self, command: Sequence[str]) -> None:
        self.is_running = False  # it has said that it is ready
        self.has_run = False
        self.problem: str | None = None  # why it failed, until it runs again
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._relay: threading.Thread | None = None
        self._restart = threading.Event()
        self._last_line = ""
        self._start_at, self._heard_by, self._ready_at, self._pause = math.inf, math.inf, math.inf, FIRST_PAUSE_S
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind("")  # a free name in the abstract namespace

    def restart(self) -> None:
        """Has the next `poll` stop the station if it runs, and start it. From any thread."""
        self.is_running, self.problem = False, None
        self._restart.set()

    def poll(self) -> None:
        """Call it a few times a second."""
        if self._restart.is_set():
            self._restart.clear()
            self._stop()
            self._start_at, self._pause = -math.inf, FIRST_PAUSE_S
        if self._process is None:
            if time.monotonic() >= self._start_at:
                self._start()
            return
        self._listen()
        if (status := self._process.poll()) is not None:
            self._stop()
            self._ended(self._cause(status) if status else None)
        elif time.monotonic() > self._heard_by:
            self._process.kill()
            self._stop()
            self._ended("it hung; see what it printed before")

    def close(self) -> None:
        """Stops the station."""
        self._stop()
        self._notices.close()

    def _start(self) -> None:
        environment = os.environ | {"NOTIFY_SOCKET": "@" + self._notices.getsockname()[1:].decode()}
        # In a session of its own, Ctrl-C does not reach it before its supervisor knows.
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment, start_new_session=True
        )
        self._last_line, self._heard_by, self._ready_at = "", time.monotonic() + START_S, math.inf
        self._relay = threading.Thread(target=self._pass_on_log, args=(self._process,), name="log", daemon=True)
        self._relay.start()

    def _stop(self) -> None:
        if (process := self._process) is None:
            return
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_S)
        process.kill()
        process.wait()
        if self._relay:
            self._relay.join(1)
        self._listen()
        self._process, self.is_running = None, False

    def _listen(self) -> None:
        with suppress(BlockingIOError):
            while True:
                notice, now = self._notices.recv(MOST_LINE_BYTES), time.monotonic()
                self._heard_by = now + WATCHDOG_S
                if notice == b"READY=1" and not self._restart.is_set():
                    self.is_running, self.has_run, self.problem, self._ready_at = True, True, None, now

    def _ended(self, cause: str | None) -> None:
        if cause is None:
            log.info("The station has finished. The dashboard goes on.")
            self._start_at = math.inf
            return
        if time.monotonic() > self._ready_at + STEADY_S:
            self._pause = FIRST_PAUSE_S
        self.problem, self._start_at = cause, time.monotonic() + self._pause
        if self.has_run:
            log.warning("The station failed, and starts again in %g s: %s", self._pause, cause)
        self._pause = min(2 * self._pause, LONGEST_PAUSE_S)

    def _cause(self, status: int) -> str:
        if status < 0:
            return f"it was ended by signal {-status}"
        return self._last_line.removeprefix("Error: ") or f"it ended with status {status}"

    def _pass_on_log(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stderr
        with process.stderr as lines:
            while line := lines.readline(MOST_LINE_BYTES).decode(errors="replace"):
                self._last_line = line.strip() or self._last_line
                if not line.startswith("Error: "):  # that one is reported as the cause
                    with suppress(OSError):  # the terminal may be gone
                        sys.stderr.write(line)
