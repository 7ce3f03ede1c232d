"""The held-out figures are those of whole models, which learnt nothing from the pictures that they judge."""

import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.labels import Classes, Grades
from pickglass.simulation import belt, weave
from pickglass.simulation.faults import spoil
from pickglass.tasks.teaching import teach
from pickglass.training.cross_validation import split, subsample
from pickglass.training.data.datasets import list_dataset
from pickglass.training.records import Dataset, Sample
from tests.tasks.defects.cloths import dataset_of, flawed, tiles


def samples_of(labels_and_groups):
    return [Sample(Path(f"{n}.png"), label, group) for n, (label, group) in enumerate(labels_and_groups)]


def cloth_data(folder, holes=0):
    rng = np.random.default_rng(0)
    pictures = {"good": tiles(rng, 20, 96)} | (
        {"hole": [flawed(rng, "hole", 96)[0] for _ in range(holes)]} if holes else {}
    )
    return dataset_of(folder, pictures)


def parts_data(folder):
    return list_dataset(belt.write_set(folder, ["bolt", "nut"], 6, size=(240, 180)), Classes)


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("pqrstuvw")), min_size=6, max_size=40), st.integers(1, 5)
)
def test_a_group_is_on_both_sides_only_if_that_is_reported(rows, fewest):
    samples = samples_of(rows)
    folds, divided = split(samples, 5, 0, lambda some: len(some) >= fewest)
    held_out = [row for _, held in folds for row in held]
    assert len(held_out) == len(set(held_out))
    for train, held in folds:
        assert len(train) >= fewest
        assert {samples[row].group for row in train} & {samples[row].group for row in held} <= set(divided)


def test_only_the_group_that_cannot_be_spared_is_divided():
    samples = samples_of([("good", "roll")] * 20 + [("good", name) for name in "aabc"])
    folds, divided = split(samples, 5, 0, lambda some: len(some) >= 5)
    assert divided == ["roll"]
    assert sorted(row for _, held in folds for row in held) == list(range(24))


def test_a_learning_curve_takes_whole_groups_of_every_label():
    samples = samples_of([("ab"[n // 32], f"{n // 2}") for n in range(40)])
    kept = [samples[row] for row in subsample(samples, np.arange(40), 0.25, 0)]
    assert [sample.label for sample in kept] == ["a"] * 8 + ["b"] * 4
    assert len({sample.group for sample in kept}) == 6


@pytest.mark.parametrize(
    ("task", "method", "data"),
    [
        ("pilling", "default", lambda folder, knit: list_dataset(shutil.copytree(knit, folder), Grades)),
        ("defects", "default", lambda folder, _: cloth_data(folder)),
        ("defects", "default", lambda folder, _: cloth_data(folder, holes=5)),
        ("defects", "paper", lambda folder, _: cloth_data(folder, holes=5)),
        ("parts", "default", lambda folder, _: parts_data(folder)),
        ("parts", "paper", lambda folder, _: parts_data(folder)),
    ],
    ids=["pilling", "good cloth", "kinds", "defects paper", "parts", "parts paper"],
)
def test_a_fit_owes_nothing_to_the_pictures_that_it_was_not_given(tmp_path, knit_data, task, method, data):
    """Its norms, limits and band included: with other pictures in the held-out rows, it comes out the same."""
    dataset, fitting = data(tmp_path / "data", knit_data), import_module(f"pickglass.tasks.{task}.fit.learner")
    held = [1, len(dataset.samples) - 1]
    rows = np.setdiff1d(np.arange(len(dataset.samples)), held)

    def fitted():
        fit = fitting.open_learner(dataset, method, 0, fitting.Options()).fit(rows)
        return msgspec.json.encode(fit.settings), {name: array.tobytes() for name, array in fit.arrays.items()}

    before = fitted()
    first, last = (dataset.samples[row].path for row in held)
    contents = first.read_bytes(), last.read_bytes()
    last.write_bytes(contents[0])
    first.write_bytes(contents[1])
    if task == "defects":
        cv2.imwrite(str(first), flawed(np.random.default_rng(5), "knot", 96)[0])
    assert fitted() == before


@pytest.mark.parametrize("task", ["pilling", "defects", "parts"])
def test_a_held_out_picture_goes_through_the_gate(tmp_path, knit_data, task):
    if task == "pilling":
        dataset = list_dataset(shutil.copytree(knit_data, tmp_path / "data"), Grades)
    else:
        dataset = cloth_data(tmp_path) if task == "defects" else parts_data(tmp_path)
    spoilt = dataset.samples[-1]
    cv2.imwrite(str(spoilt.path), spoil(spoilt.read(), "defocus") if task != "parts" else spoilt.read() // 12)
    _, model, validation = teach(task, dataset)
    assert dict(validation.held_out)[spoilt].verdict == model.inspect(spoilt.read()).verdict == "invalid"


def test_a_held_out_finding_is_that_of_a_file_trained_on_the_other_folds(tmp_path):
    dataset = parts_data(tmp_path)
    held_out = dict(teach("parts", dataset).validation.held_out)
    train, held = split(dataset.samples, 5, 0, bool).folds[0]
    model = teach("parts", Dataset([dataset.samples[row] for row in train])).model
    for sample in (dataset.samples[row] for row in held):
        assert msgspec.structs.replace(model.inspect(sample.read()), model="") == held_out[sample]


def test_one_long_roll_is_said_to_be_divided(tmp_path, cli):
    rng = np.random.default_rng(0)
    samples = dataset_of(tmp_path, {"good": [weave.cloth(rng, 96, 96) for _ in range(23)]}).samples
    samples = [replace(sample, group="r-1" if n < 20 else f"{n}") for n, sample in enumerate(samples)]
    (tmp_path / "labels.csv").write_text("file,label,group\n" + "".join(f"{s.path},good,{s.group}\n" for s in samples))
    printed = cli("train", "defects", tmp_path / "labels.csv", "-o", tmp_path / "m.npz").stdout
    assert printed.startswith("Not yet shown to be fit")
    assert "without 'r-1', so 20 pictures were judged by models that had seen others" in printed
    assert "accuracy" not in printed
