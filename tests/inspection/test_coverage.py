"""What was not judged never passes, and what the teaching explains still does."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from pickglass.inspection import coverage, model_file
from pickglass.inspection.coverage import magnification, uniformity
from pickglass.inspection.coverage.cloth_span import ClothSpan
from pickglass.labels import Grades
from pickglass.simulation import prints, weave
from pickglass.simulation.knit import FABRICS, draw_knit, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset
from pickglass.vision.block_texture import BlockTexture
from tests.rigs.spoiling import blurred, covered, noisy
from tests.tasks.defects.cloths import dataset_of, tiles

STORED = Path(__file__).parents[1] / "fixtures" / "models-1"
DISC = (480, 400)


def rescaled(image, zoom):
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)


def zoomed(image, zoom):
    """In a frame of the same size, as if the camera had moved."""
    height, width = image.shape[:2]
    return cv2.copyMakeBorder(rescaled(image, zoom), 0, height, 0, width, cv2.BORDER_REFLECT)[:height, :width]


@st.composite
def spoilt(draw, image, target):
    """The picture hidden, blurred, cropped, rescaled or added to. What hides or blurs takes in `target`, as (y, x)."""
    height, width = image.shape[:2]
    before, after = st.integers(24, 200), st.integers(24, 200)
    where = tuple(slice(max(0, at - draw(before)), at + draw(after)) for at in target)
    kind = draw(st.sampled_from(["hide", "blur", "crop", "rescale", "zoom", "add"]))
    if kind == "hide":
        return covered(image, where, draw(st.sampled_from([20, float(image.mean()), 235])))
    if kind == "blur":
        return blurred(image, where, draw(st.floats(2, 8)))
    if kind == "crop":
        top, left = draw(st.integers(0, height // 2)), draw(st.integers(0, width // 2))
        return image[top : top + draw(st.integers(16, height)), left : left + draw(st.integers(16, width))]
    if kind == "add":
        centre = draw(st.integers(0, width)), draw(st.integers(0, height))
        return cv2.circle(image.copy(), centre, draw(st.integers(2, 60)), [draw(st.integers(0, 255))] * 3, cv2.FILLED)
    zoom = draw(st.floats(0.4, 0.8) | st.floats(1.25, 2))
    return rescaled(image, zoom) if kind == "rescale" else zoomed(image, zoom)


@pytest.fixture(scope="module")
def knit_model(pilling_model):
    return pickglass.load(pilling_model)


@pytest.fixture(scope="module")
def disc_model(tmp_path_factory):
    discs = ((g, draw_knit(seed, g, size=DISC, disc=True)) for seed, g in enumerate([1, 2, 3, 4, 5] * 3))
    return teach("pilling", list_dataset(write_knits(tmp_path_factory.mktemp("discs"), discs), Grades)).model


@pytest.fixture(scope="module")
def cloth_model(tmp_path_factory):
    return teach("defects", dataset_of(tmp_path_factory.mktemp("good"), {"good": tiles(np.random.default_rng(0), 24)}))


@given(st.data(), st.integers(100, 104))
def test_a_spoilt_specimen_of_grade_3_never_passes(knit_model, data, seed):
    image = draw_knit(seed, 3)
    target = data.draw(st.tuples(st.integers(0, 287), st.integers(0, 287)))
    assert knit_model.inspect(image).verdict == "fail"
    assert knit_model.inspect(data.draw(spoilt(image, target))).verdict != "pass"


@given(st.data(), st.integers(101, 103))
def test_a_spoilt_disc_of_grade_3_never_passes(disc_model, data, seed):
    image = draw_knit(seed, 3, size=DISC, disc=True)
    assert disc_model.inspect(image).verdict == "fail"
    target = data.draw(st.tuples(st.integers(50, 350), st.integers(90, 390)))
    assert disc_model.inspect(data.draw(spoilt(image, target))).verdict != "pass"


@given(st.data(), st.integers(0, 10**6), st.sampled_from(["hole", "knot", "stain"]))
def test_a_spoilt_picture_of_a_defect_never_passes(cloth_model, data, seed, kind):
    rng = np.random.default_rng(seed)
    image, mask = weave.plant(rng, weave.cloth(rng), kind)
    target = [int(np.median(places)) for places in np.nonzero(mask)]
    if cloth_model.model.inspect(image).verdict == "fail":
        assert cloth_model.model.inspect(data.draw(spoilt(image, target))).verdict != "pass"


def test_a_defect_does_not_excuse_a_soft_patch_beside_it(cloth_model):
    rng = np.random.default_rng(0)
    image = weave.cloth(rng)
    image[40:48, 40:48] = 20
    sharp = cloth_model.model.inspect(image)
    image[128:] = cv2.GaussianBlur(image, (0, 0), 0.9)[128:]
    soft = cloth_model.model.inspect(image)
    assert [(sharp.verdict, sharp.code), (soft.verdict, soft.code)] == [("fail", None), ("fail", "soft_patch")]


def test_good_specimens_still_pass(knit_model, disc_model):
    for seed in range(200, 212):
        assert knit_model.inspect(draw_knit(seed, 5)).verdict == "pass"
        assert disc_model.inspect(np.rot90(draw_knit(seed, 5, size=DISC, disc=True), seed)).verdict == "pass"


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda image: covered(image, np.s_[:64, :64], image.mean()), "hidden"),
        (lambda image: blurred(image, np.s_[100:150, 100:150], 2), "soft_patch"),
        (lambda image: zoomed(image, 0.8), "magnification"),
        (lambda image: image[:, :260], "less_in_view"),
    ],
)
def test_the_cause_is_named_and_the_grade_is_kept(knit_model, spoil, code):
    clean = draw_knit(200, 5)
    finding = knit_model.inspect(spoil(clean))
    assert (finding.verdict, finding.code) == ("review", code)
    assert finding.grade >= 4
    assert knit_model.inspect(clean, spoil(clean), clean).code == code


def test_a_disc_whose_pilled_side_is_out_of_focus_does_not_pass(disc_model):
    image = draw_knit(7, 5, size=DISC, disc=True)
    image[:, :240] = draw_knit(7, 1, size=DISC, disc=True)[:, :240]
    assert {disc_model.inspect(blurred(image, np.s_[:, :250], sigma)).verdict for sigma in (4, 7, 12)} <= {
        "review",
        "invalid",
    }


def test_a_closer_camera_is_no_crop(tmp_path):
    taught = teach("defects", dataset_of(tmp_path, {"good": tiles(np.random.default_rng(0), 16)}, mm_per_px=0.25)).model
    image = weave.cloth(np.random.default_rng(1))
    assert taught.at_scale(0.2).inspect(rescaled(image, 1.25)[:256, :256]).code is None
    assert taught.inspect(image[:205, :205]).code == "less_in_view"


@pytest.mark.parametrize("selvedge", [0, 32])
def test_an_edge_in_the_taught_pictures_explains_only_as_much(tmp_path, selvedge):
    rng = np.random.default_rng(3)

    def frame():
        return weave.with_selvedge(rng, weave.cloth(rng, 800, 200), 64 + int(rng.integers(8)), selvedge)

    model = teach("defects", dataset_of(tmp_path, {"good": [frame() for _ in range(12)]})).model
    assert {model.inspect(frame()).verdict for _ in range(5)}.isdisjoint({"review", "invalid"})
    for where in np.s_[:, -80:], np.s_[:, -680:], np.s_[:, :200]:
        assert {model.inspect(covered(frame(), where, level)).verdict for level in (15, 235)} <= {"review", "invalid"}


@pytest.mark.parametrize("is_sideways", [False, True])
def test_the_ground_beside_a_narrow_roll_is_forgiven_but_nothing_on_the_roll(cloth_model, is_sideways):
    def passes(last, *covers):
        image = weave.cloth(np.random.default_rng(2), *((256, 1024) if is_sideways else (1024, 256)))
        for across in covers:
            (image if is_sideways else image.T)[across] = 60
        model = cloth_model.model.over(ClothSpan(-100, last, 25, is_sideways))
        return model.inspect(image).verdict == "pass"

    assert passes(500, np.s_[500:])
    assert not (passes(600, np.s_[500:]) or passes(500, np.s_[500:], np.s_[:80]) or passes(500, np.s_[:200]))


def test_a_card_with_a_rough_edge_is_not_all_forgiven_as_background(cloth_model):
    rng = np.random.default_rng(2)
    image = weave.cloth(rng, 1024, 256)
    assert cloth_model.model.inspect(weave.with_selvedge(rng, image, 200)).verdict == "pass"
    assert cloth_model.model.inspect(weave.with_selvedge(rng, image, 700)).code == "hidden"


@given(st.integers(100, 110), st.integers(96, 260))
def test_a_cropped_view_never_helps_a_specimen_to_pass(knit_model, seed, side):
    assert knit_model.inspect(draw_knit(seed, 3.5)[:side, :side], draw_knit(seed, 5)).verdict != "pass"


@pytest.mark.parametrize("level", [20, 235])
@pytest.mark.parametrize("radius", [10, 20, 40])
def test_a_hole_beside_the_selvedge_is_no_more_selvedge(cloth_model, radius, level):
    rng = np.random.default_rng(radius)
    image = weave.with_selvedge(rng, weave.cloth(rng, 2048, 256), 64, 32)
    assert cloth_model.model.inspect(image).verdict == "pass"
    holed = cv2.circle(image, (64 + 32 + 12 + radius, 128), radius, level, cv2.FILLED)
    assert cloth_model.model.inspect(holed).verdict == "fail"


def test_a_hole_beside_a_sheet_is_no_selvedge(cloth_model):
    image = covered(weave.cloth(np.random.default_rng(2), 800, 256), np.s_[:, :130], 235)
    assert cloth_model.model.inspect(cv2.circle(image, (142, 128), 12, 20, cv2.FILLED)).verdict != "pass"


def test_a_model_taught_in_colour_does_not_pass_a_grey_picture(tmp_path):
    pictures = [(tile[..., None] * [0.5, 0.6, 1.0]).astype(np.uint8) for tile in tiles(np.random.default_rng(0), 13)]
    model = teach("defects", dataset_of(tmp_path, {"good": pictures[1:]})).model
    grey = cv2.cvtColor(pictures[0], cv2.COLOR_BGR2GRAY)
    assert model.inspect(pictures[0]).verdict == "pass"
    assert model.inspect(grey).code == "no_colour"
    assert model.inspect(np.dstack([grey] * 3)).verdict != "pass"


def speckle(seed, sigma=1.5):
    """A soft texture, as of moulded plastic, under a sensor's noise."""
    rng = np.random.default_rng(seed)
    grains = sum(
        size * cv2.GaussianBlur(rng.normal(size=(256, 256)), (0, 0), np.hypot(size, sigma)) for size in (0.5, 2)
    )
    return np.clip(rng.normal(150 + 60 * grains, 1.5), 0, 255).astype(np.uint8)


def shortfall_after(pictures):
    """The coverage rule of a print or an object that was taught on these pictures."""
    judged = {"hidden": 0.0, "patterned": 1.0}
    check = coverage.CoverageCheck(coverage.learn([coverage.read(image, None, judged, []) for image in pictures]))
    return lambda image, region=None: (reason := check.shortfall(image, region, judged, None)) and reason.code


def test_a_soft_texture_may_not_be_softer_or_coarser_than_taught():
    shortfall, image = shortfall_after(map(speckle, range(30))), speckle(40)
    assert not any(shortfall(speckle(seed)) for seed in range(40, 60))
    assert shortfall(speckle(40, np.hypot(1.5, 1.5))) == "soft_patch"
    assert shortfall(zoomed(image, 1.35).copy()) == "soft_patch"
    assert shortfall(covered(image, np.s_[100:118, 60:120], 150)) == "soft_patch"


def test_a_small_patch_on_a_print_is_seen_unless_it_is_masked():
    rng = np.random.default_rng(0)
    shortfall = shortfall_after(prints.printed(rng) for _ in range(30))
    for image in (prints.printed(rng) for _ in range(10)):
        y, x = rng.integers(20, 220, 2)
        box, region = np.s_[y : y + 14, x : x + 14], np.ones(image.shape[:2], np.uint8)
        patched = covered(image, box, image[box].mean(axis=(0, 1)))
        region[box] = 0
        assert [shortfall(image), shortfall(patched), shortfall(patched, region)] == [None, "soft_patch", None]


def test_another_cloth_is_not_blamed_on_the_focus(knit_model):
    image = draw_knit(200, 5)
    faint = noisy(image.mean() + 0.35 * (image - image.mean()))
    assert knit_model.inspect(faint).reason.startswith("another cloth")


@pytest.mark.parametrize("name", ["defects-good", "parts-surface"])
def test_a_stored_model_gets_coverage_limits(name):
    path = STORED / f"{name}.npz"
    model, probe = pickglass.load(path), model_file.unpack(path.read_bytes(), "").probe
    assert model.inspect(probe).verdict == "pass"
    assert model.inspect(probe[:, : probe.shape[1] // 2]).code == "less_in_view"
    if model.task == "defects":
        assert model.inspect(covered(np.tile(probe, (2, 4)), np.s_[:, :100], 235)).verdict != "pass"


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 99))
def test_the_uniformity_kernel_agrees_with_plain_windows(rows, columns, seed):
    rng = np.random.default_rng(seed)
    grey, roughness = rng.integers(0, 256, (2, rows, columns), np.uint8)
    region = (rng.random((rows, columns)) < 0.9).view(np.uint8)
    region[:2, :2] = 1
    corners = [(y, x) for y in range(1, rows) for x in range(1, columns) if region[y - 1 : y + 1, x - 1 : x + 1].all()]

    def means(values, high, wide):
        boxes = (np.s_[max(y - high, 0) : y + high, max(x - wide, 0) : x + wide] for y, x in corners)
        return np.array([values[box][region[box] > 0].mean() for box in boxes])

    inside = roughness[region > 0]
    local, shade = means(roughness, 1, 1), (means(grey, 1, 1) + 16) / (means(grey, 4, 4) + 16)
    expected = (
        np.count_nonzero(local < 0.2 * inside[inside >= inside.mean()].mean()) / region.size,
        (inside.mean() + 1) / (local.min() + 1),
        (inside.mean() + 1) / (means(roughness, max(1, rows // 8), max(1, columns // 8)).min() + 1),
        max(1, shade.max(), 1 / shade.min()),
    )
    assert uniformity.measure(BlockTexture(16, grey, roughness), region) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("side", magnification.SIDES)
def test_the_spectrum_is_that_of_numpys_transform(side):
    grey = draw_knit(1, 3, FABRICS["felt"])[:side, :side, 1].copy()
    window = np.sin(np.pi * np.arange(1, side + 1) / (side + 1))
    power = abs(np.fft.fft2((grey - grey.mean()) * np.outer(window, window))) ** 2
    radius = side * np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    centres = side * 0.42 * 2 ** (-np.arange(22) / 8)
    weights = [np.exp(-0.5 * ((radius - centre) / max(0.05 * centre, 0.5)) ** 2) for centre in centres]
    # The packed transform holds each pair of conjugate terms once.
    expected = [np.log(np.average(power, weights=own) / 2) for own in weights]
    assert np.array(magnification.spectrum(grey, None, side)) / 64 == pytest.approx(expected, abs=0.2)


@given(st.integers(1, 20), st.integers(0, 99))
def test_spectra_are_compared_as_by_plain_line_fits(count, seed):
    own, *taught = np.random.default_rng(seed).normal(700, 40, (count + 1, 22)).astype(int)

    def nearest(shift, moved):
        kept = np.arange(max(shift, 0), 22 + min(shift, 0))
        gaps = np.array([own[kept] - one[kept - moved] for one in taught]).T / 64
        return np.polyfit(kept, gaps, 1, full=True)[1].min() / len(kept)

    unshifted, shifted = (np.array([nearest(k, moved * k) for k in magnification.SHIFTS]) for moved in (0, 1))
    expected = ((unshifted + 0.05**2) / (shifted + 0.05**2)).max(), min(nearest(-2, 0), 2 * shifted.min())
    assert magnification.Matcher(taught).compare(tuple(own)) == pytest.approx(np.sqrt(expected), abs=1e-3)
