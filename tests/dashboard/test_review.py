import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from pickglass.dashboard import review
from pickglass.dashboard.server import serving
from pickglass.history import database
from pickglass.io.data_folders import origin_of
from pickglass.io.pictures import find_pictures, read_picture
from pickglass.labels import Classes, Flaws, Grades
from pickglass.reports.lot import lot_report
from pickglass.reports.sources import open_records
from pickglass.station.config.settings import read_station_file
from pickglass.station.storage.journal import Journal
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
    first = site.post("reviews", id=case["result"]["id"], label="2")["reviewed"]
    data = Path(site.post("reviews", id=case["result"]["id"], label="3.5", replaces=first["time"])["folder"])
    saved = find_pictures(data)
    assert [path.parent.name for path in saved] == ["3.5", "3.5"]
    assert {read_picture(path).tobytes() for path in saved} == {picture(1, view).tobytes() for view in (0, 1)}
    assert {origin_of(path)[:2] for path in saved} == {("specimen s7", 0.05)}
    assert site.post("next") is None
    assert site.rows()[0]["reviewed_as"] == "3.5"
    assert "is not a grade" in refusal(site, id=case["result"]["id"], label="good")


def test_a_review_reaches_both_sheets_and_a_withdrawn_one_neither(broker, site, tmp_path, pilling_model):
    tables = '[context]\nlot = "A7"\n[journal]\nkeep_pass_every = 1'
    path = station_file(tmp_path, pilling_model, tables, broker.url, 'kind = "simulated"\nfps = 2\ngrades = [5]')
    with running(path):
        case = wait_until(lambda: site.post("next", passes=True), "a picture to review")
        slip = wait_until(lambda: site.post("next", passes=True, skipped=[case["result"]["id"]]))["result"]["id"]
        assert site.post("reviews", id=case["result"]["id"], label="2", by="QA")["warning"] is None
        time = site.post("reviews", id=slip, label="1", by="QA")["reviewed"]["time"]
        assert site.post("withdraw", id=slip, replaces=time, by="Lab")["warning"] is None
    assert [each.parent.name for each in find_pictures(site.folder / "reviewed")] == ["2"]
    assert [row["reviewed_by"] for row in site.rows() if row["reviewed_by"]] == ["QA"]
    with Journal(read_station_file(path).state_dir) as journal:
        assert [json.loads(each.json)["by"] for each in journal.events() if each.kind == "review"] == [
            "QA",
            "QA",
            "Lab",
        ]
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
        line.inspect("fail")
        show(site, line)
        site.post("reviews", id="1-1", label="1")
        site.post("withdraw", id="1-2", replaces=site.post("reviews", id="1-2", label="5")["reviewed"]["time"])
        assert site.post("next")["result"]["seq"] == 2
    line.takes_reviews = True
    with serving(broker.settings, tmp_path / "history") as url, database.reading(tmp_path / "history") as connection:
        assert len(database.unsent_reviews(connection)) == 2
        show(Site(url).listening(), line)
        wait_until(lambda: not database.unsent_reviews(connection), "the review to be taken")
    last = {
        each["seq"]: (each["label"], each["withdrawn"]) for each in heard.json("pickglass/line-1/request/review", 5)
    }
    assert last == {1: ("1", False), 2: (None, True)}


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
    first = site.post("reviews", id=key, label="4")
    assert site.post("reviews", id=key, label=None, replaces=first["reviewed"]["time"])["folder"] is None
    assert find_pictures(Path(first["folder"])) == []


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
    line.without_picture.add(1)  # so that no copy is made
    show(site, line)
    key = site.get("station", station="line-1")["gallery"][0]["id"]
    line.journal, line.seq = "second", 0
    line.inspect("pass")
    line.report(rate=2.0)
    site.tile(rate=2.0, counted=2)
    assert "has lost the journal" in refusal(site, id=key, label="2")
    assert not (site.folder / "reviewed").exists()


def test_one_name_is_not_given_to_a_picture_of_several_parts(broker, site):
    line = Pretender(broker, labels=Classes(("bolt", "nut"), ("nut",)), task="parts")
    line.inspect("fail", label="bolt", counts={"bolt": 1, "nut": 2})
    line.inspect("fail", label="bolt", trigger="belt")
    show(site, line)
    assert [site.post("reviews", id=key, label="nut")["folder"] for key in ("1-1", "1-2")] == [None, None]
    assert [row["reviewed_as"] for row in site.rows()] == ["nut", "nut"]
    assert not (site.folder / "reviewed").exists()


def test_articles_do_not_mix_under_a_model_that_names_none(broker, site):
    line = Pretender(broker, labels=Flaws((), 1.0), task="defects")
    for article in "Rib", "twill", "rib ":
        line.inspect("fail", label="defect", context={"article": article})
    show(site, line)
    for seq in 1, 2, 3:
        site.post("reviews", id=f"1-{seq}", label="OK")
    folders = [path.parts[-3:-1] for path in find_pictures(site.folder / "reviewed")]
    assert folders == [("defects Rib", "good")] * 2 + [("defects twill", "good")]


def test_a_review_of_format_1_can_be_withdrawn(broker, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "history-1", tmp_path / "history")
    (entry,) = (each for each in database.read_entries(folder) if each.reviewed_at)
    with serving(broker.settings, folder) as url:
        receipt = Site(url).post("withdraw", id=entry.key, replaces=entry.reviewed_at)
    assert "may still lie in" in receipt["warning"]  # Its station is away, so its file's name cannot be known.
    assert not any(each.reviewed_at for each in database.read_entries(folder))
