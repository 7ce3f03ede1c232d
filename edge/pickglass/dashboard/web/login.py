"""One shared password, and the browsers that have given it."""

import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole

SHORTEST_PASSWORD = 8
SESSION_S = 90 * 86400  # long, since a screen on a wall has no keyboard
MAX_SESSIONS = 1000
GUESS_WINDOW_S = 60
GUESSES = 5  # wrong passwords from one address within that time
ALL_GUESSES = 1000  # from all addresses together


class Sessions(msgspec.Struct):
    """The contents of the sessions file."""

    version: int = 1
    ends: dict[str, float] = {}  # Unix time, by the digest of a token


class Login:
    """Sessions outlast a restart, but not a change of password. Their file reveals neither tokens nor password."""

    def __init__(self, password: str, path: Path) -> None:
        self._password = password.encode()
        self._path = path
        self._sessions = Sessions()
        self._failures: list[tuple[float, str]] = []
        with suppress(OSError, ValueError):  # Then everybody signs in again.
            self._sessions = msgspec.json.decode(path.read_bytes(), type=Sessions)

    def must_wait(self, address: str) -> bool:
        """Whether there have been too many wrong passwords lately, from that address or from all."""
        self._failures = [(at, who) for at, who in self._failures if time.monotonic() - at < GUESS_WINDOW_S]
        return len(self._failures) >= ALL_GUESSES or sum(who == address for _, who in self._failures) >= GUESSES

    def is_right(self, password: str, address: str) -> bool:
        """A wrong password counts against the address."""
        if not (is_right := hmac.compare_digest(password.encode(errors="replace"), self._password)):
            self._failures.append((time.monotonic(), address))
        return is_right

    def sign_in(self, password: str, address: str) -> str | None:
        """A new session's token, or None for a wrong password."""
        if not self.is_right(password, address):
            return None
        token = secrets.token_urlsafe(32)
        self._sessions.ends[self._digest(token)] = time.time() + SESSION_S
        self._sessions.ends = dict(list(self._sessions.ends.items())[-MAX_SESSIONS:])
        self._save()
        return token

    def sign_out(self, token: str) -> None:
        """Ends the session with that token."""
        self._sessions.ends.pop(self._digest(token), None)
        self._save()

    def admits(self, token: str) -> bool:
        """Whether the token is of a session that has not ended."""
        return self._sessions.ends.get(self._digest(token), 0) > time.time()

    def _digest(self, token: str) -> str:
        return hmac.new(token.encode(errors="replace"), self._password, hashlib.sha256).hexdigest()

    def _save(self) -> None:
        with suppress(PickglassError):  # A full disk must not lock people out.
            write_whole(self._path, msgspec.json.encode(self._sessions), mode=0o600)
