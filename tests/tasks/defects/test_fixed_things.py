"""Clamps, running faults and the user's mask."""

import cv2
import numpy as np
import pytest
from msgspec import structs

import pickglass
from pickglass.errors import PickglassError
from pickglass.inspection.pass_rule import loosening
from pickglass.io.pictures import png_bytes
from pickglass.simulation import weave
from pickglass.tasks.defects.fit.report import _fixed_section
from pickglass.tasks.defects.view import Exclusions
from pickglass.tasks.teaching import teach
from pickglass.vision.boxes import Box
from tests.tasks.defects.cloths import dataset_of, lit, tiles

WIDTH, HEIGHT = 224, 128


def clamped(image):
    return cv2.circle(cv2.rectangle(image, (30, 0), (70, 40), 40, -1), (50, 20), 8, 200, -1)


def lined(image, at):
    return lit(image, np.where(abs(np.arange(WIDTH) - at) < 2, 0.55, 1))


@pytest.mark.slow
def test_a_clamp_and_a_running_fault_are_named_and_blind_nothing_else(tmp_path, rng):
    def frame():
        return lined(clamped(weave.cloth(rng, WIDTH, HEIGHT)), 180)

    _, model, validation = teach("defects", dataset_of(tmp_path, {"good": [frame() for _ in range(16)]}))
    (note,) = (note for note in validation.notes if "same place" in note)
    assert "something of" in note
    assert "a running fault or a streak down the frame at x = 17" in note
    assert [len(section.pictures) for section in validation.sections() if section.title == "Fixed things"] == [1]
    assert sum(model.inspect(frame()).verdict != "pass" for _ in range(20)) <= 1
    # Far from both, beside the clamp, and on the running fault itself.
    for place in ((120, 90), (82, 20), (180, 64)):
        assert model.inspect(cv2.circle(frame(), place, 5, 245, -1)).verdict == "fail"
    assert model.inspect(cv2.circle(frame(), (120, 90), 2, 20, -1)).verdict == "fail"
    assert model.inspect(np.pad(frame(), ((0, 0), (0, 1)), "reflect")).code == "frame_size"
    assert model.inspect(lined(frame(), 120)).verdict == "fail"


@pytest.mark.slow
def test_a_mask_leaves_its_white_out_and_is_kept_by_like(tmp_path, rng, cli):
    def frame():
        """With a clock in one corner."""
        image = weave.cloth(rng, WIDTH, HEIGHT)
        return cv2.putText(image, str(rng.integers(1000)), (4, 28), 0, 0.8, 255, 2)

    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[:36, :64] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    dataset_of(tmp_path / "data", {"good": [frame() for _ in range(12)]})
    first, second = tmp_path / "first.npz", tmp_path / "second.npz"
    done = cli("train", "defects", tmp_path / "data", "-o", first, "--ignore", tmp_path / "mask.png")
    assert "The mask leaves out 8.0% of the frame" in done.stdout
    model, image = pickglass.load(first), frame()
    finding = model.inspect(image)
    assert (finding.verdict, finding.measures["cloth_percent"]) == ("pass", pytest.approx(92, abs=1.5))
    assert model.inspect(np.where(mask, np.uint8(0), image)).score == finding.score
    assert model.inspect(cv2.circle(image.copy(), (72, 20), 4, 20, -1)).verdict == "fail"
    assert model.inspect(np.hstack([image, image])).code == "frame_size"
    assert (
        "The pass rule is that of" in cli("train", "defects", tmp_path / "data", "-o", second, "--like", first).stdout
    )
    assert second.read_bytes() == first.read_bytes()
    optics = model.card.settings["optics"] | {"exclusions": None}
    unmasked = structs.replace(model.card, settings={"optics": optics})
    assert loosening(unmasked, model.card) == "8.0% of the frame would no longer be judged"
    assert not loosening(model.card, unmasked)


@pytest.mark.parametrize(
    "stored",
    [{"ignored": png_bytes(np.full((8, 8), 255, np.uint8))}, {"ignored": b"no"}, {"fixed": (Box(-4, 0, 9, 4),)}],
)
def test_a_stored_mask_is_checked(stored):
    with pytest.raises(ValueError, match=r"mask|outside"):
        assert Exclusions(8, 8, **stored).obstacles


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.full((50, 64), 255), "is 64x50 px, but"), (np.zeros((64, 64)), "nothing"), (np.full((64, 64), 255), "nearly")],
)
def test_a_mask_that_cannot_be_meant_is_refused(tmp_path, rng, mask, cause):
    cv2.imwrite(str(tmp_path / "mask.png"), mask.astype(np.uint8))
    with pytest.raises(PickglassError, match=cause):
        teach("defects", dataset_of(tmp_path, {"good": tiles(rng, 8, 64)}), ignore=str(tmp_path / "mask.png"))


def test_the_report_tints_only_what_the_mask_leaves_out():
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[:, :40] = 255
    ((drawn, _),) = _fixed_section(Exclusions(WIDTH, HEIGHT, png_bytes(mask)), np.full_like(mask, 120)).pictures
    assert np.array_equal(drawn[..., 0] > drawn[..., 2], mask > 0)
