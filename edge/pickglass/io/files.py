"""Reading no more of a file than is needed, and writing one whole."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from pickglass.errors import PickglassError


def read_capped(path: Path, limit: int, name: str, remedy: str) -> bytes:
    """The file, cut one byte past `limit`, so that the caller can tell one that is too long. `name` is for messages."""
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise PickglassError(f"cannot read {name}: {error.strerror}", remedy) from error


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
    """A crash or a power cut leaves the old file or the new one."""
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise PickglassError(
            f"cannot write {path}: {error.strerror}", "check that its folder exists, is writable and has space"
        ) from error
