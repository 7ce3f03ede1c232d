"""Accuracy on the benchmark sets must not fall. Each bound lies just beyond its figure in docs/accuracy.md.

A bound leaves room for a picture or two, or about a point on a large set. Tighten it when its figure improves.
"""

import numpy as np
import pytest
import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, so that the limit below reaches it
from threadpoolctl import threadpool_limits

from benchmarks import held_out, page
from benchmarks.accuracy_drift import pooled, rolls_taught
from benchmarks.accuracy_parts import counted, damage_outcomes, left_out, wrong_passes
from benchmarks.accuracy_pilling import (
    bare,
    dark_knit,
    nep_cloth,
    on,
    one_cloth_on_the_others,
    one_specimen_left_out,
    under_lamps,
)


@pytest.fixture(autouse=True)
def one_blas_thread():
    """As the command has. On a busy machine, BLAS's own threads make the training of parts ten times slower."""
    with threadpool_limits(1, "blas"):
        yield


def test_the_accuracy_page_is_as_the_benchmark_wrote_it():
    assert page.PAGE.read_text(encoding="utf-8") == page.text(), "edit benchmarks/page.md; make accuracy ARGS=page"


@pytest.mark.slow
def test_pilling_of_real_discs(data):
    figures = one_specimen_left_out(data / "pilling" / "discs").figures
    assert figures.mean_error <= 0.41
    assert figures.band_coverage >= 0.8
    assert figures.band_width <= 2.35
    assert (figures.false_passes, figures.invalid) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least_exact", "least_covered", "most_stopped"),
    [("knit-fixed", 0.99, 0.99, 2), ("knit-varied", 0.99, 0.99, 2), ("articles", 0.98, 0.98, 2)],
)
def test_pilling_on_real_cloth(data, name, least_exact, least_covered, most_stopped):
    done = held_out.trial("pilling", data / "pilling" / name)
    assert done.figures.accuracy >= least_exact
    assert done.figures.band_coverage >= least_covered
    assert done.figures.false_passes == 0
    assert len(done.good_stopped) <= most_stopped
    if name == "articles":
        figures = on(done.model, bare(sample for sample, _ in done.outcomes)).figures
        assert figures.accuracy >= 0.97
        assert figures.false_passes + figures.false_rejects <= 1


@pytest.mark.slow
def test_a_pilling_model_of_one_cloth_is_seldom_wrong_on_the_others(data):
    figures = one_cloth_on_the_others(data / "pilling" / "articles", step=4).figures
    assert (figures.false_passes + figures.false_rejects) / figures.pictures <= 0.005


@pytest.mark.slow
def test_pilling_on_dark_coarse_knit(data, tmp_path):
    figures = dark_knit(data / "pilling" / "knit-fixed", tmp_path).figures
    assert figures.accuracy >= 0.86
    assert figures.false_passes <= 2


@pytest.mark.slow
def test_pilling_against_an_unrubbed_piece_with_neps(tmp_path):
    trials = nep_cloth(tmp_path, ["neps"])
    assert trials["neps: taught, another piece"].figures.accuracy >= 0.87
    figures = trials["neps: not taught, another piece"].figures
    assert figures.false_passes + figures.false_rejects <= 1


@pytest.mark.slow
def test_pilling_of_patterned_cloth_under_four_lamps(data, tmp_path):
    figures = under_lamps(data / "cloth", tmp_path, 4).figures
    assert figures.accuracy >= 0.97
    assert figures.false_passes == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least_auroc", "most_passed", "most_stopped"),
    [
        ("aitex-00", 0.77, 1, 2),  # it has four defects, and reads 0.78 or 0.80 by the processor that trains it
        ("aitex-02", 0.985, 1, 4),
        ("aitex-04", 0.99, 0, 2),
        # The learned detector's figures move with its seed, and so with the processor that trains it.
        ("gingham", 0.97, 2, 2),
        ("stains-c1r1", 0.99, 3, 1),
        ("print-flowers", 0.94, 4, 3),
        ("print-tulips", 0.98, 4, 2),
        ("print-feathers", 0.82, 8, 4),
        ("bottle", 0.965, 9, 1),
        ("cookies", 0.92, 18, 2),
        ("kolektor", 0.93, 16, 6),
    ],
)
def test_defects_from_good_pictures_alone(data, name, least_auroc, most_passed, most_stopped):
    done = held_out.trial("defects", data / "defects" / name)
    assert done.figures.auroc >= least_auroc
    assert done.figures.false_passes <= most_passed
    assert len(done.good_stopped) <= most_stopped


@pytest.mark.slow
def test_a_model_of_one_roll_suits_the_others(data):
    good, defects, other_fabrics, spoilt = pooled(rolls_taught(data / "defects", "aitex-02", 1))
    assert np.mean(good) <= 0.09  # 6.5% or 7.8%, by the processor that trains it
    assert np.mean(defects) >= 0.96
    assert all(other_fabrics) and all(spoilt)


@pytest.mark.slow
def test_whole_strips_with_selvedge_and_roller(data):
    model = held_out.trial("defects", data / "defects" / "aitex-02").model
    figures = held_out.tested(model, data / "defects" / "strips").figures
    assert (figures.passed, figures.failed, figures.false_passes) == (4, 5, 0)


@pytest.mark.slow
def test_labelled_defects(data):
    figures = held_out.trial("defects", data / "defects" / "tilda").figures
    assert figures.balanced_accuracy >= 0.77
    assert figures.auroc >= 0.963
    assert figures.false_pass_rate <= 0.072
    assert figures.false_reject_rate <= 0.045
    assert figures.held_back / figures.should_pass <= 0.125


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least_right", "most_misnamed", "most_stopped"),
    [
        ("nuts", 0.99, 0, 2),
        ("fasteners", 0.975, 0, 1),
        ("steel", 0.98, 2, 38),
        ("shapes", 0.984, 5, 38),
        ("belt", 0.98, 1, 20),
        ("coins", 0.94, 22, 78),
    ],
)
def test_parts(data, name, least_right, most_misnamed, most_stopped):
    done = held_out.trial("parts", data / "parts" / name)
    assert done.figures.accuracy >= least_right
    assert done.misnamed <= most_misnamed
    assert len(done.good_stopped) <= most_stopped


@pytest.mark.slow
def test_damaged_bottles_and_biscuits_are_stopped(data, tmp_path):
    outcomes = damage_outcomes(tmp_path).items()
    damaged, sound = (
        [f.verdict != "pass" for (_, k), own in outcomes if k == kind for f in own] for kind in ("defect", "good")
    )
    assert np.mean(damaged) >= 0.9 and sum(sound) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nuts", "fasteners"])
def test_parts_that_were_never_taught_are_stopped(data, name):
    strangers, taught = left_out(data / "parts" / name)
    assert np.mean(strangers) >= 0.975
    assert np.mean(taught) <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least_exact"), [("nuts", 9), ("fasteners", 8)])
def test_scenes_of_real_parts_are_counted_and_hide_no_wrong_one(data, name, least_exact):
    done = held_out.trial("parts", data / "parts" / name)
    samples = [sample for sample, _ in done.outcomes]
    _, exact, _, wrongly_passed = counted(done.model, samples, 10)
    assert exact >= least_exact and not wrongly_passed
    passed, _ = wrong_passes(done.model, done.model, samples, 10)
    assert not any(passed[kind] for kind in ("whole", "faint", "small", "cut", "blurred", "long"))
