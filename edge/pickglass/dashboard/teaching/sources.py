"""Where each picture of a data set came from, and in what order. Training does not need it."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from pickglass.mqtt.messages import MALFORMED

MAX_NAME_LENGTH = 200


class _Line(msgspec.Struct):
    key: str
    name: str | None  # None: the picture is forgotten
    version: Literal[1] = 1


class Sources:
    """A file of JSON lines, which only grows: it also remembers the pictures that were deleted."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, tuple[int, str]] = {}
        self._places = itertools.count()
        with suppress(OSError):
            for text in path.read_bytes().splitlines():
                with suppress(*MALFORMED):  # a line that a power cut has broken off
                    self._note(msgspec.json.decode(text, type=_Line))

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def add(self, key: str, name: str) -> None:
        """A picture keeps its first name. Raises OSError."""
        if key not in self._known:
            self._append(_Line(key, name[-MAX_NAME_LENGTH:].encode(errors="replace").decode()))

    def forget(self, key: str) -> None:
        """As if it had never come. Raises OSError."""
        self._append(_Line(key, None))

    def name(self, key: str) -> str:
        """Empty if it is not known."""
        return self._known.get(key, (0, ""))[1]

    def place(self, key: str) -> int:
        """0 for the first that came. Those that are not known come before it."""
        return self._known.get(key, (-1, ""))[0]

    def _append(self, line: _Line) -> None:
        with self._path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(line))
        self._note(line)

    def _note(self, line: _Line) -> None:
        if line.name is None:
            self._known.pop(line.key, None)
        else:
            self._known[line.key] = next(self._places), line.name
