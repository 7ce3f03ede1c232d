"""Keeping a pass rule in training, and telling a looser one."""

import math
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import pickglass
from pickglass.inspection.pass_rule import loosening, options_like, rule_changes
from pickglass.labels import Classes, Flaws, Grades
from pickglass.simulation import belt
from tests.rigs.swaps import variant

STORED = Path(__file__).parents[1] / "fixtures" / "models-1"
CARDS = {path.stem: pickglass.load(path).card for path in STORED.glob("*.npz")}
PARTS = ("bolt", "nut")


@pytest.mark.parametrize(
    ("name", "strict", "loose", "words"),
    [
        ("pilling", Grades((), 3.5), Grades((), 3), "the pass grade falls from 3.5 to 3"),
        ("defects-good", Flaws((), 2), Flaws((), 5), "the defect limit rises from 2 to 5"),
        ("defects-kinds", Flaws((), 2, 0.2), Flaws((), 2, 0), "review goes from 0.2 to 0"),
        ("parts", Classes(PARTS, ("nut",)), Classes(PARTS, PARTS), "'bolt' would now pass"),
        ("parts", Classes(PARTS, PARTS), Classes((*PARTS, "pin"), (*PARTS, "pin")), "'pin' would now pass"),
    ],
)
def test_looser_is_named_and_stricter_is_free(name, strict, loose, words):
    strict, loose = (replace(CARDS[name], labels=labels) for labels in (strict, loose))
    assert words in loosening(strict, loose)
    assert (loosening(loose, strict), len(rule_changes(loose, strict)), rule_changes(loose, loose)) == ("", 1, [])


def test_another_task_or_scale_of_scores_is_looser_and_another_spelling_is_not():
    assert "task changes" in loosening(CARDS["parts"], CARDS["pilling"])
    assert "method changes" in loosening(CARDS["defects-kinds"], CARDS["defects-paper"])
    one, other = (replace(CARDS["parts"], labels=Classes((name,), (name,))) for name in ("M4 nut", "m4Nut"))
    assert rule_changes(one, other) == []


@given(st.floats(1e-9, 0.5))
def test_the_share_of_false_alarms_is_recovered_from_the_limit(share):
    limit = round(math.log10(1 / share), 4)
    kept = options_like(replace(CARDS["defects-good"], labels=Flaws((), limit)))["false_alarms"]
    assert round(math.log10(1 / kept), 4) == limit
    assert 1e-9 <= kept <= 0.5


def test_train_keeps_the_rule_of_a_first_release_model_unless_an_option_is_given(cli, knit_data, tmp_path):
    old, new = tmp_path / "old.npz", tmp_path / "new.npz"
    labels = replace(CARDS["pilling"].labels, limit=4.5)
    old.write_bytes(variant((STORED / "pilling.npz").read_bytes(), labels=labels, article="Rib 2", mm_per_px=0.1))
    command = "train", "pilling", knit_data, "--like", old, "-o", new, "--bees", "4"
    printed = cli(*command).stdout
    card = pickglass.load(new).card
    assert (card.labels.limit, card.article, card.mm_per_px) == (4.5, "Rib 2", 0.1)
    assert "--article 'Rib 2' --pass-grade 4.5 --mm-per-px 0.1" in printed
    assert "the pass grade falls from 4.5 to 3.5" in cli(*command, "--pass-grade", "3.5").stdout
    assert "is a pilling model" in cli("train", "parts", knit_data, "--like", old, "-o", new, status=1).stderr


@pytest.mark.slow
def test_the_expected_part_is_kept_in_any_spelling_and_must_be_there(cli, tmp_path):
    data, old, new = (
        belt.write_set(tmp_path / "data", PARTS, 3, size=(160, 120)),
        tmp_path / "a.npz",
        tmp_path / "b.npz",
    )
    cli("train", "parts", data, "--expect", "nut", "-o", old)
    shutil.move(data / "nut", data / "Nut")
    cli("train", "parts", data, "--like", old, "-o", new)
    assert pickglass.load(new).card.labels.passing == ("Nut",)
    shutil.move(data / "Nut", data / "washer")
    assert "passes only 'nut'" in cli("train", "parts", data, "--like", old, "-o", new, status=1).stderr
