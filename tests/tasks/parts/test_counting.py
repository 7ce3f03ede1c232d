"""Every part in view is named and counted, and a kit is checked. The parts are simulated."""

import json
from collections import Counter

import cv2
import numpy as np
import pytest

from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.inspection.kit import parse_kit
from pickglass.inspection.pass_rule import label_changes, options_like, spelt_as_in
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.simulation.belt import Placed
from pickglass.tasks import load_bytes
from pickglass.tasks.parts.settings import MAX_PARTS
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset

SIZE = (320, 240)
NAMES = ("bolt", "nut", "washer")
PLACES = [(x, y) for y in (0.25, 0.75) for x in (0.17, 0.5, 0.83)]
KIT = ["nut", "washer", "nut", "washer", "nut"]


def photo(names, seed=0):
    return belt.photograph(*map(Placed, names, PLACES), seed=seed, size=SIZE)


def wide_view(names, columns):
    """A larger frame at the taught scale, with a part in each cell of a grid."""
    rows, cell = -(-len(names) // columns), 110
    bare = belt.photograph(seed=0, size=SIZE)
    image = cv2.resize(bare, (columns * cell, rows * cell)).astype(np.int16)
    changes = {}
    for name in set(names):
        shown = belt.photograph(Placed(name, (0.5, 0.5), 30), seed=0, size=SIZE).astype(np.float32)
        changes[name] = (shown - np.median(shown[60:180, 100:220], axis=(0, 1)))[65:175, 105:215]
    fade = np.clip(np.minimum(np.arange(cell), np.arange(cell)[::-1]) / 6, 0, 1)
    for number, name in enumerate(names):
        y, x = (cell * place for place in divmod(number, columns))
        image[y : y + cell, x : x + cell] += (changes[name] * np.outer(fade, fade)[..., None]).astype(np.int16)
    return image.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return belt.write_set(tmp_path_factory.mktemp("parts"), NAMES, 12, size=SIZE)


@pytest.fixture(scope="module")
def trained(folder):
    return teach("parts", list_dataset(folder, Classes), expect="washer=2, nut=3")


@pytest.fixture(scope="module")
def model(trained):
    return trained.model


@pytest.mark.parametrize("number", [5, 13, 50, MAX_PARTS])
def test_every_part_is_counted(model, number):
    names = [NAMES[place] for place in np.random.default_rng(number).integers(3, size=number)]
    finding = model.judge.judge(wide_view(names, round((1.3 * number) ** 0.5)), None).finding
    assert (finding.counts, len(finding.regions)) == (Counter(names), number)


def test_a_larger_frame_of_the_same_view_is_not_taken_for_a_wider_one(model):
    finding = model.judge.judge(cv2.resize(photo(["bolt", "nut"]), (1600, 1200)), None).finding
    assert finding.counts == {"bolt": 1, "nut": 1}


def test_past_the_limit_the_verdict_is_review(model):
    finding = model.judge.judge(wide_view(["nut"] * (MAX_PARTS + 1), 20), None).finding
    assert (finding.verdict, finding.code, finding.counts) == ("review", "too_many_parts", {})


@pytest.mark.parametrize(
    ("names", "verdict", "reason"),
    [
        (KIT, "pass", None),
        (KIT[:4], "fail", "wrong count: nut 2 of 3"),
        ([*KIT, "washer"], "fail", "wrong count: washer 3 of 2"),
        (["nut"], "fail", "wrong count: nut 1 of 3, washer 0 of 2"),
        ([*KIT, "bolt"], "fail", None),
    ],
)
def test_a_kit_passes_only_with_its_counts(model, names, verdict, reason):
    finding = model.inspect(photo(names))
    assert (finding.verdict, finding.reason, finding.counts) == (verdict, reason, Counter(names))


def test_a_kit_with_an_untaught_part_or_a_short_view_does_not_pass(model):
    assert model.inspect(photo([*KIT[:4], "small nut"])).verdict == "review"
    assert model.inspect(photo(KIT), photo(KIT, seed=1)).verdict == "pass"
    assert model.inspect(photo(KIT), photo(KIT[:4])).code == "wrong_count"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("names", "apart"), [(("nut", "nut"), 19), (("nut", "washer"), 20.5), (("washer",) * 3, 22)])
def test_parts_that_touch_are_separated(model, names, apart, seed):
    """`apart` is in millimetres, between centres."""
    chain = [Placed(name, (0.3 + 0.1 * seed, 0.25 + n * apart / belt.VIEW_MM), 0) for n, name in enumerate(names)]
    assert model.inspect(belt.photograph(*chain, seed=seed, size=SIZE)).counts == Counter(names)


def test_parts_that_lie_on_each_other_go_to_review(model):
    heap = [Placed(name, (0.5 + 0.04 * number, 0.5)) for number, name in enumerate(["nut", "washer", "nut"])]
    assert model.judge.judge(belt.photograph(*heap, seed=0, size=SIZE), None).finding.score < 0.5


def test_training_measures_a_kit_by_its_parts(trained):
    verdicts = Counter((sample.label, finding.verdict) for sample, finding in trained.validation.held_out)
    assert verdicts["bolt", "fail"] == 12 and verdicts["nut", "pass"] + verdicts["washer", "pass"] >= 22


def test_a_kit_through_the_command(cli, trained, tmp_path):
    (tmp_path / "kit.npz").write_bytes(trained.content)
    cv2.imwrite(str(tmp_path / "kit.png"), photo(KIT))
    assert "3 nut, 2 washer" in cli("inspect", tmp_path / "kit.npz", tmp_path / "kit.png").stdout
    line = json.loads(cli("inspect", tmp_path / "kit.npz", tmp_path / "kit.png", "--json").stdout)
    assert (line["verdict"], line["counts"]) == ("pass", {"nut": 3, "washer": 2})


@pytest.mark.parametrize("expect", ["nut=0", "nut=1,nut=2", "nut=301", "nut=4,screw=1", "nut=four", "nut=4,washer"])
def test_a_kit_that_cannot_be_checked_stops_training(folder, expect):
    with pytest.raises(PickglassError, match="--expect"):
        teach("parts", list_dataset(folder, Classes), expect=expect)


def test_a_stored_kit_must_be_of_the_passing_parts(trained):
    contents = model_file.unpack(trained.content, "model")
    contents.card.labels.kit["bolt"] = 1
    with pytest.raises(PickglassError, match="kit"):
        load_bytes(model_file.pack(contents))


def test_a_name_in_a_kit_may_have_commas_and_spaces():
    assert parse_kit("M8 nut, steel = 4, washer=12") == [("M8 nut, steel", 4), ("washer", 12)]


def rule(text):
    kit = dict(parse_kit(text))
    return Classes(NAMES, tuple(kit) or tuple(text.split()), kit)


@pytest.mark.parametrize(
    ("old", "new", "looser"),
    [
        ("nut=4,washer=4", "washer=4,NUT=4", []),
        ("nut=4,washer=4", "nut=3,washer=4", [True]),
        ("nut=4,washer=4", "nut=5,washer=4", [True]),
        ("nut=4,washer=4", "nut=4", [True]),
        ("nut=4", "nut", [True]),
        ("nut", "nut=4", [False]),
        ("nut washer", "nut=4,washer=4", [True]),
    ],
)
def test_a_changed_kit_is_looser_if_it_passes_what_did_not_pass(old, new, looser):
    assert [change.is_looser for change in label_changes(rule(old), rule(new))] == looser


def test_training_like_a_model_keeps_its_kit(model):
    assert options_like(model.card)["expect"] == "nut=3,washer=2"
    assert spelt_as_in(iter(["Nut", "washer"]), "nut=3,washer=2") == "Nut=3,washer=2"
