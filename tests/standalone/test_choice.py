import sys
from contextlib import closing
from unittest import mock

import pytest

from pickglass.devices.cameras import aravis, v4l2_node
from pickglass.errors import PickglassError
from pickglass.standalone import camera_search, choice, supervisor
from pickglass.station.config.settings import read_station_file
from tests.rigs.broker import wait_until

CARDS = {"video0": b'Loupe "3"\0\0', "video1": None, "video10": b"bcm2835-codec-decode"}


class Node:
    def __init__(self, path):
        if path.name not in CARDS:
            raise PermissionError
        self._card = CARDS[path.name]

    def identity(self):
        return self._card and v4l2_node.Identity(self._card, b"usb")

    def formats(self):
        return iter(["H264", "MJPG"])

    def set_format(self, code, width, height):
        return v4l2_node.Layout(code, 640, 480, 0)

    def close(self):
        pass


@pytest.fixture
def local(tmp_path, monkeypatch):
    """On a machine with a USB camera and its second node, a codec, a forbidden node and an industrial camera."""
    (tmp_path / "dev/v4l/by-id").mkdir(parents=True)
    for name in [*CARDS, "video2"]:
        (tmp_path / "dev" / name).touch()
    (tmp_path / "dev/v4l/by-id/usb-loupe").symlink_to(tmp_path / "dev/video0")
    monkeypatch.setattr(camera_search, "DEVICES", tmp_path / "dev")
    monkeypatch.setattr(camera_search, "find_spec", lambda name: None)
    monkeypatch.setattr(v4l2_node, "Node", Node)
    monkeypatch.setattr(aravis, "camera_names", lambda: ["Acme-7"])
    monkeypatch.setattr(choice, "search_cameras", camera_search.find_cameras)
    return choice.ChosenStation(tmp_path, None, mock.Mock(problem=None, is_running=False))


def test_each_camera_on_offer_gives_a_station_file_that_reads(local, tmp_path):
    assert [offer.name for offer in local.search(industrial=False)[0]] == ['Loupe "3"', "Photographs"]
    offers, problems = local.search(industrial=True)
    assert len(problems) == 1
    assert "video2" in problems[0]
    files = []
    for revision, offer in enumerate(offers):
        local.choose(offer.id, "free", revision)
        files.append(read_station_file(tmp_path / "station.toml"))
    kinds = [(each.camera.kind, each.trigger.kind) for each in files]
    assert kinds == [("v4l2", "free"), ("genicam", "free"), ("push", "request")]
    assert (files[0].camera.device, files[0].camera.width) == (str(tmp_path / "dev/v4l/by-id/usb-loupe"), 640)
    assert local.state().note is None


def test_a_choice_overwrites_neither_another_persons_nor_an_edit(local, tmp_path):
    camera = local.search(industrial=False)[0][0].id
    local.choose("push", "request", 0)
    local.choose("push", "request", 0)
    with pytest.raises(PickglassError, match="someone else"):
        local.choose(camera, "request", 0)
    with (tmp_path / "station.toml").open("a") as file:
        file.write("[journal]\nresults_mb = 5\n")
    local.choose(camera, "request", 1)
    (kept,) = tmp_path.glob("station-until-*.toml")
    assert "results_mb" in kept.read_text()
    assert kept.name in local.state().note


def test_a_station_that_hangs_is_killed(monkeypatch):
    monkeypatch.setattr(supervisor, "START_S", 0)
    with closing(supervisor.Supervisor([sys.executable, "-c", "import signal; signal.pause()"])) as watching:
        watching.restart()
        assert "hung" in wait_until(lambda: watching.poll() or watching.problem, "the watchdog")
