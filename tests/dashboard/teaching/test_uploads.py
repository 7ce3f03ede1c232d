import os
import time

import cv2
import numpy as np
import pytest

from pickglass.dashboard.teaching import readiness
from pickglass.dashboard.teaching.data_set import Edit, NewPicture
from pickglass.dashboard.teaching.data_sets import DataSets
from pickglass.dashboard.teaching.importing import import_reviewed
from pickglass.dashboard.teaching.uploads import Uploads
from pickglass.errors import PickglassError
from pickglass.io.data_folders import add_picture


def noise(seed):
    return np.random.default_rng(seed).integers(0, 255, (24, 24), np.uint8)


def dropped(tmp_path, task, files, label=""):
    """The set's pictures by their first letters, and the import's state. A file is a picture, or NAME|TEXT."""
    data_set, uploads = DataSets(tmp_path / "sets").create("set", task), Uploads(tmp_path / "uploads")
    for seed, file in enumerate(files):
        name, _, text = file.partition("|")
        uploads.save("b", name, text.encode() or cv2.imencode(name[-4:], noise(seed))[1].tobytes())
    while (state := uploads.step(data_set, "b", label, "")).left:
        pass
    assert uploads.step(data_set, "b", label, "") == state
    assert not list((tmp_path / "uploads").iterdir())
    return {picture.source[0]: (picture.label, picture.origin.group) for picture in data_set.pictures()}, state


@pytest.mark.parametrize(
    ("task", "files", "label", "labels"),
    [
        ("pilling", ["a.png", "b.jpg"], "3-4", ["3.5", "3.5"]),
        ("pilling", ["mill/Grade 4/a.png", "mill/2/b.png", "mill/c.png"], "", ["4", "2", ""]),
        ("pilling", ["phone/a.png", "phone/b.png"], "5", ["5", "5"]),
        ("pilling", ["4/a.png", "misc/b.png"], "5", ["4", ""]),
        ("pilling", ["x/jersey/4/a.png", "x/rib/2/b.png"], "", ["4", "2"]),
        ("pilling", ["x/a.png", "x/b.png", "x/marks.csv|Picture;Grade\na.png;3,5"], "5", ["3.5", ""]),
        ("defects", ["hole/a.png"], "good", ["hole"]),
        ("defects", ["OK/roll 1/a.png", "OK/roll 2/b.png"], "", ["good", "good"]),
        ("defects", ["x/train/good/a.png", "x/test/hole/b.png"], "", ["good"]),
        ("parts", ["x/nut/a.png", "x/bolt/b.png", "x/prices.csv|a,b"], "", ["nut", "bolt"]),
    ],
)
def test_folders_and_label_files_give_the_labels(tmp_path, task, files, label, labels):
    held, _ = dropped(tmp_path, task, files, label)
    assert [held[name][0] for name in sorted(held)] == labels


def test_subfolders_are_specimens_and_a_bad_file_stops_nothing(tmp_path):
    held, state = dropped(tmp_path, "pilling", ["4/s1/a.jpg", "4/s1/b.jpg", "4/s2/c.jpg", "4/s2/d.jpg|not a picture"])
    assert held == {"a": ("4", "4/s1"), "b": ("4", "4/s1"), "c": ("4", "4/s2")}
    assert (state.added, state.refused) == ({"4": 3}, 1)
    assert state.notes[0].startswith("4/s2/d.jpg is not a picture")


def test_an_upload_reaches_nothing_outside_itself(tmp_path):
    cv2.imwrite(str(tmp_path / "private.png"), noise(1))
    for name in ("../../private.png", tmp_path / "private.png", "..\\..\\private.png"):
        with pytest.raises(PickglassError, match="there is no file"):
            dropped(tmp_path, "parts", [f"labels.csv|file,label\n{name},nut"])
    for name in ("../a.png", "/a.png", "a\0.png", "a" * 300, "a/" * 20 + "b.png"):
        with pytest.raises(PickglassError, match="not a name"):
            Uploads(tmp_path / "uploads").save("b", name, b"")


def test_reviewed_pictures_come_once_and_again_if_corrected(tmp_path):
    def take():
        return import_reviewed(parts, tmp_path / "reviewed").step().added

    parts = DataSets(tmp_path / "sets").create("set", "parts")
    for seed in range(3):
        add_picture(tmp_path / "reviewed", noise(seed), "nut", group=f"lot {seed}", mm_per_px=0.2)
    assert take() == {"nut": 3}
    first, second, third = parts.pictures()
    assert first.origin.mm_per_px == 0.2
    parts.edit([first.id], Edit(delete=True))
    parts.edit([second.id], Edit(label="washer"))
    assert take() == {}
    corrected = add_picture(tmp_path / "reviewed", noise(int(third.origin.group[-1])), "bolt")
    os.utime(corrected, (time.time() + 1,) * 2)
    assert take() == {"bolt": 1}
    assert [picture.label for picture in parts.pictures()] == ["washer", "bolt"]
    corrected.rename(aside := tmp_path / "withdrawn")
    assert (take(), len(parts.pictures())) == ({}, 1)
    aside.rename(corrected)
    parts = DataSets(tmp_path / "sets").open("set")
    assert take() == {"bolt": 1}


@pytest.mark.parametrize(
    ("task", "pictures", "missing"),
    [
        ("pilling", [{"label": "4"}, {}], "a second grade"),
        ("pilling", [{"label": "4", "group": "a"}, {"label": "2", "group": "a"}], "a second specimen"),
        ("pilling", [{"label": "4", "mm_per_px": 0.1}, {"label": "2", "mm_per_px": 0.2}], "one scale"),
        ("pilling", [{"label": "4"}, {"label": "2"}], None),
        ("defects", [{"label": "ok"}] * 7, "1 more picture labelled good"),
        ("defects", [{"label": "ok"}] * 8, None),
        ("parts", [{"label": "nut"}] * 3, "a second kind"),
        ("parts", [{"label": "nut"}] * 3 + [{"label": "bolt"}], "2 more pictures of bolt"),
    ],
)
def test_what_is_missing_is_named(tmp_path, task, pictures, missing):
    data_set = DataSets(tmp_path).create("set", task)
    for seed, details in enumerate(pictures):
        data_set.add(NewPicture([noise(seed)], **details))
    said = readiness.readiness(data_set, data_set.pictures()).missing
    assert [missing in line for line in said] == [True] if missing else not said


def test_the_least_numbers_are_those_of_the_tasks():
    from pickglass.tasks.defects.fit.learner import MIN_GOOD
    from pickglass.tasks.parts.fit.learner import MIN_PICTURES

    assert (readiness.LEAST_GOOD, readiness.LEAST_OF_A_PART) == (MIN_GOOD, MIN_PICTURES)
