"""Asking stations over MQTT, and waiting for their answers."""

import secrets
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pickglass import messages, topics
from pickglass.broker import BrokerSettings, make_client, payload_limit, unreachable
from pickglass.errors import PickglassError
from pickglass.messages import PictureRequest, PictureResponse, Request, Response, Result, ResultsRequest

Answer = TypeVar("Answer", bound=Response)


class Refused(PickglassError):
    """The station answered, and said no."""


class NoAnswer(PickglassError):
    """The station may or may not have acted."""


class Caller:
    """A connection for requests: `with Caller(settings) as caller: caller.call(...)`. Thread-safe."""

    def __init__(self, settings: BrokerSettings, timeout: float = 10.0) -> None:
        self.timeout = timeout
        self.payload_limit = payload_limit(None)
        self._settings = settings
        self._client = make_client(settings, f"pickglass-caller-{secrets.token_hex(6)}")
        self._client.on_connect = self._on_connect
        self._client.on_disconnect = lambda client, userdata, flags, reason, properties: self._greeting.put(reason)
        self._client.on_message = self._on_response
        self._client.on_publish = self._on_publish
        self._greeting: SimpleQueue[ReasonCode | None] = SimpleQueue()
        self._filters: set[str] = set()
        self._waiting: dict[tuple[str, messages.Transaction], SimpleQueue[bytes]] = {}
        self._rejection: ReasonCode | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        """Connects, or raises PickglassError. A connection that is lost later is made again."""
        try:
            self._client.reconnect()
        except OSError as error:
            raise unreachable(self._settings, error) from error
        self.start()
        try:
            fault: object = self._greeting.get(timeout=self.timeout)
        except Empty:
            fault = "it does not answer"
        if fault is not None:
            self.close()
            raise unreachable(self._settings, fault)
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        """Connects in the background, for a service that must outlive its broker."""
        self._client.loop_start()

    def close(self) -> None:
        self._client.disconnect()  # `loop_stop` would block for as long as the link is stalled

    def subscribe(self, pattern: str, receive: Callable[[MQTTMessage], object]) -> None:
        """`receive` runs on the network thread. The subscription is renewed at each reconnection."""
        self._client.message_callback_add(pattern, lambda client, userdata, message: receive(message))  # type: ignore[arg-type]
        self._listen(pattern)

    def call(
        self, station: str, verb: str, request: Request, answer: type[Answer], timeout: float | None = None
    ) -> Answer:
        """The station's answer. Raises Refused or NoAnswer. A request without a transaction is given one."""
        if request.transaction is None:
            request = msgspec.structs.replace(request, transaction=secrets.token_hex(8))
        payload = msgspec.json.encode(request)
        if len(payload) > self.payload_limit:
            raise Refused("the request is larger than the broker allows", "raise the broker's max_packet_size")
        self._listen(topics.topic(topics.checked_name(station), topics.RESPONSE, topics.ANY))
        key = topics.topic(station, topics.RESPONSE, verb), request.transaction
        self._waiting[key] = inbox = SimpleQueue[bytes]()
        try:
            # A broker serves one client's packets in order, so the subscription stands before the request arrives.
            self._client.publish(topics.topic(station, topics.REQUEST, verb), payload, qos=1)
            reply = inbox.get(timeout=timeout or self.timeout)
        except Empty:
            if self._rejection is not None:
                cause = f"no answer: the broker rejected a request ({self._rejection})"
                raise NoAnswer(cause, "check the broker's ACL and size limits") from None
            raise NoAnswer(f"no answer from {station}", "check its name and state with `pickglass status`") from None
        finally:
            self._waiting.pop(key, None)
        return _decoded(reply, answer)

    def picture(self, station: str, seq: int | None = None, view: int = 0) -> bytes:
        """The PNG file of a kept original; without `seq`, of the last picture that the station judged."""
        content, deadline = bytearray(), time.monotonic() + 30 * self.timeout
        while time.monotonic() < deadline:
            request = PictureRequest(seq=seq, view=view, offset=len(content))
            piece = self.call(station, "picture", request, PictureResponse)
            content += piece.png
            seq = piece.seq
            if len(content) >= piece.size:
                return bytes(content)
        raise NoAnswer(f"the picture from {station} does not end", "check the network")

    def results(self, station: str, first: int = 1, last: int | None = None) -> list[Result]:
        """Those of a range of results that the station's journal still holds."""
        found: list[Result] = []
        while True:
            page = self.call(station, "results", ResultsRequest(first=first, last=last), messages.ResultsResponse)
            found += page.results
            if page.next is None or page.next <= first:
                return found
            first = page.next

    def _listen(self, pattern: str) -> None:
        with self._lock:
            if pattern not in self._filters:
                self._filters.add(pattern)
                self._client.subscribe(pattern, qos=1)

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, connack: Properties | None) -> None:
        if not reason.is_failure:
            self.payload_limit = payload_limit(connack)
            for pattern in list(self._filters):
                client.subscribe(pattern, qos=1)
        self._greeting.put(reason if reason.is_failure else None)

    def _on_publish(self, client: Client, _: Any, mid: int, reason: ReasonCode, properties: Properties) -> None:
        self._rejection = reason if reason.is_failure else None

    def _on_response(self, client: Client, _: Any, message: MQTTMessage) -> None:
        transaction = msgspec.json.decode(message.payload, type=Response).transaction
        if not message.retain and (inbox := self._waiting.get((message.topic, transaction))):
            inbox.put(message.payload)


def _decoded(reply: bytes, answer: type[Answer]) -> Answer:
    response = msgspec.json.decode(reply, type=Response)
    if not response.ok:
        cause, _, remedy = (response.error or "refused").partition("; ")
        raise Refused(cause, remedy or "see the station's log")
    try:
        return msgspec.json.decode(reply, type=answer)
    except msgspec.ValidationError as error:
        raise Refused(f"the station's answer is malformed: {error}", "run one version of Pickglass on both") from error
