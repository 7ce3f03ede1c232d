"""`trigger`, `capture` and `report`, against a station and Mosquitto."""

import csv
import json
import os
import pty
import subprocess
from contextlib import suppress

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from pickglass.cli import pickglass
from pickglass.errors import PickglassError
from pickglass.io.data_folders import origin_of
from pickglass.io.pictures import read_picture
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.mqtt.messages import Response, ReviewRequest
from pickglass.simulation.knit import draw_knit
from tests.conftest import PICKGLASS
from tests.rigs.broker import free_port, wait_until
from tests.rigs.line import journalled, running, station_file

ON_REQUEST = '[trigger]\nkind = "request"\n'
FOLDER = 'kind = "folder"\npath = "frames"'


def command(*arguments, status=0, keys=None):
    """In this process, which spares each call the start of Python."""
    done = CliRunner().invoke(pickglass, list(map(str, arguments)), input=keys, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.fixture
def frames(tmp_path):
    """The third is too large for one message."""
    pictures = [
        draw_knit(800, 5),
        draw_knit(801, 2),
        np.random.default_rng(0).integers(0, 255, (400, 500, 3), np.uint8),
    ]
    (tmp_path / "frames").mkdir()
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(tmp_path / "frames" / f"{number}.png"), picture)
    return pictures


@pytest.fixture
def bench(tmp_path, pilling_model, broker, frames, monkeypatch):
    monkeypatch.setenv("PICKGLASS_BROKER", broker.url)
    return station_file(tmp_path, pilling_model, f'{ON_REQUEST}[context]\nmill = "North"', broker.url, FOLDER)


def online(broker):
    heard = broker.listen("pickglass/line-1/available").payloads["pickglass/line-1/available"]
    wait_until(lambda: b"online" in heard, "the station")


def test_a_context_that_is_set_once_outlives_a_restart_and_yields_to_the_trigger(bench, broker):
    trigger = "trigger", "--station", "line-1"
    with running(bench):
        online(broker)
        assert command(*trigger, "--set", "--lot", "A7", "--roll", "R1") == "mill=North  lot=A7  roll=R1\n"
        assert command(*trigger, "--rubs", 500) == "#1  pass  grade 5  mill=North  lot=A7  roll=R1  rubs=500\n"
        command(*trigger, "--set", "--roll", "")
        statuses = broker.listen("pickglass/line-1/status").payloads["pickglass/line-1/status"]
        wait_until(lambda: statuses and json.loads(statuses[-1])["context"] == {"mill": "North", "lot": "A7"})
    with running(bench):
        online(broker)
        result = json.loads(command(*trigger, "--context", "mill=South", "--specimen", "2", "--json"))
        assert (result["seq"], result["context"]) == (2, {"mill": "South", "lot": "A7", "specimen": "2"})
        crowd = [f"--context=k{number}=v" for number in range(31)]
        assert "invalid" in command(*trigger, *crowd)
        with pytest.raises(PickglassError, match="over 32 keys"):
            command(*trigger, "--set", *crowd)


def test_another_article_than_the_model_s_is_invalid(tmp_path, knit_data, broker, frames):
    command("train", "pilling", knit_data, "-o", tmp_path / "m.npz", "--article", "Jersey 180")
    trigger = "trigger", "--station", "line-1", "--broker", broker.url
    with running(station_file(tmp_path, "m.npz", ON_REQUEST, broker.url, FOLDER)):
        online(broker)
        assert command(*trigger, "--article", "jersey 180").startswith("#1  pass")
        command(*trigger, "--set", "--article", "Rib")
        assert command(*trigger).startswith("#2  invalid  article=Rib  wrong article")


@pytest.mark.parametrize("service", [False, True])
def test_capture_saves_the_camera_s_own_pixels_under_their_keys(service, bench, broker, frames, tmp_path):
    data = tmp_path / "data"
    capture = "capture", bench, data, "--label", "3-4", "--label", "3", "--label", "h=a/b"
    if service:
        with running(bench) as station:
            online(broker)
            command(*capture, keys="3-h x\nq3")
        assert journalled(station) == []
    else:
        broker.stop()
        command(*capture, keys="3-h x\nq3")
    saved = sorted(data.glob("*/*"), key=lambda path: path.stat().st_size)
    assert [path.parent.name for path in saved] == ["a%2Fb", "a%2Fb"]
    assert all(np.array_equal(read_picture(path), frame) for path, frame in zip(saved, frames[1:], strict=True))
    assert origin_of(saved[0]).group == origin_of(saved[1]).group


def test_capture_takes_single_keys_at_a_terminal(bench, broker, tmp_path):
    broker.stop()
    (tmp_path / "data" / "good").mkdir(parents=True)
    ours, theirs = pty.openpty()
    with subprocess.Popen([PICKGLASS, "capture", bench, tmp_path / "data"], stdin=theirs, stdout=theirs) as process:
        # A key that comes before the prompt is dropped, as it would be for a person.
        wait_until(lambda: os.write(ours, b"g") and list(tmp_path.glob("data/good/*.png")), "a picture")
        wait_until(lambda: os.write(ours, b"q") and process.poll() is not None, "the end")
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0


def test_a_report_reads_the_journal_of_a_running_station(bench, broker, tmp_path):
    page, table = tmp_path / "lot.html", tmp_path / "lot.csv"
    with running(bench):
        online(broker)
        for rubs in (500, 2000):
            command("trigger", "--station", "line-1", "--lot", "=A7", "--specimen", "1", "--rubs", rubs)
        summary = command("report", "specimen", bench, "1", "-o", page, "-o", table)
    assert summary.startswith("specimen 1: 2 results (1 pass, 1 fail")
    assert "grade 3\N{EN DASH}4 and above" in page.read_text()
    with table.open(encoding="utf-8-sig") as file:
        assert [(row["lot"], row["rubs"]) for row in csv.DictReader(file)] == [("'=A7", "500"), ("'=A7", "2000")]
    assert "2 results" in command("report", "shift", tmp_path / "state", "-o", page)
    assert "neither .html nor .csv" in command("report", "lot", bench, "-o", tmp_path / "x.pdf", status=2)
    assert "as 06:00" in command("report", "shift", bench, "--from", "6h", "-o", page, status=2)
    with pytest.raises(PickglassError, match="neither a journal nor a history"):
        command("report", "lot", tmp_path / "frames", "-o", page)


@pytest.mark.slow
def test_the_dashboard_s_history_gives_the_journal_s_report(bench, broker, tmp_path):
    history, tables = tmp_path / "history", [tmp_path / "journal.csv", tmp_path / "history.csv"]
    dashboard = subprocess.Popen([PICKGLASS, "dashboard", "--port", str(free_port()), "--state-dir", history])

    def recorded():
        with suppress(PickglassError):
            return "2 results" in command("report", "lot", history, "-o", tables[1])

    try:
        with running(bench):
            online(broker)
            for rubs in (500, 2000):
                command("trigger", "--station", "line-1", "--lot", "A7", "--specimen", "1", "--rubs", rubs)
            wait_until(recorded, "the history")
            command("report", "lot", history, "-o", tmp_path / "lot.html")
    finally:
        dashboard.terminate()
        dashboard.wait()
    command("report", "lot", bench, "-o", tables[0])
    assert tables[0].read_bytes() == tables[1].read_bytes()
    assert "<img" in (tmp_path / "lot.html").read_text()  # fetched from the station


def test_a_station_s_sheets_count_the_reviews_that_it_was_sent_and_miss_what_it_dropped(bench, broker, tmp_path):
    table = tmp_path / "lot.csv"
    with running(bench) as station, StationClient(BrokerSettings(url=broker.url)) as caller:
        online(broker)
        for lot in ("A7", "B8", "C9"):
            command("trigger", "--station", "line-1", "--lot", lot, "--specimen", "1")
        first = journalled(station, 1)[0]
        assert command("report", "lot", bench, "a7", "-o", table).endswith("; passed\n")
        for label in ("4", "2"):
            caller.call("line-1", "review", ReviewRequest(id=first.id, seq=1, label=label), Response)
        with pytest.raises(Refused, match="no result 2 with that id"):
            caller.call("line-1", "review", ReviewRequest(id=first.id, seq=2, label="5"), Response)
        assert "1 corrected by a person, lowest grade 2; failed" in command("report", "lot", bench, "A7", "-o", table)
        with table.open(encoding="utf-8-sig") as file:
            (row,) = csv.DictReader(file)
        assert (row["verdict"], row["review"], row["station_verdict"]) == ("fail", "corrected", "pass")
        command("trigger", "--station", "line-1", "--lot", "A7", "--specimen", "2")
        station.recorder.journal.forget(2)
    assert "the lot began with result no. 1" in command("report", "lot", bench, "A7", "-o", table)


@pytest.mark.slow
def test_a_pattern_stands_for_the_stations_that_match_and_misses_none_that_is_off(bench, broker, capsys):
    listener = broker.listen("pickglass/+/available")
    for name in "line-2", "loom-1":
        listener.publish(f"pickglass/{name}/available", b"offline", retain=True)
    with running(bench):
        online(broker)
        assert command("trigger", "--station", "line-[1]", "--set", "--lot", "A7") == "line-1: mill=North  lot=A7\n"
        result = json.loads(command("trigger", "--station", "li?e-1", "--json"))
        assert (result["station"], result["context"]["lot"]) == ("line-1", "A7")
        with pytest.raises(PickglassError, match="1 of 2 stations did not accept"):
            pickglass(["models", "--station", "line-*", "line-1", "--timeout", "3"])
        printed = capsys.readouterr().out
        assert printed.count("line-1: holds 1") == 1 and "line-2: no answer" in printed and "loom" not in printed
        listed = command("status", "--station", "lo*", "--json")
        assert [json.loads(line)["station"] for line in listed.splitlines()] == ["loom-1"]
    with pytest.raises(PickglassError, match="no station matches 'press-"):
        command("models", "--station", "press-*")
    assert "one at a time" in command("acknowledge", "--station", "line-*", status=2)
