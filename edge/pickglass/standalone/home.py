"""The folder in which `pickglass start` keeps its key, its history and, unless one is named, its station."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.mqtt.signing import read_secret_key, write_keys

MOST_ADDRESS_BYTES = 200


def default_home(station: str | None) -> Path:
    """A station from a file has its own."""
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(data, "pickglass", f"start-{station}" if station else "start")


def public_key_file(home: Path) -> Path:
    """The key that the station trusts, besides those of its file."""
    return home / "start.pub"


class Home:
    """Locks the folder, so that one copy runs on it. Raises PickglassError."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise PickglassError(f"cannot use {folder}: {error.strerror}", "give a writable --state-dir") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            address = os.read(self._lock, MOST_ADDRESS_BYTES).decode(errors="replace")
            self.close()
            raise PickglassError(
                f"Pickglass is already running on {folder}",
                f"open {address or 'its dashboard'}, or stop it first; a second line needs its own --state-dir",
            ) from error
        os.ftruncate(self._lock, 0)

    def announce(self, url: str) -> None:
        """Leaves the dashboard's address for a second copy to print."""
        with suppress(OSError):
            os.pwrite(self._lock, url.encode(), 0)

    def secret_key(self) -> bytes:
        """Made at the first start. If either half is lost, a new pair serves as well."""
        secret, public = self.folder / "start.key", public_key_file(self.folder)
        if not (secret.exists() and public.exists()):
            secret.unlink(missing_ok=True)
            public.unlink(missing_ok=True)
            write_keys(secret, public)
        return read_secret_key(secret)

    def close(self) -> None:
        """Releases the lock."""
        os.close(self._lock)
