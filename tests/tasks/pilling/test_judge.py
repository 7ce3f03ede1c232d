"""The shipped file, on specimens that it never saw."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

import pickglass
from pickglass.io.pictures import as_grey
from pickglass.labels import Grades
from pickglass.simulation.faults import spoil
from pickglass.simulation.knit import FABRICS, Light, draw_knit, varied_light, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from pickglass.training.records import Dataset


@pytest.fixture(scope="module")
def model(pilling_model):
    return pickglass.load(pilling_model)


@pytest.mark.parametrize("grade", [1, 2, 3, 4, 5])
def test_a_grade_holds_under_other_light_and_turned(model, grade):
    finding = model.inspect(image := draw_knit(100 + grade, grade))
    assert (finding.grade, finding.verdict) == (grade, "pass" if grade > 3.5 else "fail")
    assert finding.band[0] <= grade <= finding.band[1]
    others = [draw_knit(100 + grade, grade, light=Light(strength)) for strength in (0.7, 1.2)]
    for other in *others, np.rot90(image), image[::-1, ::-1], as_grey(image):
        assert model.inspect(other).score == pytest.approx(finding.score, abs=0.25)


@pytest.mark.parametrize("seed", [200, 201])
def test_more_pills_never_give_a_better_grade(model, seed):
    findings = [model.inspect(draw_knit(seed, 1, pills=n)) for n in (0, 1, 2, 4, 7, 12, 20, 35, 60, 110, 250, 600)]
    grades = [finding.grade for finding in findings if finding.verdict != "invalid"]
    assert grades == sorted(grades, reverse=True)
    assert (grades[0], grades[-1]) == (5, 1)


def test_pills_are_counted_measured_and_outlined(model):
    finding = model.at_scale(0.2).inspect(image := draw_knit(300, 3, pills=12))
    assert finding.measures["pills"] == pytest.approx(12, abs=2)
    assert finding.measures["pills_per_cm2"] == pytest.approx(12 / 5.76**2, rel=0.25)
    assert 0.8 < finding.measures["pill_diameter_mm"] < 2.4
    drawn = (model.overlay(image, finding) != image).any(2)[40:]
    assert 6 <= cv2.connectedComponents(drawn.view(np.uint8))[0] - 1 <= 14


def test_paper_and_handwriting_do_not_count(model):
    for grade in 5, 2:
        assert model.inspect(draw_knit(310, grade, size=(720, 480), disc=True)).grade == grade


def test_the_order_of_views_never_matters(model):
    views = [draw_knit(320, 3, light=Light(direction=angle)) for angle in (0, 100, 230)]
    first, *others = (model.inspect(*order) for order in itertools.permutations(views))
    assert all(other == first for other in others)
    assert first.score == pytest.approx(np.mean([model.inspect(view).score for view in views]), abs=0.001)
    assert model.inspect(*views, np.zeros_like(views[0])).verdict == "invalid"


def test_clean_views_do_not_outvote_one_that_fails(model):
    finding = model.inspect(draw_knit(340, 1), *(draw_knit(seed, 5) for seed in range(341, 345)))
    assert (finding.verdict, finding.grade) == ("review", 4)
    assert finding.reason.startswith("the views differ")


@pytest.mark.parametrize("fabric", ["dark-coarse", "plain-weave", "felt", "twill"])
def test_cloth_unlike_the_taught_never_passes(model, fabric):
    assert model.inspect(draw_knit(330, 5, FABRICS[fabric])).verdict in ("review", "invalid")


@pytest.mark.parametrize("fault", ["defocus", "dim", "glare"])
def test_a_fault_over_part_of_the_cloth_is_not_taken_for_background(model, fault):
    assert model.inspect(spoil(draw_knit(340, 5), fault, 0.8, share=0.4)).verdict == "invalid"


def test_strides_and_threads_change_nothing(model):
    image = draw_knit(350, 2, size=(301, 277))
    padded = np.pad(image, ((0, 0), (3, 9), (0, 0)))[:, 3:-9]
    with ThreadPoolExecutor(4) as pool:
        findings = list(pool.map(model.inspect, [padded, np.asfortranarray(image), image[::-1].copy()[::-1]] * 8))
    assert findings == [model.inspect(image)] * 24


@pytest.mark.parametrize("method", ["default", "paper"])
def test_the_same_seed_gives_the_same_file(knit_data, method):
    dataset = read_dataset(knit_data, Grades)
    first, second = (teach("pilling", dataset, method=method, seed=7, bees=8, pass_grade=4.5) for _ in range(2))
    assert first.content == second.content
    assert [first.model.inspect(draw_knit(360, grade)).grade for grade in (1, 3, 5)] == [1, 3, 5]
    assert first.model.inspect(draw_knit(360, 4)).verdict != "pass"


def test_a_dark_coarse_knit_is_learnt_from_three_pictures_a_grade(tmp_path):
    def specimens(seeds):
        return [(k % 5 + 1, draw_knit(k, k % 5 + 1, FABRICS["dark-coarse"], varied_light(k))) for k in seeds]

    model = teach("pilling", read_dataset(write_knits(tmp_path, specimens(range(15))), Grades)).model
    errors = [abs(model.inspect(image).grade - grade) for grade, image in specimens(range(400, 420))]
    assert errors.count(0) >= 14 and max(errors) <= 1


def test_held_out_figures_know_nothing_of_their_specimens(knit_data):
    samples = read_dataset(knit_data, Grades).samples
    grades = np.random.default_rng(0).permutation([sample.grade for sample in samples])
    shuffled = [replace(s, grade=float(grade), label=f"{grade:g}") for s, grade in zip(samples, grades, strict=True)]
    held_out = teach("pilling", Dataset(shuffled), bees=8).validation.held_out
    assert np.mean([abs(finding.score - sample.grade) for sample, finding in held_out]) > 1
    assert all(finding.verdict != "pass" for _, finding in held_out)


@pytest.mark.parametrize(("taught", "missing"), [((4, 5), 3), ((1, 4), 3), ((2, 5), 4), ((3, 5), 4), ((1, 2), 4)])
def test_a_grade_beside_the_pass_grade_that_was_not_taught_goes_to_review(knit_data, taught, missing):
    samples = [sample for sample in read_dataset(knit_data, Grades).samples if sample.grade in taught]
    model = teach("pilling", Dataset(samples), bees=4).model

    def verdicts(grade):
        return [model.inspect(draw_knit(seed, grade)).verdict for seed in range(500, 505)]

    assert verdicts(missing).count("review") >= 4
    assert missing == 4 or "pass" not in verdicts(missing)
    for grade in taught:
        assert verdicts(grade).count("pass" if grade > 3.5 else "fail") >= 4


def test_a_single_grade_stops_training(knit_data, cli, tmp_path):
    shutil.copytree(knit_data / "3", tmp_path / "data" / "3")
    done = cli("train", "pilling", tmp_path / "data", "-o", tmp_path / "m.npz", status=1)
    assert "only grade 3; add specimens" in done.stderr
    assert not (tmp_path / "m.npz").exists()


@pytest.mark.slow
def test_real_discs_from_photographs_to_overlays(data, cli, tmp_path):
    discs = data / "pilling" / "discs"
    cli("train", "pilling", discs / "labels.csv", "-o", tmp_path / "m.npz")
    lines = cli("inspect", tmp_path / "m.npz", discs, "--json", "--overlay", tmp_path / "out").stdout.splitlines()
    grade = {line["source"][-8:-4]: line["grade"] for line in map(json.loads, lines)}
    assert len(grade) == len(list((tmp_path / "out").iterdir())) == 16
    assert max(grade["0819"], grade["0820"], grade["0821"]) <= 2 < 3 <= min(grade["0817"], grade["0828"])
