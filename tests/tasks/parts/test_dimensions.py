"""Measures and tolerances, on drawn parts whose sizes are known exactly."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import pickglass
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection.model_file import Contents, pack, unpack
from pickglass.inspection.pass_rule import label_changes, rule_in_words
from pickglass.inspection.tolerances import checked, parse_tolerances, tolerance_texts
from pickglass.io.pictures import png_bytes
from pickglass.labels import Classes
from pickglass.mqtt.messages import Result
from pickglass.reports.corrections import apply_review
from pickglass.tasks import load_bytes
from pickglass.vision.calipers import circle_diameter, length_and_width
from pickglass.vision.subpixel_edges import find_edges
from tests.rigs import gauge_blocks as blocks
from tests.rigs.gauge_blocks import MM_PER_PX, TOLERANCES
from tests.rigs.station import StationProcess

TARGET_PX = 0.3
NAMES = ("M3.5: long", "nut")


@pytest.fixture(scope="module")
def model(gauged):
    return pickglass.load(gauged.model)


@pytest.mark.parametrize("name", blocks.shapes())
@pytest.mark.parametrize("segmenter", ["contrast", "edges"])
def test_a_drawn_part_is_measured_within_the_target_at_any_angle(name, segmenter):
    block = blocks.shapes()[name]
    for seed in range(100, 103):
        assert blocks.measured(blocks.draw(block, seed), segmenter) == pytest.approx(block.sizes, abs=TARGET_PX)


@pytest.mark.parametrize(("name", "seed"), [("plate", 1000), ("wedge", 1003)])
def test_a_large_part_keeps_its_hole_and_its_tips(name, seed):
    block = blocks.shapes(5)[name]
    assert blocks.measured(blocks.draw(block, seed, size=(760, 720))) == pytest.approx(block.sizes, abs=TARGET_PX)


@pytest.mark.slow
def test_a_finer_camera_measures_in_its_own_pixels(model):
    block, finer = blocks.shapes(2.5)["plate"], model.at_scale(MM_PER_PX / 2.5)
    finding = finer.inspect(blocks.draw(block, 7, size=(801, 599)))
    sizes = {name: finding.measures[f"{name}_mm"] / finer.mm_per_px for name in block.sizes}
    assert sizes == pytest.approx(block.sizes, abs=TARGET_PX)
    assert finding.regions[0].measures == finding.measures


@pytest.mark.slow
def test_a_part_beyond_a_limit_fails_with_the_measure_named(model):
    assert model.inspect(blocks.draw(blocks.shapes()["plate"], 50)).verdict == "pass"
    for block, words in (
        (blocks.plate(121.8, 50.7, 20.3), "plate length 30.4"),
        (blocks.plate(120.4, 49.4, 20.3), "mm, not at least 12.5 mm"),
        (blocks.ring(80.6, 37.6), "ring hole 9."),
    ):
        finding = model.inspect(image := blocks.draw(block, 51))
        assert (finding.verdict, finding.code) == ("fail", "out_of_tolerance") and words in finding.reason
        blue, green, red = model.overlay(image, finding, caption=False).astype(int).transpose(2, 0, 1)
        assert (red > green + 100).any() and not ((green > red + 60) & (green > blue + 40)).any()


@pytest.mark.slow
def test_one_bad_part_among_good_ones_fails_the_picture(model):
    good, bad = blocks.shapes()["ring"], blocks.ring(80.6, 34.8)
    finding = model.inspect(np.hstack([blocks.draw(block, 60, size=(160, 240)) for block in (good, bad)]))
    assert (finding.code, finding.counts) == ("out_of_tolerance", {"ring": 2})
    holes = [region.measures["hole_mm"] / MM_PER_PX for region in sorted(finding.regions, key=lambda one: one.x)]
    assert holes == pytest.approx([good.hole, bad.hole], abs=TARGET_PX)
    assert finding.measures["hole_mm"] / MM_PER_PX == pytest.approx(bad.hole, abs=TARGET_PX)


@pytest.mark.slow
def test_a_limit_that_cannot_be_checked_never_passes(gauged, model):
    card, probe, arrays = unpack(gauged.model.read_bytes(), "the model")

    def with_card(**fields):
        return load_bytes(pack(Contents(structs.replace(card, **fields), probe, arrays)))

    image = blocks.draw(blocks.shapes()["oval"], 70)
    assert model.inspect(image).verdict == "pass"
    holed = structs.replace(card.labels, tolerances=card.labels.tolerances | {"oval": {"hole": (1, 2)}})
    assert with_card(labels=holed).inspect(image).code == "not_measured"
    assert with_card(labels=holed, mm_per_px=None).inspect(image).code == "no_scale"
    with pytest.raises(PickglassError, match="tolerances are out of range"):
        with_card(labels=structs.replace(card.labels, tolerances={"oval": {"width": (2, 1)}}))


def on_a_ribbed_belt(block, seed, ground=(110, 190, 60), colour=(190, 150, 110)):
    """Dark ribs run close by the part, and a black seam runs under it."""
    image = blocks.draw(block, seed, ground=ground, colour=colour)
    cover = blocks.draw(block, seed, ground=(0, 0, 0), colour=(255, 255, 255), noise=0) / 255
    left, top, width, height = cv2.boundingRect((cover[..., 0] > 0.5).view(np.uint8))
    light = np.ones(image.shape, np.float32)
    light[:, left - 4 : left - 2] = light[:, left + width + 1 : left + width + 3] = 0.55
    light[top + height // 3 : top + height // 3 + 2, left + width // 2 : left + width + 12] = 0.1
    return (image * (cover + (1 - cover) * cv2.GaussianBlur(light, (0, 0), 0.6))).astype(np.uint8)


@pytest.mark.parametrize("seed", range(3))
def test_ribs_and_seams_do_not_move_the_edge_of_a_part_of_another_colour(seed):
    block = blocks.shapes()["ring"]
    for name, size in blocks.sizes(on_a_ribbed_belt(block, seed), seams=True).items():
        assert abs(size.value - block.sizes[name]) <= min(size.uncertainty, 0.6)


@pytest.mark.parametrize("name", blocks.shapes())
def test_a_clear_edge_is_certain_to_half_a_pixel(name):
    block = blocks.shapes()[name]
    for key, size in blocks.sizes(blocks.draw(block, 200)).items():
        assert abs(size.value - block.sizes[key]) < size.uncertainty < 0.55


@pytest.mark.parametrize(
    ("width", "verdict", "code"),
    [
        (18.9, "pass", None),
        (19.1, "pass", None),
        (19.101, "review", "not_measured"),
        (19.3, "review", "not_measured"),
        (18.75, "review", "not_measured"),
        (19.301, "fail", "out_of_tolerance"),
        (18.699, "fail", "out_of_tolerance"),
    ],
)
def test_a_measure_within_its_uncertainty_of_a_limit_goes_to_review(width, verdict, code):
    measures = {"width_mm": width, "width_uncertainty_mm": 0.1}
    finding = checked(Finding(verdict="pass", label="nut"), {"width": (18.8, 19.2)}, measures)
    assert (finding.verdict, finding.code) == (verdict, code)
    assert verdict != "review" or f"nut width {width} +- 0.1 mm, for 18.8 to 19.2 mm" in finding.reason


def test_there_is_no_edge_in_noise():
    noise = np.random.default_rng(0).integers(90, 110, (200, 200), np.uint8)
    assert not find_edges(noise, 100 + 100j + 50 * np.exp(1j * np.arange(0, 6.28, 0.02)), 10, 5, 1)


def test_a_grey_picture_is_measured_too():
    block = blocks.shapes()["hexagon"]
    image = cv2.cvtColor(blocks.draw(block, 3), cv2.COLOR_BGR2GRAY)
    assert blocks.measured(image) == pytest.approx(block.sizes, abs=TARGET_PX)


@pytest.mark.slow
def test_training_tells_how_the_taught_parts_measure(gauged, cli, tmp_path):
    assert "Tolerance: plate length 29.9 to 30.3 mm; the taught ones measure 30.1" in gauged.printed
    refused = cli("train", "parts", gauged.data, "-o", tmp_path / "x.npz", "--tolerance", TOLERANCES[0], status=1)
    assert "no scale" in refused.stderr and not (tmp_path / "x.npz").exists()


@pytest.mark.slow
def test_like_keeps_the_tolerances(gauged, cli, tmp_path):
    outputs = "-o", tmp_path / "new.npz", "--report", tmp_path / "new.html"
    assert (
        "--tolerance ring:hole=8.85..9.25"
        in cli("train", "parts", gauged.data, "--like", gauged.model, *outputs).stdout
    )
    assert (tmp_path / "new.npz").read_bytes() == gauged.model.read_bytes()
    assert "ring hole 8.85 to 9.25 mm" in (tmp_path / "new.html").read_text()


@pytest.mark.slow
def test_a_station_without_a_scale_refuses_the_model(gauged, cli, tmp_path):
    station = StationProcess(tmp_path, gauged.model, "mqtt://127.0.0.1:1")
    assert "this station has no scale; run `pickglass calibrate target`" in cli("run", station.file, status=1).stderr


@pytest.mark.slow
def test_inspect_prints_the_measures(gauged, cli, tmp_path):
    (tmp_path / "a.png").write_bytes(png_bytes(blocks.draw(blocks.ring(80.6, 37.6), 5)))
    finding = json.loads(cli("inspect", gauged.model, tmp_path / "a.png", "--json").stdout)
    assert finding["code"] == "out_of_tolerance"
    assert finding["measures"]["hole_mm"] == pytest.approx(37.6 * MM_PER_PX, abs=TARGET_PX * MM_PER_PX)


@pytest.mark.parametrize(
    ("text", "limits"),
    [
        ("nut:width=18.8..19.2", (18.8, 19.2)),
        ("NUT : Width = 19 +- 0.2 mm", (18.8, 19.2)),
        ("nut:width_mm=19±.2", (18.8, 19.2)),
        ("nut:width=19+0-0.3", (18.7, 19)),
        ("nut:width=19+0.1/-0.3", (18.7, 19.1)),
        ("nut:width=..19", (None, 19)),
        ("nut:width=19mm..", (19, None)),
    ],
)
def test_limits_are_read_as_on_a_drawing(text, limits):
    assert parse_tolerances([text], NAMES) == {"nut": {"width": limits}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("width=1..2", "names no part"),
        ("bolt:width=1..2", "not a class"),
        ("nut:depth=1..2", "not a measure"),
        ("nut:width=18,8..19,2", "decimals with a point"),
        ("nut:width=19", "not a pair"),
        ("nut:width=..", "not a pair"),
        ("nut:width=1...2", "not a pair"),
        ("nut:width=nan..inf", "not a pair"),
        ("nut:width=2..1", "lower limit first"),
        ("nut:width=19+-0", "no range"),
        ("nut:width=1+-2", "no range"),
        ("nut:width=0..", "no range"),
        ("nut:width=1.." + "9" * 400, "no range"),
        ("nut:width=1..2,width=1..3", "twice"),
        ("nut:" + "x" * 10**6, "over 1000 letters"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistyped_limit_is_refused(text, words):
    with pytest.raises(PickglassError, match=words):
        parse_tolerances([text], NAMES)


ends = st.none() | st.integers(1, 8).map(lambda number: number * 125 / 1000)
limits = st.tuples(ends, ends).filter(lambda pair: any(pair) and (pair[0] or 0) < (pair[1] or 9))
tolerances = st.dictionaries(
    st.sampled_from(NAMES), st.dictionaries(st.sampled_from(["length", "width", "hole"]), limits, min_size=1)
)


@given(tolerances, tolerances)
def test_a_rule_is_looser_exactly_if_some_part_would_now_pass(old, new):
    def allowed(rule, name, dimension):
        low, high = rule.get(name, {}).get(dimension, (None, None))
        return {size for size in range(1, 20) if (low or 0) <= size / 16 <= (high or 9)}

    gained = any(allowed(new, n, d) - allowed(old, n, d) for n in NAMES for d in ("length", "width", "hole"))
    changes = list(label_changes(Classes(NAMES, NAMES, {}, old), Classes(NAMES, NAMES, {}, new)))
    assert any(change.is_looser for change in changes) == gained
    assert bool(changes) == (old != new)
    assert parse_tolerances(tolerance_texts(new) or ["none"], NAMES) == new


def test_a_reviewer_s_name_does_not_overrule_a_measure():
    labels = Classes(NAMES, NAMES, {}, {"nut": {"width": (18.8, 19.2)}})
    assert "with nut width 18.8 to 19.2 mm" in rule_in_words(labels)

    def after_review(code, width):
        result = Result(verdict="review", code=code, measures={"width_mm": width}, id="a", station="s", seq=1, time="")
        return apply_review(result, "nut", labels).verdict

    assert after_review("no_clear_match", 19) == "pass"
    assert after_review("no_clear_match", 19.5) == "fail"
    assert after_review("not_measured", 19) == "review"


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.sampled_from([1, 3, 12]))
def test_any_outline_gives_finite_sizes_or_none(seed, points, step):
    random = np.random.default_rng(seed)
    shape = (6, 6, 3) if seed % 3 else (6, 6)
    image = cv2.resize(random.integers(0, 2, shape, np.uint8) * 200, (64, 48), interpolation=cv2.INTER_NEAREST)
    outline = (random.uniform(0, 48, 2) + random.integers(-3, 4, (points, 2)).cumsum(axis=0)) @ (1, 1j)
    edges = find_edges(image, outline, 12 * step + 4, 2 * step + 3, step, is_hole=bool(seed % 2), seams=seed % 5 > 1)
    sizes = [size for edge in edges for size in (*length_and_width(edge), circle_diameter(edge) or 0)]
    assert all(0 <= size < 1000 for size in sizes)
