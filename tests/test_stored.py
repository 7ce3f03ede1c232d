"""What users stored with format version 1 opens whole, with the same results. The fixtures are never made again."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest

import pickglass
from pickglass.history import database as history
from pickglass.history.recorder import HistoryWriter, MissingRange, model_facts
from pickglass.inspection import model_file
from pickglass.mqtt.messages import Result
from pickglass.station.storage.journal import Journal
from tests.rigs.station import ON_REQUEST, StationProcess

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = sorted((FIXTURES / "models-1").glob("*.npz"))


def answers(path):
    """Of the model's own simulated self-test picture, turned and dimmed."""
    model, probe = pickglass.load(path), model_file.unpack(path.read_bytes(), "").probe
    pictures = probe, probe[::-1], probe[:, ::-1], np.rot90(probe), probe - probe // 8, probe // 20
    return [[f.verdict, f.grade, f.label, f.score, len(f.regions)] for f in map(model.inspect, pictures)]


def test_every_task_has_a_stored_model():
    assert {pickglass.load(path).task for path in MODELS} >= {"pilling", "defects", "parts"}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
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
