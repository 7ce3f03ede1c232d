"""An MQTT broker inside this process, so that the demo needs nothing installed. It speaks MQTT 3.1.1 only."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amqtt.broker import Broker

from pickglass.mqtt.connection import BrokerSettings


class _Broker(Broker):  # type: ignore[misc]
    async def _publish_retained_messages_for_subscription(self, subscription: tuple[str, int], session: Any) -> None:
        # amqtt 0.12 sends a new client the retained messages of everyone's subscriptions, and drops that client if
        # another one subscribes meanwhile.
        if any(subscriber is session for subscriber, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


@contextmanager
def embedded_broker() -> Iterator[BrokerSettings]:
    """Listens on loopback, on a free port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it reports every client that leaves as an error
    loop = asyncio.new_event_loop()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = _Broker(config)
        await broker.start()
        return broker

    broker = loop.run_until_complete(start())
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        yield BrokerSettings(url=f"mqtt://{address}", version="3.1.1")
    finally:
        asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(timeout=30)
        loop.call_soon_threadsafe(loop.stop)
