"""What users stored in any format version opens whole, with the same results. The fixtures are never made again."""

import csv
import json
import shutil
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

import pickglass
from pickglass.dashboard.server import serving
from pickglass.history import database as history
from pickglass.history.recorder import HistoryWriter, MissingRange, model_facts
from pickglass.inspection import model_file
from pickglass.io.data_folders import add_picture
from pickglass.mqtt.messages import Result
from pickglass.simulation import weave
from pickglass.station.storage.journal import Journal
from pickglass.tasks import TASKS
from tests.rigs.bench import Grader, taught
from tests.rigs.dashboard import Site
from tests.rigs.station import ON_REQUEST, StationProcess

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = sorted(FIXTURES.glob("models-*/*.npz"))


def answers(path):
    """Of a simulated picture, turned and dimmed: the one beside the model, a frame under each lamp, or its own."""
    model, beside = pickglass.load(path), path.with_suffix(".png")
    picture = pickglass.read_picture(beside) if beside.exists() else model_file.unpack(path.read_bytes(), "").probe
    view = np.array(np.split(picture, model.card.lamps))
    views = view, view[:, ::-1], view[:, :, ::-1], np.rot90(view, axes=(1, 2)), view - view // 8, view // 20
    return [[f.verdict, f.grade, f.label, f.score, len(f.regions)] for f in (model.inspect(*each) for each in views)]


def test_every_task_has_a_stored_model_of_each_format():
    stored = {(pickglass.load(path).task, path.parent.name) for path in MODELS}
    assert stored == {(task, f"models-{number + 1}") for task in TASKS for number in range(model_file.FORMAT)}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_gives_its_findings(path):
    expected = json.loads((path.parent / "findings.json").read_text())[path.stem]
    assert answers(path) == [
        [*names, score and pytest.approx(score, abs=2e-3), regions] for *names, score, regions in expected
    ]


def test_a_station_goes_on_from_a_stored_journal(broker, tmp_path):
    state = shutil.copytree(FIXTURES / "state-1", tmp_path / "state")
    published = [json.loads(line) for line in (state / "published.jsonl").read_text().splitlines()]
    with Journal(state) as journal:
        assert [(r.seq, r.id, r.verdict, r.grade, r.context) for r in journal.results()] == [
            (r["seq"], r["id"], r["verdict"], r["grade"], r["context"]) for r in published
        ]
        assert [change.verb for change in journal.changes()] == ["file", "deploy"]
    listener = broker.listen()
    with StationProcess(tmp_path, FIXTURES / "models-1" / "pilling.npz", broker.url, trigger=ON_REQUEST) as station:
        station.online(listener)
        result = station.ask(listener, "trigger", {})["result"]
        assert (result["seq"], result["journal"]) == (len(published) + 1, published[0]["journal"])
        assert result["model"] == published[-1]["model"] != published[0]["model"]


def test_a_dashboard_goes_on_from_a_stored_history(tmp_path):
    """It heard the stored journal's results but the fourth, and a person corrected the second."""
    folder = shutil.copytree(FIXTURES / "history-1", tmp_path / "history")
    lines = (FIXTURES / "state-1" / "published.jsonl").read_bytes().splitlines()
    published = [msgspec.json.decode(line, type=Result) for line in lines]
    with closing(HistoryWriter(folder, 10**9)) as recorder:
        assert recorder.gaps() == [MissingRange("line-1", published[0].journal, 4, 4)]
        assert recorder.add(published) == [published[3]]
    entries = list(history.read_entries(folder))
    assert [entry.result for entry in entries] == published
    assert [(e.result.seq, e.reviewed_as) for e in entries if e.reviewed_at] == [(2, "1.5")]
    assert [change.verb for change in history.read_changes(folder, "line-1")] == ["file", "deploy"]
    with history.reading(folder) as database:
        assert model_facts(database, published[-1].model).labels.limit == 3.5
        assert database.execute("SELECT station, hidden FROM stations").fetchall() == [("line-1", 0), ("retired", 1)]


@pytest.mark.parametrize("name", ["state-2", "history-2"])
def test_a_stored_roll_keeps_its_stops_and_what_people_decided(cli, tmp_path, name):
    """Two holes, of which one was dismissed, and a faulty end that stopped the loom twice."""
    cli("report", "roll", shutil.copytree(FIXTURES / name, tmp_path / name), "R-1", "-o", tmp_path / "roll.csv")
    with (tmp_path / "roll.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["item"], row["from_m"], row["points"], row["camera"], row["by"]) for row in rows[1:4]] == [
        ("dismissed", "0.322", "0", "left", "Lab"),
        ("defect", "0.902", "1", "left", ""),
        ("defect", "1.2", "12", "left", ""),
    ]
    assert ["Night shift" in row["why"] for row in rows if row["item"] == "stop"] == [True, False]


def test_a_stored_stop_still_holds(broker, tmp_path):
    state = shutil.copytree(FIXTURES / "state-2", tmp_path / "state")
    published = [
        msgspec.json.decode(line, type=Result) for line in (state / "published.jsonl").read_bytes().splitlines()
    ]
    (model,) = (state / "models").iterdir()
    roll = {"width_mm": 256, "direction": "up", "mm_per_frame": 200}
    add_picture(tmp_path / "cloth", weave.cloth(np.random.default_rng(0)), "good")
    settings = {"camera": {"kind": "folder", "path": "cloth", "name": "left"}, "roll": roll, "stop": {}}
    listener = broker.listen()
    with StationProcess(tmp_path, model, broker.url, "loom", **settings) as station:
        assert [stop["number"] for stop in station.status(listener, bool)["stops"]] == [2]
        assert station.journalled()[: len(published)] == published


def test_a_dashboard_opens_a_stored_bench_job_and_its_data_set(broker, tmp_path):
    folder = shutil.copytree(FIXTURES / "history-2", tmp_path / "dashboard")
    with serving(broker.settings, folder) as url:
        grader = Grader(site := Site(url, folder), number=1)
        graded = [grader.cell(1, rubs)["assessment"] for rubs in (500, 2000)]
        assert [(each["pilling"], each["fuzzing"], each["by"]) for each in graded] == [
            (4.5, 4, "Grader 1"),
            (3, 4, "Grader 1"),
        ]
        assert grader.sheet().count("data:image/jpeg") == 3
        assert taught(site) == [("3", "A7 specimen 1"), ("4.5", "A7 specimen 1"), ("5", "A7 unrubbed")]
