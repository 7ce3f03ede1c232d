"""The one way to reach an MQTT broker, for the station, the dashboard and the commands."""

import ipaddress
import socket
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Meta, Struct
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pickglass.errors import PickglassError

KEEPALIVE_S = 10
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_BAD_CREDENTIALS = (0x86, 0x87)  # MQTT 5's codes for a wrong password and for no permission; paho maps 3.1.1's to them
_UNSUPPORTED = (0x9A, 0x9B)  # retained messages, and that QoS
NEEDS_RETAIN_AND_QOS = "use a broker that allows retained messages and QoS 1 (Mosquitto: retain_available, max_qos)"
# By OpenSSL's X509_V_ERR code.
_CERTIFICATE_REMEDIES = {
    **dict.fromkeys((9, 10), "check this machine's clock, and the dates of the broker's certificate"),
    **dict.fromkeys((62, 64), "give the broker's name in its URL as its certificate has it"),
}
_DEFAULT_RECEIVE_MAXIMUM = 65_535
_LARGEST_PACKET = 256 << 20  # MQTT's own limit
_LARGEST_RECEIVED = 32 << 20  # an MQTT 5 broker drops a larger message rather than send it to us
_ENVELOPE_BYTES = 128  # room for a packet's header, topic and properties


class BrokerSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The station file's [mqtt] table, and the options of the commands."""

    url: str
    version: Literal["5", "3.1.1"] = "5"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None  # None: the system's authorities
    cert_file: Path | None = None
    key_file: Path | None = None
    allow_cleartext: bool = False  # send the password without TLS to another host
    # An MQTT 5 broker tells its limit; an older one just hangs up.
    max_packet_bytes: Annotated[int, Meta(ge=1024, le=_LARGEST_PACKET)] = _LARGEST_PACKET


class Endpoint(NamedTuple):
    """A broker's URL, taken apart."""

    host: str
    port: int
    tls: bool
    username: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def endpoint(settings: BrokerSettings) -> Endpoint:
    """Parses the broker's URL. Raises PickglassError if it is malformed or holds a password."""
    # No message repeats the URL, in case it holds a password.
    malformed = PickglassError("the broker's URL is malformed", "write mqtt://HOST:1883 or, for TLS, mqtts://HOST:8883")
    try:
        url = urlsplit(settings.url.strip())
        port = url.port
        (url.hostname or "").encode("idna")
    except ValueError:
        raise malformed from None
    if url.password is not None:
        raise PickglassError(
            "the broker's URL holds a password", "put it in a file, and name that with password_file (--password-file)"
        )
    if url.scheme not in _PORTS or not url.hostname or port == 0 or url.path.strip("/") or url.query or url.fragment:
        raise malformed
    username = settings.username or (url.username and unquote(url.username))
    return Endpoint(url.hostname, port or _PORTS[url.scheme], url.scheme == "mqtts", username)


def make_client(settings: BrokerSettings, client_id: str = "", *, persistent: bool = False) -> Client:
    """A client that connects, and reconnects for ever, once you set its callbacks and call `loop_start`.

    `persistent` asks the broker to queue messages for this `client_id` for a week while it is away.
    """
    where = endpoint(settings)
    is_v5 = settings.version == "5"
    client = Client(
        CallbackAPIVersion.VERSION2,
        client_id,
        clean_session=None if is_v5 else not persistent,
        protocol=MQTTProtocolVersion.MQTTv5 if is_v5 else MQTTProtocolVersion.MQTTv311,
    )
    # Otherwise an exception in a callback ends the network thread, while the client still says it is connected.
    client.suppress_exceptions = True
    client.reconnect_delay_set(1, 4)
    client.on_socket_open = _disable_nagle
    if where.tls:
        client.tls_set_context(_tls_context(settings))
    elif settings.ca_file or settings.cert_file or settings.key_file:
        raise PickglassError("a certificate is named, but the broker's URL is without TLS", "begin it with mqtts://")
    if where.username or settings.password_file:
        client.username_pw_set(where.username, _password(settings, where))
    if is_v5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.MaximumPacketSize = _LARGEST_RECEIVED
        properties.SessionExpiryInterval = 7 * 86400 if persistent else 0
        client.connect_async(where.host, where.port, KEEPALIVE_S, clean_start=not persistent, properties=properties)
    else:
        client.connect_async(where.host, where.port, KEEPALIVE_S)
    return client


def payload_limit(settings: BrokerSettings, connack: Properties | None) -> int:
    """The most bytes that a payload may have. paho ignores the limit, and resends a larger message for ever."""
    return min(settings.max_packet_bytes, getattr(connack, "MaximumPacketSize", _LARGEST_PACKET)) - _ENVELOPE_BYTES


def receive_maximum(connack: Properties | None) -> int:
    """The most messages that may await the broker's acknowledgement. paho ignores it, and the broker may hang up."""
    return getattr(connack, "ReceiveMaximum", _DEFAULT_RECEIVE_MAXIMUM)


def missing_features(settings: BrokerSettings, connack: Properties | None) -> PickglassError | None:
    """What an MQTT 5 broker says that it lacks, of the things that a station needs."""
    needs = {"retained messages": "RetainAvailable", "QoS 1": "MaximumQoS"}
    lacks = " or ".join(words for words, name in needs.items() if getattr(connack, name, 1) == 0)
    return PickglassError(f"the broker at {endpoint(settings)} has no {lacks}", NEEDS_RETAIN_AND_QOS) if lacks else None


def refused_subscription(patterns: list[str]) -> PickglassError:
    """The fault of subscriptions that the broker has not granted."""
    return PickglassError(
        f"the broker refuses the subscription to {', '.join(patterns)}, so nothing arrives from there",
        "allow it in the broker's ACL, and connect again",
    )


def unreachable(settings: BrokerSettings, fault: object) -> PickglassError:
    """Explains an OSError from connecting, or the reason code of a refusal."""
    remedy = "check the URL, and that the broker is running"
    if isinstance(fault, ssl.SSLCertVerificationError):
        remedy = _CERTIFICATE_REMEDIES.get(fault.verify_code, "check ca_file (--ca-file), and the broker's certificate")
    elif isinstance(fault, ssl.SSLError):
        remedy = "check that the broker speaks TLS on that port, and the client certificate"
    elif isinstance(fault, ReasonCode) and fault.value in _BAD_CREDENTIALS:
        remedy = "check username (--username) and password_file (--password-file)"
    elif isinstance(fault, ReasonCode) and fault.value in _UNSUPPORTED:
        remedy = NEEDS_RETAIN_AND_QOS
    elif not isinstance(fault, OSError):
        remedy = 'check mqtt:// against mqtts://; for an older broker, set version = "3.1.1" (--mqtt-version 3.1.1)'
    return PickglassError(f"cannot connect to the broker at {endpoint(settings)}: {fault}", remedy)


def _disable_nagle(client: Client, userdata: object, connection: Any) -> None:
    """Nagle's algorithm would hold a request or its answer for 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _password(settings: BrokerSettings, where: Endpoint) -> str | None:
    if settings.password_file is None:
        return None
    if not where.username:
        raise PickglassError("there is a password for the broker, but no user name", "set username (--username)")
    if not (where.tls or settings.allow_cleartext or _is_loopback(where.host)):
        raise PickglassError(
            f"the password would cross the network to {where.host} in clear",
            "use mqtts://, or set allow_cleartext = true (--allow-cleartext)",
        )
    return read_password(settings.password_file)


def read_password(path: Path) -> str:
    """The text of a password file, without the line break at its end."""
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PickglassError(f"cannot read {path}: {cause}", "check the password file") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tls_context(settings: BrokerSettings) -> ssl.SSLContext:
    if settings.key_file and not settings.cert_file:
        raise PickglassError("there is a key for the broker, but no certificate", "set cert_file (--cert-file)")
    loading = settings.ca_file
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        # Python 3.13 sets this flag. It refuses an authority without a key usage, as mosquitto-tls(7) makes them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if loading := settings.cert_file:
            context.load_cert_chain(loading, settings.key_file, password="")  # never prompt
    except OSError as error:
        raise PickglassError(
            f"cannot load the certificate {loading}: {error.strerror}", "name PEM files, and a key without a passphrase"
        ) from error
    return context
