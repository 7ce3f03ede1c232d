"""The paper's steps against independent implementations."""

import cv2
import numpy as np
import pytest
import pywt
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from pickglass.simulation import belt
from pickglass.tasks.parts.fit.baselines import BASELINES
from pickglass.tasks.parts.paper import features as paper_features
from pickglass.tasks.parts.paper.classifier import FeatureChoice
from pickglass.tasks.parts.paper.region_growing import grow_region
from pickglass.tasks.parts.paper.search import FeatureCandidate, climb_ladder, export_svm, fit_class_pca
from pickglass.tasks.parts.segmentation import REGION_GROWING, segment
from tests.reference.parts import hu_moments


@pytest.fixture(scope="module")
def part():
    return segment(belt.photograph("left bracket", seed=3), REGION_GROWING, in_colour=False)


def test_the_region_grows_from_the_peak_and_no_further_than_its_own_blob():
    saliency = np.full((30, 30), 10, np.uint8)
    saliency[5:15, 5:15], saliency[8:11, 8:11], saliency[20:25, 20:25] = 120, 200, 150
    saliency[15, 5:15] = 80  # below half the peak, but nearer to the region than to the rest
    expected = np.zeros_like(saliency)
    expected[5:16, 5:15] = 1
    assert (grow_region(saliency) == expected).all()


def test_haar_details_are_those_of_pywavelets():
    picture = np.random.default_rng(0).random((128, 128))
    for ours, theirs in zip(paper_features.haar(picture), pywt.wavedec2(picture, "haar", level=6)[:0:-1], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_invariants_are_hus(part):
    found = paper_features.invariants(part)
    undone = np.sign(found) * np.abs(found) ** [1, 2, 2, 2, 4, 3, 4]
    np.testing.assert_allclose(undone, hu_moments(part.mask), rtol=1e-6)
    np.testing.assert_allclose(undone, cv2.HuMoments(cv2.moments(part.mask)).ravel(), rtol=1e-6)


def test_edge_patterns_of_a_rectangle(part):
    (contour,), _ = cv2.findContours(np.pad(np.ones((5, 10), np.uint8), 1), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    assert (paper_features.edge_patterns(part._replace(contour=contour)) * 26).round().tolist() == [
        16,
        0,
        6,
        0,
        0,
        4,
        0,
    ]


def test_spherical_wavelets_see_a_centred_disc_change_with_latitude_only(part):
    disc = cv2.circle(np.zeros_like(part.mask), (80, 80), 50, 1, cv2.FILLED)
    bands = paper_features.spherical_wavelets(part._replace(mask=disc, planes=255 * disc[None])).reshape(6, 3)
    by_latitude, by_longitude, _ = np.square(bands).sum(axis=0)
    # The disc covers 2r^2 / (1 + r^2) of the hemisphere, and the details hold all its variance.
    covered = 2 * 0.625**2 / (1 + 0.625**2)
    assert by_latitude == pytest.approx(covered * (1 - covered), abs=0.01)
    assert by_longitude < 0.01


def test_the_indicator_is_the_residual_of_pca_after_both_rules():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(400, 2))
    features = np.hstack(
        [hidden[:, [0, 0, 0, 1, 1]] + 0.2 * random.normal(size=(400, 5)), random.normal(size=(400, 1))]
    )
    features[:, 5] += 0.4 * hidden[:, 0]  # mostly its own noise, so its communality is low
    model = fit_class_pca(features, FeatureChoice("INV", 6))
    assert (model.scale > 0).tolist() == [True] * 5 + [False]
    standard = ((features - features.mean(axis=0)) / features.std(axis=0))[:, :5]
    pca = PCA(2).fit(standard)
    residual = np.square(standard - pca.inverse_transform(pca.transform(standard))).sum(axis=1)
    np.testing.assert_allclose(model.indicator({"INV": features}), np.log(residual + 0.01), atol=1e-8)


@pytest.mark.parametrize(("seen", "count"), [([0, 1], 2), ([0, 1, 2, 3, 4], 5), ([1, 3, 4], 6), ([0, 2], 3)])
def test_the_exported_svm_is_scikit_learns(seen, count):
    random = np.random.default_rng(0)
    classes = random.choice(seen, 80)
    svm = SVC(C=8, gamma=0.3, decision_function_shape="ovo").fit(random.normal(classes[:, None], 1, (80, 3)), classes)
    ours = export_svm(svm, count)
    for point in random.normal(2, 2, (30, 3)):
        decisions = ours.decision_values(point)
        assert (decisions > 0).sum(axis=1).argmax() == svm.predict([point])[0]
        theirs = svm.decision_function([point])[0] * (-1 if len(seen) == 2 else 1)
        np.testing.assert_allclose(decisions[np.ix_(seen, seen)][np.triu_indices(len(seen), 1)], theirs, atol=1e-9)


@pytest.mark.parametrize(
    ("rates", "chosen", "rung"),
    [([0.8, 0.952, 0.91, 0.958], 1, 0.95), ([0.5, 0.9, 0.7], 1, None), ([0.99, 1], 1, 0.99)],
)
def test_the_ladder_keeps_the_first_candidate_on_the_highest_rung(rates, chosen, rung):
    candidates = [FeatureCandidate([], rate) for rate in rates]
    assert climb_ladder(candidates) == (candidates[chosen], rung)


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns_three_clouds(name):
    random, classes = np.random.default_rng(0), np.arange(90) % 3
    points, others = np.eye(3)[classes] + random.normal(0, 0.1, (2, 90, 3))
    assert (BASELINES[name](points, classes, others, 0) == classes).all()
