"""Tells another process whether a station is running, by the lock that it holds on its state folder."""

import fcntl
from pathlib import Path


def is_running(state_dir: Path) -> bool:
    """False too if the lock cannot be tried."""
    try:
        with (state_dir / "reserve").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
