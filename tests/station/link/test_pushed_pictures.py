"""A station whose callers hand in the pictures."""

import base64
import json
import time

import cv2
import numpy as np
import pytest

import pickglass
from pickglass.errors import PickglassError
from pickglass.io.pictures import png_bytes
from pickglass.mqtt.messages import MAX_PUSHED_BYTES
from pickglass.simulation.knit import draw_knit
from pickglass.station.config.settings import read_station_file
from pickglass.station.inspection.pipeline import Pipeline
from pickglass.station.link import pushed_pictures
from tests.rigs.broker import PATIENCE_S, Mosquitto, wait_until
from tests.rigs.line import journalled, running, station_file

GOOD, BAD = draw_knit(700, 5), draw_knit(701, 2)
PUSH = 'kind = "push"'
ANSWERS = "pickglass/line-1/response/trigger"


@pytest.fixture
def line(broker, pilling_model, tmp_path, pins):
    listener, tables = broker.listen("pickglass/+/response/#"), "[outputs]\npass_pin = 23\ntimeout_ms = 90000"
    online = broker.listen("pickglass/+/available")
    with (
        running(station_file(tmp_path, pilling_model, tables, broker.url, PUSH)) as station,
        pickglass.RemoteStation("line-1", broker.url, PATIENCE_S) as remote,
    ):
        wait_until(lambda: online.payloads["pickglass/line-1/available"])
        yield station, remote, listener


def send(listener, content, **more):
    listener.publish("pickglass/line-1/request/trigger", {"picture": base64.b64encode(content).decode(), **more})


def test_each_way_in_gives_the_models_own_finding_once(line, broker, cli, pilling_model, tmp_path, pins):
    station, remote, listener = line
    cv2.imwrite(str(file := tmp_path / "bad ä.png"), BAD)
    first = remote.trigger(GOOD, context={"lot": "A7"}, transaction="t")
    assert remote.trigger(GOOD, context={"lot": "A7"}, transaction="t") == first
    with pytest.raises(PickglassError, match="used for a different trigger"):
        remote.trigger(BAD, context={"lot": "A7"}, transaction="t")
    printed = cli("trigger", "--station", "line-1", "--broker", broker.url, "--picture", file, "--json").stdout
    send(listener, png_bytes(BAD), picture_name="=plain/mqtt")
    journalled(station, 3)
    remote.trigger(GOOD, file)
    remote.trigger(png_bytes(GOOD)[:5000])
    results, model = journalled(station, 5), pickglass.load(pilling_model)
    assert [(each.verdict, each.source, each.views) for each in results[:3] + results[4:]] == [
        ("pass", "the picture", 1),
        ("fail", "bad ä.png", 1),
        ("fail", "=plain/mqtt", 1),
        ("invalid", "the picture", 1),
    ]
    assert (results[3].views, results[4].code) == (2, "unreadable")
    assert (first.score, json.loads(printed)["score"]) == (model.inspect(GOOD).score, model.inspect(BAD).score)
    assert results[1].kept
    assert sum(bool(state) for _, state in pins.pin(23).states) == 1


def test_what_is_past_a_limit_is_refused_and_leaves_no_result(line, monkeypatch):
    station, remote, listener = line
    for pictures, options, words in (
        ((), {}, "judges only pictures that are handed in"),
        ((GOOD,), {"views": 2}, "needs 2 views, not 1"),
        ((bytes(MAX_PUSHED_BYTES + 1),), {}, "more than 16 MB"),
        ((GOOD.astype(float),), {}, "is float64 of shape"),
    ):
        with pytest.raises(PickglassError, match=words):
            remote.trigger(*pictures, **options)
    send(listener, bytes(MAX_PUSHED_BYTES + 1))
    assert "more than 16 MB" in listener.json(ANSWERS, 3)[2]["error"]

    monkeypatch.setattr(pushed_pictures, "MOST_TRIGGERS", 3)
    judge = Pipeline.judge
    monkeypatch.setattr(Pipeline, "judge", lambda *given, **more: listener.json(ANSWERS, 5) and judge(*given, **more))
    for number in range(5):
        send(listener, png_bytes(GOOD), transaction=number)
    answers = {answer["transaction"]: answer for answer in listener.json(ANSWERS, 8)[3:]}
    assert [answers[number]["ok"] for number in range(5)] == [True] * 3 + [False] * 2
    assert "are waiting already; wait for results" in answers[4]["error"]
    assert remote.trigger(GOOD, transaction=4).seq == len(journalled(station, 4)) == 4


def test_a_station_with_a_camera_refuses_a_picture(broker, pilling_model, tmp_path):
    online = broker.listen("pickglass/+/available")
    with (
        running(station_file(tmp_path, pilling_model, '[trigger]\nkind = "request"', broker.url)),
        pickglass.RemoteStation("line-1", broker.url, PATIENCE_S) as remote,
    ):
        wait_until(lambda: online.payloads["pickglass/line-1/available"])
        with pytest.raises(PickglassError, match="takes its own pictures"):
            remote.trigger(GOOD)
        assert remote.trigger().seq == 1
    with pytest.raises(PickglassError, match='is of kind "request"'):
        read_station_file(station_file(tmp_path, pilling_model, '[trigger]\nkind = "free"', camera=PUSH))


@pytest.mark.slow
def test_the_largest_picture_passes_the_shipped_limit_of_the_broker(need, pilling_model, tmp_path):
    need("mosquitto", "mosquitto")
    content = cv2.imencode(".bmp", np.tile(GOOD, (8, 8, 1) if GOOD.ndim == 3 else (13, 14)))[1].tobytes()
    assert 0.9 * MAX_PUSHED_BYTES < len(content) <= MAX_PUSHED_BYTES
    with Mosquitto(tmp_path / "broker", "max_packet_size 24000000") as broker:
        online = broker.listen("pickglass/+/available")
        with (
            running(station_file(tmp_path, pilling_model, "", broker.url, PUSH)),
            pickglass.RemoteStation("line-1", broker.url, PATIENCE_S) as remote,
        ):
            wait_until(lambda: online.payloads["pickglass/line-1/available"])
            assert remote.trigger(content).health


@pytest.mark.slow
def test_a_watched_folder_gives_each_new_file_once_it_is_whole_and_is_quiet_between(pilling_model, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "old.png").write_bytes(png_bytes(GOOD))
    camera = 'kind = "folder"\npath = "in"\nwatch = true'
    with running(station_file(tmp_path, pilling_model, camera=camera)) as station:
        with (folder / "a.png").open("wb", buffering=0) as slow:
            slow.write(png_bytes(BAD)[:9000])
            time.sleep(0.4)
            slow.write(png_bytes(BAD)[9000:])
        (folder / "b.png.part").write_bytes(png_bytes(GOOD))
        (folder / "b.png.part").rename(folder / "b.png")
        journalled(station, 2)
    results = journalled(station)
    assert [(each.source[-5:], each.verdict) for each in results] == [("a.png", "fail"), ("b.png", "pass")]
    assert station.counters.camera_faults == 0
