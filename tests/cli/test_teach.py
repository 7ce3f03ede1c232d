"""`pickglass teach`: its gathering alone, and the whole command against a station and Mosquitto."""

import itertools
import json
import re
import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from pickglass import load
from pickglass.cli import pickglass
from pickglass.cli.remote import gathering
from pickglass.cli.remote.article_folder import ArticleFolder
from pickglass.errors import PickglassError
from pickglass.io.data_folders import add_view, origin_of, picture_digest
from pickglass.io.pictures import read_picture
from pickglass.mqtt.capture import Shot
from pickglass.mqtt.client import Refused
from pickglass.simulation import weave
from pickglass.simulation.faults import spoil
from tests.rigs.broker import wait_until
from tests.rigs.station import ON_REQUEST, StationProcess
from tests.tasks.defects.cloths import dataset_of, flawed, lit, tiles

SIDE = 128


def command(*arguments):
    """In this process, which spares each call the start of Python."""
    done = CliRunner().invoke(pickglass, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def standing(image, rng):
    """The same cloth again, with new noise."""
    return lit(image, rng.normal(1, 0.005, image.shape))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gather(tmp_path, monkeypatch):
    """Runs a gathering over those shots, of which the last comes again for ever."""
    monkeypatch.setattr(gathering, "PAUSE_S", 0)

    def run(shots, pictures=12, metres=None, cameras=(None,), scale=None, patience=60):
        done, waiting = gathering.Gathering(cameras, tmp_path, [], scale), itertools.chain(shots)
        last = []

        def take(camera):
            last[:] = [next(waiting, None) or last[0]]
            if isinstance(last[0], Exception):
                raise last[0]
            return last[0]

        return done, done.run(take, lambda: "R1", gathering.Goal(pictures, metres, patience))

    return run


def test_standing_cloth_and_an_empty_or_dark_view_are_skipped(gather, rng):
    cloth = tiles(rng, 12, SIDE)
    useless = [standing(cloth[0], rng), spoil(cloth[1], "no-cloth"), spoil(cloth[1], "cap"), standing(cloth[0], rng)]
    shots = [Shot([image], None) for image in (cloth[0], *useless, cloth[1], cloth[0], *cloth[2:])]
    done, early = gather([*shots[:3], Refused("busy", "try again"), *shots[3:]])
    assert early is None
    assert done.skipped == {gathering.STILL: 2, "no cloth": 1, "too dark": 1, gathering.SEEN: 1}
    assert all(np.array_equal(own.read(), image) for own, image in zip(done.by_camera[0], cloth, strict=True))


def test_a_length_is_covered_by_pictures_that_do_not_overlap(gather, rng):
    roll = weave.cloth(rng, SIDE, 2600)
    done, _ = gather((Shot([roll[row : row + SIDE]], 0.5, None, 700 + row / 2) for row in range(0, 2400, 50)), metres=1)
    assert (len(done.by_camera[0]), done.travel_mm) == (14, 1000)


def test_each_camera_gives_its_share_at_one_scale(gather, rng):
    shots = [Shot([image], (0.25, 0.2)[number % 2]) for number, image in enumerate(tiles(rng, 24, 100))]
    done, _ = gather(shots, cameras=("left", "right"))
    assert done.mm_per_px == 0.25
    assert [[sample.read().shape for sample in own] for own in done.by_camera] == [[(100, 100)] * 12, [(80, 80)] * 12]


def test_a_line_that_stops_ends_the_gathering_and_too_little_is_refused(gather, rng):
    shots = [Shot([image], 0.25) for image in tiles(rng, 3, SIDE)]
    with pytest.raises(PickglassError, match=r"gave only: standing cloth\. Nothing was saved"):
        gather(shots, patience=0.2)
    with pytest.raises(PickglassError, match="does not measure"):
        gather(shots, metres=5)
    with pytest.raises(PickglassError, match=r"and the earlier ones 0\.1"):
        gather(shots, scale=0.1)
    with pytest.raises(Refused):
        gather([Refused("this camera takes no pictures", "")])


@pytest.mark.parametrize("article", ["Twill 7", "../a/@b:" + "é" * 60])
def test_a_folder_holds_one_article(tmp_path, rng, article):
    with pytest.raises(PickglassError, match="no name"):
        ArticleFolder(tmp_path / "new").checked_article(None)
    add_view(tmp_path, tiles(rng, 1, 32), "good", article=article)
    folder = ArticleFolder(tmp_path)
    assert folder.checked_article(article) == article
    with pytest.raises(PickglassError, match="a folder of its own"):
        folder.checked_article("Canvas")
    (tmp_path / "labels.csv").write_text("file,label\n")
    with pytest.raises(PickglassError, match="label file"):
        ArticleFolder(tmp_path)


@pytest.fixture
def mill(tmp_path, broker, monkeypatch):
    """Gives a station without a model, which trusts mill.key."""
    monkeypatch.setenv("PICKGLASS_BROKER", broker.url)
    monkeypatch.chdir(tmp_path)
    command("keygen", "-o", "mill")

    def station(**settings):
        running = StationProcess(
            tmp_path / "station", "", broker.url, updates={"trusted_keys": [tmp_path / "mill.pub"]}, **settings
        )
        running.file.write_text(running.file.read_text().replace('model = ""\n', ""))
        return running

    return station


@pytest.mark.slow
def test_first_metres_then_later_rolls_and_another_article(mill, broker, tmp_path, rng):
    frames, data, listener = tmp_path / "frames", tmp_path / "plain", broker.listen()
    station = mill(camera={"kind": "folder", "path": frames, "fps": 100}, trigger=ON_REQUEST)
    teach = "teach", "line-1", "plain", "--key", "mill.key", "--pictures"

    def load_roll(name, article, pictures):
        shutil.rmtree(frames, ignore_errors=True)
        frames.mkdir()
        for number, image in enumerate(pictures):
            cv2.imwrite(str(frames / f"{number:03}.png"), image)
        if station.process:
            station.stop()
            wait_until(lambda: listener.payloads[station.topic("available")][-1] != b"online", "offline")
        station.start().online(listener)
        command("trigger", "--station", "line-1", "--set", "--roll", name, "--article", article)

    def inspected():
        return json.loads(command("trigger", "--station", "line-1", "--json"))

    def stored():
        return {picture_digest(read_picture(path)): origin_of(path).group for path in data.glob("*/*")}

    good, bare = tiles(rng, 17, SIDE), [spoil(image, "no-cloth", seed=1) for image in tiles(rng, 3, SIDE)]
    bad = [flawed(rng, kind, SIDE)[0] for kind in ("hole", "hole", "knot", "stain", "stray thread", "crease")]
    bad.append(spoil(weave.cloth(rng, SIDE, SIDE), "defocus", 0.4))
    try:
        load_roll("R1", "Plain 1", [*bare, good[0], standing(good[0], rng), *bad, *good[1:], *tiles(rng, 2, SIDE)])
        assert inspected()["code"] == "no_model"
        with pytest.raises(PickglassError, match="is running the article 'Plain 1'"):
            command(*teach, 24, "--article", "Twill")
        printed = command(*teach, 24, "--false-alarms", 0.002)
        print(printed)
        assert "no cloth (2), standing cloth (1)" in printed and "hole" in printed and "line-1 runs model" in printed
        assert set(stored()) <= set(map(picture_digest, good)) and len(stored()) >= 15
        first, result = load("plain.npz"), inspected()
        assert (result["verdict"], result["model"], first.card.article) == ("pass", first.sha256, "Plain 1")
        assert all(first.inspect(image).verdict != "pass" for image in bad)

        (tmp_path / "plain.npz").unlink()  # so that the rule can come from the station alone
        load_roll("R2", "plain 1", [lit(image, 0.85) for image in tiles(rng, 13, SIDE)])
        print(command(*teach, 12, "--shadow"))
        second = load("plain.npz")
        assert set(stored().values()) == {"R1", "R2"} and second.card.pictures > first.card.pictures
        assert (second.card.labels, second.card.article) == (first.card.labels, "Plain 1")
        assert inspected()["model"] == first.sha256
        assert f"candidate  {second.sha256[:12]}" in command("models", "--station", "line-1")

        before, canvas = stored(), tiles(rng, 13, SIDE, weave.CANVAS)
        load_roll("R3", "Plain 1", canvas)
        with pytest.raises(PickglassError, match="unlike the taught article"):
            command(*teach, 12)
        command("trigger", "--station", "line-1", "--set", "--article", "Canvas")
        with pytest.raises(PickglassError, match="a folder of its own"):
            command(*teach, 12)
        assert stored() == before and load("plain.npz").sha256 == second.sha256
        assert inspected()["code"] == "wrong_article"
        print(command("teach", "line-1", "canvas", "--key", "mill.key", "--pictures", 12))
        assert inspected()["model"] == load("canvas.npz").sha256
    finally:
        station.kill()
    assert "Traceback" not in station.log


@pytest.mark.slow
def test_metres_of_a_roll_under_two_cameras(mill, broker, tmp_path, rng):
    cameras, listener = [], broker.listen()
    for name, offset, light in ("left", 0, 1.0), ("right", 28, 0.8):
        dataset_of(tmp_path / name, {"good": [lit(image, light) for image in tiles(rng, 60, SIDE)]})
        cameras.append({"name": name, "offset_mm": offset, "kind": "folder", "path": tmp_path / name, "fps": 15})
    roll = {"width_mm": 60, "direction": "up", "mm_per_px": 0.25, "mm_per_frame": 24}
    with mill(camera=cameras, roll=roll) as station:
        station.online(listener)
        printed = command("teach", "line-1", "data", "--article", "Plain", "--roll", "R7", "--metres", 1.5)
        print(printed)
        card, kept = load("data.npz").card, list((tmp_path / "data" / "good").iterdir())
        assert float(re.search(r" over (\S+) m", printed)[1]) >= 1.5 and "To run it: pickglass deploy" in printed
        assert (card.mm_per_px, card.labels.per_100m) == (0.25, 1)
        assert {origin_of(path).group for path in kept} == {"R7"}
        darker = sum(read_picture(path).mean() < 0.9 * weave.PLAIN.level for path in kept)
        assert min(darker, len(kept) - darker) >= 10
        assert "accepted" in command("deploy", "data.npz", "--station", "line-1", "--key", "mill.key")
