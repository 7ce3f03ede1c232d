"""The names of the MQTT topics: `pickglass/<station>/<leaf>`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from pickglass.errors import PickglassError

ROOT = "pickglass"
ANY = "+"  # in a subscription: every station, or every verb
RESULT, AVAILABLE, STATUS, SNAPSHOT = "result", "available", "status", "snapshot"
REQUEST, RESPONSE = "request", "response"
ONLINE, STOPPED, OFFLINE = b"online", b"stopped", b"offline"  # the payloads of AVAILABLE

_STATION_NAME = re.compile(r"\w([\w. -]{0,62}[\w.-])?")


class Address(NamedTuple):
    """A topic, taken apart."""

    station: str
    leaf: str
    verb: str | None  # under REQUEST and RESPONSE


def topic(station: str, *leaves: str) -> str:
    """`topic("line-1", RESULT)`, `topic("line-1", REQUEST, "trigger")`, `topic(ANY, STATUS)`."""
    return "/".join((ROOT, station, *leaves))


def parse(name: str) -> Address | None:
    """None for a topic that is not a station's."""
    root, *parts = name.split("/", 3)
    if root != ROOT or len(parts) < 2 or not _STATION_NAME.fullmatch(parts[0]):
        return None
    return Address(parts[0], parts[1], parts[2] if len(parts) == 3 else None)


def is_pattern(word: str) -> bool:
    """Whether it has a shell's wildcard, which no station's name can have."""
    return any(mark in word for mark in "*?[")


def matching(pattern: str, stations: Iterable[str]) -> list[str]:
    """Those that a name or a pattern such as `line-*` stands for, in order."""
    return sorted(station for station in stations if fnmatchcase(station, pattern))


def checked_name(station: str) -> str:
    """The name, if it is one level of a topic and no wildcard."""
    if not _STATION_NAME.fullmatch(station):
        raise PickglassError(
            f"{station[:80]!r} cannot be a station's name",
            "use up to 64 letters, digits, '-', '_', '.' and inner spaces, as in line-1",
        )
    return station
