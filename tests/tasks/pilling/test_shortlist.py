"""A large set is measured only by the detectors that a pilot sample shortlists."""

import pytest

from pickglass.labels import Grades
from pickglass.simulation.knit import FABRICS, draw_knit, varied_light, write_knits
from pickglass.tasks.pilling.fit import learner
from pickglass.training.data.datasets import read_dataset


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    knits = ((k % 5 + 1, draw_knit(k, k % 5 + 1, FABRICS["jersey"], varied_light(k))) for k in range(40))
    return read_dataset(write_knits(tmp_path_factory.mktemp("knits"), knits), Grades).samples


def test_a_shortlist_keeps_every_picture_and_a_detector_as_good_as_the_best(samples, monkeypatch):
    whole = learner.make_estimator(samples, "default", 0, learner.Options())
    monkeypatch.setattr(learner, "MANY_PICTURES", 20)
    monkeypatch.setattr(learner, "PILOT_PICTURES", 20)
    short = learner.make_estimator(samples, "default", 0, learner.Options())
    assert short.table.samples == whole.table.samples
    assert set(short.table.detectors) < set(whole.table.detectors)
    best, found = (min(one.error for one in own.fit(own.table.rows)[1]) for own in (whole, short))
    assert found <= best + 0.02
