"""`pickglass start` as a process, with its own broker, station and dashboard."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from pickglass.io.pictures import png_bytes
from pickglass.simulation.knit import draw_knit
from tests.conftest import PICKGLASS
from tests.rigs.broker import PATIENCE_S, free_port, wait_until
from tests.rigs.dashboard import Site, chromium
from tests.rigs.station import write_station_file

FREE_PORTS = "--port", "0", "--broker-port", "0", "--no-browser"


class Started(Site):
    def __init__(self, process, home, log):
        super().__init__(process.stdout.readline().strip(), home)
        self.process = process
        self.broker = wait_until(lambda: log.read_text().partition("Broker: ")[2], "the broker").split()[0]

    def station_pid(self):
        def child():
            pids = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
            return pids and int(pids[0])

        return wait_until(child, "the station's process")

    def judge(self, content):
        path = "/api/setup/judge?station=line-1&name=a.png"
        return self.request("POST", path, content, Content_Type="application/octet-stream")


@contextmanager
def started(home, *arguments):
    log = home.with_suffix(".log")
    command = [PICKGLASS, "start", *arguments, "--state-dir", home, *FREE_PORTS]
    with log.open("w") as errors, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as start:
        try:
            yield Started(start, home, log)
        finally:
            start.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


def deploy(cli, site, model):
    cli("deploy", model, "--station", "line-1", "--key", site.folder / "start.key", "--broker", site.broker)


def test_photographs_are_judged_once_they_are_chosen_and_a_second_copy_is_refused(cli, tmp_path):
    with started(tmp_path / "home") as site:
        assert site.get("fleet")["setup"] == "needed"
        site.post("setup/choose", camera="push", revision=0)
        assert site.url in cli("start", "--state-dir", site.folder, *FREE_PORTS, status=1).stderr
        site.tile(live=True, camera_kind="push")
        assert Site._json(site.judge(png_bytes(draw_knit(700, 5))))["code"] == "no_model"
    assert site.process.returncode == 0
    assert (site.folder / "start.key").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_a_new_user_gets_a_verdict_and_finds_everything_again_after_a_restart(need, cli, tmp_path, pilling_model):
    def photograph(name, content):
        return {"name": name, "mimeType": "image/png", "buffer": content}

    expect.set_options(timeout=PATIENCE_S * 1000)
    with chromium(need("chromium", "chromium")) as browser:
        page, errors = browser.new_page(viewport={"width": 390, "height": 844}), []
        page.on("pageerror", errors.append)
        with started(tmp_path / "home") as site:
            page.goto(site.url)
            page.get_by_role("button", name="Use photographs").dblclick(timeout=PATIENCE_S * 1000)
            expect(page.get_by_role("link", name="Teach a model")).to_have_attribute("href", "#teach?station=line-1")
            deploy(cli, site, pilling_model)
        with started(tmp_path / "home") as site:
            page.goto(f"{site.url}#setup")
            expect(page.get_by_role("heading", name="Judge a picture")).to_be_visible()
            files = [photograph("<b>2.png", png_bytes(draw_knit(700, 2))), photograph("big.png", bytes(16_000_001))]
            page.locator(".setup-drop input").set_input_files(files)
            expect(page.locator(".setup-results li")).to_have_text("fail Grade 2 <b>2.png", ignore_case=True)
            expect(page.get_by_role("alert")).to_contain_text("big.png: it has over 16 MB")
            wait_until(lambda: page.locator(".setup-results img").evaluate("img => img.naturalWidth"), "the picture")
            assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert not errors


@pytest.mark.slow
def test_the_largest_picture_passes_the_broker_and_a_larger_one_is_refused(tmp_path):
    noise = png_bytes(np.random.default_rng(0).integers(0, 256, (2000, 2600, 3), np.uint8))
    assert 15_000_000 < len(noise) < 16_000_000
    with started(tmp_path / "home") as site:
        site.post("setup/choose", camera="push", revision=0)
        site.tile(live=True, camera_kind="push")
        assert Site._json(site.judge(noise))["code"] == "no_model"
        assert b"more than 16 MB" in site.judge(noise + bytes(1_000_000)).content


@pytest.mark.slow
def test_a_station_from_a_file_is_started_again_and_never_outlives_its_supervisor(cli, tmp_path, pilling_model):
    elsewhere = {"url": f"mqtt://127.0.0.1:{free_port()}"}
    settings = {"station": "line-1", "camera": {"kind": "simulated", "fps": 5, "grades": [5]}, "mqtt": elsewhere}
    with started(tmp_path / "home", write_station_file(tmp_path / "mine.toml", settings)) as site:
        deploy(cli, site, pilling_model)
        first = site.station_pid()
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: any("signal 9" in problem for problem in site.get("fleet")["problems"]), "the notice")
        wait_until(lambda: not site.get("fleet")["problems"], "the restart")
        site.tile(live=True, task="pilling")
        second = site.station_pid()
        assert second != first
        site.process.kill()
    status = Path(f"/proc/{second}/status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text(), "the station's end")


@pytest.mark.slow
def test_a_station_file_that_cannot_run_ends_the_command_with_its_cause(cli, tmp_path):
    settings = {"station": "line-1", "model": "gone.npz", "camera": {"kind": "push"}}
    path = write_station_file(tmp_path / "mine.toml", settings)
    done = cli("start", path, "--state-dir", tmp_path / "home", *FREE_PORTS, status=1)
    assert "gone.npz" in done.stderr.splitlines()[-1]
