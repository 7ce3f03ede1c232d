"""Asking stations over MQTT, and waiting for their answers."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pickglass.errors import PickglassError
from pickglass.mqtt import messages, topics
from pickglass.mqtt.connection import (
    BrokerSettings,
    make_client,
    payload_limit,
    receive_maximum,
    refused_subscription,
    unreachable,
)
from pickglass.mqtt.messages import PictureRequest, PictureResponse, Request, Response, Result, ResultsRequest

Answer = TypeVar("Answer", bound=Response)

_UNSUPPORTED_VERSION = "Unsupported protocol version"  # the name of the reason code 0x84
_PICTURE_TIMEOUTS = 30  # all the pieces of a picture may take this many timeouts together


class Refused(PickglassError):
    """The station answered, and said no. Its own message is passed on whole as `cause`, with no `remedy`."""

    def __str__(self) -> str:
        return super().__str__() if self.remedy else " ".join(self.cause.splitlines())


class NoAnswer(PickglassError):
    """The station may or may not have acted."""


class StationClient:
    """A connection for requests: `with StationClient(settings) as client: client.call(...)`. Thread-safe."""

    def __init__(self, settings: BrokerSettings, timeout: float = 10.0) -> None:
        self.timeout = timeout
        self.payload_limit = payload_limit(settings, None)
        self._settings = settings
        self._mqtt = self._new_client()
        self._first_outcome: SimpleQueue[ReasonCode | None] = SimpleQueue()  # of connecting; None: it succeeded
        self._subscriptions: dict[str, int | None] = {}  # each pattern, with the mid that last asked for it
        self._waiting: dict[tuple[str, messages.Transaction], SimpleQueue[bytes]] = {}
        self._rejections: dict[int, str] = {}
        self._connected = threading.Event()
        self._disconnections = 0
        self._farewell = ""  # the reason that the broker gave for the last disconnection
        self._refused_mids: set[int] = set()  # of subscriptions
        self._send_quota = threading.Semaphore(0)  # as MQTT 5 calls it: how many more may await acknowledgement
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        """Connects, or raises PickglassError. A connection that is lost later is made again."""
        try:
            self._mqtt.reconnect()
        except OSError as error:
            raise unreachable(self._settings, error) from error
        self.start()
        try:
            fault: object = self._first_outcome.get(timeout=self.timeout)
        except Empty:
            fault = "it does not answer"
        if fault is not None:
            self.close()
            if not (fault == _UNSUPPORTED_VERSION and self._settings.version == "5"):
                raise unreachable(self._settings, fault)
            self._mqtt.loop_stop()
            self._settings = msgspec.structs.replace(self._settings, version="3.1.1")  # as `pickglass start` speaks
            self._mqtt, self._first_outcome = self._new_client(), SimpleQueue()
            return self.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self) -> None:
        """Connects in the background, for a service that must outlive its broker."""
        self._mqtt.loop_start()

    def close(self) -> None:
        """Disconnects without waiting."""
        self._mqtt.disconnect()  # `loop_stop` would block for as long as the link is stalled

    def subscribe(self, pattern: str, receive: Callable[[MQTTMessage], object]) -> None:
        """`receive` runs on the network thread. The subscription is renewed at each reconnection."""
        self._mqtt.message_callback_add(pattern, lambda client, userdata, message: receive(message))  # type: ignore[arg-type]
        self._subscribe_once(pattern)

    def call(
        self, station: str, verb: str, request: Request, answer: type[Answer], timeout: float | None = None
    ) -> Answer:
        """The station's answer. Raises Refused or NoAnswer. A request without a transaction is given one."""
        if request.transaction is None:
            request = msgspec.structs.replace(request, transaction=secrets.token_hex(8))
        payload = msgspec.json.encode(request)
        if len(payload) > self.payload_limit:
            raise Refused("the request is larger than the broker allows", "raise the broker's max_packet_size")
        self._subscribe_once(answers := topics.topic(topics.checked_name(station), topics.RESPONSE, topics.ANY))
        key = topics.topic(station, topics.RESPONSE, verb), request.transaction
        self._waiting[key] = inbox = SimpleQueue[bytes]()
        try:
            deadline = time.monotonic() + (timeout or self.timeout)
            if not self._connected.wait(timeout or self.timeout):
                raise NoAnswer("no answer: the broker is away", "check that it is running")
            disconnections = self._disconnections
            if not self._send_quota.acquire(timeout=max(0.0, deadline - time.monotonic())):
                raise NoAnswer("no answer: the broker does not acknowledge requests", "check it and the network")
            # A broker serves one client's packets in order, so the subscription stands before the request arrives.
            mid = self._mqtt.publish(topics.topic(station, topics.REQUEST, verb), payload, qos=1).mid
            while time.monotonic() < deadline:
                with suppress(Empty):
                    return _decoded(inbox.get(timeout=0.05), answer)
                if rejection := self._rejections.pop(mid, None):
                    raise NoAnswer(
                        f"no answer: the broker rejected the request: {rejection}", "check its ACL and size limits"
                    )
                if self._subscriptions[answers] in self._refused_mids:
                    refusal = refused_subscription([answers])
                    raise NoAnswer(f"no answer: {refusal.cause}", refusal.remedy)
                if self._disconnections != disconnections:
                    raise NoAnswer(
                        f"no answer: the broker closed the connection{self._farewell}", "see its log, and try again"
                    )
            raise NoAnswer(f"no answer from {station}", "check its name and state with `pickglass status`")
        finally:
            self._waiting.pop(key, None)

    def picture(self, station: str, seq: int, view: int = 0, *, preview: bool = False) -> bytes:
        """The PNG file of a kept original, or with `preview` a small JPEG of it with the overlay."""
        return self._fetch(station, "picture", PictureRequest(seq=seq, view=view, preview=preview))

    def model_file(self, station: str, model: str) -> bytes:
        """The file of the held model with that hash."""
        return self._fetch(station, "model", messages.ModelFileRequest(model=model))

    def results(self, station: str, first: int = 1, last: int | None = None) -> list[Result]:
        """Those of a range of results that the station's journal still holds."""
        found: list[Result] = []
        while True:
            page = self.call(station, "results", ResultsRequest(first=first, last=last), messages.ResultsResponse)
            found += page.results
            if page.next is None or page.next <= first:
                return found
            first = page.next

    def _new_client(self) -> Client:
        client = make_client(self._settings, f"pickglass-caller-{secrets.token_hex(6)}")
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_message, client.on_publish = self._on_response, self._on_publish
        client.on_subscribe = self._on_subscribe
        return client

    def _fetch(self, station: str, verb: str, request: PictureRequest | messages.ModelFileRequest) -> bytes:
        content, deadline = bytearray(), time.monotonic() + _PICTURE_TIMEOUTS * self.timeout
        while time.monotonic() < deadline:
            piece = self.call(station, verb, msgspec.structs.replace(request, offset=len(content)), PictureResponse)
            content += piece.data
            if len(content) >= piece.size:
                return bytes(content)
        raise NoAnswer(f"no answer: the {verb} from {station} does not end", "check the network")

    def _subscribe_once(self, pattern: str) -> None:
        with self._lock:
            if pattern not in self._subscriptions:
                self._subscriptions[pattern] = None  # first, so that a connection that is made just now renews it
                self._subscriptions[pattern] = self._mqtt.subscribe(pattern, qos=1)[1]

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, connack: Properties | None) -> None:
        if not reason.is_failure:
            self.payload_limit = payload_limit(self._settings, connack)
            self._send_quota = threading.Semaphore(receive_maximum(connack))
            self._refused_mids.clear()
            for pattern in list(self._subscriptions):
                self._subscriptions[pattern] = client.subscribe(pattern, qos=1)[1]
            self._connected.set()
        self._note_outcome(reason if reason.is_failure else None)

    def _on_disconnect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._connected.clear()
        self._farewell = f": {reason}" if flags.is_disconnect_packet_from_server and reason.is_failure else ""
        self._disconnections += 1
        self._note_outcome(reason)

    def _note_outcome(self, fault: ReasonCode | None) -> None:
        if self._first_outcome.empty():
            self._first_outcome.put(fault)

    def _on_publish(self, client: Client, _: Any, mid: int, reason: ReasonCode, properties: Properties) -> None:
        self._send_quota.release()
        if reason.is_failure:
            self._rejections[mid] = str(reason)

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refused_mids.add(mid)

    def _on_response(self, client: Client, _: Any, message: MQTTMessage) -> None:
        transaction = msgspec.json.decode(message.payload, type=Response).transaction
        if not message.retain and (inbox := self._waiting.get((message.topic, transaction))):
            inbox.put(bytes(message.payload))


def _decoded(reply: bytes, answer: type[Answer]) -> Answer:
    response = msgspec.json.decode(reply, type=Response)
    if not response.ok:
        raise Refused(response.error, "") if response.error else Refused("refused", "see the station's log")
    try:
        return msgspec.json.decode(reply, type=answer)
    except msgspec.ValidationError as error:
        raise Refused(f"the station's answer is malformed: {error}", "run one version of Pickglass on both") from error
