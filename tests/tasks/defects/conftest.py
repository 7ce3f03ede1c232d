import numpy as np
import pytest

from pickglass.simulation import weave
from pickglass.tasks.teaching import teach
from tests.tasks.defects.cloths import dataset_of, flawed, tiles

KINDS = {"hole": 10, "stain": 10, "broken end": 10, "broken pick": 4}


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="package")
def good_only(tmp_path_factory):
    pictures = {"good": tiles(np.random.default_rng(0), 40)}
    return teach("defects", dataset_of(tmp_path_factory.mktemp("good"), pictures, mm_per_px=0.25))


@pytest.fixture(scope="package")
def model(good_only):
    return good_only.model


@pytest.fixture(scope="package")
def labelled_data(tmp_path_factory):
    rng = np.random.default_rng(1)
    pictures = {kind: [flawed(rng, kind, 128)[0] for _ in range(count)] for kind, count in KINDS.items()}
    pictures["good"] = [weave.cloth(rng, 128, 128) for _ in range(40)]
    return dataset_of(tmp_path_factory.mktemp("labelled"), pictures)


@pytest.fixture(scope="package")
def labelled(labelled_data):
    return teach("defects", labelled_data)
