import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

import pickglass
from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.inspection.anomaly.false_alarms import fit_tail
from pickglass.simulation import weave
from pickglass.tasks import load_bytes, open_judge
from pickglass.tasks.teaching import teach
from tests.tasks.defects.cloths import dataset_of, dyed, flawed, tiles, touches
from tests.tasks.defects.conftest import KINDS


def test_the_command_teaches_from_good_cloth_and_reports(cli, tmp_path, rng):
    dataset_of(tmp_path / "data", {"good": tiles(rng, 12)})
    cv2.imwrite(str(tmp_path / "hole.png"), flawed(rng, "hole")[0])
    model, report = tmp_path / "m.npz", tmp_path / "report.html"
    done = cli("train", "defects", tmp_path / "data", "-o", model, "--report", report)
    for text in (done.stdout + done.stderr, report.read_text()):
        assert "576 in a shift" in text
        assert "miss rate is unknown" in text
        assert "smallest planted defect that it finds nine times in ten" in text
    finding = json.loads(cli("inspect", model, tmp_path / "hole.png", "--json").stdout)
    assert (finding["verdict"], finding["label"], len(finding["regions"])) == ("fail", "defect", 1)
    assert finding["score"] == pickglass.load(model).inspect(cv2.imread(str(tmp_path / "hole.png"))).score


@pytest.mark.slow
def test_a_data_set_in_halves_trains_on_one_and_evaluates_on_the_other(cli, tmp_path, rng):
    holes = [flawed(rng, "hole", 96) for _ in range(3)]
    dataset_of(tmp_path / "set/train", {"good": tiles(rng, 9, 96)})
    dataset_of(tmp_path / "set/test", {"good": tiles(rng, 2, 96), "hole": [image for image, _ in holes]})
    dataset_of(tmp_path / "set/ground_truth", {"hole": [np.uint8(255) * (mask > 0) for _, mask in holes]})
    cli("train", "defects", tmp_path / "set", "-o", tmp_path / "m.npz")
    figures = json.loads(cli("evaluate", tmp_path / "m.npz", tmp_path / "set", "--json").stdout)
    assert (figures["pictures"], figures["should_fail"], figures["false_passes"], figures["trained_on"]) == (5, 3, 0, 0)


@pytest.mark.parametrize(
    ("counts", "method", "cause"),
    [
        ({"hole": 9}, "default", "no pictures of good cloth"),
        ({"good": 7}, "default", "too few pictures of good cloth"),
        ({"good": 9}, "paper", "2 of defects"),
    ],
)
def test_too_little_stops_training(tmp_path, rng, counts, method, cause):
    with pytest.raises(PickglassError, match=cause):
        teach("defects", dataset_of(tmp_path, {k: tiles(rng, n, 64) for k, n in counts.items()}), method=method)


@pytest.mark.slow
def test_a_few_grey_pictures_among_colour_ones_do_not_stop_training(tmp_path, rng):
    pictures = [dyed(tile) for tile in tiles(rng, 9, 96)] + tiles(rng, 4, 96)
    model = teach("defects", dataset_of(tmp_path, {"good": pictures})).model
    assert "colour" in {own.kind for own in model.card.sensitivity}


@pytest.mark.slow
def test_outliers_are_named_and_left_out(tmp_path, rng):
    outliers = [flawed(rng, kind)[0] for kind in ("hole", "hole", "stain", "broken end")]
    outliers += [weave.cloth(rng, article=weave.TWILL), np.zeros((256, 256), np.uint8)]
    trained = teach("defects", dataset_of(tmp_path, {"good": outliers + tiles(rng, 40)}))
    assert trained.model.card.pictures == 40
    assert all(f"{index:03}.png" in trained.validation.notes[1] for index in range(6))
    assert all(trained.model.inspect(image).verdict != "pass" for image in outliers)
    assert len(trained.validation.held_out) == 46


@pytest.mark.parametrize("rolls", [1, 2, 3])
def test_the_fewest_pictures_from_few_rolls_still_teach(tmp_path, rng, rolls):
    dataset = dataset_of(tmp_path, {"good": tiles(rng, 8, 96)})
    samples = [replace(sample, group=f"roll {index % rolls}") for index, sample in enumerate(dataset.samples)]
    trained = teach("defects", replace(dataset, samples=samples))
    assert any("fewer than 3 rolls" in note for note in trained.validation.notes) == (rolls < 3)
    assert trained.model.inspect(weave.cloth(rng, 96, 96)).verdict == "pass"
    assert trained.model.inspect(flawed(rng, "hole", 96)[0]).verdict == "fail"


@pytest.mark.slow
def test_selvedge_in_the_taught_pictures_is_not_learnt_as_cloth(tmp_path, rng):
    def edged():
        return weave.with_selvedge(rng, weave.cloth(rng, 300, 200), background=50, selvedge=24)

    model = teach("defects", dataset_of(tmp_path, {"good": [edged() for _ in range(12)]})).model
    assert model.inspect(edged()).verdict == "pass"
    assert model.inspect(weave.plant(rng, edged(), "knot", 1.2, (200, 90))[0]).verdict == "fail"


@pytest.mark.slow
def test_a_coarse_weave_gets_the_longer_shifts(tmp_path, rng):
    coarse = weave.Article(end_px=11.5, pick_px=12.5)
    model = teach("defects", dataset_of(tmp_path, {"good": tiles(rng, 10, article=coarse)})).model
    assert model.judge.settings.config.max_shift == 32
    assert model.inspect(weave.cloth(rng, article=coarse)).verdict == "pass"


@pytest.mark.slow
def test_false_alarms_set_the_limit(tmp_path, rng):
    dataset = dataset_of(tmp_path, {"good": tiles(rng, 100, 96)})
    lax, strict = (teach("defects", dataset, false_alarms=rate) for rate in (0.2, 0.001))
    fresh = tiles(rng, 200, 96)
    # The limit also allows for drift, of which this cloth has none, so fewer than the stated 40 fail.
    assert 10 <= sum(lax.model.inspect(image).verdict == "fail" for image in fresh) <= 70
    assert sum(strict.model.inspect(image).verdict == "fail" for image in fresh) <= 1
    assert "58 in a shift" in strict.validation.notes[0]


@pytest.mark.parametrize("rate", [0.01, 0.001])
def test_a_tail_fitted_to_64_scores_keeps_its_rate_on_average(rng, rate):
    """Maxima follow Gumbel's law, whose true rate beyond a limit is known."""
    limits = np.array([fit_tail(rng.gumbel(0, 2, 64), prior=0).value_at(-math.log(rate)) for _ in range(1500)])
    assert 0.5 * rate < np.mean(-np.expm1(-np.exp(-limits / 2))) < 1.1 * rate


@pytest.mark.parametrize("kind", KINDS)
def test_a_taught_kind_is_named_however_rare(labelled, rng, kind):
    findings = [labelled.model.inspect(flawed(rng, kind, 128)[0]) for _ in range(10)]
    assert all(finding.verdict == "fail" for finding in findings)
    assert sum(finding.label == finding.regions[0].label == kind for finding in findings) >= 8


@pytest.mark.parametrize("kind", ["knot", "crease", "stray thread"])
def test_a_kind_never_taught_still_fails(labelled, rng, kind):
    for _ in range(4):
        image, mask = flawed(rng, kind, 128)
        finding = labelled.model.inspect(image)
        assert finding.verdict == "fail"
        assert touches(finding.regions[0], mask)


def test_each_region_has_its_own_kind(labelled, rng):
    image = weave.cloth(rng, 400, 300)
    assert labelled.model.inspect(image).verdict == "pass"
    for kind, at in (("hole", (80, 70)), ("stain", (300, 200))):
        image, _ = weave.plant(rng, image, kind, 1.2, at)
    assert [region.label for region in sorted(labelled.model.inspect(image).regions, key=lambda r: r.x)] == [
        "hole",
        "stain",
    ]


def test_the_report_of_kinds_rests_on_every_picture_held_out(labelled, labelled_data):
    assert sorted(o.sample.path for o in labelled.validation.held_out) == sorted(s.path for s in labelled_data.samples)
    kinds = labelled.validation.sections()[2].table
    assert {row[0]: int(row[1]) for row in kinds[1:]} == KINDS


@pytest.mark.slow
def test_a_seed_gives_one_file_and_fewer_specimens_can_be_tried(labelled, labelled_data):
    assert teach("defects", labelled_data).content == labelled.content
    assert len(labelled.validation.with_share(0.25)) == len(labelled_data.samples)


@pytest.mark.slow
def test_a_single_example_of_a_single_kind(tmp_path, rng):
    hole = flawed(rng, "hole", 96)[0]
    model = teach("defects", dataset_of(tmp_path, {"good": tiles(rng, 8, 96), "Hole": [hole]})).model
    assert (model.inspect(hole).verdict, model.inspect(hole).label) == ("fail", "Hole")


def test_the_papers_method_tells_gross_faults_from_a_few_pictures(tmp_path, rng):
    def torn():
        return cv2.circle(weave.cloth(rng, 96, 96), rng.integers(30, 66, 2).tolist(), 25, 20, -1)

    data = dataset_of(tmp_path, {"good": tiles(rng, 8, 96), "tear": [torn() for _ in range(8)]})
    trained = teach("defects", data, method="paper")
    assert trained.model.judge.network.hidden_weights.shape == (16, 32)
    assert [trained.model.inspect(image).label for image in (torn(), weave.cloth(rng, 96, 96))] == ["tear", "good"]
    assert trained.validation.sections()[0].table[1:] == [("6", "100%"), ("7", "100%"), ("10", "unknown")]


def test_every_array_is_checked_on_load(labelled):
    contents = model_file.unpack(labelled.content, "model")
    for name, array in contents.arrays.items():
        for wrong in (array[1:], array[None], array.astype(np.float32), array + 1e300):
            with pytest.raises(PickglassError, match="damaged"):
                load_bytes(model_file.pack(contents._replace(arrays={**contents.arrays, name: wrong})))


@pytest.mark.parametrize(
    "change",
    [
        {"reach": 33},
        {"reach": -16},
        {"colour": True},
        {"layout": {"side": 4096, "level": 9, "roughness": 0, "edged": False}},
    ],
)
def test_settings_cannot_drive_the_kernels_out_of_range(good_only, change):
    card, _, arrays = model_file.unpack(good_only.content, "model")
    with pytest.raises(ValueError, match=r"optics|shape"):
        open_judge("defects", card.settings | {"optics": card.settings["optics"] | change}, arrays, card.labels)
