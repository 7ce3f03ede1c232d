"""`pickglass tune`, on every task and on the models of format 1."""

import re

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import pickglass
from pickglass.cli.offline.tune import tune
from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.simulation import weave
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.simulation.planted import Defect, plant
from pickglass.tasks.tuning import Tuner, Tuning
from tests.rigs import gauge_blocks as blocks
from tests.rigs.swaps import variant
from tests.test_stored import FIXTURES

OLD = FIXTURES / "models-1"


def run(*arguments):
    done = CliRunner().invoke(tune, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def probe_of(name):
    return model_file.unpack((OLD / f"{name}.npz").read_bytes(), name).probe.copy()


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("defects-good", ["--false-alarms", 0.05], "Stricter .*the defect limit falls"),
        (
            "defects-kinds",
            ["--allow", "knot", "--min-size", 1],
            "(?s)Looser .*least size.*Looser .*'knot'.*allow-looser",
        ),
        ("pilling", ["--pass-grade", 4.5], "Stricter .*rises from 3.5 to 4.5"),
        ("pilling-paper", ["--pass-grade", 2], "Looser .*falls"),
        ("parts", ["--expect", "nut=2,washer=1"], "the kit nut=2,washer=1"),
        ("parts", ["--tolerance", "nut:length=5..9"], "Stricter .*the length of 'nut'"),
        ("parts-paper", ["--expect", "washer"], "Stricter .*would no longer pass"),
        ("parts-surface", ["--expect", "plain"], "Stricter .*'canvas'"),
    ],
)
def test_a_model_of_format_1_is_tuned_and_keeps_its_scores(tmp_path, name, options, words):
    assert re.search(words, run(OLD / f"{name}.npz", "-o", tmp_path / "new.npz", *options))
    old, new = pickglass.load(OLD / f"{name}.npz"), pickglass.load(tmp_path / "new.npz")
    assert new.card.labels != old.card.labels and new.card.coverage == old.card.coverage
    assert new.inspect(probe_of(name)).score == old.inspect(probe_of(name)).score


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("pilling", ["--min-size", 2], "--min-size does not apply .*pilling model; it takes --pass-grade"),
        ("defects-good", ["--expect", "nut"], "--expect does not apply"),
        ("defects-good", ["--allow", "lint"], "taught no kind"),
        ("defects-kinds", ["--allow", "lint"], "not a taught kind; choose among hole, knot"),
        ("defects-kinds", ["--mm-per-px", 0.3], "taught at 0.1 mm"),
        ("defects-paper", ["--false-alarms", 0.1], "paper's method"),
        ("defects-good", ["--ignore", "missing.png"], "missing.png"),
        ("parts", ["--false-alarms", 0.1], "without a damage check"),
        ("parts", ["--expect", "bolt"], "not a class"),
        ("parts-surface", ["--expect", "plain=2"], "kit cannot be counted"),
    ],
)
def test_what_does_not_apply_is_refused(tmp_path, name, options, words):
    with pytest.raises(PickglassError, match=words):
        run(OLD / f"{name}.npz", "-o", tmp_path / "new.npz", *options)
    assert not list(tmp_path.iterdir())


def test_sizes_need_a_scale_which_can_be_given(tmp_path):
    (old := tmp_path / "old.npz").write_bytes(variant((OLD / "defects-good.npz").read_bytes(), mm_per_px=None))
    with pytest.raises(PickglassError, match="give --mm-per-px"):
        run(old, "-o", tmp_path / "new.npz", "--min-size", 2)
    with pytest.raises(PickglassError, match="would be overwritten"):
        run(old, "-o", old, "--false-alarms", 0.1)
    run(old, "-o", tmp_path / "new.npz", "--min-size", 2, "--mm-per-px", 0.1)
    assert "--min-size 2," in run(tmp_path / "new.npz")


def test_a_mask_for_a_model_of_format_1(tmp_path):
    image, mask = probe_of("defects-good"), np.zeros((128, 128), np.uint8)
    image[20:50, 30:70], mask[18:52, 28:72] = 20, 255
    for name, picture in {"mask": mask, "small": mask[:64, :64], "black": 0 * mask}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), picture)
    for name, words in {"small": "64x64 px, but the model's frames are larger", "black": "leaves out nothing"}.items():
        with pytest.raises(PickglassError, match=words):
            run(OLD / "defects-good.npz", "-o", tmp_path / "new.npz", "--ignore", tmp_path / f"{name}.png")
    run(OLD / "defects-good.npz", "-o", tmp_path / "new.npz", "--ignore", tmp_path / "mask.png")
    run(tmp_path / "new.npz", "-o", tmp_path / "off.npz", "--ignore", "none")
    verdicts = [pickglass.load(tmp_path / name).inspect(image).verdict for name in ("new.npz", "off.npz")]
    assert verdicts == ["pass", "fail"]


def test_labelled_pictures_show_what_each_setting_stops(tmp_path):
    rng = np.random.default_rng(0)
    for label, size in {"good": 0, "speck": 5, "tear": 30}.items():
        (tmp_path / label).mkdir()
        for number in range(2):
            image = weave.cloth(rng, 128, 128)
            if size:
                plant(image, Defect("hole", size, 1.0), (60, 60), rng)
            cv2.imwrite(str(tmp_path / label / f"{number}.png"), image)
    rows = [" ".join(line.split()) for line in run(OLD / "defects-good.npz", tmp_path, "--min-size", 2).splitlines()]
    assert rows[1:4] == [
        "good (2) speck (2) tear (2) changed",
        "as it is 0 + 0 2 + 0 2 + 0",
        "the new model 0 + 0 0 + 0 2 + 0 2",
    ]
    assert "speck/0.png: fail to pass" in rows


@pytest.mark.slow
def test_a_pass_grade_gives_the_file_that_training_would(cli, tmp_path):
    """Grades 3 and 4 are not taught, which matters only once the pass grade lies among them."""
    data = write_knits(tmp_path / "data", ((g, draw_knit(seed, g)) for seed, g in enumerate([1, 2, 5] * 4)))
    for grade in 2, 4:
        cli("train", "pilling", data, "-o", tmp_path / f"{grade}.npz", "--pass-grade", grade)
    assert "was not taught" in cli("tune", tmp_path / "2.npz", "-o", tmp_path / "new.npz", "--pass-grade", 4).stdout
    assert (tmp_path / "new.npz").read_bytes() == (tmp_path / "4.npz").read_bytes()


@pytest.mark.slow
def test_a_kit_tolerances_and_the_damage_check(cli, tmp_path):
    data, model = blocks.write_set(tmp_path / "data", ("plate", "ring"), 10), tmp_path / "model.npz"
    cli("train", "parts", data, "-o", model, "--mm-per-px", blocks.MM_PER_PX, "--tolerance", blocks.TOLERANCES[0])
    tuner, ring = Tuner(model.read_bytes()), blocks.draw(blocks.shapes()["ring"], 99)
    tuned = tuner.tuned(Tuning(expect="ring=2", tolerance=("ring:hole=9+-0.5",), false_alarms=0.0001))
    assert (tuner.model.inspect(ring).verdict, tuned.model.inspect(ring).code) == ("pass", "wrong_count")
    assert set(tuned.model.card.labels.tolerances) == {"plate", "ring"}
    assert tuned.model.judge.damage_check.false_alarms == 0.0001
    assert any(change.is_looser and "sound pictures" in change.text for change in tuned.changes)
    assert all(own.smallest == own.smallest_above(4) for own in tuned.model.card.sensitivity)
    back = Tuning(expect="none", tolerance=("none", blocks.TOLERANCES[0]), false_alarms=0.005)
    assert Tuner(tuned.content).tuned(back).content == tuner.content
