import re
import signal
import subprocess
import urllib.request

import pytest

from tests.conftest import PICKGLASS


@pytest.mark.slow
def test_the_demo_prints_what_came_back_and_leaves_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    lines = cli("demo", "--frames", 3, cwd=tmp_path).stdout.splitlines()
    assert len(lines) == 3
    assert all(re.match(r"line-[123]  #\d+ +(pass|fail|review) +\w", line) for line in lines), lines
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_demo_shows_three_tasks_and_serves_its_dashboard_until_it_is_stopped(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with subprocess.Popen([PICKGLASS, "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stderr if line.startswith("Dashboard")).split()[1]
            awaited = {"pass grade 5", "fail grade 2", "pass good", "fail defect", "pass bolt", "fail washer"}
            while awaited:
                _, number, *words = demo.stdout.readline().split()
                assert int(number[1:]) < 1000, awaited
                awaited.discard(" ".join(words))
            assert url in next(line for line in demo.stderr if line.startswith("Dashboard"))
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert b"Pickglass" in page.read()
        finally:
            demo.send_signal(signal.SIGTERM)
        assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode == 0
