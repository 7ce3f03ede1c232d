"""Brokers that are away, strict or secured."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from pickglass.mqtt.client import NoAnswer, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import TriggerRequest, TriggerResponse
from tests.rigs.broker import PATIENCE_S, Mosquitto, wait_until
from tests.rigs.station import ON_REQUEST, StationProcess

SHIPPED = Path(__file__).parents[3] / "systemd" / "mosquitto"
SECRET = "correct horse battery"


@pytest.fixture(scope="module")
def pki(need, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")

    def certificate(name, *more):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        command = [
            need("openssl", "openssl"),
            "req",
            "-x509",
            *key,
            "-subj",
            f"/CN={name}",
            "-out",
            f"{name}.crt",
            *more,
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    for authority in "ca", "other":
        certificate(authority, "-addext", "keyUsage=critical,keyCertSign")
    leaf = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate("broker", *leaf, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate("line-1", *leaf)
    (folder / "password").write_text(SECRET + "\n")
    (folder / "pickglass.passwords").write_text(
        "".join(f"{user}:{SECRET}\n" for user in ("line-1", "line-2", "engineer"))
    )
    subprocess.run([need("mosquitto_passwd", "mosquitto"), "-U", folder / "pickglass.passwords"], check=True)
    (folder / "pickglass.acl").write_text((SHIPPED / "pickglass.acl").read_text())
    return folder


@pytest.fixture
def secured(need, pki, tmp_path):
    """The shipped configuration, on a port and files of the test's own."""
    need("mosquitto", "mosquitto")
    text = (SHIPPED / "pickglass.conf").read_text().replace("listener 8883", f"persistence_location {tmp_path}/")
    broker = Mosquitto(tmp_path / "broker")
    broker.configuration = [text.replace("/etc/mosquitto/certs", str(pki)).replace("/etc/mosquitto", str(pki))]
    broker.url = broker.url.replace("mqtt", "mqtts")
    with broker:
        yield broker


def login(pki, user):
    return {"username": user, "password_file": pki / "password", "ca_file": pki / "ca.crt"}


def test_the_shipped_broker_lets_a_station_speak_for_itself_alone(secured, pki, pilling_model, tmp_path):
    listener = secured.listen(settings=BrokerSettings(url=secured.url, **login(pki, "engineer")))
    mqtt = login(pki, "line-1") | {"password_file": "credential:password"}
    environment = {"CREDENTIALS_DIRECTORY": str(pki)}
    honest = StationProcess(tmp_path / "a", pilling_model, secured.url, environment=environment, mqtt=mqtt)
    forger = StationProcess(tmp_path / "b", pilling_model, secured.url, "line-3", mqtt=login(pki, "line-2"))
    with honest, forger:
        honest.online(listener)
        assert honest.ask(listener, "trigger", {})["ok"]
        forger.logged("the broker refuses results (Not authorized)")
        with (
            StationClient(BrokerSettings(url=secured.url, **login(pki, "line-2")), 60) as other,
            pytest.raises(NoAnswer, match="Not authorized"),
        ):
            other.call("line-1", "trigger", TriggerRequest(), TriggerResponse)
    assert not any(payloads for topic, payloads in listener.payloads.items() if "line-3" in topic)
    assert SECRET not in honest.log + str(listener.payloads)


def test_a_client_certificate_logs_in_and_a_foreign_authority_is_refused(secured, pki, pilling_model, tmp_path):
    secured.restart(f"cafile {pki}/ca.crt", "require_certificate true", "use_identity_as_username true")
    mqtt = {"ca_file": pki / "ca.crt", "cert_file": pki / "line-1.crt", "key_file": pki / "line-1.key"}
    listener = secured.listen("pickglass/line-1/available", BrokerSettings(url=secured.url, **mqtt))
    with StationProcess(tmp_path / "a", pilling_model, secured.url, mqtt=mqtt) as station:
        station.online(listener)
    with StationProcess(
        tmp_path / "b", pilling_model, secured.url, mqtt=mqtt | {"ca_file": pki / "other.crt"}
    ) as station:
        station.logged("certificate verify failed")


def test_a_password_never_leaves_in_clear_or_in_a_message(pki, pilling_model, cli, tmp_path):
    # Both are refused before any connection is tried.
    login = {"username": "line-1", "password_file": pki / "password"}
    station = StationProcess(tmp_path, pilling_model, "mqtt://broker.invalid", mqtt=login)
    assert "in clear" in cli("run", station.file, status=1).stderr
    station = StationProcess(tmp_path, pilling_model, "mqtt://line-1:hunter2@127.0.0.1:1")
    message = cli("run", station.file, status=1).stderr
    assert "password_file" in message
    assert "hunter2" not in message


def test_a_broker_that_is_down_at_boot_and_then_forgets_loses_nothing(broker, pilling_model, tmp_path):
    broker.restart("persistence true", f"persistence_location {tmp_path}/")
    listener = broker.listen("pickglass/+/result", client_id="archive", persistent=True)
    broker.stop()
    with StationProcess(tmp_path, pilling_model, broker.url) as station:
        wait_until(lambda: station.last_seq() >= 5)
        broker.start()
        seqs = [result["seq"] for result in listener.json(station.topic("result"), 10)]
        assert seqs == list(range(1, len(seqs) + 1))

        broker.stop()
        (tmp_path / "mosquitto.db").unlink()
        broker.start()
        fresh = broker.listen()
        station.online(fresh)
        assert station.ask(fresh, "results", {"last": 3})["results"][-1]["seq"] == 3


@pytest.mark.slow
def test_a_frozen_link_cannot_hold_up_a_stop(broker, pilling_model, tmp_path):
    listener = broker.listen()
    with StationProcess(tmp_path, pilling_model, broker.url) as station:
        listener.json(station.topic("result"), 2)
        broker.freeze()
        frozen_at = station.last_seq()
        wait_until(lambda: station.last_seq() > frozen_at + 3)
        assert station.stop() == 0
        broker.thaw()
        last = station.start().last_seq()
        wait_until(lambda: {r["seq"] for r in listener.json(station.topic("result"))} >= set(range(1, last + 1)))


def test_a_small_packet_limit_shortens_answers_and_blocks_nothing(broker, pilling_model, tmp_path):
    broker.restart("max_packet_size 1200")
    listener = broker.listen()
    with StationProcess(tmp_path, pilling_model, broker.url, trigger=ON_REQUEST) as station:
        station.online(listener)
        for _ in range(3):
            assert station.ask(listener, "trigger", {"context": {"note": "x" * 200}})["ok"]
        with StationClient(broker.settings, PATIENCE_S) as caller:
            assert [result.seq for result in caller.results("line-1")] == [1, 2, 3]
        assert [json.loads(payload)["grade"] for payload in listener.payloads[station.topic("result")]] == [5, 2, 5]
        assert station.log.count("is connected") == 1


def test_a_station_calls_itself_connected_only_once_its_subscriptions_stand(pilling_model, tmp_path):
    """The test is the broker, and withholds its acknowledgements. A request sent meanwhile would be lost."""

    def packet():
        kind, size = stream.read(2)
        return kind >> 4, stream.read(size if size < 128 else size - 128 + 128 * stream.read(1)[0])

    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"mqtt://127.0.0.1:{server.getsockname()[1]}"
        with StationProcess(tmp_path, pilling_model, url, mqtt={"version": "3.1.1"}, trigger=ON_REQUEST) as station:
            server.settimeout(PATIENCE_S)
            with server.accept()[0] as connection, connection.makefile("rb") as stream:
                packet()
                connection.sendall(b"\x20\2\0\0")  # CONNACK
                subscriptions = [packet() for _ in range(3)]
                assert [kind for kind, _ in subscriptions] == [8, 8, 8]
                assert "is connected" not in station.log
                connection.sendall(b"".join(b"\x90\3" + body[:2] + b"\0" for _, body in subscriptions))  # SUBACK
                station.logged("is connected")
