"""Changing models over MQTT, by the commands and by forged requests."""

import hashlib
import itertools
import shutil
import stat

import msgspec
import numpy as np
import pytest

from pickglass.inspection import model_file
from pickglass.mqtt import signing
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.deploy import ModelDeployer
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.station import ON_REQUEST, SIMULATED, StationProcess
from tests.rigs.swaps import variant


def sha(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def plant(broker, pilling_model, cli, tmp_path):
    """Keys, and a way to run the signed commands."""
    signing.write_keys(tmp_path / "plant.key", tmp_path / "plant.pub")

    def command(*arguments, key="plant.key", stations=("line-1",), status=0, timeout=PATIENCE_S):
        keys = ["--key", tmp_path / key] if key else []
        where = ["--broker", broker.url, "--timeout", timeout, "--station", *stations]
        return cli(*arguments, *keys, *where, status=status).stdout

    return command


def trusting(tmp_path, model, broker, name="line-1", **settings):
    return StationProcess(
        tmp_path / name, model, broker.url, name, updates={"trusted_keys": ["../plant.pub"]}, **settings
    )


def live(station, listener):
    return station.ask(listener, "trigger", {})["result"]["model"]


def test_keygen_keeps_the_secret_private_and_never_overwrites(cli, tmp_path):
    cli("keygen", "-o", tmp_path / "plant")
    assert stat.S_IMODE((tmp_path / "plant.key").stat().st_mode) == 0o600
    assert "File name too long" in cli("keygen", "-o", tmp_path / ("n" * 300), status=1).stderr
    before = (tmp_path / "plant.pub").read_bytes()
    assert "exists" in cli("keygen", "-o", tmp_path / "plant", status=1).stderr
    assert (tmp_path / "plant.pub").read_bytes() == before


def test_deploy_use_and_rollback_under_a_small_packet_limit(broker, plant, pilling_model, tmp_path):
    broker.restart("max_packet_size 4000")
    listener, first = broker.listen(), pilling_model.read_bytes()
    second = variant(first, article="Rib")
    (tmp_path / "rib.npz").write_bytes(second)
    assert len(second) > 4000
    with trusting(tmp_path, pilling_model, broker) as station:
        station.online(listener)
        assert plant("deploy", tmp_path / "rib.npz") == f"line-1: accepted, model {sha(second)[:12]}\n"
        assert live(station, listener) == sha(second)
        plant("rollback")
        assert live(station, listener) == sha(first)
        assert "no earlier model" in plant("rollback", status=1)
        plant("use", "Rib")
        assert live(station, listener) == sha(second)
        assert f"live       {sha(second)[:12]}  pilling  rib.npz  article Rib" in plant("models", key=None)
        changes = station.status(listener, lambda status: len(status["changes"]) == 4)["changes"]
        assert [(c["verb"], (c["key"] or "")[:5]) for c in changes] == [
            ("file", ""),
            ("deploy", "plant"),
            ("rollback", "plant"),
            ("use", "plant"),
        ]
    results = listener.json(station.topic("result"))
    assert [result["seq"] for result in results] == list(range(1, len(results) + 1))
    assert [model for model, _ in itertools.groupby(result["model"] for result in results)] == [
        sha(first),
        sha(second),
    ] * 2


def test_each_station_is_reported_and_one_failure_fails_the_command(broker, plant, pilling_model, tmp_path):
    listener = broker.listen()
    wary = StationProcess(tmp_path / "wary", pilling_model, broker.url, "wary", trigger=ON_REQUEST)
    with trusting(tmp_path, pilling_model, broker, trigger=ON_REQUEST) as station, wary:
        station.online(listener)
        wary.online(listener)
        lines = plant("deploy", pilling_model, stations=["line-1", "wary"], status=1).splitlines()
        assert lines[0].startswith("line-1: accepted")
        assert lines[1].startswith("wary: refused: this station trusts no key")
    assert plant("rollback", stations=["gone"], status=1, timeout=0.5).startswith("gone: no answer")


def test_a_bad_model_is_refused_and_the_old_one_never_stops(broker, plant, pilling_model, tmp_path):
    listener, good = broker.listen(), pilling_model.read_bytes()
    card, probe, arrays = model_file.unpack(good, "good")
    bad = {
        "cut short": good[: len(good) // 2],
        "checksum": good[:900] + bytes([good[900] ^ 4]) + good[901:],
        "not a Pickglass model": b"",
        "not finite": model_file.pack(model_file.Contents(card, probe, {**arrays, "measure": np.full(8, np.nan)})),
        "self-test": variant(good, expected=msgspec.structs.replace(card.expected, score=card.expected.score + 1)),
        "format version 99": variant(good, format=99),
    }
    with trusting(tmp_path, pilling_model, broker) as station, StationClient(broker.settings, PATIENCE_S) as caller:
        station.online(listener)
        changer = ModelDeployer(caller, signing.read_secret_key(tmp_path / "plant.key"), "line-1")
        for reason, content in bad.items():
            with pytest.raises(Refused, match=reason):
                changer.upload("deploy", content, "bad.npz")
        with pytest.raises(Refused, match="is not trusted"):
            ModelDeployer(caller, bytes(32), "line-1").upload("deploy", variant(good, seed=1), "foreign.npz")
        assert live(station, listener) == sha(good)
    assert {(result.model, result.verdict == "invalid") for result in station.journalled()} == {(sha(good), False)}


def test_a_recorded_request_is_worthless(broker, plant, pilling_model, tmp_path):
    listener, first = broker.listen(), pilling_model.read_bytes()
    (tmp_path / "new.npz").write_bytes(variant(first, seed=1))
    station, neighbour = (
        trusting(tmp_path, pilling_model, broker, name, trigger=ON_REQUEST) for name in ("line-1", "line-2")
    )
    with station, neighbour:
        station.online(listener)
        neighbour.online(listener)
        plant("deploy", tmp_path / "new.npz")
        plant("rollback")
        (recorded,) = listener.json(station.topic("request", "deploy"), 1)
        assert "replay" in station.ask(listener, "deploy", recorded)["error"]
        assert "signature" in station.ask(listener, "shadow", recorded)["error"]
        assert "signature" in neighbour.ask(listener, "deploy", recorded)["error"]
        assert "signature" in station.ask(listener, "deploy", recorded | {"model": sha(first)})["error"]

        listener.publish(station.topic("request", "deploy"), recorded, retain=True)
        assert station.stop() == 0
        station.start().logged("is connected", 2)
        assert "replay" in station.ask(listener, "deploy", recorded)["error"]
        assert live(station, listener) == sha(first)


def test_the_later_of_a_deployment_and_the_model_file_wins(broker, plant, pilling_model, tmp_path):
    listener, own = broker.listen(), shutil.copy(pilling_model, tmp_path / "own.npz")
    deployed, edited = (variant(own.read_bytes(), seed=seed) for seed in (1, 2))
    (tmp_path / "new.npz").write_bytes(deployed)
    with trusting(tmp_path, own, broker, trigger=ON_REQUEST) as station:
        station.online(listener)
        plant("deploy", tmp_path / "new.npz")
        for starts, expected in (2, deployed), (3, edited):
            station.kill()
            if expected is edited:
                own.write_bytes(edited)
            station.start().logged("is connected", starts)
            assert live(station, listener) == sha(expected)
        assert f"file: model {sha(edited)[:12]}" in station.log


def test_a_shadow_touches_no_verdict_until_it_is_promoted(broker, plant, pilling_model, tmp_path):
    listener, first = broker.listen(), pilling_model.read_bytes()
    labels = model_file.unpack(first, "first").card.labels
    (tmp_path / "strict.npz").write_bytes(variant(first, labels=msgspec.structs.replace(labels, limit=5)))
    with trusting(
        tmp_path, pilling_model, broker, camera=SIMULATED | {"grades": [4, 1]}, trigger=ON_REQUEST
    ) as station:
        station.online(listener)
        plant("deploy", tmp_path / "strict.npz", "--shadow")
        assert [station.ask(listener, "trigger", {})["result"]["verdict"] for _ in range(4)] == ["pass", "fail"] * 2
        wait_until(lambda: station.ask(listener, "models", {})["shadow"]["compared"] == 4)
        report = plant("models", key=None)
        assert "differs on 2 of 4 results (50.0%), 2 of them in the verdict" in report
        assert "seq 3: live pass 4, candidate" in report
        assert station.ask(listener, "picture", {"seq": 3})["ok"]

        plant("drop")
        assert "no candidate" in plant("promote", status=1)
        plant("deploy", tmp_path / "strict.npz", "--shadow")
        plant("promote")
        result = station.ask(listener, "trigger", {})["result"]
        assert (result["grade"], result["verdict"] != "pass") == (4, True)
        assert station.ask(listener, "models", {})["shadow"] is None
