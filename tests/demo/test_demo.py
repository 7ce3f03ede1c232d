import re
import signal
import subprocess
import urllib.request

from tests.conftest import PICKGLASS


def test_the_demo_prints_what_came_back_and_leaves_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    lines = cli("demo", "--frames", 9, cwd=tmp_path).stdout.splitlines()
    assert len(lines) == 9
    assert all(re.match(r"line-[123]  #\d+ +(pass|fail|review) +grade [1-5]", line) for line in lines), lines
    assert not list(tmp_path.iterdir())


def test_the_demo_serves_its_dashboard_until_it_is_stopped(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with subprocess.Popen([PICKGLASS, "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line for line in demo.stderr if line.startswith("Dashboard")).split()[1]
            assert demo.stdout.readline().startswith("line-")
            assert url in next(line for line in demo.stderr if line.startswith("Dashboard"))
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
                assert b"Pickglass" in page.read()
        finally:
            demo.send_signal(signal.SIGTERM)
        assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode == 0
