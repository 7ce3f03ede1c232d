"""What users stored with format version 1 opens whole, with the same results. The fixtures are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pickglass
from pickglass import modelfile
from pickglass.station.journal import Journal
from tests.rigs.station import ON_REQUEST, StationProcess

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = sorted((FIXTURES / "models-1").glob("*.npz"))


def answers(path):
    """Of the model's own simulated self-test picture, turned and dimmed."""
    model, probe = pickglass.load(path), modelfile.unpack(path.read_bytes(), "").probe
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
