"""What the classifier alone would pass under a wrong name, the verifiers stop."""

from dataclasses import replace

import cv2
import numpy as np

from benchmarks.accuracy_parts import passing_all, wrong_passes
from pickglass.labels import Classes
from pickglass.simulation import belt
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset

NAMES = ["bolt", "nut", "washer"]
GRAINS = {"fine": 0.7, "coarse": 1.1}


def test_the_papers_classifier_passes_no_spoilt_part_under_another_name(tmp_path):
    train, test = (
        list_dataset(belt.write_set(tmp_path / str(s), NAMES, 8, seed=s, size=(320, 240)), Classes) for s in (1, 2)
    )
    model = passing_all(teach("parts", train, method="paper", expect="nut").model)
    alone = replace(model, judge=replace(model.judge, verifier=None))
    with_verifier, without = (wrong_passes(own, model, test.samples, 6)[0] for own in (model, alone))
    assert with_verifier.total() - with_verifier["sliver"] == 0 < without.total() - without["sliver"]


def surface(name, seed):
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(128, 128)), (0, 0), GRAINS[name])
    return np.clip(128 + 20 * field / field.std(), 0, 255).astype(np.uint8)


def test_a_surface_that_is_partly_of_another_class_does_not_pass(tmp_path):
    for name in GRAINS:
        (tmp_path / name).mkdir()
        for seed in range(16):
            cv2.imwrite(str(tmp_path / name / f"{seed}.png"), surface(name, seed))
    model = teach("parts", list_dataset(tmp_path, Classes), expect="fine").model
    assert model.judge.band_verifier
    for turns in range(4):
        image = surface("fine", 100 + turns)
        assert model.inspect(image).verdict == "pass"
        for depth in (32, 64):
            np.rot90(image, turns)[:depth] = surface("coarse", 200)[:depth]
            assert model.inspect(image).verdict != "pass"
