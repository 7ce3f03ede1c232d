"""An MQTT broker inside this process, so that none has to be installed. It speaks MQTT 3.1.1 only."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from amqtt.adapters import BufferReader
from amqtt.broker import Broker
from amqtt.errors import MQTTError
from amqtt.mqtt.packet import CONNECT, MQTTFixedHeader

from pickglass.errors import PickglassError
from pickglass.mqtt.connection import BrokerSettings

MOST_CONNECT_BYTES = 1 << 18  # MQTT's five strings of a CONNECT packet hardly reach this
_PROTOCOL_3_1_1 = b"\0\4MQTT\4"  # how a CONNECT packet's content begins
_UNACCEPTABLE_VERSION = b"\x20\2\0\1"  # a CONNACK packet


class _Broker(Broker):  # type: ignore[misc]
    async def _initialize_client_session(self, reader: Any, writer: Any, *address: Any) -> Any:
        # amqtt reads the CONNECT of MQTT 5 as one of 3.1.1, and waits for ever for the rest of it.
        header = await MQTTFixedHeader.from_stream(reader)
        content = b""
        if header and header.packet_type == CONNECT and header.remaining_length <= MOST_CONNECT_BYTES:
            with suppress(OSError, EOFError):
                content = await reader.read(header.remaining_length)
        if not content.startswith(_PROTOCOL_3_1_1):
            with suppress(OSError):
                writer.write(_UNACCEPTABLE_VERSION)
                await writer.close()
            raise MQTTError("not MQTT 3.1.1")
        return await super()._initialize_client_session(BufferReader(header.to_bytes() + content), writer, *address)

    async def _publish_retained_messages_for_subscription(self, subscription: tuple[str, int], session: Any) -> None:
        # amqtt 0.12 sends a new client the retained messages of everyone's subscriptions, and drops that client if
        # another one subscribes meanwhile.
        if any(subscriber is session for subscriber, _ in self.subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


def free_port(port: int = 0) -> int:
    """That port of loopback, or for 0 any. Raises OSError if it is taken."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker(port: int = 0) -> Iterator[BrokerSettings]:
    """Listens on loopback. Port 0 is any free one."""
    try:
        address = f"127.0.0.1:{free_port(port)}"
    except OSError as error:
        cause = f"cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno or 0)}"
        raise PickglassError(cause, "choose another --broker-port") from error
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
