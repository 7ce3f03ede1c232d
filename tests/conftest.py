import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tests.rigs.broker import Mosquitto

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

PICKGLASS = str(Path(sys.executable).with_name("pickglass"))


@pytest.fixture(scope="session")
def need():
    """need("mosquitto", "mosquitto") gives the program's path, or skips with the command that installs it."""

    def find(program, package):
        if path := shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/sbin"):
            return path
        stop = pytest.fail if os.environ.get("PICKGLASS_NO_SKIPS") else pytest.skip
        stop(f"needs {program}: sudo apt-get install {package}")

    return find


@pytest.fixture
def broker(need, tmp_path):
    need("mosquitto", "mosquitto")
    with Mosquitto(tmp_path / "broker") as running:
        yield running


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("PICKGLASS_DATA"):
        pytest.skip("needs the benchmark sets: set PICKGLASS_DATA")
    return Path(os.environ["PICKGLASS_DATA"])


@pytest.fixture(scope="session")
def cli():
    """Runs the installed command, and checks its exit status unless `status` is None."""

    def run(*arguments, status=0, **options):
        done = subprocess.run([PICKGLASS, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
        assert status in (None, done.returncode), done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def pins(monkeypatch):
    """gpiozero's mock pins, for the devices of this process: pins.pin(17).drive_high()."""
    from gpiozero import Device
    from gpiozero.pins.mock import MockFactory, MockPWMPin

    with MockFactory(pin_class=MockPWMPin) as factory:
        monkeypatch.setattr(Device, "pin_factory", factory)
        yield factory
        factory.reset()


@pytest.fixture(scope="session")
def knit_data(tmp_path_factory):
    """A DATA folder of simulated jersey, 288 px square: four specimens of each grade, from seeds below 100."""
    from pickglass.simulation.knit import draw_knit, write_knits

    grades = [1, 2, 3, 4, 5] * 4
    return write_knits(tmp_path_factory.mktemp("knit"), ((g, draw_knit(seed, g)) for seed, g in enumerate(grades)))


@pytest.fixture(scope="session")
def pilling_model(knit_data, cli, tmp_path_factory):
    """The path of a model taught on `knit_data`."""
    path = tmp_path_factory.mktemp("model") / "pilling.npz"
    cli("train", "pilling", knit_data, "-o", path)
    return path


@pytest.fixture(scope="session")
def gauged(cli, tmp_path_factory):
    """A parts `model` with tolerances, taught on the drawn parts in `data`, and what `train` `printed`."""
    from tests.rigs import gauge_blocks as blocks

    folder = tmp_path_factory.mktemp("gauged")
    data, model = blocks.write_set(folder / "parts"), folder / "model.npz"
    flags = [word for text in blocks.TOLERANCES for word in ("--tolerance", text)]
    printed = cli("train", "parts", data, "-o", model, "--mm-per-px", blocks.MM_PER_PX, *flags).stdout
    return SimpleNamespace(data=data, model=model, printed=printed)
