import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.errors import PickglassError
from pickglass.labels import Classes, Flaws, Grades
from pickglass.simulation.knit import FABRICS, draw_knit
from pickglass.training.cross_validation import group_folds
from pickglass.training.data.datasets import read_dataset
from pickglass.training.data.near_duplicates import detail, near_copies
from pickglass.training.records import Sample

SIZE = 256, 256
CLOTH = [draw_knit(seed, 3, size=SIZE) for seed in range(6)]


def noisy(image, seed=0, sigma=2):
    return np.clip(image + np.random.default_rng(seed).normal(0.5, sigma, image.shape), 0, 255).astype(np.uint8)


def pairs(images):
    return sorted(near_copies([detail(image) for image in images]))


def saved(root, pictures):
    for name, image in pictures.items():
        (root / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(root / name), image)
    return root


@pytest.mark.parametrize(
    "change",
    [
        lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], cv2.IMREAD_COLOR),
        lambda image: cv2.resize(image, (180, 180), interpolation=cv2.INTER_AREA),
        lambda image: cv2.convertScaleAbs(image, alpha=0.8, beta=10),
        lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
        lambda image: np.roll(image, 1, axis=1),
        lambda image: np.rot90(image).copy(),
        lambda image: image[::-1].copy(),
        noisy,
    ],
)
def test_a_near_copy_is_found(change):
    assert pairs([*CLOTH, change(CLOTH[2])]) == [(2, 6)]


@pytest.mark.parametrize("fabric", FABRICS.values(), ids=FABRICS)
def test_pieces_of_plain_cloth_stay_apart(fabric):
    assert pairs([draw_knit(seed, 5, fabric, size=(96, 96)) for seed in range(8)]) == []


def test_one_more_pill_keeps_two_pictures_apart():
    assert pairs([draw_knit(1, 3, size=SIZE, pills=pills) for pills in (2, 3)]) == []


def test_like_parts_in_one_place_stay_apart():
    def washer(seed):
        """Each has its own tarnish, of 5%."""
        tarnish = cv2.resize(np.random.default_rng(seed).normal(190, 10, (32, 32)), SIZE)
        return noisy(np.where(cv2.circle(np.zeros(SIZE, np.uint8), (128, 128), 55, 1, 40), tarnish, 60), seed)

    assert pairs([washer(seed) for seed in range(12)]) == []


def test_blank_pictures_are_no_near_copies():
    assert pairs([np.full(SIZE, level, np.uint8) for level in (0, 9, 255)]) == []


def test_copies_join_their_groups_and_are_reported(tmp_path):
    saved(
        tmp_path, {"a.png": CLOTH[0], "b.png": CLOTH[1], "c.bmp": CLOTH[1], "d.png": noisy(CLOTH[0]), "e.png": CLOTH[2]}
    )
    (tmp_path / "labels.csv").write_text("file,label,group\na.png,3,x\nb.png,3,x\nc.bmp,3,y\nd.png,4,z\ne.png,4,w\n")
    dataset = read_dataset(tmp_path / "labels.csv", Grades)
    assert [sample.group for sample in dataset.samples] == ["x", "x", "x", "x", "w"]
    assert [[sample.path.stem for sample in members] for members in dataset.copies] == [["a", "d"], ["b", "c"]]
    assert "2 sets of duplicates" in dataset.notes[0]
    assert "Check the labels" in dataset.notes[1]


def test_cloth_that_always_looks_the_same_can_still_be_split(tmp_path):
    dataset = read_dataset(saved(tmp_path, {f"good/{n}.png": noisy(CLOTH[0], n) for n in range(10)}), Flaws)
    assert len({sample.group for sample in dataset.samples}) == 10
    assert "flatter" in dataset.notes[0]


def test_bad_and_odd_pictures_are_named(tmp_path):
    saved(tmp_path, {"a/1.png": CLOTH[0], "a/2.png": CLOTH[1], "a/odd.png": CLOTH[2][:99], "a/dot.png": CLOTH[3][:4]})
    (tmp_path / "a/half.png").write_bytes((tmp_path / "a/1.png").read_bytes()[:999])
    dataset = read_dataset(tmp_path, Classes)
    assert [sample.path.stem for sample in dataset.samples] == ["1", "2", "odd"]
    for note, words in zip(
        dataset.notes, ["dot.png is too small", "half.png is cut short", "odd.png (256x99)"], strict=True
    ):
        assert words in note


def test_no_readable_picture_is_an_error(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/1.png").touch()
    with pytest.raises(PickglassError, match=r"no picture can be read: .*1\.png is empty"):
        read_dataset(tmp_path, Classes)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("stuvwxyz")), min_size=1),
    st.integers(2, 10),
    st.integers(0, 9),
)
def test_folds_hold_each_picture_out_once_and_never_split_a_group(rows, count, seed):
    splits = group_folds([Sample(None, label, group) for label, group in rows], count, seed)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(rows)))
    for kept, held in splits:
        assert len(held) == len(rows) - len(kept) > 0
        assert not {rows[n][1] for n in kept} & {rows[n][1] for n in held}
