import json
import sqlite3

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickglass.dashboard import validation
from pickglass.dashboard.server import serving
from pickglass.dashboard.station_state import StationState
from pickglass.dashboard.web import detail
from pickglass.history import database
from pickglass.history.recorder import HistoryWriter
from pickglass.labels import Flaws
from pickglass.mqtt import topics
from pickglass.mqtt.messages import MALFORMED, Alarm, Result, Status, timestamp
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.pretend import Pretender


def numbers(site):
    return [int(row["seq"]) for row in site.rows()]


def test_a_tile_counts_each_result_once(broker, site):
    line = Pretender(broker)
    results = [line.inspect(verdict) for verdict in ("pass", "pass", "pass", "fail")]
    for again in results[:3]:
        line.send(topics.RESULT, again)
    line.report(rate=2.5, alarms=[Alarm("lamp", "the lamp is fading; replace it", timestamp())])
    tile = site.tile(rate=2.5)
    assert (tile["state"], tile["passed"], tile["counted"], tile["last"]["verdict"]) == ("running", 3, 4, "fail")
    assert [each["text"] for each in tile["alarms"]] == ["the lamp is fading; replace it"]
    assert numbers(site) == [1, 2, 3, 4]


def test_gaps_before_between_and_after_are_refilled(broker, site):
    line = Pretender(broker)
    for seq in range(1, 61):
        line.inspect("fail" if seq == 60 else "pass", send=seq in (20, 21, 40))
    line.report()
    assert site.tile(counted=60)["last"]["verdict"] == "fail"
    assert numbers(site) == list(range(1, 61))
    assert site.get("station", station="line-1")["missing"] == 0


def test_what_the_journal_has_dropped_is_counted_as_lost(broker, site):
    line = Pretender(broker)
    for seq in range(1, 11):
        line.inspect(send=seq == 1)
    line.results = {seq: line.results[seq] for seq in range(6, 11)}
    line.report()
    wait_until(lambda: site.tile() and site.get("station", station="line-1")["lost"] == 4)
    assert numbers(site) == [1, 6, 7, 8, 9, 10]


def test_history_survives_a_restart_and_catches_up(broker, tmp_path):
    line = Pretender(broker)
    with serving(broker.settings, tmp_path) as url:
        site = Site(url).listening()
        line.inspect()
        line.report(retain=True)
        site.tile(counted=1)
    line.inspect("fail")
    with serving(broker.settings, tmp_path) as url:
        site = Site(url).listening()
        assert not site.tile(counted=1)["live"]
        line.report()
        site.tile(counted=2, passed=1, live=True)


def test_it_waits_for_a_broker_and_outlives_it(broker, tmp_path):
    broker.stop()
    with serving(broker.settings, tmp_path) as url:
        site = Site(url)
        assert "that the broker is running" in wait_until(lambda: site.get("fleet")["problems"])[0]
        broker.start()
        assert site.listening().get("fleet")["problems"] == []
        Pretender(broker).report()
        site.tile(live=True)
        broker.stop()
        site.tile(live=False, state="unknown")


def test_a_hidden_station_returns_when_it_is_heard(broker, site):
    line = Pretender(broker)
    line.inspect()
    line.send(topics.AVAILABLE, topics.OFFLINE)
    site.tile(state="offline", live=False)
    site.post("hide", station="line-1")
    assert site.get("fleet")["stations"] == []
    line.inspect()
    site.tile(counted=2, state="running")


def test_a_full_disk_is_reported_and_made_good(broker, site, monkeypatch):
    def full(self):
        raise sqlite3.OperationalError("database or disk is full")

    line = Pretender(broker)
    with monkeypatch.context() as patch:
        patch.setattr(HistoryWriter, "_enforce_quota", full)
        line.inspect("fail")
        site.tile(counted=1, passed=0)
        assert "disk is full" in site.get("fleet")["problems"][0]
    line.inspect()
    line.report()
    wait_until(lambda: numbers(site) == [1, 2])
    assert site.get("fleet")["problems"] == []


def test_malformed_messages_are_counted_and_skipped(broker, site):
    line = Pretender(broker)
    good = msgspec.to_builtins(line.inspect(send=False))
    wrong = [{"verdict": "fine"}, {"seq": 0}, {"seq": 2**70}, {"time": "noon"}, {"station": "line-2"}, {"label": 7}]
    wrong += [{"score": float("nan")}, {"time": "0001-01-01T00:00:00+23:00"}, {"label": "\ud800"}]
    payloads = [json.dumps(good | fields).encode() for fields in wrong]
    payloads += [b"", b"\xff\xfe", b"[]", b'{"x":' + b"[" * 200_000, json.dumps(good).encode() + b" " * 2**20]
    for payload in payloads:
        line.send(topics.RESULT, payload)
    for leaf in topics.STATUS, topics.AVAILABLE, topics.SNAPSHOT:
        line.send(leaf, b"<svg/>")
    line.link.publish("pickglass/<b>/result", good)
    line.send(topics.RESULT, good)
    site.tile(counted=1)
    monitor = site.get("fleet")
    assert (monitor["skipped"], len(monitor["stations"])) == (len(payloads) + 4, 1)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner))


@settings(max_examples=15)
@given(st.data())
def test_whatever_passes_the_intake_can_be_stored_and_shown(tmp_path_factory, data):
    recorder, station = HistoryWriter(tmp_path_factory.mktemp("any"), 10**9), StationState("a")
    usual = {"station": "a", "time": timestamp(), "id": "1", "seq": 1, "verdict": "fail", "state": "running"}
    for kind, parse in [(Result, validation.parse_result), (Status, validation.parse_status)] * 5:
        fields = data.draw(st.dictionaries(st.sampled_from(kind.__struct_fields__), SCALARS | VALUES, max_size=1))
        try:
            message = parse("a", json.dumps(usual | fields).encode())
        except MALFORMED:
            continue
        if kind is Result:
            recorder.add([message])
            station.add_result(message)
        else:
            recorder.add([], [message])
            station.update_status(message, 0.0, retained=False)
    assert json.loads(msgspec.json.encode([station.tile(1.0, 0.0), detail.detail(recorder.path, station, 200)]))
    recorder.close()


def test_the_station_page_adds_up(broker, site):
    line = Pretender(broker, labels=Flaws(("hole",), 1.0), task="defects")
    for label, score, light in [("good", 0.2, 100), ("hole", 3.0, 90), ("good", 0.4, 140)]:
        line.inspect("pass" if label == "good" else "fail", label=label, score=score, health={"brightness": light})
    line.inspect("invalid", reason="dark")
    line.report()
    site.tile(counted=4, rate=0.0)
    shown = site.get("station", station="line-1")
    assert shown["verdicts"] == {"pass": 2, "review": 0, "fail": 1, "invalid": 1}
    assert [(row["name"], row["count"]) for row in shown["distribution"]] == [
        ("good", 2),
        ("hole", 1),
        ("Not judged", 1),
    ]
    assert {"limit": 1.0, "fails": "above", "mean": [0.2, 3.0, 0.4, None]}.items() <= shown["trend"].items()
    assert shown["health"] == [{"name": "brightness", "now": 140, "median": 100, "low": 90, "high": 140}]
    assert [each["seq"] for each in shown["gallery"]] == [4, 2]


def test_a_long_trend_keeps_its_one_bad_grade():
    where = {"id": "", "station": "a", "time": timestamp(), "verdict": "pass"}
    trend = detail.trend([Result(seq=seq, grade=1.0 if seq == 777 else 5.0, **where) for seq in range(2000)], "", {})
    assert (len(trend["seq"]), trend["low"].count(1.0), min(trend["mean"])) == (400, 1, pytest.approx(4.2))
    assert trend["seq"][trend["value"].index(1.0)] == 777


def test_the_export_keeps_text_as_text(broker, site):
    line = Pretender(broker)
    label = '=HYPERLINK("x"), Größe\nzwei'
    line.inspect(time="2026-03-01T05:59:59Z")
    line.inspect("fail", label=label, score=-1.5, context={"lot": "@A7"}, time="2026-03-01T07:00:00+01:00")
    site.tile(counted=2)
    (row,) = site.rows(station="line-1", since="2026-03-01T06:00:00Z")
    assert (row["label"], row["lot"], row["score"], row["grade"]) == (f"'{label}", "'@A7", "-1.5", "2.0")
    assert row["time"] == "2026-03-01T06:00:00.000Z"
    assert site.rows(station="' OR 1=1 --") == []
    assert site.request("GET", "/api/results.csv?since=yesterday").status == 400
    assert next(database.read_results(site.folder, since=row["time"])).label == label
