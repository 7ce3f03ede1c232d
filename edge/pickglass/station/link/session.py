"""The station's connection to its broker. One thread owns the client, so no callback races a publish."""

import logging
import math
import select
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from paho.mqtt.client import Client, DisconnectFlags, MQTTMessage
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from pickglass.errors import PickglassError
from pickglass.mqtt import connection as broker
from pickglass.mqtt import topics
from pickglass.station.health.alarms import Alarms
from pickglass.station.health.stalls import StallWatch
from pickglass.station.link.delivery import Delivery, first_that_fits
from pickglass.station.link.duplicate_name import DuplicateNameWatch
from pickglass.station.link.outbox import Outbox
from pickglass.station.storage.recorder import ResultRecorder

log = logging.getLogger(__name__)

STATUS_INTERVAL_S = 2.0
_STATUS_GAP_S = 0.1  # between statuses that report a change
_WINDOW = 20  # unacknowledged messages: paho's and Mosquitto's limit
_RETRY_S = (0.1, 2.0)  # the first pause between attempts to connect, and the longest
_DISCONNECT_GRACE_S = 2.0
_STABLE_S = 1.0  # a connection that lasted this long resets the pause
_POLL_S = 0.1
_PACKET_TOO_LARGE = 149  # MQTT 5's reason code 0x95


class BrokerLink:
    """Connects, and reconnects with exponential back-off, until it is closed. Each connection is a `_Session`."""

    def __init__(
        self,
        station: str,
        instance: str,
        settings: broker.BrokerSettings,
        recorder: ResultRecorder,
        alarms: Alarms,
        stalls: StallWatch,
    ) -> None:
        broker.make_client(settings)  # a bad certificate or password file stops the start, not the thread
        self.station, self.instance, self.settings = station, instance, settings
        self.recorder, self.alarms, self.stalls = recorder, alarms, stalls
        self.outbox = Outbox(broker.payload_limit(settings, None))
        self.duplicate_name = DuplicateNameWatch(station, instance, alarms)
        self.status_changed = False
        self.final_availability: bytes | None = None  # set when the station stops
        self.close_deadline = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="link", daemon=True)

    def start(
        self,
        serve: Callable[[str, bytes], None],
        statuses: Callable[[], Iterable[object]],
        refresh_alarms: Callable[[], None],
    ) -> None:
        """`serve` takes a verb and a payload, and must not block.

        `statuses` gives the status, then shorter forms. While the broker is away, `refresh_alarms` is called instead.
        """
        self.serve, self.statuses, self._refresh_alarms = serve, statuses, refresh_alarms
        self._thread.start()

    def refresh_status(self) -> None:
        """Has the status published soon. From any thread."""
        self.status_changed = True
        self.outbox.wake()

    def close(self, final_availability: bytes = topics.STOPPED, timeout: float = 3.0) -> None:
        """Delivers what it can in `timeout` seconds, publishes the final availability, and disconnects."""
        if self._thread.is_alive():
            self.close_deadline, self.final_availability = time.monotonic() + timeout, final_availability
            self._closing.set()
            self.outbox.wake()
            self._thread.join(timeout + _DISCONNECT_GRACE_S + 0.5)
        self.outbox.close()

    def _run(self) -> None:
        pause = _RETRY_S[0]
        while True:
            session = None
            try:
                session = _Session(self)
                fault: object = session.run()
            except OSError as error:
                fault = broker.unreachable(self.settings, error)
            except Exception as error:
                log.exception("the link failed")
                fault = f"the link failed: {error}; see the station's log"
            self.outbox.connected = False
            self.stalls.rest()
            if self.final_availability:
                return
            self.alarms.set("broker", fault)
            try:
                self._refresh_alarms()
            except Exception:
                log.exception("the alarms could not be reviewed")
            was_stable = (
                session is not None
                and session.connected_at is not None
                and time.monotonic() > session.connected_at + _STABLE_S
            )
            pause = _RETRY_S[0] if was_stable else min(2 * pause, _RETRY_S[1])
            if self._closing.wait(pause):
                return


class _Session:
    """One connection. Each has a new client, because paho would resend its own queue out of turn."""

    def __init__(self, link: BrokerLink) -> None:
        self.connected_at: float | None = None
        self._link, self._outbox = link, link.outbox
        self._delivery = Delivery(link.recorder)
        self._in_flight: dict[int, tuple[int | None, int]] = {}  # mid: the `seq` if it is a result, and the size
        self._held: deque[tuple[str, bytes, int | None, bool]] = deque()  # until the broker takes another
        self._most_in_flight = self._window = _WINDOW
        self._status_sent = 0.0
        self._probe_due = math.inf
        self._subscribing: dict[int | None, str] = {}  # by mid, the topic
        self._refused_topics: list[str] = []
        self._announced_stop = False
        self._refusal: ReasonCode | None = None  # of the connection, at its start or later
        self._lacking: PickglassError | None = None
        self._results_topic = self._topic(topics.RESULT)
        # The client id holds the instance, or two clones of one SD card would disconnect each other for ever.
        self._client = client = broker.make_client(link.settings, f"pickglass-{link.station}-{link.instance[:8]}")
        client.will_set(self._topic(topics.AVAILABLE), topics.OFFLINE, qos=1, retain=True)
        client.suppress_exceptions = False  # they end this session, and the next begins
        client.on_connect, client.on_message, client.on_publish = self._on_connect, self._on_message, self._on_publish
        client.on_subscribe, client.on_unsubscribe = self._on_subscribe, self._on_probe_answered
        client.on_disconnect = self._on_disconnect

    def run(self) -> object:
        """Connects, and exchanges messages until the connection ends. Returns the cause, for the alarm."""
        client, settings = self._client, self._link.settings
        try:
            client.reconnect()
            while (connection := client.socket()) and not self._is_over():
                self._exchange(connection)
            client.disconnect()
        finally:
            if connection := client.socket():
                connection.close()
            client.on_connect = client.on_message = client.on_publish = None
            client.on_subscribe = client.on_unsubscribe = client.on_disconnect = None
        if self.connected_at is None:
            return self._lacking or broker.unreachable(settings, self._refusal or "it closed the connection")
        if self._refusal:
            return (
                f"the broker at {broker.endpoint(settings)} ended the connection: {self._refusal}; "
                "check its ACL, its limits and its log. Results wait in the journal"
            )
        return f"lost the broker at {broker.endpoint(settings)}; results wait in the journal until it is back"

    def _exchange(self, connection: Any) -> None:
        client = self._client
        buffered = isinstance(connection, ssl.SSLSocket) and connection.pending() > 0
        writers = [connection] if client.want_write() else []
        readable, writable, _ = select.select([connection, self._outbox], writers, [], 0 if buffered else _POLL_S)
        if self._outbox in readable:
            self._outbox.clear_wakeup()
        if buffered or connection in readable:
            client.loop_read()
        if writable:
            client.loop_write()
        client.loop_misc()
        if self.connected_at and client.is_connected() and not (self._subscribing or self._announced_stop):
            self._send()

    def _is_over(self) -> bool:
        link = self._link
        if not link.final_availability or self._lacking:
            return self._lacking is not None
        now = time.monotonic()
        delivered = link.recorder.sent >= link.recorder.journal.last and not self._outbox.responses
        if not self._announced_stop and self._client.is_connected() and (delivered or now > link.close_deadline):
            self._announced_stop = True
            self._send_status()
            self._publish(self._topic(topics.AVAILABLE), link.final_availability, retain=True)
        return (self._announced_stop and not self._in_flight) or now > link.close_deadline + _DISCONNECT_GRACE_S

    def _send(self) -> None:
        link, outbox, now = self._link, self._outbox, time.monotonic()
        if now >= self._probe_due:
            # The stall watch's heartbeat: a round trip that changes nothing. paho does not report its own pings.
            self._probe_due = math.inf
            self._client.unsubscribe(self._topic("probe"))
        due = self._status_sent + (_STATUS_GAP_S if link.status_changed else STATUS_INTERVAL_S)
        if now >= due and len(self._in_flight) <= self._window and not self._held:
            self._send_status()
        while len(self._in_flight) < self._window and (response := outbox.next_response()):
            self._publish(self._topic(topics.RESPONSE, response[0]), response[1])
        while len(self._in_flight) < self._window and (taken := self._delivery.take(outbox.limit)):
            seq, payload = taken
            if payload is None:
                self._refused("Packet too large")
            else:
                self._publish(self._results_topic, payload, seq=seq)
        if not self._client.want_write() and (snapshot := outbox.next_snapshot()):
            self._client.publish(self._topic(topics.SNAPSHOT), snapshot)

    def _send_status(self) -> None:
        self._status_sent, self._link.status_changed = time.monotonic(), False
        self._link.duplicate_name.refresh_alarm()
        if payload := first_that_fits(self._link.statuses(), self._outbox.limit):
            self._publish(self._topic(topics.STATUS), payload, retain=True)

    def _publish(self, topic: str, payload: bytes, seq: int | None = None, retain: bool = False) -> None:
        if len(payload) <= self._outbox.limit:
            self._held.append((topic, payload, seq, retain))
            self._release_held()

    def _release_held(self) -> None:
        while self._held and len(self._in_flight) < self._most_in_flight:
            topic, payload, seq, retain = self._held.popleft()
            self._in_flight[self._client.publish(topic, payload, qos=1, retain=retain).mid] = seq, len(payload)

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, connack: Properties | None) -> None:
        if reason.is_failure:
            self._refusal = reason
            return
        link = self._link
        self._lacking = broker.missing_features(link.settings, connack)
        if self._lacking:
            return
        self.connected_at = time.monotonic()
        self._most_in_flight = min(_WINDOW, broker.receive_maximum(connack))
        self._window = max(1, self._most_in_flight - 1)  # one is for the status
        self._outbox.limit, self._outbox.connected = broker.payload_limit(link.settings, connack), True
        self._probe_due = 0.0
        # In a clean session QoS 1 saves no request. It would only let the broker queue them behind a probe's answer.
        for leaves, qos in (((topics.REQUEST, "#"), 0), ((topics.STATUS,), 1), ((topics.AVAILABLE,), 1)):
            topic = self._topic(*leaves)
            if link.settings.version == "5":
                options = SubscribeOptions(qos=qos, noLocal=True, retainAsPublished=True, retainHandling=2)
                self._subscribing[client.subscribe(topic, options=options)[1]] = topic
            else:
                self._subscribing[client.subscribe(topic, qos=qos)[1]] = topic

    def _on_subscribe(self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any) -> None:
        """Until the broker has confirmed the subscriptions, a request would be lost, so nothing invites one."""
        topic = self._subscribing.pop(mid, None)
        if topic and any(reason.is_failure for reason in reasons):
            self._refused_topics.append(topic)
        if self._subscribing or self._announced_stop:
            return
        link = self._link
        log.info("%s is connected to %s", link.station, broker.endpoint(link.settings))
        link.alarms.set("broker", broker.refused_subscription(self._refused_topics) if self._refused_topics else None)
        self._send_status()
        self._publish(self._topic(topics.AVAILABLE), topics.ONLINE, retain=True)

    def _on_disconnect(self, client: Client, _: Any, flags: DisconnectFlags, reason: ReasonCode, props: Any) -> None:
        if flags.is_disconnect_packet_from_server and reason.is_failure:
            self._refusal = reason

    def _on_probe_answered(self, *_: Any) -> None:
        self._probe_due = time.monotonic() + self._link.stalls.beat()

    def _on_publish(self, client: Client, _: Any, mid: int, reason: ReasonCode, properties: Properties) -> None:
        seq, size = self._in_flight.pop(mid, (None, 0))
        if reason.value == _PACKET_TOO_LARGE:  # a limit that the broker did not announce
            self._outbox.limit = min(self._outbox.limit, size * 3 // 4)
        if seq is not None and reason.is_failure:
            self._refused(reason)
        elif seq is not None:
            self._delivery.acknowledge(seq)
            self._link.alarms.set("delivery", None)
        self._release_held()

    def _refused(self, reason: object) -> None:
        self._delivery.rewind()
        self._in_flight = {mid: (None, size) for mid, (_, size) in self._in_flight.items()}
        message = f"the broker refuses results ({reason}), so they wait in the journal; check its ACL and size limits"
        self._link.alarms.set("delivery", message)

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        address = topics.parse(message.topic)
        if address is None:
            return
        if address.leaf == topics.STATUS:
            self._link.duplicate_name.on_status(bytes(message.payload))
        elif address.leaf == topics.AVAILABLE:
            # The last will of an earlier connection can come after this one's `online`.
            stored = message.retain and self._link.settings.version != "5"  # 3.1.1 replays it on subscribing
            if message.payload != topics.ONLINE and not (self._announced_stop or stored):
                self._publish(message.topic, topics.ONLINE, retain=True)
        elif message.retain:
            log.warning("ignored a retained request on %r; publish requests without the retain flag", message.topic)
        elif address.verb:
            self._link.serve(address.verb, bytes(message.payload))

    def _topic(self, *leaves: str) -> str:
        return topics.topic(self._link.station, *leaves)
