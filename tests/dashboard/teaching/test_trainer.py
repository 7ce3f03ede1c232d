import os
import shutil
import signal

import cv2
import numpy as np
import pytest

from pickglass.dashboard.teaching.data_set import Edit
from pickglass.dashboard.teaching.data_sets import DataSets
from pickglass.dashboard.teaching.run_files import Rules
from pickglass.dashboard.teaching.trainer import Trainer
from pickglass.errors import PickglassError
from pickglass.io.data_folders import add_picture
from pickglass.simulation import weave
from pickglass.tasks import load_bytes
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.pretend import Pretender

pytestmark = pytest.mark.slow


@pytest.fixture
def knits(knit_data, tmp_path):
    data_set = DataSets(tmp_path).create("knits", "pilling")
    shutil.copytree(knit_data, data_set.data, dirs_exist_ok=True)
    return data_set


@pytest.fixture
def trainer():
    yield (trainer := Trainer())
    trainer.close()


def process_of(trainer):
    return [own.process for own in trainer._processes.values()][-1]


def test_it_gives_the_commands_bytes_whatever_is_edited_meanwhile(knits, trainer, pilling_model):
    trainer.start(knits, Rules(), None)
    with pytest.raises(PickglassError, match="is being trained"):
        trainer.start(knits, Rules(), None)
    knits.edit([picture.id for picture in knits.pictures()[:5]], Edit(delete=True))
    run = wait_until(lambda: trainer.state(knits).run, "a model")
    assert (trainer.folder_of(knits, run)[0] / "model.npz").read_bytes() == pilling_model.read_bytes()

    trainer.start(knits, Rules(), None)
    process = process_of(trainer)
    trainer.cancel(knits, trainer.state(knits).running.run)
    state = Trainer().state(knits)
    assert (process.returncode, state.run, state.running, state.failure) == (-signal.SIGKILL, run, None, None)


def test_a_run_that_ends_badly_says_why(knits, trainer):
    trainer.start(knits, Rules(pass_grade=9), None)
    assert "pass_grade" in wait_until(lambda: trainer.state(knits).failure, "the refusal")
    trainer.start(knits, Rules(), None)
    os.kill(process_of(trainer).pid, signal.SIGKILL)
    assert "lack of memory" in wait_until(lambda: trainer.state(knits).failure, "the failure")

    trainer.start(knits, Rules(), None)
    process_of(trainer).stdin.close()  # as when the dashboard dies
    assert process_of(trainer).wait(PATIENCE_S) == 1
    assert "dashboard was stopped" in Trainer().state(knits).failure


def test_a_model_for_an_area_camera_stops_a_looser_weft(broker, site):
    rng, cloth = np.random.default_rng(0), DataSets(site.folder / "datasets").create("cloth", "defects")
    for _ in range(16):
        add_picture(cloth.data, weave.cloth(rng, 128, 128), "good")
    Pretender(broker).report(camera_kind="v4l2")
    site.tile(live=True)
    site.post("teach/train", set="cloth", station="line-1")
    run = wait_until(lambda: site.get("teach/set", set="cloth")["training"]["run"], "a model")
    model = load_bytes(site.request("GET", f"/api/teach/model?set=cloth&run={run}").content, "it")
    assert model.inspect(weave.cloth(rng, 128, 128)).verdict == "pass"
    assert model.inspect(cv2.resize(weave.cloth(rng, 128, 96), (128, 128))).verdict == "fail"
