"""The dashboard and the published schema, against a real station."""

import json
import runpy
from pathlib import Path

import jsonschema

import pickglass
from pickglass.dashboard.server import serving
from pickglass.history import last_status
from pickglass.io.pictures import find_pictures, read_picture
from pickglass.mqtt import topics
from pickglass.reports.lot import lot_report
from pickglass.reports.sources import open_records
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.dashboard import Site
from tests.rigs.station import ON_REQUEST, SIMULATED, StationProcess

INTEGRATIONS = Path(__file__).parents[2] / "integrations"
SCHEMA = json.loads((INTEGRATIONS / "pickglass.schema.json").read_text())


def test_from_the_line_to_a_new_model(broker, tmp_path, pilling_model, knit_data, cli):
    frames = find_pictures(knit_data)[:12]  # of grades 1 to 3
    heard, camera = broker.listen(), {"kind": "folder", "path": knit_data}
    with StationProcess(tmp_path, pilling_model, broker.url, camera=camera, trigger=ON_REQUEST) as station:
        station.online(heard)
        results = [station.ask(heard, "trigger", {})["result"] for _ in frames]
        with serving(broker.settings, tmp_path / "dashboard") as url:  # It has missed them all.
            site = Site(url)
            site.tile(counted=len(frames), live=True)
            assert [row["id"] for row in site.rows()] == [each["id"] for each in results]
            shown = site.get("station", station="line-1")
            assert shown["trend"]["limit"] == 3.5 and len(shown["changes"]) == 1
            assert site.request("GET", f"/api/picture?id={shown['gallery'][0]['id']}").content[:2] == b"\xff\xd8"
            while case := site.post("next"):
                label = frames[case["result"]["seq"] - 1].parent.name
                data = Path(site.post("reviews", id=case["result"]["id"], label=label)["folder"])
    for grade in "12":
        saved, given = (sorted(read_picture(p).tobytes() for p in find_pictures(d / grade)) for d in (data, knit_data))
        assert saved == given
    cli("train", "pilling", data, "-o", tmp_path / "next.npz", "--pass-grade", "2")
    assert pickglass.load(tmp_path / "next.npz").inspect(read_picture(frames[0])).grade == 1


def test_a_history_s_sheet_passes_only_while_no_backlog_can_be_waiting(broker, tmp_path, pilling_model, monkeypatch):
    def summary():
        with open_records(tmp_path / "dashboard", None, None) as records:
            return lot_report(records, "lot", "A7").summary

    monkeypatch.setattr(last_status, "PATIENCE_S", PATIENCE_S)
    settings = {"camera": SIMULATED | {"grades": [5]}, "trigger": ON_REQUEST, "context": {"lot": "A7"}}
    with (
        StationProcess(tmp_path, pilling_model, broker.url, **settings) as station,
        serving(broker.settings, tmp_path / "dashboard") as url,
    ):
        station.online(heard := broker.listen())
        Site(url).tile(live=True)
        wait_until(lambda: last_status.read_last_status(tmp_path / "dashboard", "line-1").heard_at, "a status")
        station.ask(heard, "trigger", {})
        assert summary().endswith("; passed")
        broker.freeze()
        monkeypatch.setattr(last_status, "PATIENCE_S", 0)
        wait_until(lambda: "out of touch with the station" in summary(), "the doubt")
        broker.thaw()
        assert station.stop() == 0
        wait_until(lambda: summary().endswith("; passed"), "the last status")


def test_the_committed_schema_is_current():
    made = runpy.run_path(str(INTEGRATIONS / "make_schema.py"))["schema"]()
    assert json.loads(json.dumps(made)) == SCHEMA, "run: python integrations/make_schema.py"
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_a_real_stations_messages_obey_the_schema(broker, tmp_path, pilling_model, knit_data, cli):
    cli("keygen", "-o", tmp_path / "plant")
    heard, camera = broker.listen(), {"kind": "folder", "path": knit_data}
    tables = {"camera": camera, "trigger": ON_REQUEST, "updates": {"trusted_keys": ["plant.pub"]}}
    with StationProcess(tmp_path, pilling_model, broker.url, **tables) as station:
        station.online(heard)
        assert station.ask(heard, "context", {"context": {"lot": "A7", "rubs": 2000}})["ok"]
        assert station.ask(heard, "trigger", {"transaction": "t-17"})["ok"]
        assert station.ask(heard, "results", {"first": 1})["ok"]
        assert station.ask(heard, "picture", {"seq": 1})["ok"]
        assert not station.ask(heard, "picture", {"seq": 99})["ok"]
        cli("deploy", pilling_model, "--key", tmp_path / "plant.key", "--broker", broker.url, "--station", "line-1")
        wait_until(lambda: heard.payloads["pickglass/line-1/snapshot"], "a snapshot")
        assert station.stop() == 0
    wait_until(lambda: topics.STOPPED in heard.payloads["pickglass/line-1/available"], "the station to stop")

    validator = jsonschema.Draft202012Validator(SCHEMA)
    decoders = {topics.AVAILABLE: bytes.decode, topics.SNAPSHOT: bytes}
    for topic, payloads in list(heard.payloads.items()):
        for payload in payloads:
            validator.validate({"topic": topic, "payload": decoders.get(topics.parse(topic).leaf, json.loads)(payload)})
    assert heard.payloads["pickglass/line-1/status"]

    (result,) = heard.json("pickglass/line-1/result")
    for leaf, wrong in [
        ("result", result | {"verdict": "fine"}),
        ("result", result | {"grade": "4"}),
        ("status", result),
        ("available", "up"),
        ("response/trigger", {"transaction": 1, "ok": True}),
        ("request/trigger", {"transaktion": 1}),
        ("results", result),
    ]:
        assert not validator.is_valid({"topic": f"pickglass/line-1/{leaf}", "payload": wrong})
