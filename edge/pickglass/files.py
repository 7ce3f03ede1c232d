"""Writing a file so that a crash or a power cut leaves the old one or the new one, whole."""

import os
import secrets
from pathlib import Path

from pickglass.errors import PickglassError


def write_whole(path: Path, content: bytes, mode: int = 0o666) -> None:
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
        if draft.exists():
            draft.unlink()
        raise PickglassError(
            f"cannot write {path}: {error.strerror}", "check that its folder exists, is writable and has space"
        ) from error
