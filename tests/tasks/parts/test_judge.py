"""The shipped file, on simulated parts that it never saw."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pickglass
from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.io.pictures import as_grey
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.simulation.belt import Placed
from pickglass.simulation.faults import spoil
from pickglass.tasks import load_bytes
from pickglass.tasks.parts.fit import classifier
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset
from pickglass.training.records import Dataset
from pickglass.training.report.conclusion import conclude

SIZE = (320, 240)
TAUGHT = ["bolt", "left bracket", "nut", "washer"]


def photo(*parts, seed=0, **options):
    return belt.photograph(*parts, seed=seed, **{"size": SIZE} | options)


def trained_on(folder, **options):
    return teach("parts", list_dataset(folder, Classes), **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return belt.write_set(tmp_path_factory.mktemp("parts"), TAUGHT, 10, size=SIZE)


@pytest.fixture(scope="module")
def trained(folder):
    return trained_on(folder)


@pytest.fixture(scope="module")
def paper(folder):
    return trained_on(folder, method="paper")


@pytest.fixture(scope="module")
def model(trained):
    return trained.model


@pytest.mark.parametrize("light", [0.7, 1.0, 1.2])
def test_a_part_is_named_anywhere_at_any_angle_in_any_light(model, light):
    parts = TAUGHT * 8
    findings = [model.inspect(photo(part, seed=seed, light=light)) for seed, part in enumerate(parts)]
    assert [finding.label for finding in findings] == parts
    assert sum(finding.verdict == "pass" and finding.score >= 0.5 for finding in findings) >= 29


@pytest.mark.parametrize("part", ["small nut", "right bracket", "spanner", "steel star", "brass cross"])
def test_a_part_never_taught_goes_to_review(model, part):
    for seed in range(4):
        finding = model.inspect(photo(part, seed=seed))
        assert (finding.verdict, finding.score < 0.5, finding.label in TAUGHT) == ("review", True, True)


@pytest.mark.parametrize("method", ["trained", "paper"])
def test_an_empty_belt_or_a_cut_part_is_never_named_with_confidence(request, method):
    model = request.getfixturevalue(method).model
    for seed in range(4):
        empty = model.inspect(photo(seed=seed))
        assert (empty.verdict, empty.label) == ("invalid", None)
        assert "no part" in empty.reason
    for centre in ((0.03, 0.5), (0.97, 0.5), (0.5, 0.05), (0.5, 0.95)):
        cut = model.inspect(photo(Placed("nut", centre)))
        assert (cut.verdict, cut.reason, cut.score < 0.5) == ("review", "the part is cut by the frame's edge", True)


@pytest.mark.parametrize("fault", ["lamp-off", "glare", "defocus", "motion"])
def test_a_spoilt_picture_does_not_pass(model, fault):
    assert model.inspect(spoil(photo("nut"), fault)).verdict in ("invalid", "review")


def test_two_parts_in_view(model):
    def beside_a_nut(other, place=(0.72, 0.5)):
        return model.inspect(photo(Placed("nut", (0.25, 0.5)), Placed(other, place)))

    same, mixed, leaving = beside_a_nut("nut"), beside_a_nut("washer"), beside_a_nut("bolt", (0.99, 0.5))
    assert (same.verdict, len(same.regions)) == ("pass", 2)
    assert (mixed.verdict, mixed.reason) == ("review", "the parts in view differ: nut, washer")
    assert (leaving.verdict, leaving.label, leaving.code) == ("review", "nut", "cut_object")


def test_a_guide_rail_is_not_a_part(model):
    image = photo(Placed("nut", (0.5, 0.5)))
    image[:12] = 230
    assert model.inspect(image).label == "nut"


def test_views_must_agree_and_their_order_does_not_matter(model):
    nut, other_nut, bolt = photo("nut"), photo("nut", seed=1), photo("bolt")
    assert model.inspect(nut, other_nut) == model.inspect(other_nut, nut)
    assert model.inspect(nut, other_nut).verdict == "pass"
    assert model.inspect(nut, bolt) == model.inspect(bolt, nut)
    assert model.inspect(nut, bolt).verdict == "review"


@pytest.mark.parametrize("angle", [0, 25, 70])
def test_a_calibrated_station_gives_length_and_width(model, angle):
    image = photo(Placed("bolt", (0.4, 0.5), angle))
    assert model.inspect(image).measures == {}
    finding = model.at_scale(belt.VIEW_MM / SIZE[1]).inspect(image)
    assert (finding.measures["length_mm"], finding.measures["width_mm"]) == pytest.approx((40, 14), abs=1.3)
    (region,) = finding.regions
    assert region.x < 0.4 * SIZE[0] < region.x + region.width


def test_the_overlay_traces_the_part(model):
    image = photo(Placed("washer", (0.6, 0.5)))
    changed = (model.overlay(image, model.inspect(image)) != image).any(axis=2)
    assert changed[120, 192 - 22] and changed[120, 192 + 22] and not changed[120, 192] and not changed[120, 100]


def test_strides_and_threads_change_nothing(model):
    image = photo("bolt")
    padded = np.pad(image, ((0, 0), (0, 5), (0, 0)))[:, :-5]
    with ThreadPoolExecutor(4) as pool:
        findings = list(pool.map(model.inspect, [padded, np.asfortranarray(image)] * 6))
    assert findings == [model.inspect(image)] * 12


def test_a_grey_model_takes_colour_out(paper):
    image = photo("bolt")
    assert paper.model.inspect(image).label == paper.model.inspect(as_grey(image)).label == "bolt"


def test_a_twelve_megapixel_frame_gives_the_same_name(model):
    assert model.judge.judge(cv2.resize(photo("washer"), (4000, 3000)), None).finding.label == "washer"


@given(st.integers(16, 500), st.integers(16, 500), st.sampled_from([1, 3, 17, 90]), st.booleans())
def test_blocks_of_noise_never_pass(model, paper, height, width, block, grey):
    coarse = np.random.default_rng(height).integers(256, size=(height // block + 1, width // block + 1, 3), dtype="u1")
    image = cv2.resize(as_grey(coarse) if grey else coarse, (width, height), interpolation=cv2.INTER_NEAREST)
    assert model.inspect(image).verdict in ("invalid", "review")
    assert 0 <= (paper.model.inspect(image).score or 0) <= 1


def test_the_papers_method_names_parts(paper):
    parts = TAUGHT * 8
    assert sum(paper.model.inspect(photo(part, seed=seed)).label == part for seed, part in enumerate(parts)) >= 25


@pytest.mark.parametrize(("method", "families"), [("trained", {"chords", "colour"}), ("paper", {"PIS", "SWT"})])
def test_the_report_repeats_the_papers_comparisons(request, method, families):
    sections = {section.title: section for section in request.getfixturevalue(method).validation.sections()}
    alone = {row[0].split(",")[0] for row in sections["Each family alone against the adaptive choice"].table}
    assert alone >= families | {"adaptive choice"}
    rates = dict(sections["The SVM against other classifiers"].table[1:])
    assert list(rates) == ["SVM", "5 nearest neighbours", "neural network", "self-organising map"]
    assert min(float(rate.rstrip("%")) for rate in rates.values()) > 60


@pytest.mark.slow
def test_expect_through_the_command(cli, folder, tmp_path, trained):
    cli("train", "parts", folder, "-o", tmp_path / "m.npz", "--expect", "nut", "--no-damage")
    new = belt.write_set(tmp_path / "new", TAUGHT, 1, seed=5, size=SIZE)
    lines = map(json.loads, cli("inspect", tmp_path / "m.npz", new, "--json").stdout.splitlines())
    assert [(line["label"], line["verdict"]) for line in lines] == [
        (p, "pass" if p == "nut" else "fail") for p in TAUGHT
    ]
    mixed = photo(Placed("nut", (0.25, 0.5)), Placed("washer", (0.7, 0.5)))
    assert pickglass.load(tmp_path / "m.npz").inspect(mixed).verdict == "fail"


def test_a_station_imports_no_training_library(trained, paper, tmp_path):
    (tmp_path / "a").write_bytes(trained.content)
    (tmp_path / "b").write_bytes(paper.content)
    code = "import pickglass, sys; pickglass.load('a'); pickglass.load('b'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"sklearn", "scipy", "pickglass.training"} & set(modules)


@pytest.mark.parametrize("method", ["trained", "paper"])
def test_any_array_of_the_wrong_shape_or_range_is_refused(request, method):
    contents = model_file.unpack(request.getfixturevalue(method).content, "model")
    for name, array in contents.arrays.items():
        if "." not in name or name.startswith("size."):
            for wrong in (array[:-1], np.full_like(array, 2e9)):
                with pytest.raises(PickglassError, match="damaged"):
                    load_bytes(model_file.pack(contents._replace(arrays={**contents.arrays, name: wrong})))


def test_an_unknown_finder_is_refused(trained):
    contents = model_file.unpack(trained.content, "model")
    for finder in ("magic", "whole frame"):
        contents.card.settings["scene"]["finder"] = finder
        with pytest.raises(PickglassError, match="finding parts"):
            load_bytes(model_file.pack(contents))


def test_too_few_pictures_one_class_or_an_unknown_expectation_stop_training(folder):
    dataset = list_dataset(folder, Classes)
    for count, message in ((32, "too few pictures: washer has 2; give at least 3"), (10, "1 kind of part")):
        with pytest.raises(PickglassError, match=message):
            teach("parts", replace(dataset, samples=dataset.samples[:count]))
    with pytest.raises(PickglassError, match="choose one of bolt, left bracket"):
        teach("parts", dataset, expect="screw")


@pytest.mark.parametrize("method", ["default", pytest.param("paper", marks=pytest.mark.slow)])
def test_three_pictures_a_class_suffice_and_give_the_same_file_again(tmp_path, method):
    folder = belt.write_set(tmp_path, ["bolt", "nut"], 3, size=SIZE)
    first, second = (trained_on(folder, method=method) for _ in range(2))
    assert first.content == second.content
    assert [first.model.inspect(photo(part)).label for part in ("bolt", "nut")] == ["bolt", "nut"]


@pytest.mark.slow
def test_one_specimen_a_class_still_sets_limits_for_unknown_parts(folder):
    samples = [replace(s, group=s.label) for s in list_dataset(folder, Classes).samples if s.label in ("bolt", "nut")]
    trained = teach("parts", Dataset(samples))
    assert sorted(trained.validation.divided) == ["bolt", "nut"]
    assert [trained.model.inspect(photo(part)).verdict for part in ("nut", "washer")] == ["pass", "review"]


@pytest.mark.slow
def test_classes_that_look_alike_get_an_honest_figure_and_advice(tmp_path):
    belt.write_set(tmp_path, ["nut"], 10, size=SIZE)
    shutil.move(tmp_path / "nut", tmp_path / "also nut")
    _, model, validation = trained_on(belt.write_set(tmp_path, ["nut"], 10, seed=1, size=SIZE), damage=False)
    assert np.mean([sample.label == finding.label for sample, finding in validation.held_out]) <= 0.8
    conclusion = conclude(validation.held_out, model.card.labels)
    assert conclusion.fitness == "unfit"
    assert "confuses also nut and nut" in " ".join(conclusion.lines())


@pytest.mark.slow
def test_round_parts_that_differ_only_in_colour_and_relief(tmp_path):
    tokens = ["brass star", "brass cross", "copper star", "copper cross"]
    model = trained_on(belt.write_set(tmp_path, tokens, 8, size=SIZE, surface="paper"), damage=False).model
    named = [model.inspect(photo(token, seed=seed, surface="paper")).label for seed, token in enumerate(tokens * 5)]
    assert named == tokens * 5


def test_surfaces_are_judged_whole_with_more_pictures_than_exemplars(tmp_path, monkeypatch):
    monkeypatch.setattr(classifier, "MAX_EXEMPLARS", 12)

    def surface(grain, seed):
        field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(96, 96)), (0, 0), grain)
        return np.clip(128 + 20 * field / field.std(), 0, 255).astype(np.uint8)

    for name, grain in (("fine", 0.7), ("coarse", 1.4)):
        (tmp_path / name).mkdir()
        for seed in range(15):
            cv2.imwrite(str(tmp_path / name / f"{seed}.png"), surface(grain, seed))
    trained = trained_on(tmp_path)
    assert (trained.model.judge.scene.segmenter, len(trained.model.judge.classifier.exemplar_classes)) == (
        "whole frame",
        12,
    )
    assert [trained.model.inspect(surface(grain, 99)).label for grain in (0.7, 1.4)] == ["fine", "coarse"]
    assert trained.model.inspect(surface(4, 99)).verdict != "pass"


@pytest.mark.slow
def test_parts_that_differ_only_in_size_need_the_taught_frame(tmp_path):
    def disc(radius, seed, side=200):
        random = np.random.default_rng(seed)
        x, y = np.arange(side) - random.uniform(60, 140, (2, 1))
        cover = np.clip(radius - np.hypot(x, y[:, None]), -1, 1)
        return (120 + 80 * cover + random.integers(9, size=cover.shape)).astype(np.uint8)

    for name, radius in (("small", 40), ("large", 41)):
        (tmp_path / name).mkdir()
        for seed in range(20):
            cv2.imwrite(str(tmp_path / name / f"{seed}.png"), disc(radius, seed + 10 * radius))
    model = trained_on(tmp_path).model
    assert [model.inspect(disc(radius, seed)).label for seed in range(5) for radius in (40, 41)] == [
        "small",
        "large",
    ] * 5
    assert "taught size" in model.inspect(cv2.resize(disc(40, 0), (215, 215))).reason


@pytest.mark.slow
def test_cut_parts_are_named_if_taught_ones_were_cut(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "data")
    for part in ("nut", "bolt"):
        cv2.imwrite(str(tmp_path / "data" / part / "cut.png"), photo(Placed(part, (0.01, 0.5), 0)))
    trained = trained_on(tmp_path / "data", damage=False)
    assert "cut.png" in trained.validation.notes[-1]
    findings = [trained.model.inspect(photo(Placed(part, (0.4, 0.97)), seed=7)) for part in TAUGHT]
    assert [finding.label for finding in findings] == TAUGHT
    assert sum(finding.verdict == "pass" for finding in findings) >= 3
