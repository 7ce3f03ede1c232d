"""The learned detector, through `teach` and `inspect`. FLAWS are not drawn as its planted defects are."""

import cv2
import numpy as np
import pytest

from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.inspection.anomaly.places import OnObject
from pickglass.io.pictures import as_grey
from pickglass.simulation import belt, weave
from pickglass.simulation.planted import Defect, plant
from pickglass.simulation.prints import GROUND, printed
from pickglass.tasks import load_bytes
from pickglass.tasks.teaching import teach
from tests.tasks.defects.cloths import dataset_of, lit, tiles, touches

SIDE = 192


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    rng = np.random.default_rng(0)
    pictures = [printed(rng, SIDE, SIDE) for _ in range(24)]
    return teach("defects", dataset_of(tmp_path_factory.mktemp("print"), {"good": pictures}))


def inner_place(image, pick):
    """The lightest or the darkest place, away from the rim."""
    inner = cv2.blur(as_grey(image), (15, 15))[40:-40, 40:-40]
    return tuple(int(at) + 40 for at in np.unravel_index(pick(inner), inner.shape)[::-1])


FLAWS = {
    "ink spot": lambda mask, image: (cv2.circle(mask, inner_place(image, np.argmax), 3, 1, -1), (40, 40, 40)),
    "blocked screen": lambda mask, image: (cv2.circle(mask, inner_place(image, np.argmin), 12, 1, -1), GROUND),
    "wrong dye": lambda mask, image: (cv2.circle(mask, inner_place(image, np.argmin), 8, 1, -1), (30, 190, 220)),
    "stray thread": lambda mask, image: (cv2.line(mask, (50, 60), (140, 120), 1, 2), (30, 30, 30)),
}


def test_a_print_is_registered_and_its_good_pictures_pass(trained, rng):
    learned = trained.model.judge.settings.learned
    assert (learned.scene.repeats, learned.is_broad) == (True, False)
    assert sum(trained.model.inspect(printed(rng, SIDE, SIDE)).verdict != "pass" for _ in range(40)) <= 2
    assert sum(trained.model.inspect(printed(rng, 701, 443)).verdict != "pass" for _ in range(5)) <= 1


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_in_a_print_fails_and_is_boxed(trained, rng, flaw):
    for _ in range(5):
        image = printed(rng, SIDE, SIDE)
        mask, colour = FLAWS[flaw](np.zeros((SIDE, SIDE), np.uint8), image)
        finding = trained.model.inspect(np.where(mask[..., None], np.uint8(colour), image))
        assert finding.verdict == "fail"
        assert touches(finding.regions[0], mask)


def test_another_design_a_zoom_and_paper_do_not_pass(trained, rng):
    image = printed(rng, SIDE, SIDE)
    zoomed = [cv2.resize(printed(rng, side, side), (SIDE, SIDE)) for side in (140, 260)]
    covered = [np.where(np.arange(SIDE)[:, None] < rows, np.uint8(GROUND), image) for rows in (60, 160)]
    for other in (printed(rng, SIDE, SIDE, design=1), *zoomed, *covered):
        assert trained.model.inspect(other).verdict != "pass"
    assert trained.model.inspect(as_grey(image)).code == "no_colour"


def test_what_it_says_that_it_can_see_it_finds_in_new_pictures(trained, rng):
    claims = [own for own in trained.model.card.sensitivity if own.smallest]
    assert {"hole", "colour", "missing"} <= {own.kind for own in claims}
    verdicts = []
    for own in claims * 8:
        image = printed(rng, SIDE, SIDE)
        plant(image, Defect(own.kind, own.smallest, own.contrast, ragged=0.3), rng.integers(0, SIDE, 2).tolist(), rng)
        verdicts.append(trained.model.inspect(image).verdict)
    assert verdicts.count("pass") <= 0.15 * len(verdicts)


def test_the_detector_s_arrays_are_checked_on_load(trained):
    contents = model_file.unpack(trained.content, "model")
    for name in ("references", "level0_weights", "level1_whitening", "level2_offsets"):
        array = contents.arrays[name]
        for wrong in (array[:0], array[None], np.full_like(array, np.iinfo(array.dtype).max)):
            with pytest.raises(PickglassError, match="damaged"):
                load_bytes(model_file.pack(contents._replace(arrays={**contents.arrays, name: wrong})))


@pytest.mark.slow
def test_labelled_defects_on_a_print_are_found_and_named(tmp_path, rng):
    def flawed(flaw):
        image = printed(rng, 128, 128)
        mask, colour = FLAWS[flaw](np.zeros((128, 128), np.uint8), image)
        return np.where(mask[..., None], np.uint8(colour), image)

    kinds = {flaw: [flawed(flaw) for _ in range(6)] for flaw in ("ink spot", "wrong dye")}
    model = teach("defects", dataset_of(tmp_path, {"good": [printed(rng, 128, 128) for _ in range(24)], **kinds})).model
    for flaw in kinds:
        findings = [model.inspect(flawed(flaw)) for _ in range(10)]
        assert all(finding.verdict != "pass" for finding in findings)
        assert sum(finding.label == flaw for finding in findings) >= 8
    assert sum(model.inspect(printed(rng, 128, 128)).verdict == "fail" for _ in range(20)) <= 1


@pytest.mark.slow
def test_an_object_at_any_angle_is_aligned_and_its_damage_fails(tmp_path):
    def photograph(seed):
        return belt.photograph("spanner", seed=seed, size=(200, 200))

    model = teach("defects", dataset_of(tmp_path, {"good": [photograph(seed) for seed in range(30)]})).model
    assert isinstance(model.judge.settings.learned.scene.placement, OnObject)
    assert sum(model.inspect(photograph(seed)).verdict != "pass" for seed in range(100, 120)) <= 2
    for seed in range(120, 125):
        image = photograph(seed)
        scratched = cv2.circle(image.copy(), inner_place(image, np.argmax), 5, (20, 20, 230), -1)
        assert model.inspect(scratched).verdict == "fail"


def test_plain_cloth_pays_only_for_a_search_for_broad_stains_and_they_fail(model, rng):
    assert model.judge.settings.learned.is_broad
    y, x = np.indices((256, 256)) - 128
    for tile in tiles(rng, 4):
        assert model.inspect(lit(tile, 1 - 0.3 * np.exp(-(x * x + y * y) / 7200))).verdict == "fail"


@pytest.mark.slow
def test_a_model_that_would_pass_a_gross_defect_is_not_written(tmp_path, rng, cli):
    def holed():
        image = weave.cloth(rng, 128, 128)
        for _ in range(5):
            plant(image, Defect("hole", 26, 1.0, ragged=0.3), rng.integers(0, 128, 2).tolist(), rng)
        return image

    dataset_of(tmp_path / "data", {"good": [holed() for _ in range(12)]})
    done = cli("train", "defects", tmp_path / "data", "-o", tmp_path / "m.npz", status=1)
    assert "would pass a hole" in done.stderr
    assert "take out any that are flawed" in done.stderr
    assert not (tmp_path / "m.npz").exists()
