"""The bench against a real station and broker."""

import re
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPException
from itertools import count
from urllib.parse import urlencode

import cv2
import pytest

import pickglass
from pickglass.io.pictures import png_bytes
from pickglass.reports.lot import lot_report
from pickglass.reports.sources import open_records
from pickglass.simulation.knit import draw_knit
from tests.conftest import PICKGLASS
from tests.rigs import gauge_blocks
from tests.rigs.bench import PUSH, Grader, Refused, bench_station, knit, taught
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.station import ON_REQUEST, SIMULATED, StationProcess


@pytest.fixture(scope="module")
def parts_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    pickglass.train("parts", gauge_blocks.write_set(folder / "data")).save(folder / "m.npz")
    return folder / "m.npz"


def lot_sheet(source):
    with open_records(source, None, None) as records:
        sheet = lot_report(records, "lot", "A7")
        header, *rows = sheet.rows()
        return sheet.summary, [row[header.index("grade")] for row in rows]


def test_grades_reach_the_lot_sheet_and_the_data_set(broker, site, tmp_path, pilling_model):
    with bench_station(tmp_path, pilling_model, broker, site, **PUSH) as station:
        grader = Grader(site, specimens=2, stages=[2000])
        grader.photograph(0, 0, knit(0, 5))
        grader.grade(0, 0, 5)
        blurred = grader.photograph(1, 2000, png_bytes(cv2.GaussianBlur(draw_knit(1, 4), (0, 0), 4)))
        assert "focus" in blurred["refusal"] and blurred["suggestion"] is None
        assert grader.photograph(1, 2000, knit(1, 1))["suggestion"]["grade"] == 1  # the wrong specimen
        picture = grader.photograph(1, 2000, knit(2, 5), knit(3, 5))
        assert (picture["frames"], picture["suggestion"]["grade"], picture["warning"]) == (2, 5, None)
        assert grader.grade(1, 2000, 5)["basis"] == "accepted"
        for files, refusal in ([knit(3, 5)], "picture of specimen 1"), ([b"text"], "not a picture"), ([], "no camera"):
            with pytest.raises(Refused, match=refusal):
                grader.photograph(2, 2000, *files)
        with pytest.raises(Refused, match="did not arrive whole"):
            grader.photograph(2, 2000, files='[["a.png", 100]]')
        for _ in range(2):  # the first answer was lost
            grader.photograph(2, 2000, knit(4, 2), token="0123456789", seen=0)
        assert grader.job["conclusion"]["outcome"] == "open"
        assert grader.grade(2, 2000, 3.5)["basis"] == "overridden"
        assert grader.job["conclusion"]["outcome"] == "met"
        grader.delivered()
        wait_until(lambda: lot_sheet(station.file)[0].endswith("; passed at 2,000 rubs"), "the reviews")
        assert lot_sheet(station.file)[1] == [5, None, None, 5, 3.5]
        assert taught(site) == [("3.5", "A7 specimen 2"), *[("5", "A7 specimen 1")] * 2, ("5", "A7 unrubbed")]

        grader.grade(2, 2000, 1.5)
        grader.withdraw(1, 2000)
        grader.delivered()
        assert taught(site) == [("1.5", "A7 specimen 2"), ("5", "A7 unrubbed")]
        wait_until(lambda: "was corrected to grade 1" in lot_sheet(station.file)[0], "the correction")
        assert grader.sheet().count("data:image/jpeg") == 2


@pytest.mark.slow
def test_a_camera_s_passing_pictures_are_kept_with_every_view(broker, site, tmp_path, pilling_model):
    settings = {"camera": SIMULATED | {"grades": [5]}, "trigger": ON_REQUEST | {"views": 2}}
    with bench_station(tmp_path, pilling_model, broker, site, **settings) as station:
        grader = Grader(site, each_unrubbed=True)
        assert [grader.photograph(specimen, 0)["frames"] for specimen in (1, 2, 3)] == [2, 2, 2]
        assert station.stop() == 0
        site.tile(live=False)
        with pytest.raises(Refused, match="not live"):
            grader.photograph(1, 125)
        grader.grade(1, 0, 5)
        grader.grade(1, 125, 4, without_picture=True)
        grader.delivered()
    assert len(taught(site)) == 2 and grader.rows()[0]["note"] == "no picture"


@pytest.mark.slow
@pytest.mark.parametrize(("other", "camera"), [("task", SIMULATED), ("task", PUSH["camera"]), ("article", SIMULATED)])
def test_it_grades_by_eye_under_a_model_for_something_else(broker, site, tmp_path, request, other, camera):
    if other == "task":
        model = request.getfixturevalue("parts_model")
    else:
        pickglass.train("pilling", request.getfixturevalue("knit_data"), article="rib").save(
            model := tmp_path / "m.npz"
        )
    with bench_station(tmp_path, model, broker, site, camera=camera, trigger=ON_REQUEST) as station:
        grader = Grader(site)
        picture = grader.photograph(1, 125, *[knit(0, 4)] * (camera["kind"] == "push"))
        assert f"another {other}" in picture["ungraded"] and picture["refusal"] is None
        assert grader.grade(1, 125, 4)["basis"] == "by eye"
        grader.delivered()
        assert station.last_seq() == (other == "article")
    assert taught(site) == [("4", "A7 specimen 1")]


@pytest.mark.slow
def test_a_kill_loses_no_grade_that_was_answered(broker, tmp_path):
    folder, answered = tmp_path / "dashboard", []

    @contextmanager
    def dashboard():
        command = [PICKGLASS, "dashboard", "--broker", broker.url, "--state-dir", folder, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            try:
                url = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+/", line)))
                site = Site(url, folder)
                site.tile(live=True, camera_kind="push")
                yield site, process
            finally:
                process.kill()

    with StationProcess(tmp_path, None, broker.url, **PUSH):
        for turn, delay in enumerate([0.15, 0.3, 0.45]):
            with dashboard() as (site, process), suppress(OSError, HTTPException):
                grader = Grader(site, number=turn and 1, specimens=12)
                threading.Timer(delay, process.kill).start()
                for seed, cell in enumerate(grader.job["cells"]):
                    if cell["rubs"] and not cell["assessment"]:
                        grader.photograph(*(place := (cell["specimen"], cell["rubs"])), knit(seed, 3))
                        grader.grade(*place, 3)
                        answered.append(place)
        with dashboard() as (site, _):
            grader = Grader(site, number=1)
            grader.delivered()
            assert answered and all(grader.cell(*place)["assessment"] for place in answered)
            assert len(taught(site)) == grader.job["graded"]


@pytest.mark.slow
def test_two_jobs_that_were_graded_by_eye_teach_a_model(broker, site, tmp_path):
    seeds, chosen = count(), {"set": "Bench line-1"}
    with bench_station(tmp_path, None, broker, site, **PUSH):
        for lot, grades in ("A7", [5, 4, 4, 3, 2, 1]), ("B1", [5, 4, 3, 2, 2, 1]):
            grader = Grader(site, lot=lot)
            by_stage = dict(zip([0, *grader.job["terms"]["stages"]], [5, *grades], strict=True))
            for specimen, rubs in [(cell["specimen"], cell["rubs"]) for cell in grader.job["cells"]]:
                assert "no model" in grader.photograph(specimen, rubs, knit(next(seeds), by_stage[rubs]))["ungraded"]
                grader.grade(specimen, rubs, by_stage[rubs])
            grader.delivered()
    summary, grades = lot_sheet(site.folder)
    assert grades == [5, *(grade for grade in (5, 4, 4, 3, 2, 1) for _ in range(3))]
    assert "no model's pass rule" in summary and "yet to review" not in summary
    assert b"Graded by eye" in site.request("GET", "/api/rolls/sheet?kind=lot&station=line-1").content
    site.post("teach/train", **chosen)
    training = wait_until(lambda: (state := site.get("teach/set", **chosen)["training"])["result"] and state)
    query = urlencode(chosen | {"run": training["run"]})
    (tmp_path / "m.npz").write_bytes(site.request("GET", f"/api/teach/model?{query}").content)
    model = pickglass.load(tmp_path / "m.npz").against(draw_knit(500, 5))
    assert model.card.pictures == 38
    assert [model.inspect(draw_knit(500 + grade, grade)).grade for grade in range(1, 6)] == [1, 2, 3, 4, 5]
