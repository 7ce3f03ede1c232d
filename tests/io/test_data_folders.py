import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pickglass.errors import PickglassError
from pickglass.io.data_folders import add_picture, folder_name, label_of
from pickglass.labels import Classes, Grades
from pickglass.training.data.datasets import list_dataset
from pickglass.training.data.spelling import folded, tidy

PICTURES = np.random.default_rng(0).integers(0, 256, (4, 20, 24, 3), np.uint8)


@given(label=st.text(min_size=1, max_size=20).filter(tidy), group=st.text(min_size=1, max_size=30).filter(tidy))
@example(label="../../etc", group="../x@group=y.png")
@example(label="..", group="a.overlay")
@example(label="Thumbs.db", group="50%41")
@example(label="a.overlay.png", group="M4/10")
@example(label="train", group="1")
@example(label="80%acrylic", group="布")
def test_any_label_and_group_read_back(tmp_path_factory, label, group):
    data = tmp_path_factory.mktemp("data")
    add_picture(data, PICTURES[1], "other part")
    path = add_picture(data, PICTURES[0], label, group=group, mm_per_px=0.0512)
    assert path.resolve().parent.parent == data.resolve()
    dataset = list_dataset(data, Classes)
    (sample,) = (sample for sample in dataset.samples if sample.path == path)
    assert (sample.label, sample.group, dataset.mm_per_px) == (tidy(label), folded(group), 0.0512)
    assert np.array_equal(sample.read(), PICTURES[0])


@pytest.mark.parametrize("name", ["80%acrylic", "80%ACRYLIC", "100%", "a%20b", "M4 nut"])
def test_a_folder_that_the_user_named_stands_as_it_is(name):
    assert label_of(name) == name


@pytest.mark.parametrize("label", ["", "  ", "x" * 300])
def test_a_blank_or_endless_label_is_refused(label):
    with pytest.raises(PickglassError, match="blank or too long"):
        folder_name(label)


def test_a_picture_added_again_changes_its_label(tmp_path):
    for label in ("3", "3/4", "3/4"):
        add_picture(tmp_path, PICTURES[0], label)
    assert [sample.grade for sample in list_dataset(tmp_path, Grades).samples] == [3.5]


def test_long_groups_stay_apart(tmp_path):
    for picture, group in zip(PICTURES, ["布" * 200, "布" * 200, "布" * 201], strict=False):
        add_picture(tmp_path, picture, "4", group=group, mm_per_px=1e-4)
    assert len({sample.group for sample in list_dataset(tmp_path, Grades).samples}) == 2


def test_pictures_of_another_scale_are_named(tmp_path):
    paths = [
        add_picture(tmp_path, p, "4", mm_per_px=scale)
        for p, scale in zip(PICTURES, [0.1, 0.101, 0.1, 0.2], strict=True)
    ]
    with pytest.raises(PickglassError, match=paths[-1].name):
        list_dataset(tmp_path, Grades)
    assert list_dataset(tmp_path, Grades, 0.15).mm_per_px == 0.15


def test_added_pictures_join_those_of_a_label_file(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "labels.csv").write_text("file,label\na.png,2\n")
    add_picture(tmp_path, PICTURES[0], "4")
    assert [sample.grade for sample in list_dataset(tmp_path, Grades).samples] == [2, 4]
