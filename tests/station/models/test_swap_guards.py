"""What a station refuses to switch to: a looser pass rule, and a scale that does not suit its roll."""

import hashlib
import json
from contextlib import ExitStack

import pytest
from msgspec import structs

from pickglass.inspection import model_file
from pickglass.mqtt import signing
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.deploy import ModelDeployer, fetch_models
from pickglass.station.models.held_files import held_path
from pickglass.station.storage.journal import Journal
from tests.rigs.broker import PATIENCE_S
from tests.rigs.station import ON_REQUEST, StationProcess
from tests.rigs.swaps import variant

ROLL = {"width_mm": 900, "direction": "up", "mm_per_frame": 10}


def sha(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def model(pilling_model):
    content = pilling_model.read_bytes()
    labels = model_file.unpack(content, "").card.labels
    # Small steps of the pass grade leave the self-test's verdict as it is.
    return lambda limit=3.5, **fields: variant(content, labels=structs.replace(labels, limit=limit), **fields)


@pytest.fixture
def start(broker, tmp_path):
    """Starts a station on a model's bytes, and gives it with a Changer."""
    signing.write_keys(tmp_path / "plant.key", tmp_path / "plant.pub")
    with ExitStack() as stack:

        def started(content, **settings):
            (tmp_path / "own.npz").write_bytes(content)
            settings |= {"updates": {"trusted_keys": ["plant.pub"]}, "trigger": ON_REQUEST}
            station = stack.enter_context(StationProcess(tmp_path, "own.npz", broker.url, **settings))
            station.online(broker.listen())
            caller = stack.enter_context(StationClient(broker.settings, PATIENCE_S))
            return station, ModelDeployer(caller, signing.read_secret_key(tmp_path / "plant.key"), "line-1")

        yield started


def live(changer):
    return fetch_models(changer.client, "line-1").live


def test_no_verb_but_rollback_loosens_the_rule_unasked(start, model, cli, broker, tmp_path):
    strict, loose = model(article="Rib 2"), model(3, article="rib2")
    station, changer = start(strict)
    for content in loose, model(3):
        with pytest.raises(Refused, match=r"looser than that of own\.npz: the pass grade falls from 3\.5 to 3;"):
            changer.upload("deploy", content, "loose.npz")
    changer.upload("shadow", loose, "loose.npz")
    for attempt in (lambda: changer.settle("promote"), lambda: changer.use("loose")):
        with pytest.raises(Refused, match="looser"):
            attempt()
    changer.settle("drop")

    changer.upload("deploy", model(2.5, article="Jersey"), "jersey.npz")
    with pytest.raises(Refused, match="looser"):  # than the last model that ran for its article
        changer.upload("deploy", loose, "loose.npz")
    assert changer.use("RIB 2") == sha(strict)

    where = "--key", tmp_path / "plant.key", "--broker", broker.url, "--station", "line-1"
    assert "is looser: the pass grade falls" in cli("use", "loose", "--allow-looser", *where).stderr
    changer.upload("deploy", strict, "strict.npz")
    assert changer.rollback() == live(changer) == sha(loose)

    station.kill()
    (tmp_path / "own.npz").write_bytes(model(2.75))
    station.start().logged("the pass rule is looser: the pass grade falls from 3 to 2.75")


@pytest.mark.parametrize("roll", [ROLL, ROLL | {"mm_per_px": 0.5}])
def test_a_roll_station_takes_no_model_of_another_scale(start, model, roll):
    _, changer = start(model(mm_per_px=0.5), roll=roll)
    for verb in "deploy", "shadow":
        with pytest.raises(Refused, match=r"taught at 1 mm per pixel, but the roll is measured at 0\.5"):
            changer.upload(verb, model(mm_per_px=1.0), "far.npz")
    if "mm_per_px" in roll:
        assert changer.upload("deploy", model(), "bare.npz") == live(changer)
    else:
        with pytest.raises(Refused, match="has no scale"):
            changer.upload("deploy", model(), "bare.npz")


@pytest.mark.parametrize("scale", [None, 1.0])
def test_a_roll_station_that_was_left_with_such_a_model_starts_and_rolls_back(start, model, broker, scale):
    good, bad = model(mm_per_px=0.5), model(mm_per_px=scale)
    station, _ = start(good, roll=ROLL)
    station.stop()
    # As the first release left it: its index has no labels.
    held_path(station.state, sha(bad)).write_bytes(bad)
    held = [{"model": sha(each), "name": "m.npz", "task": "pilling", "article": None} for each in (good, bad)]
    index = {"held": held, "history": [sha(good), sha(bad)], "file": sha(good)}
    with Journal(station.state, writable=True) as journal:
        journal.write((), [], {"models": json.dumps(index)})
    station, changer = start(good, roll=ROLL)
    if scale is None:
        assert live(changer) == sha(good)
        assert "has no scale" in station.alarm(broker.listen(), "model file")
    assert [each.labels.limit for each in fetch_models(changer.client, "line-1", "").held] == [3.5, 3.5]
    assert changer.rollback() == live(changer) == sha(good)
    assert fetch_models(changer.client, "line-1").previous is None
