"""Nothing passes beside a wrong part, however that is shown. The parts are simulated."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickglass.inspection.overlay import COLOURS
from pickglass.kernels.parts import gradients
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.simulation.belt import Placed
from pickglass.simulation.faults import spoil
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset

SIZE = (320, 240)
WRONG = ["bolt", "washer"]
NUT = Placed("nut", (0.25, 0.5))
PLACES = [(x, y) for y in (0.2, 0.5, 0.8) for x in (0.12, 0.31, 0.5, 0.69, 0.88)]
seeds, wrong_parts = st.integers(0, 99), st.sampled_from(WRONG)
quick = settings(max_examples=25, derandomize=True, deadline=None)


def photo(*parts, seed=0):
    return belt.photograph(*parts, seed=seed, size=SIZE)


def laid(image, part, centre, *, size=1.0, contrast=1.0, seed=0):
    """The picture with one more part, without a shadow, whose centre is at that pixel."""
    alone, bare = photo(Placed(part, (0.5, 0.5)), seed=seed), photo(seed=seed)
    cover = cv2.medianBlur((alone[..., 2] > bare[..., 2] + 40.0).astype(np.float32), 3)
    move = np.array([[size, 0, centre[0] - size * SIZE[0] / 2], [0, size, centre[1] - size * SIZE[1] / 2]])
    alone, cover = (cv2.warpAffine(layer, move, SIZE) for layer in (alone.astype(np.float32), cover))
    return (image + contrast * cover[..., None] * (alone - image)).round().astype(np.uint8)


def trained(folder, change=lambda image, number: image, **options):
    belt.write_set(folder, ["nut", *WRONG], 8, size=SIZE)
    for number, path in enumerate(sorted(folder.glob("*/*"))):
        cv2.imwrite(str(path), change(cv2.imread(str(path)), number))
    return teach("parts", list_dataset(folder, Classes), expect="nut", **options).model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("parts"))


@pytest.fixture(scope="module")
def nut(model):
    image = photo(NUT)
    assert model.inspect(image).verdict == "pass"
    return image


@pytest.mark.parametrize(
    ("centre", "options", "code"),
    [
        ((230, 120), {"contrast": 0.25}, "faint_object"),
        ((230, 120), {"size": 0.3}, "small_object"),
        ((305, 120), {}, "cut_object"),
        ((230, 257), {}, "cut_object"),
    ],
)
def test_what_was_left_out_is_named_and_drawn_and_outlasts_a_good_view(model, nut, centre, options, code):
    image = laid(nut, "washer", centre, **options)
    finding = model.inspect(image)
    assert (finding.verdict, finding.code, finding.label) == ("review", code, "nut")
    assert model.inspect(nut, image).code == model.inspect(image, nut).code == code
    marked = (model.overlay(image, finding, caption=False) == COLOURS["review"]).all(axis=2)
    assert marked[:, 150:].any() and not marked[:, :130].any()


@pytest.mark.parametrize("contrast", [0.08, 0.15])
@pytest.mark.parametrize("part", WRONG)
def test_an_object_with_a_tenth_of_the_contrast_is_found(model, nut, part, contrast):
    assert model.inspect(laid(nut, part, (230, 120), contrast=contrast)).code == "faint_object"


@pytest.mark.parametrize("size", [0.15, 0.22])
def test_a_faint_speck_of_a_part_in_the_hole_is_found(model, nut, size):
    assert model.inspect(laid(nut, "bolt", (80, 120), size=size, contrast=0.35)).verdict == "review"


@quick
@given(st.permutations(PLACES), st.integers(1, 14), wrong_parts, seeds)
def test_a_wrong_part_among_any_number_of_right_ones_never_passes(model, places, count, part, seed):
    image = photo(*(Placed("nut", place) for place in places[:count]), Placed(part, places[count]), seed=seed)
    assert model.inspect(image).verdict != "pass"


@settings(quick, max_examples=60)
@given(
    wrong_parts,
    st.tuples(st.integers(125, 320), st.integers(0, 240)),
    st.sampled_from([(1, 1), (1, 0.5), (1, 0.33), (0.4, 1), (0.4, 0.5), (1.5, 1)]),
    seeds,
)
def test_a_wrong_part_of_any_size_or_contrast_anywhere_never_passes(model, nut, part, centre, look, seed):
    assert model.inspect(laid(nut, part, centre, size=look[0], contrast=look[1], seed=seed)).verdict != "pass"


@quick
@given(wrong_parts, st.floats(0, 2 * np.pi), st.sampled_from([(1, 1), (1, 0.33), (0.4, 1)]), seeds)
def test_a_wrong_part_against_the_right_one_never_passes(model, nut, part, bearing, look, seed):
    reach = 19 + 21 * look[0]
    centre = 80 + reach * np.cos(bearing), 120 + reach * np.sin(bearing)
    assert model.inspect(laid(nut, part, centre, size=look[0], contrast=look[1], seed=seed)).verdict != "pass"


@pytest.mark.parametrize("contrast", [1, 0.5])
def test_a_wrong_part_in_the_right_ones_hole_does_not_pass(model, nut, contrast):
    assert model.inspect(laid(nut, "washer", (80, 120), size=0.3, contrast=contrast)).verdict != "pass"


@settings(quick, max_examples=100)
@given(wrong_parts, st.booleans(), st.sampled_from(["hide", "blur", "smear", "crop", "rescale", "add"]), seeds)
def test_no_change_makes_a_failing_picture_pass(model, part, beside_a_nut, change, seed):
    random = np.random.default_rng(seed)
    image = photo(*[NUT] * beside_a_nut, Placed(part, (0.7, 0.5)), seed=seed)
    x, y = random.integers((214, 110), (235, 131))  # within the wrong part, so that some of it stays in view
    if change == "hide":
        cv2.rectangle(image, (x, 0), (320, y + 40), random.choice([(52, 68, 33), (235, 235, 235)]).tolist(), -1)
    elif change == "blur":
        image[:, 150:] = spoil(image, "defocus", random.uniform(0.1, 1))[:, 150:]
    elif change == "smear":
        image = spoil(image, "motion", random.uniform(0.1, 1), angle=random.uniform(0, 180))
    elif change == "crop":
        image = image[:, :x]
    elif change == "rescale":
        zoom = random.uniform(0.3, 2)
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    else:
        image = laid(image, "nut", random.uniform((0, 0), (190, 240)), seed=seed)
    assert model.inspect(image).verdict != "pass"


@pytest.mark.slow
def test_a_taught_rail_is_explained_and_a_stray_part_in_teaching_hides_no_other(model, nut, tmp_path):
    def railed(image, number=0):
        image = laid(image, "bolt", (318, 200)) if number == 3 else image.copy()
        image[:10] = 200
        return image

    assert model.inspect(railed(nut)).code == "long_object"
    taught = trained(tmp_path, railed)
    assert taught.inspect(railed(nut)).verdict == "pass"
    assert taught.inspect(laid(railed(nut), "washer", (318, 200))).code == "cut_object"
    assert taught.inspect(laid(railed(nut), "washer", (230, 20), contrast=0.33)).verdict == "review"
    both = railed(nut)
    both[-8:] = 140
    assert taught.inspect(both).code == "long_object"


@pytest.mark.slow
def test_the_papers_method_accounts_for_a_second_part(tmp_path):
    paper = trained(tmp_path, method="paper")
    one = photo(Placed("nut", (0.25, 0.5), 0))
    assert paper.inspect(one).verdict == "pass"
    for part in WRONG:
        assert paper.inspect(laid(one, part, (230, 120), contrast=0.7)).verdict != "pass"
        assert paper.inspect(laid(one, part, (80, 170), size=0.7, contrast=0.5)).verdict != "pass"


@quick
@given(seeds, st.integers(1, 40), st.integers(1, 40), st.booleans())
def test_gradients_match_a_plain_reference(seed, height, width, sharp):
    planes = np.random.default_rng(seed).integers(256, size=(2, height, width), dtype=np.uint8)
    padded, expected = np.pad(planes.astype(int), ((0, 0), (2, 2), (2, 2)), "edge"), np.zeros((height, width))
    for axis in (1, 2):
        near, far = (np.abs(np.roll(padded, n, axis) - np.roll(padded, -n, axis))[:, 2:-2, 2:-2] for n in (1, 2))
        expected = np.maximum(expected, (near - sharp * np.maximum(far - near, 0)).max(axis=0))
    found = np.empty((height, width), np.uint8)
    gradients.gradient_magnitude(planes, sharp, found)
    assert (found == expected).all()
