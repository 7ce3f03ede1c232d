"""Brokers that refuse, hang up, or take one message at a time, and certificates that a newer Python dislikes."""

import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pickglass.errors import PickglassError
from pickglass.mqtt.client import NoAnswer, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import TriggerRequest, TriggerResponse
from tests.rigs import tap
from tests.rigs.broker import wait_until
from tests.rigs.line import running, station_file

ON_REQUEST = '[trigger]\nkind = "request"'


def alarm(station, words):
    return wait_until(lambda: [each.code for each in station.alarms.raised() if words in each.message], words)


def test_a_refused_subscription_is_an_alarm_and_is_named_to_a_caller(broker, pilling_model, tmp_path):
    with closing(tap.Tap(broker, tap.refusing_subscriptions)) as strict:
        with running(station_file(tmp_path, pilling_model, ON_REQUEST, strict.url)) as station:
            assert alarm(station, "refuses the subscription to pickglass/line-1/request/#") == ["broker"]
        with (
            StationClient(BrokerSettings(url=strict.url), 60) as client,
            pytest.raises(NoAnswer, match="refuses the subscription to pickglass/line-1/response"),
        ):
            client.call("line-1", "trigger", TriggerRequest(), TriggerResponse)


def test_the_reason_of_a_disconnection_is_given(broker, pilling_model, tmp_path):
    def hang_up(packet):
        return bytes([tap.DISCONNECT << 4, 2, tap.NOT_AUTHORIZED, 0]) if packet[0] >> 4 == tap.PUBACK else packet

    with closing(tap.Tap(broker, hang_up)) as strict:
        with running(station_file(tmp_path, pilling_model, ON_REQUEST, strict.url)) as station:
            assert alarm(station, "ended the connection: Not authorized; check its ACL") == ["broker"]
        with StationClient(BrokerSettings(url=strict.url), 60) as client, pytest.raises(NoAnswer, match="Not author"):
            client.call("line-1", "trigger", TriggerRequest(), TriggerResponse)


@pytest.mark.parametrize("lack", ["retain_available false", "max_qos 0"])
def test_a_broker_without_retain_or_qos_1_is_named(broker, pilling_model, tmp_path, lack):
    broker.restart(lack)
    with running(station_file(tmp_path, pilling_model, ON_REQUEST, broker.url)) as station:
        assert alarm(station, "use a broker that allows retained messages and QoS 1") == ["broker"]


class Unacknowledged:
    """Counts one client's messages of QoS 1 that await their PUBACK, which it delays a little."""

    def __init__(self):
        self.sent = self.acknowledged = self.most = 0

    def to_client(self, packet):
        if packet[0] >> 4 == tap.PUBACK:
            time.sleep(0.002)
            self.acknowledged += 1
        return packet

    def to_broker(self, packet):
        self.sent += packet[0] & 0xF6 == tap.PUBLISH << 4 | 2
        self.most = max(self.most, self.sent - self.acknowledged)
        return packet


def test_a_receive_maximum_of_one_is_kept(broker, pilling_model, tmp_path):
    broker.restart("max_inflight_messages 1")
    listener, of_station, of_caller = broker.listen("pickglass/+/available"), Unacknowledged(), Unacknowledged()
    with (
        closing(tap.Tap(broker, of_station.to_client, of_station.to_broker)) as first,
        closing(tap.Tap(broker, of_caller.to_client, of_caller.to_broker)) as second,
        running(station_file(tmp_path, pilling_model, ON_REQUEST, first.url)),
        StationClient(BrokerSettings(url=second.url), 60) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        wait_until(lambda: listener.payloads["pickglass/line-1/available"])
        answers = pool.map(lambda _: client.call("line-1", "trigger", TriggerRequest(), TriggerResponse), range(8))
        assert sorted(answer.result.seq for answer in answers) == list(range(1, 9))
    assert (of_station.most, of_caller.most) == (1, 1)
    wait_until(lambda: listener.payloads["pickglass/line-1/available"][-1] == b"stopped")


def test_certificates_of_mosquittos_own_recipe_work_under_python_3_13s_flags(need, broker, tmp_path, monkeypatch):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for step in (
        f"req -new -x509 -extensions v3_ca {key} -subj /CN=plant -keyout ca.key -out ca.crt",
        f"req -new {key} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run([need("openssl", "openssl"), *step.split()], cwd=tmp_path, check=True, capture_output=True)
    broker.restart(f"certfile {tmp_path}/server.crt", f"keyfile {tmp_path}/server.key")
    create = ssl.create_default_context

    def as_in_3_13(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | ssl.VERIFY_X509_STRICT
        return context

    def connect(host, authority):
        with StationClient(BrokerSettings(url=f"mqtts://{host}:{broker.port}", ca_file=authority), 60):
            return True

    monkeypatch.setattr(ssl, "create_default_context", as_in_3_13)
    assert connect("localhost", tmp_path / "ca.crt")
    with pytest.raises(PickglassError, match="give the broker's name in its URL as its certificate has it"):
        connect("127.0.0.1", tmp_path / "ca.crt")
    with pytest.raises(PickglassError, match="check ca_file"):
        connect("localhost", None)
