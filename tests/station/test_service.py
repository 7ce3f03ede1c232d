"""The installed command against Mosquitto, as a line engineer meets it."""

import hashlib
import shutil
import socket
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

import pickglass
from pickglass.caller import Caller
from pickglass.pictures import find_pictures
from tests.rigs.broker import PATIENCE_S, wait_until


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_folder_played_once_gives_the_findings_of_inspect(rig, cli, pilling_model, knit_data, tmp_path, version):
    frames = shutil.copytree(knit_data, tmp_path / "frames")
    (frames / "3" / "cut.png").write_bytes(next(frames.glob("3/*")).read_bytes()[:3000])
    station = rig(frames=frames, camera={"fps": 0, "loop": False}, mqtt={"version": version}).start()
    assert station.process.wait(PATIENCE_S) == 0

    files, model = list(find_pictures(frames)), pickglass.load(pilling_model)
    results = station.results(len(files))
    assert [(result["seq"], result["source"]) for result in results] == [(n, str(f)) for n, f in enumerate(files, 1)]
    assert len({result["id"] for result in results}) == len(files)
    for result, file in zip(results, files, strict=True):
        assert result["model"] == hashlib.sha256(pilling_model.read_bytes()).hexdigest()
        assert abs((datetime.now(UTC) - datetime.fromisoformat(result["time"])).total_seconds()) < 600
        if file.name == "cut.png":
            assert result["verdict"] == "invalid" and "cut.png" in result["reason"] and result["grade"] is None
        else:
            finding = model.inspect(pickglass.read_picture(file))
            assert (result["verdict"], result["grade"], result["score"]) == (
                finding.verdict,
                finding.grade,
                finding.score,
            )
    words = station.heard.payloads[station.topic("available")]
    wait_until(lambda: words == [b"online", b"stopped"])
    status = station.status()
    assert (status["state"], status["seq"], status["backlog"]) == ("stopped", len(files), 0)
    assert sum(status["counters"]["verdicts"].values()) == len(files)


def test_seq_goes_on_over_a_stop_and_a_kill(rig, broker):
    station = rig(camera={"fps": 50}).start()
    station.results(3)
    station.stop()
    stopped_at = station.status(lambda status: status["state"] == "stopped")["seq"]
    assert [result["seq"] for result in station.results(stopped_at)] == list(range(1, stopped_at + 1))
    assert station.start().results(stopped_at + 1)[stopped_at]["seq"] == stopped_at + 1
    station.kill()
    words = station.heard.payloads[station.topic("available")]
    wait_until(lambda: words == [b"online", b"stopped", b"online", b"offline"])
    late = broker.listen()
    wait_until(lambda: late.payloads[station.topic("available")] == [b"offline"])
    assert late.json(station.topic("status"), 1)[0]["station"] == "line-1"


def test_originals_snapshots_and_old_results_can_be_had(rig, broker):
    station = rig(trigger={"kind": "request"}, journal={"keep_pass_every": 2}).start()
    results = [station.trigger() for _ in range(20)]
    passes = [result for result in results if result["verdict"] == "pass"]
    assert len(passes) >= 4 and [result["kept"] for result in passes[:4]] == [True, False, True, False]
    assert all(result["kept"] for result in results if result["verdict"] != "pass")

    with Caller(broker.settings, PATIENCE_S) as caller:
        assert [result.id for result in caller.results("line-1", 3, 7)] == [result["id"] for result in results[2:7]]
        assert caller.results("line-1", 21) == []
        original = cv2.imdecode(np.frombuffer(caller.picture("line-1", 1), np.uint8), cv2.IMREAD_UNCHANGED)
        assert np.array_equal(original, pickglass.read_picture(results[0]["source"]))
        assert caller.picture("line-1", 1, preview=True).startswith(b"\xff\xd8")
        with pytest.raises(pickglass.PickglassError, match="was not kept"):
            caller.picture("line-1", passes[1]["seq"])
    snapshot = wait_until(lambda: station.heard.payloads[station.topic("snapshot")])[0]
    assert cv2.imdecode(np.frombuffer(snapshot, np.uint8), cv2.IMREAD_COLOR).shape == (288, 288, 3)


def test_systemd_hears_of_readiness_and_progress_without_a_broker(rig, broker, tmp_path, monkeypatch):
    station = rig(trigger={"kind": "request"})
    broker.stop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        monkeypatch.chdir(tmp_path)
        systemd.bind("notify")
        systemd.settimeout(PATIENCE_S)
        monkeypatch.setenv("NOTIFY_SOCKET", "notify")
        station.launch()
        heard = (word for word in iter(lambda: systemd.recv(999), b"") if not word.startswith(b"STATUS="))
        assert [next(heard) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    station.stop()


def test_a_camera_fault_is_one_invalid_result_and_an_alarm_until_it_is_over(rig):
    camera = {"kind": "simulated", "fps": 20, "fault": "unplugged", "fault_after": 2, "fault_for": 2}
    station = rig(camera=camera).start()
    status = station.status(lambda status: status["counters"]["camera_faults"] == 1 and status["seq"] >= 5)
    assert status["state"] == "running" and "alarm camera" in station.log
    assert [result["verdict"] == "invalid" for result in station.results(5)[:5]] == [False, False, True, False, False]


def test_a_frozen_live_camera_passes_nothing(rig):
    station = rig(camera={"kind": "simulated", "fps": 50, "fault": "frozen", "fault_after": 2}).start()
    assert station.alarm("frozen")["state"] == "fault"
    assert all(result["verdict"] == "invalid" and "frozen" in result["reason"] for result in station.results(6)[3:])


def test_a_bad_start_is_one_line(rig, cli, pilling_model, tmp_path):
    (tmp_path / "cut.npz").write_bytes(pilling_model.read_bytes()[:-9])
    running = rig(trigger={"kind": "request"}).start()
    for station, words in [(rig(model=tmp_path / "cut.npz"), "cut short"), (running, "another station is running")]:
        (line,) = cli("run", station.path, status=1).stderr.splitlines()
        assert words in line
    assert running.trigger()["seq"] == 1
