"""The damage check of the shipped file, on simulated parts whose damage is drawn here and not by training's planter."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import pickglass
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection import model_file
from pickglass.inspection.pass_rule import loosening, options_like
from pickglass.io.pictures import as_grey, png_bytes
from pickglass.simulation import belt
from pickglass.simulation.belt import Placed
from pickglass.tasks import load_bytes
from pickglass.tasks.parts.prediction import Prediction
from pickglass.tasks.parts.segmentation import segment
from pickglass.tasks.parts.upright import upright
from pickglass.vision.boxes import Box, frame_of

SIZE = (400, 300)
PX = SIZE[1] / belt.VIEW_MM  # a millimetre
MIDDLE = np.array(SIZE) / 2


def washer(seed, *others):
    return belt.photograph(Placed("washer", (0.5, 0.5)), *others, seed=seed, size=SIZE)


def at(millimetres, angle):
    return tuple(np.rint(MIDDLE + millimetres * PX * np.array([math.cos(angle), math.sin(angle)])).astype(int).tolist())


def scratched(image, angle):
    return cv2.line(image, at(8.3, angle - 0.4), at(8.3, angle + 0.4), (60, 60, 60), 2, cv2.LINE_AA), at(7.6, angle)


def chipped(image, angle):
    ground = image[at(16, angle)[::-1]].tolist()
    return cv2.circle(image, at(11, angle), round(2 * PX), ground, cv2.FILLED, cv2.LINE_AA), at(10, angle)


def holds(region, point, slack=6):
    return Box(*point, 1, 1).overlaps(
        Box(region.x - slack, region.y - slack, region.width + 2 * slack, region.height + 2 * slack)
    )


@pytest.fixture(scope="module")
def taught(tmp_path_factory, cli):
    """The folder, and what `train` printed. One class mixes two shapes, and one has too few pictures, one grey."""
    folder = tmp_path_factory.mktemp("damage")
    data = belt.write_set(folder / "parts", ["washer", "bolt"], 12, size=SIZE)
    belt.write_set(data, ["nut"], 4, size=SIZE)
    (data / "nut" / "grey.png").write_bytes(png_bytes(as_grey(belt.photograph("nut", seed=99, size=SIZE))))
    (data / "oddments").mkdir()
    for seed in range(10):
        picture = belt.photograph(("left bracket", "spanner")[seed % 2], seed=seed, size=SIZE)
        (data / "oddments" / f"{seed}.png").write_bytes(png_bytes(picture))
    return folder, cli("train", "parts", data, "-o", folder / "model.npz").stdout


@pytest.fixture(scope="module")
def model(taught):
    return pickglass.load(taught[0] / "model.npz")


@pytest.mark.parametrize("damage", [scratched, chipped])
def test_a_damaged_washer_fails_with_its_place_outlined(model, damage):
    findings = []
    for seed in range(10):
        image, place = damage(washer(seed), seed)
        findings.append(finding := model.inspect(image))
        assert finding.verdict != "pass"
        if finding.code == "damaged":
            assert (finding.verdict, finding.label, finding.counts) == ("fail", "washer", {"washer": 1})
            assert finding.regions[1].label == "damage" and holds(finding.regions[1], place)
            assert finding.regions[1].width < finding.regions[0].width
    assert sum(finding.code == "damaged" for finding in findings) >= 9


def test_sound_parts_pass_at_any_angle_and_under_other_light(model):
    lights = np.linspace(0.8, 1.15, 20)
    pictures = [
        belt.photograph(part, seed=900 + n, size=SIZE, light=light)
        for part in ("washer", "bolt")
        for n, light in enumerate(lights)
    ]
    assert sum(model.inspect(picture).verdict != "pass" for picture in pictures) <= 1


def test_one_damaged_part_among_sound_ones_fails_the_picture(model):
    others = Placed("washer", (0.2, 0.3)), Placed("washer", (0.8, 0.7))
    assert model.inspect(washer(3, *others)).verdict == "pass"
    image, place = scratched(washer(3, *others), 1)
    finding = model.inspect(image)
    assert (finding.code, finding.counts) == ("damaged", {"washer": 3})
    assert all(holds(region, place) for region in finding.regions if region.label == "damage")


def test_the_overlay_marks_the_damage(model):
    image, _ = scratched(washer(1), 0)
    finding = model.inspect(image)
    place, overlay = finding.regions[1], model.overlay(image, finding, caption=False)
    blue, green, red = overlay[place.y + place.height // 2, place.x].astype(int)
    assert red > max(blue, green) + 40


def test_a_grey_picture_is_not_blamed_on_the_part(model):
    assert {model.inspect(as_grey(washer(seed))).verdict for seed in range(4)} == {"review"}


@pytest.mark.parametrize(("shown_mm", "is_scratched"), [(0, False), (4, True), (9, True), (10.5, True)])
def test_a_cut_part_does_not_pass_unchecked(model, shown_mm, is_scratched):
    image = (scratched(washer(1), math.pi)[0] if is_scratched else washer(1))[:, : at(shown_mm, 0)[0]].copy()
    part, passing = segment(image, model.judge.scene.segmenter), Finding(verdict="pass", label="washer")
    assert model.judge.damage_check.checked(image, part, Prediction(3, 1.0), passing, 1, None).code == "cut_part"


def test_training_says_what_it_can_see_and_names_what_it_cannot_check(taught, model):
    printed = taught[1]
    assert "fewer than 8 whole ones were taught: nut." in printed
    assert "their outlines vary too much" in printed and "of its own): oddments." in printed
    seen = {own.kind: own.smallest for own in model.card.sensitivity if own.part == "washer"}
    assert seen["chip"] <= 4 * PX and seen["line"] <= 7 * PX  # the sizes that the tests above draw
    assert f"{seen['chip']} px" in next(line for line in printed.splitlines() if line.startswith("  washer"))
    assert {own.part for own in model.card.sensitivity} == {"washer", "bolt"}


@given(st.floats(0, 360))
def test_a_part_is_turned_upright_and_maps_back_to_its_place(model, angle):
    check = model.judge.damage_check.classes["bolt"]

    def turned(degrees):
        image = belt.photograph(Placed("bolt", (0.4, 0.5), degrees), seed=1, size=SIZE)
        return upright(image, segment(image, model.judge.scene.segmenter), check.template)

    shown, level = turned(angle), turned(0)
    assert (shown.mask & level.mask).sum() > 0.85 * (shown.mask | level.mask).sum()
    centre = Box(*map(round, check.settings.layout.centre), 1, 1)
    assert holds(shown.box_in_frame(centre, Box(0, 0, *SIZE)), (160, 150), slack=round(3 * PX))
    assert shown.box_in_frame(frame_of(shown.image), Box(0, 0, 100, 100)).is_within(Box(0, 0, 100, 100))


def test_less_checking_is_a_looser_rule(model):
    card, damage = model.card, model.card.settings["damage"]

    def with_damage(other):
        return structs.replace(card, settings=card.settings | {"damage": other, "damage_is_off": other is None})

    off, lax = with_damage(None), with_damage(damage | {"false_alarms": 1e-6})
    assert "would no longer be checked for damage" in loosening(card, off)
    assert "from 0.005 to 1e-06" in loosening(card, lax)
    assert not loosening(off, card) and not loosening(lax, card)
    assert options_like(off)["damage"] is False and options_like(lax)["false_alarms"] == 1e-6


@pytest.mark.parametrize("name", ["damage.0.silhouette", "damage.1.level0_weights"])
def test_a_model_with_a_damaged_check_is_refused(taught, name):
    card, probe, arrays = model_file.unpack((taught[0] / "model.npz").read_bytes(), "model")
    spoilt = model_file.pack(model_file.Contents(card, probe, {**arrays, name: arrays[name][1:]}))
    with pytest.raises(PickglassError, match="damaged"):
        load_bytes(spoilt, "model")
