"""Finds the stations that a pattern such as `line-*` stands for."""

import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from paho.mqtt.client import MQTTMessage

from pickglass.errors import PickglassError
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient

# MQTT does not mark the last retained message. A broker sends them together, so this much quiet ends them.
QUIET_S = 0.5


def stations_named(client: StationClient, words: Sequence[str]) -> list[str]:
    """Each name as it is, and for each pattern the stations that the broker knows, running or not."""
    known = _known_stations(client) if any(map(topics.is_pattern, words)) else set()
    names: list[str] = []
    for word in words:
        if not (found := topics.matching(word, known) if topics.is_pattern(word) else [topics.checked_name(word)]):
            raise PickglassError(
                f"no station matches {word[:80]!r}", "see `pickglass status` for those that this account can read"
            )
        names += found
    return list(dict.fromkeys(names))


def _known_stations(client: StationClient) -> set[str]:
    inbox, known, deadline = SimpleQueue[MQTTMessage](), set[str](), time.monotonic() + client.timeout
    client.subscribe(topics.topic(topics.ANY, topics.AVAILABLE), inbox.put)
    with suppress(Empty):
        while True:
            message = inbox.get(timeout=max(0, deadline - time.monotonic()))
            if (address := topics.parse(message.topic)) and message.payload:
                known.add(address.station)
                if message.retain:  # a running station repeats itself, which must not prolong the wait
                    deadline = time.monotonic() + QUIET_S
    return known
