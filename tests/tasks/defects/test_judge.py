from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass import spare_cores
from pickglass.simulation import weave
from pickglass.simulation.faults import spoil
from pickglass.tasks.defects.segmentation import windows
from pickglass.tasks.teaching import teach
from tests.tasks.defects.cloths import dataset_of, dyed, flawed, lit, tiles, touches


@pytest.fixture(scope="module")
def frame():
    return weave.cloth(np.random.default_rng(3), 900, 600)


def test_good_cloth_passes(model, rng):
    findings = [model.inspect(image) for image in tiles(rng, 60)]
    assert sum(finding.verdict != "pass" for finding in findings) <= 2
    assert all((f.label, f.regions) == ("good", []) for f in findings if f.verdict == "pass")


@pytest.mark.parametrize("kind", weave.DEFECTS)
def test_each_kind_fails_where_it_is(model, rng, kind):
    for _ in range(3):
        image, mask = flawed(rng, kind)
        finding = model.inspect(image)
        assert (finding.verdict, finding.label) == ("fail", "defect")
        assert touches(finding.regions[0], mask)
        assert finding.regions[0].score == finding.score > model.card.labels.limit


@pytest.mark.parametrize("radius", [6, 20, 50])
@pytest.mark.parametrize("behind", [5, 255])
def test_a_hole_is_measured_and_is_not_a_bad_picture(model, rng, radius, behind):
    finding = model.inspect(cv2.circle(weave.cloth(rng), (100, 120), radius, behind, -1))
    (region,) = finding.regions
    assert finding.verdict == "fail"
    assert (region.x + region.width / 2, region.y + region.height / 2) == pytest.approx((100, 120), abs=3)
    assert (region.width_mm, region.height_mm) == pytest.approx([2 * radius * 0.25] * 2, abs=1.6)


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_faint_thread_is_one_region_with_its_true_ends(model, frame, turn):
    light = np.ones(frame.shape)
    turn(light)[137:451, 400:403] = 0.8
    (region,) = model.inspect(lit(frame, light)).regions
    start, length = (region.y, region.height) if turn is np.asarray else (region.x, region.width)
    assert (start, start + length) == pytest.approx((137, 451), abs=10)


def test_no_seam_or_border_is_blind(model, frame):
    boxes = windows(frame, model.judge.settings.config.layout)
    xs = {edge for box in boxes for edge in (box.x, box.x + box.width - 1)}
    ys = {edge for box in boxes for edge in (box.y, box.y + box.height - 1)}
    image = frame.copy()
    places = [(x, y) for x in xs for y in ys]
    for x, y in places:
        image[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = 45
    regions = model.inspect(image).regions
    for x, y in places:
        assert any(r.x <= x < r.x + r.width and r.y <= y < r.y + r.height for r in regions), (x, y)


def test_two_defects_are_two_regions_the_worse_first(model, rng):
    image = weave.cloth(rng)
    image[50:58, 60:68], image[180:188, 150:158] = 70, 25
    assert [(round(r.x, -1), round(r.y, -1)) for r in model.inspect(image).regions] == [(150, 180), (60, 50)]


def test_a_larger_frame_is_no_likelier_to_fail(model, rng):
    small = np.mean([model.inspect(image).score > 0.5 for image in tiles(rng, 40)])
    large = np.mean([model.inspect(image).score > 0.5 for image in tiles(rng, 12, 800)])
    assert large <= small + 0.2


def test_uneven_light_is_no_defect(model, frame):
    for image in (frame, frame[:256, :256]):
        y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape), indexing="ij")
        for light in (0.7, 1.2, 0.95 + 0.25 * x, 0.95 + 0.12 * (x - y), 1 - 0.2 * (x * x + y * y)):
            assert model.inspect(lit(image, light)).verdict == "pass"


@pytest.mark.parametrize("article", [replace(weave.TWILL, end_px=2.6), weave.CANVAS, replace(weave.PLAIN, end_px=4.0)])
def test_another_article_fails_all_over(model, rng, article):
    finding = model.inspect(weave.cloth(rng, 500, 300, article))
    assert (finding.verdict, finding.measures["unlikeness"] > 1) == ("fail", True)
    assert [(r.width, r.height) for r in finding.regions] == [(500, 300)]


def test_a_flaw_across_the_whole_frame_fails(model, rng):
    image, down = weave.cloth(rng), np.arange(256)[:, None]
    for light in (1 + 0.08 * np.sin(down / 6), 1 - 0.12 * (down > 120), rng.normal(1, 0.15, image.shape)):
        assert model.inspect(lit(image, light)).verdict == "fail"


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("level", [8, 110, 255])
def test_selvedge_and_background_are_left_out(model, frame, rng, turns, level):
    def edged(image):
        return np.rot90(weave.with_selvedge(rng, np.rot90(image, turns), level=level), -turns)

    finding = model.inspect(edged(frame))
    assert finding.verdict == "pass"
    assert 70 < finding.measures["cloth_percent"] < 86
    knot = np.zeros(frame.shape, bool)
    np.rot90(knot, turns)[300:307, 170:177] = True  # 34 px from the selvedge
    (region,) = model.inspect(edged(np.where(knot, np.uint8(230), frame))).regions
    assert touches(region, knot)


def test_cloth_that_runs_askew_is_followed(model, frame, rng):
    y, x = np.indices(frame.shape)
    edged = weave.with_selvedge(rng, frame)
    assert model.inspect(np.where(x < 60 + 0.08 * y, np.uint8(250), frame)).code == "hidden"
    edged[:, :200] = np.take_along_axis(edged, x + (0.04 * y).astype(int) * (x < 200), 1)[:, :200]
    assert model.inspect(edged).code is None


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("share", [0.05, 0.17, 0.6])
def test_a_sheet_on_the_cloth_is_not_taken_for_background(model, frame, turns, share):
    image = frame.copy()
    side = np.rot90(image, turns)
    side[:, : round(share * side.shape[1])] = 235
    finding = model.inspect(image)
    assert (finding.verdict, finding.code) == ("review", "hidden")


def test_a_hole_at_the_frames_edge_is_not_background(model, frame):
    image = frame.copy()
    image[200:330, :40] = 255
    assert model.inspect(image).verdict == "fail"


@pytest.mark.parametrize("fault", ["lamp-off", "cap", "glare", "defocus", "motion", "no-cloth"])
def test_a_bad_picture_is_invalid(model, frame, fault):
    for image in (frame, frame[:256, :256]):
        finding = model.inspect(spoil(image, fault))
        assert (finding.verdict, finding.label, finding.regions) == ("invalid", None, [])


@pytest.mark.parametrize("fault", ["lamp-off", "defocus", "glare"])
@pytest.mark.parametrize("angle", [0, 90])
def test_cloth_that_cannot_be_seen_is_not_taken_for_background(model, frame, fault, angle):
    finding = model.inspect(spoil(frame, fault, share=0.6, angle=angle))
    assert finding.verdict != "pass"


@given(st.integers(16, 400), st.integers(16, 400), st.sampled_from([1, 2, 256]), st.booleans())
def test_no_flat_or_noisy_picture_passes_or_breaks_the_json(model, labelled, height, width, greys, colour):
    shape = (height, width, 3) if colour else (height, width)
    image = (np.random.default_rng(height).integers(0, greys, shape) * (255 // max(greys - 1, 1))).astype(np.uint8)
    for each in (model, labelled.model):
        finding = each.inspect(image)
        assert finding.verdict != "pass"
        assert msgspec.json.decode(msgspec.json.encode(finding), type=type(finding)) == finding
        assert all(r.x >= 0 <= r.y and r.x + r.width <= width and r.y + r.height <= height for r in finding.regions)
        assert each.overlay(image, finding).shape == (height, width, 3)


def test_grey_colour_strides_and_threads_give_one_finding(model, rng):
    images = [flawed(rng, kind, side)[0] for kind, side in zip(weave.DEFECTS, range(100, 420, 40), strict=True)]
    expected = [model.inspect(image) for image in images]
    for image, finding in zip(images, expected, strict=True):
        assert model.inspect(np.asfortranarray(image)) == finding
        assert model.inspect(np.dstack([image] * 3)).regions == finding.regions
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.inspect, images * 5)) == expected * 5


def test_colour_is_judged_when_it_was_taught(tmp_path, rng):
    model = teach("defects", dataset_of(tmp_path, {"good": [dyed(tile) for tile in tiles(rng, 16, 128)]})).model
    grey = weave.cloth(rng, 128, 128)
    other = dyed(grey, (0.7, 0.9, 0.89))  # the same in grey
    stained = dyed(grey)
    stained[40:60, 50:70] = other[40:60, 50:70]
    assert [model.inspect(lit(dyed(grey), light)).verdict for light in (0.7, 1, 1.2)] == ["pass"] * 3
    assert model.inspect(other).verdict == "fail"
    assert [(round(r.x, -1), round(r.y, -1)) for r in model.inspect(stained).regions] == [(50, 40)]


def test_the_overlay_heats_the_defect_and_shades_what_was_not_judged(model, frame, rng):
    image = weave.with_selvedge(rng, frame)
    image[300:320, 500:520] = 60
    blue, _, red = model.overlay(image, model.inspect(image)).astype(int).transpose(2, 0, 1)
    assert (red - blue)[305:315, 505:515].min() > 50
    assert (blue - red)[100:, :120].min() > 20
    assert np.mean(red[400:, 200:] != blue[400:, 200:]) < 0.02


def test_a_frame_shared_between_cores_gives_the_same_finding(model, rng, monkeypatch):
    frame = weave.cloth(rng, 1300, 1000)
    frame[(np.arange(1000) % 90 < 6)[:, None] & (np.arange(1300) % 90 < 6)] = 30  # more holes than MAX_PLACES
    monkeypatch.setattr(spare_cores, "cores", lambda: 3)
    findings = []
    for threads in (1, 3, 3):
        monkeypatch.setattr(cv2, "getNumThreads", lambda count=threads: count)
        findings.append(model.inspect(frame))
    assert len(findings[0].regions) > 50
    assert findings[0] == findings[1] == findings[2]
