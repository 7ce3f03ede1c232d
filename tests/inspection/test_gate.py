"""The picture gate: its kernel against the definitions, its limits, and its refusals through a real model."""

import json
import math
from functools import cache

import cv2
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from benchmarks.accuracy_gate import turned
from pickglass.inspection import gate
from pickglass.inspection.streaks import streakiness
from pickglass.simulation import belt, weave
from pickglass.simulation.faults import FAULTS, spoil
from pickglass.simulation.knit import FABRICS, Fabric, draw_knit
from pickglass.training.gate_limits import fit_gate
from tests.reference.gate import readings

PART_CHECKS = gate.ALL_CHECKS - {"blank"}
seeds = st.integers(0, 2**32 - 1)


@cache
def knit(seed, fabric="jersey"):
    return draw_knit(seed, 1 + seed % 5, FABRICS[fabric])


def learnt(pictures, checks=gate.ALL_CHECKS):
    return fit_gate([gate.measure(picture, None) for picture in pictures], checks)


def cause(picture, limits, region=None):
    reason = gate.refusal(gate.measure(picture, region), limits, lambda: streakiness(picture, region))
    return reason and reason.text.partition(":")[0]


@pytest.fixture(scope="module")
def model(pilling_model):
    return pickglass.load(pilling_model)


@given(st.integers(40, 600), st.integers(40, 600), st.booleans(), st.floats(0.5, 3), seeds)
def test_the_kernel_agrees_with_the_definitions(height, width, colour, softness, seed):
    noise = np.random.default_rng(seed).standard_normal((height, width, 3 if colour else 1), np.float32)
    image = np.uint8(np.clip(150 + 150 * softness * cv2.GaussianBlur(noise, (0, 0), softness), 0, 255))
    assert gate.measure(image, None) == pytest.approx(readings(image), rel=2e-3, abs=6e-3)


@pytest.mark.parametrize("period", [1, 2, 3, 4, 8])
def test_black_and_white_squares_overflow_nothing(period):
    image = np.uint8((np.indices((128, 128)) // period).sum(0) % 2 * 255)
    image[::7, ::5] ^= 1  # or nothing at all would be left at some levels
    got, want, details = gate.measure(image, None), readings(image), ("fine", "medium", "coarse")
    assert [got[name] for name in details] == pytest.approx([want[name] for name in details], abs=0.01)


@given(st.integers(1, 200), st.integers(1, 200), st.integers(0, 70), st.integers(0, 70), st.floats(0, 1), seeds)
def test_any_picture_and_region_give_numbers_and_limits_that_a_model_can_hold(
    height, width, rows, columns, share, seed
):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, rng.choice([1, 3, 256]), (height, width, 3), np.uint8)[::-1, :, rng.choice([0, slice(3)])]
    health = gate.measure(image, (rng.random((rows, columns)) < share).T)
    assert all(math.isfinite(value) and value >= 0 for value in health.values())
    for checks in gate.ALL_CHECKS, PART_CHECKS:
        limits = fit_gate([health], checks)
        assert msgspec.json.decode(msgspec.json.encode(limits), type=gate.GateLimits) == limits
    assert gate.refusal(health, fit_gate([health], frozenset())) is None


def test_only_the_region_is_read():
    half = np.uint8([[1] * 8 + [0] * 8] * 16)
    spoilt = knit(0).copy()
    spoilt[:, 144:] = 255
    assert gate.measure(spoilt, half) == gate.measure(knit(0), half)
    assert gate.measure(spoilt, 1 - half)["clipped"] == 1
    assert cause(knit(0), learnt([knit(0)]), 0 * half) == "no cloth"


@pytest.mark.parametrize(
    ("fault", "strength", "expected"),
    [
        ("lamp-off", 1, "dark"),
        ("dim", 0.6, "dark"),
        ("cap", 1, "dark"),
        ("glare", 1, "glare"),
        ("glare", 0.4, "glare"),
        ("defocus", 0.3, "defocus"),
        ("defocus", 1, "defocus"),
        ("motion", 1, "motion blur"),
        ("no-cloth", 1, "no cloth"),
    ],
)
def test_a_spoilt_picture_is_invalid_with_its_cause_and_gets_no_grade(model, fault, strength, expected):
    for seed in range(100, 105):
        finding = model.inspect(spoil(knit(seed), fault, strength, seed=seed, angle=36 * seed))
        assert (finding.verdict, finding.grade, finding.score) == ("invalid", None, None)
        assert finding.reason.startswith(expected)
        assert ";" in finding.reason


@pytest.mark.parametrize("fabric", FABRICS)
def test_five_pictures_teach_it_any_fabric(fabric):
    limits, cloth = learnt(knit(seed, fabric) for seed in range(5)), knit(100, fabric)
    for angle in range(0, 180, 20):
        assert cause(cv2.convertScaleAbs(turned(cloth, angle), alpha=0.7 + angle / 320), limits) is None
        assert "motion blur" in cause(spoil(cloth, "motion", 0.6, angle=angle), limits)
        assert cause(spoil(cloth, "defocus", 0.6, angle=2 * angle, share=0.35), limits).startswith("defocus")
    assert cause(spoil(cloth, "defocus", 0.5, noise=8), limits).startswith("defocus")
    assert cause(spoil(cloth, "lamp-off", share=0.35), limits) == "dark"


def test_the_grade_stays_when_the_light_changes_or_the_picture_is_turned(model):
    for seed in range(100, 110):
        grade = model.inspect(knit(seed)).score
        changed = [cv2.convertScaleAbs(knit(seed), alpha=light) for light in (0.7, 1.2)]
        for picture in *changed, *(np.rot90(knit(seed), turns) for turns in (1, 2, 3)):
            assert model.inspect(picture).score == pytest.approx(grade, abs=0.25)


@pytest.mark.parametrize("fault", sorted(set(FAULTS) - {"dirt"}))
def test_one_bad_picture_among_five_does_not_open_the_gate(fault):
    limits = learnt([*map(knit, range(4)), spoil(knit(4), fault)])
    assert cause(knit(100), limits) is None
    assert all(cause(spoil(knit(100), each, 0.9), limits) for each in ("dim", "glare", "defocus", "motion"))


@pytest.mark.parametrize(("side", "zoom"), [(64, 1), (288, 12)])
def test_it_works_from_64_px_to_12_megapixels(side, zoom):
    def enlarged(image):
        return cv2.resize(image[..., 1], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)

    *taught, cloth = (draw_knit(seed, 4, Fabric(pitch=5), size=(side, side)) for seed in range(9))
    limits = learnt(map(enlarged, taught))
    assert cause(enlarged(cloth), limits) is None
    assert cause(enlarged(spoil(cloth, "defocus", 0.5, noise=0)), limits)


@pytest.mark.parametrize("grain", [1, 2, 3, 4, 5, 6, 8, 15])
@pytest.mark.parametrize("taught", [5, 30])
def test_cloth_that_shows_no_weave_is_not_refused(grain, taught):
    rng = np.random.default_rng(grain)

    def smooth_cloth(pills=(0, 5, 20, 80)):
        cloth = rng.normal(120, grain, (256, 256))
        for centre in rng.integers(0, 256, (rng.choice(pills), 2)).tolist():
            cv2.circle(cloth, centre, 4, (190,), -1)
        return np.uint8(cloth.clip(0, 255))

    limits = learnt(smooth_cloth() for _ in range(taught))
    assert {cause(smooth_cloth(), limits) for _ in range(20)} == {None}
    assert grain < 3 or cause(spoil(smooth_cloth([20]), "defocus", 0.5, noise=0), limits)


@pytest.mark.parametrize("kind", weave.DEFECTS)
def test_a_defect_is_not_a_bad_picture(kind):
    rng = np.random.default_rng(0)
    limits = learnt(weave.cloth(rng) for _ in range(5))
    assert {cause(weave.plant(rng, weave.cloth(rng), kind, 1.5)[0], limits) for _ in range(8)} == {None}


@pytest.mark.parametrize("level", [0, 255])
def test_a_large_hole_is_not_a_bad_picture(level):
    rng = np.random.default_rng(0)
    limits, cloth = learnt(weave.cloth(rng) for _ in range(5)), weave.cloth(rng)
    for centre in rng.integers(20, 236, (40, 2)).tolist():
        assert cause(cv2.circle(cloth.copy(), centre, 28, (level,), -1), limits) is None


@pytest.mark.slow
def test_a_new_part_is_not_a_bad_picture_but_a_blurred_one_is(cli, tmp_path):
    belt.write_set(tmp_path / "data", list(belt.HARDWARE)[:3], 6)
    cli("train", "parts", tmp_path / "data", "-o", tmp_path / "parts.npz")
    model = pickglass.load(tmp_path / "parts.npz")
    for seed, part in enumerate(belt.PARTS):
        picture = belt.photograph(belt.Placed(part, (0.5, 0.5)), seed=seed)
        assert model.inspect(picture).verdict != "invalid"
        assert model.inspect(spoil(picture, "defocus")).verdict == "invalid"
        assert model.inspect(spoil(picture, "lamp-off")).reason.startswith("dark")
    assert not model.inspect(belt.photograph(seed=0)).reason.startswith(("defocus", "motion"))


def test_inspect_gates_as_python_does(cli, model, pilling_model, tmp_path):
    picture = spoil(knit(100), "defocus")
    cv2.imwrite(str(tmp_path / "soft.png"), picture)
    printed = json.loads(cli("inspect", pilling_model, tmp_path / "soft.png", "--json").stdout)
    assert (printed["reason"], printed["health"]) == (model.inspect(picture).reason, model.inspect(picture).health)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_no_strength_adds_only_fresh_noise(fault):
    first, second = (spoil(knit(0), fault, 0, seed=seed) for seed in (0, 1))
    assert np.std(first - knit(0).astype(float)) < 2.5
    assert (first != second).any()
