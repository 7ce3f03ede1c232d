import signal
import subprocess

import pytest

from pickglass.simulation.knit import draw_knit, write_knits
from tests.conftest import PICKGLASS


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("inpsect", "'inpsect'; see `pickglass --help`"),
        ("deploy model.npz --station line-1", "'--key'; see `pickglass deploy --help`"),
        ("status --jsno", "'--json'"),
        ("inspect frames model.npz", "put model.npz before frames"),
        ("evaluate data model.npz", "put model.npz before data"),
        ("train pilling data -o m.npz --pass-grade good", "'good' is not a valid number"),
    ],
)
def test_wrong_use_is_one_line(cli, tmp_path, typed, said):
    done = cli(*typed.split(), status=2, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert said in line
    assert not done.stdout


def test_help_lists_the_commands(cli):
    assert "\n  inspect " in cli("--help").stdout
    assert "\n  inspect " in cli(status=2).stderr


def test_output_to_a_full_disk_is_one_line(pilling_model, knit_data):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        command = [PICKGLASS, "inspect", pilling_model, knit_data]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "No space left" in line


def test_ctrl_c_in_training_writes_nothing(knit_data, tmp_path):
    command = [PICKGLASS, "train", "pilling", knit_data, "-o", tmp_path / "model.npz", "--bees", "1000"]
    # A shell's background job inherits an ignored SIGINT.
    with subprocess.Popen(["env", "--default-signal=INT", *command], stderr=subprocess.PIPE, text=True) as training:
        training.stderr.readline()
        training.send_signal(signal.SIGINT)
        assert training.stderr.read().endswith("Interrupted.\n")
    assert training.returncode == 130
    assert not list(tmp_path.iterdir())


def test_training_says_why_few_specimens_with_doubtful_grades_go_to_review(cli, tmp_path):
    shown_and_called = [(1, 2), (2, 4), (3, 1), (3, 5), (4, 2), (5, 3), (5, 4)]
    pictures = ((called, draw_knit(seed, shown)) for seed, (shown, called) in enumerate(shown_and_called))
    done = cli("train", "pilling", write_knits(tmp_path / "data", pictures), "-o", tmp_path / "model.npz")
    assert "Most pictures go to review, since 7 specimens give a wide band" in done.stdout


def test_a_key_may_be_named_with_its_suffix(cli, tmp_path):
    cli("keygen", "-o", "plant.key", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plant.key", "plant.pub"]
