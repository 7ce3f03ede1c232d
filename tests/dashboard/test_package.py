import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.benchmarks.endurance_dashboard import measure

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_every_file_of_the_page_is_packaged(tmp_path):
    """`build_py` lays out what a wheel holds, but for the compiled kernels."""
    source = tmp_path / "source"
    source.mkdir()
    for name in "pyproject.toml", "setup.py", "MANIFEST.in", "README.md":
        shutil.copy(ROOT / name, source)
    for name in "edge", "ext":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__", "*.so"))
    subprocess.run([sys.executable, "setup.py", "-q", "build_py", "-d", tmp_path / "built"], cwd=source, check=True)
    written, packaged = (
        {str(path.relative_to(page)) for path in page.rglob("*")}
        for page in (top / "pickglass" / "dashboard" / "page" for top in (ROOT / "edge", tmp_path / "built"))
    )
    assert {"vendor/uPlot.iife.min.js", "vendor/uPlot.LICENSE"} <= packaged == written


@pytest.mark.slow
def test_many_stations_lose_no_result_on_their_way_to_the_page(need):
    need("mosquitto", "mosquitto")
    sent, stored, *_ = measure(20, 4, need("chromium", "chromium"))
    assert stored == sent == 400
