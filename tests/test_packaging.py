"""The ways to install, each run outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MAKEFLAGS", "ARGS")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def results(printed):
    return len(re.findall(r"^line-\d  #\d+ +(pass|fail|review)", printed, re.MULTILINE))


@pytest.fixture
def source(need, tmp_path):
    """A repository of the files that git would commit, with nothing built."""
    git, copy = need("git", "git"), tmp_path / "source"
    for name in run(git, "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "."],
    ):
        run(git, *step, cwd=copy)
    return copy


@pytest.fixture
def venv(tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    return tmp_path / "venv" / "bin"


def test_a_wheel_from_the_sdist_inspects_plainly_and_runs_the_demo_with_its_extras(
    source, venv, pilling_model, knit_data, tmp_path
):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    package = source / "edge" / "pickglass"
    written = {f"pickglass/{path.relative_to(package)}" for path in package.rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert written <= set(archive.namelist())
    shutil.rmtree(source)

    run(venv / "pip", "install", wheel, cwd=tmp_path)
    assert len(run(venv / "pickglass", "inspect", pilling_model, knit_data, cwd=tmp_path).splitlines()) == 20
    plain = subprocess.run(
        [venv / "pickglass", "train", "pilling", knit_data, "-o", "m.npz"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (plain.returncode, '".[train]"' in plain.stderr) == (1, True), plain.stderr
    run(venv / "pip", "install", f"{wheel}[all]", cwd=tmp_path)
    assert results(run(venv / "pickglass", "demo", "--frames", "5", cwd=tmp_path)) == 5


def test_an_install_from_git_runs_the_demo(source, venv, tmp_path):
    # pip 23 refuses a named requirement whose URL has no host.
    run(venv / "pip", "install", f"pickglass[all] @ git+file://localhost{source}", cwd=tmp_path)
    assert results(run(venv / "pickglass", "demo", "--frames", "5", cwd=tmp_path)) == 5


def test_make_demo_needs_nothing_else(source, need):
    assert results(run(need("make", "make"), "demo", "ARGS=--frames 5", cwd=source)) == 5
