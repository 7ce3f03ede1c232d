import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickglass.dashboard.teaching.data_set import Edit, NewPicture
from pickglass.dashboard.teaching.data_sets import DataSets
from pickglass.errors import PickglassError
from pickglass.labels import Classes, Grades
from pickglass.training.data.datasets import list_dataset


def noise(seed):
    return np.random.default_rng(seed).integers(0, 255, (24, 24), np.uint8)


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_a_confirmed_grade_is_read_back_by_training(tmp_path):
    sets = DataSets(tmp_path)
    details = {"group": "job 1/2", "article": "Jersey", "reference": [noise(8), noise(9)], "mm_per_px": 0.05}
    key = sets.add_picture("Bench", "pilling", [noise(1), noise(2)], "2", **details)
    assert sets.add_picture("bench", "pilling", [noise(1), noise(2)], "3-4", **details) == key
    dataset = list_dataset(sets.open("Bench").data, Grades)
    (sample,) = dataset.samples
    assert (sample.grade, sample.group, sample.article, dataset.mm_per_px) == (3.5, "job 1/2", "jersey", 0.05)
    assert np.array_equal([*sample.read_frames(), *sample.read_reference()], [noise(n) for n in (1, 2, 8, 9)])
    assert not [note for note in dataset.notes if "Skipped" in note]
    sets.remove("Bench", key)
    assert DataSets(tmp_path).open("Bench").pictures() == []
    with pytest.raises(PickglassError, match="holds pictures for pilling"):
        sets.create("BENCH", "parts")


def test_an_edit_of_what_someone_else_changed_does_nothing(tmp_path):
    parts = DataSets(tmp_path).create("p", "parts")
    for seed in range(3):
        parts.add(NewPicture([noise(seed)], "Nut"))
    seen = [picture.id for picture in parts.pictures()]
    parts.edit(seen[:1], Edit(label="bolt"))
    mine = parts.last_step.token
    with pytest.raises(PickglassError, match="changed meanwhile"):
        parts.edit(seen, Edit(delete=True))
    parts.edit(seen[1:2], Edit(label="BOLT "))
    with pytest.raises(PickglassError, match="another edit"):
        parts.undo(mine)
    assert not parts.add(NewPicture([noise(0)], "washer")).is_changed
    assert [picture.label for picture in parts.pictures()] == ["bolt", "bolt", "Nut"]


def test_a_deleted_picture_that_came_again_is_not_doubled_by_undo(tmp_path):
    parts = DataSets(tmp_path).create("p", "parts")
    parts.add(NewPicture([noise(0)], "nut"))
    parts.edit([parts.pictures()[0].id], Edit(delete=True))
    parts.add(NewPicture([noise(0)], "bolt"))
    parts.undo(parts.last_step.token)
    assert [picture.label for picture in parts.pictures()] == ["bolt"]


TEXT = st.sampled_from(["", "nut", "../x", "=1+1", ".hidden", "a@group=b", "ü/ß:", "x.overlay"])
EDITS = st.builds(Edit, label=st.none() | TEXT, group=st.none() | TEXT, delete=st.booleans())


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sets(st.integers(0, 3)), EDITS), max_size=5))
def test_training_reads_what_the_gallery_shows_and_undo_restores_it(tmp_path_factory, edits):
    parts = DataSets(tmp_path_factory.mktemp("sets")).create("../p", "parts")
    for seed in range(3):
        parts.add(NewPicture([noise(seed)], "nut"))
    cv2.imwrite(str(parts.data / "nut" / "by hand.JPG"), noise(4))
    before = files(parts.data)
    for places, edit in edits:
        parts.edit([picture.id for n, picture in enumerate(parts.pictures()) if n in places], edit)
    if labelled := {picture.paths[0]: picture for picture in parts.pictures() if picture.label}:
        samples = list_dataset(parts.data, Classes).samples
        assert {s.path: s.label for s in samples} == {path: picture.label for path, picture in labelled.items()}
        assert all(labelled[s.path].origin.group in (None, s.group) for s in samples)
    while parts.last_step:
        parts.undo(parts.last_step.token)
    assert files(parts.data) == before
