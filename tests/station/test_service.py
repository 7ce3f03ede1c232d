"""The installed command against Mosquitto: what a station publishes, and what it answers."""

import json
import shutil
import socket
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

from pickglass.io.pictures import find_pictures, read_picture
from pickglass.mqtt.client import Refused, StationClient
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.station import ON_REQUEST, SIMULATED, StationProcess


def folder_camera(path, **more):
    return {"kind": "folder", "path": path, "fps": 0, "loop": False} | more


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_replayed_folder_gives_what_inspect_gives(broker, pilling_model, knit_data, cli, tmp_path, version):
    frames = shutil.copytree(knit_data, tmp_path / "frames")
    (frames / "3" / "cut.jpg").write_bytes(cv2.imencode(".jpg", read_picture(find_pictures(frames)[0]))[1][:4000])
    listener = broker.listen()
    settings = {"camera": folder_camera("frames"), "mqtt": {"version": version}}
    with StationProcess(tmp_path, pilling_model, broker.url, **settings) as station:
        assert station.process.wait(PATIENCE_S) == 0
        assert station.start().process.wait(PATIENCE_S) == 0
    printed = cli("inspect", pilling_model, frames, "--json", status=1).stdout
    findings = [json.loads(line) for line in printed.splitlines()]
    results = listener.json(station.topic("result"), 42)
    assert [{key: result[key] for key in findings[0]} for result in results] == findings * 2
    assert [result["seq"] for result in results] == list(range(1, 43))
    assert len({result["id"] for result in results}) == 42
    assert abs(datetime.fromisoformat(results[0]["time"]) - datetime.now(UTC)).total_seconds() < 600
    assert ["cut.jpg" in r["reason"] for r in results if r["verdict"] == "invalid"] == [True, True]
    wait_until(lambda: listener.payloads[station.topic("available")] == [b"online", b"stopped"] * 2)


def test_a_station_shows_how_it_is_and_how_it_ended(broker, pilling_model, cli, tmp_path):
    listener = broker.listen()
    with StationProcess(tmp_path, pilling_model, broker.url) as station:
        status = station.status(listener, lambda status: status["counters"]["verdicts"]["fail"] > 1)
        assert (status["state"], status["task"], status["alarms"]) == ("running", "pilling", [])
        assert status["health"]["brightness"] > 0
        snapshot = wait_until(lambda: listener.payloads[station.topic("snapshot")])[0]
        assert cv2.imdecode(np.frombuffer(snapshot, np.uint8), cv2.IMREAD_COLOR).shape == (288, 288, 3)
        assert cli("status", "--broker", broker.url, "--wait", 60).stdout.startswith("line-1  online  running")

        station.kill()
        wait_until(lambda: listener.payloads[station.topic("available")][-1] == b"offline")
        assert json.loads(cli("status", "--broker", broker.url, "--json").stdout)["available"] == "offline"
        station.start().online(listener)
        assert station.stop() == 0
    late = broker.listen()
    assert wait_until(lambda: late.payloads[station.topic("available")]) == [b"stopped"]
    final = late.json(station.topic("status"), 1)[0]
    assert (final["state"], final["backlog"], final["seq"]) == ("stopped", 0, len(station.journalled()))


def test_triggers_and_queries(broker, pilling_model, knit_data, tmp_path):
    listener, files = broker.listen(), find_pictures(knit_data)
    listener.publish("pickglass/line-1/request/trigger", {"transaction": "stale"}, retain=True)
    settings = {"camera": folder_camera(knit_data, loop=True), "trigger": ON_REQUEST}
    with (
        StationProcess(tmp_path, pilling_model, broker.url, **settings) as station,
        StationClient(broker.settings, 60) as caller,
    ):
        station.online(listener)
        request = {"transaction": "t-17", "context": {"lot": "A7"}}
        first = station.ask(listener, "trigger", request)
        assert (first["ok"], first["transaction"], first["result"]["context"]) == (True, "t-17", {"lot": "A7"})
        assert (first["result"]["seq"], first["result"]["source"]) == (1, str(files[0]))
        assert station.ask(listener, "trigger", request) == first | {"repeated": True}
        assert "different trigger" in station.ask(listener, "trigger", {"transaction": "t-17"})["error"]

        several = station.ask(listener, "trigger", {"views": 3})["result"]
        assert (several["seq"], several["views"], several["grade"]) == (2, 3, 1)
        assert listener.json(station.topic("result"), 2) == [first["result"], several]

        assert [result.seq for result in caller.results("line-1", 2, 9)] == [2]
        kept = cv2.imdecode(np.frombuffer(caller.picture("line-1", 2, view=2), np.uint8), cv2.IMREAD_UNCHANGED)
        assert (kept == read_picture(files[3])).all()
        with pytest.raises(Refused, match="holds no result 3"):
            caller.picture("line-1", 3)


def test_every_malformed_request_is_answered_and_the_next_is_served(broker, pilling_model, tmp_path):
    listener = broker.listen()
    bad = [b"", b"\xff\xfe", b"[]", b"null", b'{"transaction": NaN}', b"[" * 4000, b'{"a":' * 100_000, b" " * 3_000_000]
    bad += [{"transaction": "t", "context": 5}, {"transaction": "t", "views": 0}, {"transaction": "t", "contxt": {}}]
    with StationProcess(tmp_path, pilling_model, broker.url, trigger=ON_REQUEST) as station:
        station.online(listener)
        for payload in bad:
            response = station.ask(listener, "trigger", payload)
            assert (response["ok"], response["transaction"]) == (False, "t" if isinstance(payload, dict) else None)
            assert "; " in response["error"]
        assert "unknown verb" in station.ask(listener, "reboot", {"transaction": 7})["error"]
        assert station.ask(listener, "trigger", {})["result"]["seq"] == 1


def test_a_trigger_for_another_article_is_invalid(broker, knit_data, cli, tmp_path):
    cli("train", "pilling", knit_data, "-o", tmp_path / "m.npz", "--article", "Jersey 12", "--bees", 4)
    listener = broker.listen()
    with StationProcess(tmp_path, "m.npz", broker.url, trigger=ON_REQUEST) as station:
        station.online(listener)
        right, wrong = (station.ask(listener, "trigger", {"context": {"article": a}}) for a in ("jersey 12", "Rib"))
    assert (right["result"]["verdict"], wrong["result"]["verdict"], wrong["result"]["grade"]) == (
        "pass",
        "invalid",
        None,
    )
    assert wrong["result"]["reason"].startswith("wrong article")


@pytest.mark.parametrize(("fault", "alarm"), [("unplugged", "camera"), ("frozen", "frozen")])
def test_a_camera_fault_is_reported_and_outlived(broker, pilling_model, tmp_path, fault, alarm):
    listener = broker.listen()
    camera = SIMULATED | {"grades": [5], "fault": fault, "fault_after": 3, "fault_for": 10}
    with StationProcess(tmp_path, pilling_model, broker.url, camera=camera) as station:
        station.logged(f"alarm {alarm} has cleared")
        verdicts = "".join(result["verdict"][0] for result in listener.json(station.topic("result"), 20))
    assert verdicts.startswith("pppi")
    assert verdicts.endswith("pp")
    assert "pi" not in verdicts[3:]


def test_the_watchdog_is_fed_without_a_broker(pilling_model, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, socket.socket() as closed:
        systemd.bind(f"\0{tmp_path}"[:100])
        systemd.settimeout(PATIENCE_S)
        closed.bind(("127.0.0.1", 0))
        url, environment = f"mqtt://127.0.0.1:{closed.getsockname()[1]}", {"NOTIFY_SOCKET": f"@{tmp_path}"[:100]}
        with StationProcess(tmp_path, pilling_model, url, environment=environment, trigger=ON_REQUEST) as station:
            heard = []
            while heard.count(b"WATCHDOG=1") < 2 or b"STATUS=running; result 0; alarms: broker" not in heard:
                heard.append(systemd.recv(200))
            assert heard.index(b"READY=1") < heard.index(b"WATCHDOG=1")
            assert station.stop() == 0


def test_kept_pictures_stay_under_their_quota_and_the_oldest_go_first(broker, pilling_model, knit_data, tmp_path):
    settings = {"camera": folder_camera(knit_data, fps=50), "journal": {"pictures_mb": 1, "keep_pass_every": 0}}
    with StationProcess(tmp_path, pilling_model, broker.url, **settings) as station:
        assert station.process.wait(PATIENCE_S) == 0
    files = sorted(station.state.glob("pictures/*/*.png"))
    stopped = [result.seq for result in station.journalled() if result.verdict != "pass"]
    assert 0.7e6 < sum(file.stat().st_size for file in files) <= 1e6
    assert [int(file.name.split("-")[0]) for file in files] == stopped[-len(files) :]


def test_two_stations_cannot_share_a_state_folder_and_a_name_clash_is_reported(broker, pilling_model, cli, tmp_path):
    listener = broker.listen()
    one, clone = (StationProcess(tmp_path / card, pilling_model, broker.url, trigger=ON_REQUEST) for card in "ab")
    with one, clone:
        one.logged("name clash")
        clone.logged("name clash")
        assert "another station is running" in cli("run", one.file, status=1).stderr
        assert one.ask(listener, "trigger", {})["result"]["verdict"] == "invalid"
        assert one.log.count("is connected") == clone.log.count("is connected") == 1
