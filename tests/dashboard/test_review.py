import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from pickglass.dashboard import review
from pickglass.dashboard.server import serving
from pickglass.history import database
from pickglass.io.data_folders import origin_of
from pickglass.io.pictures import find_pictures, read_picture
from pickglass.labels import Classes, Grades
from pickglass.reports.lot import lot_report
from pickglass.reports.sources import open_records
from pickglass.training.data.datasets import read_dataset
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.line import running, station_file
from tests.rigs.pretend import Pretender, picture


def show(site, line):
    line.report(rate=1.0)
    site.tile(rate=1.0, counted=line.seq)


def refusal(site, **body):
    response = site.request("POST", "/api/reviews", json.dumps(body), Content_Type="application/json")
    assert response.status == 409
    return response.content.decode()


def test_a_review_saves_the_original_and_a_second_one_moves_it(broker, site):
    line = Pretender(broker)
    line.inspect("fail", context={"specimen": "S7"}, views=2, mm_per_px=0.05)
    show(site, line)
    case = site.post("next")
    assert case["suggested"] == "2"
    site.post("reviews", id=case["result"]["id"], label="2")
    data = Path(site.post("reviews", id=case["result"]["id"], label="3.5")["folder"])
    saved = find_pictures(data)
    assert [path.parent.name for path in saved] == ["3.5", "3.5"]
    assert {read_picture(path).tobytes() for path in saved} == {picture(1, view).tobytes() for view in (0, 1)}
    assert {origin_of(path)[:2] for path in saved} == {("specimen S7", 0.05)}
    assert site.post("next") is None
    assert site.rows()[0]["reviewed_as"] == "3.5"
    assert "is not a grade" in refusal(site, id=case["result"]["id"], label="good")


def test_a_review_reaches_the_sheets_of_the_history_and_of_the_station(broker, site, tmp_path, pilling_model):
    tables = '[context]\nlot = "A7"\n[journal]\nkeep_pass_every = 1'
    path = station_file(tmp_path, pilling_model, tables, broker.url, 'kind = "simulated"\nfps = 2\ngrades = [5]')
    with running(path):
        case = wait_until(lambda: site.post("next", passes=True), "a picture to review")
        assert site.post("reviews", id=case["result"]["id"], label="2")["warning"] is None
    for source in (path, site.folder):
        with open_records(source, None, None) as records:
            assert "1 corrected by a person, lowest grade 2; failed" in lot_report(records, "lot", "A7").summary


def test_a_review_that_the_station_refuses_is_kept_and_the_reviewer_is_told(broker, site):
    line = Pretender(broker)
    line.takes_reviews = False
    line.inspect("fail")
    show(site, line)
    saved = site.post("reviews", id=site.post("next")["result"]["id"], label="4")
    assert "line-1 did not take it (unknown verb" in saved["warning"]
    assert site.rows()[0]["reviewed_as"] == "4"


def test_a_review_is_sent_again_until_its_station_takes_it(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(review, "_RESEND_S", 0.05)
    line, heard = Pretender(broker), broker.listen()
    line.takes_reviews = False
    with serving(broker.settings, tmp_path / "history") as url:
        site = Site(url).listening()
        line.inspect("fail")
        show(site, line)
        site.post("reviews", id=site.post("next")["result"]["id"], label="1")
    line.takes_reviews = True
    with serving(broker.settings, tmp_path / "history") as url, database.reading(tmp_path / "history") as connection:
        assert len(database.unsent_reviews(connection)) == 1
        show(Site(url).listening(), line)
        wait_until(lambda: not database.unsent_reviews(connection), "the review to be taken")
    assert heard.json("pickglass/line-1/request/review", 2)[-1]["label"] == "1"


def test_doubts_come_first_and_passes_apart(broker, site):
    line = Pretender(broker)
    for verdict in "review", "fail", "invalid", "fail", "fail":
        line.inspect(verdict)
    line.inspect("pass", kept=True)
    line.inspect("review", kept=False)
    line.without_picture.add(5)
    show(site, line)
    seen = []
    while case := site.post("next", skipped=[each["id"] for each in seen]):
        seen.append(case["result"])
    assert [each["seq"] for each in seen] == [1, 4, 2, 3]
    assert site.post("next", passes=True)["result"]["seq"] == 6
    assert site.post("next", station="line-2") is None


def test_a_picture_confirmed_as_invalid_teaches_nothing(broker, site):
    line = Pretender(broker)
    line.inspect("invalid", reason="dark")
    show(site, line)
    key = site.post("next")["result"]["id"]
    data = Path(site.post("reviews", id=key, label="4")["folder"])
    assert site.post("reviews", id=key, label=None)["folder"] is None
    assert find_pictures(data) == []


@pytest.mark.parametrize("label", ["../../escaped", "M6/M8 <b>"])
def test_no_name_leads_out_of_the_folder_and_each_reads_back(broker, site, label):
    line = Pretender(broker, labels=Classes(("bolt", label), ("bolt",)), task="../..")
    line.inspect("fail", label=label)
    line.inspect("review", label=label)
    show(site, line)
    site.post("reviews", id=site.post("next")["result"]["id"], label=" BOLT ")
    data = Path(site.post("reviews", id=site.post("next")["result"]["id"], label=label)["folder"])
    assert data.resolve().parent == site.folder / "reviewed" / "line-1"
    samples = {sample.label: sample for sample in read_dataset(data, Classes).samples}
    assert set(samples) == {"bolt", label}
    assert np.array_equal(read_picture(samples[label].path), picture(1))


def test_a_number_of_a_lost_journal_never_gets_the_new_journals_picture(broker, site):
    line = Pretender(broker, labels=Grades((2.0, 4.0), 3.0))
    line.inspect("fail")
    show(site, line)
    key = site.get("station", station="line-1")["gallery"][0]["id"]
    line.journal, line.seq = "second", 0
    line.inspect("pass")
    line.report(rate=2.0)
    site.tile(rate=2.0, counted=2)
    assert "has lost the journal" in refusal(site, id=key, label="2")
    assert not (site.folder / "reviewed").exists()


def test_the_page_prints_a_whole_command_that_keeps_the_live_rule(broker, site, page):
    line = Pretender(broker)
    line.inspect("fail")
    line.report(rate=1.0, article="Men's rib $1", model_name="rib (2).npz")
    site.tile(rate=1.0, counted=1)
    page.goto(site.url + "#review")
    page.get_by_role("button", name="Confirm").click()
    folder = site.folder / "reviewed" / "line-1" / "pilling Men's rib $1"
    command = page.locator(".receipt code").text_content()
    assert shlex.split(command) == [
        "pickglass",
        "train",
        "pilling",
        str(folder),
        "--like",
        "rib (2).npz",
        "-o",
        "next.npz",
    ]
    assert len(find_pictures(folder)) == 1
