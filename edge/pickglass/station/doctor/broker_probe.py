"""Asks of a broker what a station will: a retained last will of QoS 1, and its subscriptions. It publishes nothing."""

import secrets
from queue import Empty, SimpleQueue
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pickglass.errors import PickglassError
from pickglass.mqtt import connection, topics
from pickglass.mqtt.connection import BrokerSettings

TIMEOUT_S = 10.0


def probe_broker(settings: BrokerSettings, station: str) -> None:
    """Raises PickglassError for what a broker that takes the login refuses or lacks."""
    outcome: SimpleQueue[PickglassError | None] = SimpleQueue()
    patterns = [topics.topic(station, *leaves) for leaves in ((topics.REQUEST, "#"), (topics.STATUS,))]
    lacking = PickglassError(
        f"the broker at {connection.endpoint(settings)} refuses a retained last will or QoS 1",
        connection.NEEDS_RETAIN_AND_QOS,
    )

    def connected(client: Client, _: Any, flags: Any, reason: ReasonCode, connack: Properties | None) -> None:
        if fault := lacking if reason.is_failure else connection.missing_features(settings, connack):
            outcome.put(fault)
        else:
            client.subscribe([(pattern, 1) for pattern in patterns])

    def subscribed(client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any) -> None:
        if refused := [pattern for pattern, reason in zip(patterns, reasons, strict=False) if reason.is_failure]:
            outcome.put(connection.refused_subscription(refused))
        else:
            outcome.put(lacking if any(reason.value == 0 for reason in reasons) else None)

    client = connection.make_client(settings, f"pickglass-doctor-{secrets.token_hex(6)}")
    # Empty, so that it would leave nothing behind, and on a topic that the station's ACL allows and nobody reads.
    client.will_set(topics.topic(station, topics.RESPONSE, "doctor"), b"", qos=1, retain=True)
    client.on_connect, client.on_subscribe = connected, subscribed
    client.on_disconnect = lambda *_: outcome.put(lacking)  # an MQTT 3.1.1 broker can only hang up
    client.loop_start()
    try:
        fault = outcome.get(timeout=TIMEOUT_S)
    except Empty:
        fault = connection.unreachable(settings, "it does not answer")
    finally:
        client.disconnect()
    if fault:
        raise fault
