"""`pickglass amend` and `report roll`, with journals, a real station and a dashboard."""

import csv

import pytest
from msgspec import structs

from pickglass.dashboard.server import serving
from pickglass.history.decisions import DecisionStore
from pickglass.station.storage.decisions import read_amendments
from pickglass.station.storage.journal import Journal
from tests.reports.test_accounting import history
from tests.reports.test_wide_roll import SHARED, station
from tests.rigs.broker import wait_until
from tests.rigs.dashboard import Site
from tests.rigs.station import ON_REQUEST, StationProcess
from tests.rigs.wide_roll import BEGAN

pytestmark = pytest.mark.slow

PARTS = {"left": station("left", 0, SHARED), "right": station("right", 870, SHARED, 400)}


def journal_of(folder, results):
    folder.mkdir(parents=True)
    with Journal(folder, writable=True) as journal:
        journal.write([structs.replace(each, journal=journal.id) for each in results])
    return folder


def held(state):
    with Journal(state) as journal:
        return [(each.action, each.by) for each in read_amendments(journal)]


def test_several_sources_or_one_history_give_one_sheet(cli, tmp_path):
    sources = [journal_of(tmp_path / name, results) for name, results in PARTS.items()]
    with history(tmp_path / "dashboard", **PARTS):
        pass
    out = tmp_path / "roll.csv"
    printed = {
        cli("report", "roll", *given, "-o", out).stdout
        for given in (sources, [*sources, "r-1"], [tmp_path / "dashboard"])
    }
    (summary,) = printed
    assert "accepted" in summary and "7 points, 4 defects" in summary
    assert "incomplete" in cli("report", "roll", sources[0], "-o", out).stdout
    assert "both hold" in cli("report", "roll", sources[0], tmp_path / "dashboard", "-o", out, status=None).stderr

    done = cli("amend", tmp_path / "dashboard", "R-1", "--dismiss", 2, "--rename", 1, "hole", "--by", "Ada")
    assert "defect 2 (slub, 1500 mm, at 3.00 m): dismissed" in done.stdout and "6 points, 3 defects" in done.stdout
    assert done.stdout.endswith(cli("report", "roll", tmp_path / "dashboard", "-o", out).stdout)
    rows = list(csv.DictReader(out.open(encoding="utf-8-sig")))
    assert {(row["number"], row["by"]) for row in rows if row["item"] == "amendment"} == {("1", "Ada"), ("2", "Ada")}
    assert "if you meant 'hole'" in cli("amend", tmp_path / "dashboard", "--rename", 1, "hoel").stderr
    assert "no defect 9" in cli("amend", tmp_path / "dashboard", "--dismiss", 9, status=None).stderr


def test_a_change_reaches_the_journal_and_the_history_whichever_was_told(cli, broker, tmp_path, pilling_model):
    state, heard = journal_of(tmp_path / "left" / "state", PARTS["left"]), broker.listen()
    process = StationProcess(state.parent, pilling_model, broker.url, "left", trigger=ON_REQUEST)
    with serving(broker.settings, tmp_path / "dashboard") as url:
        site = Site(url).listening()

        def roll():
            return site.get("rolls/map", station="left", roll="R-1")

        with process:
            process.online(heard)
            site.tile("left", counted=len(PARTS["left"]))
            assert "2 points" in cli("amend", process.file, "--dismiss", 2, "--by", "Ada").stdout
            wait_until(lambda: roll()["points"] == 2, "the dashboard to fetch the dismissal")
            place = {"along_mm": 0, "across_mm": 0, "length_mm": 1, "width_mm": 1}
            asked = {"roll": "R-1", "began": BEGAN, "place": place, "action": "restore", "id": "once", "by": "PLC"}
            for wrong in {"began": "other", "seq": 1}, {"seq": 10**6}, {"time": "noon"}, {"action": "rename"}:
                assert not process.ask(heard, "amend", asked | wrong)["ok"]
            assert all(process.ask(heard, "amend", asked)["ok"] for _ in range(2))
            assert process.stop() == 0
        site.tile("left", live=False)

        shown = roll()["defects"][-1]
        word = {"number": 1, "version": shown["version"], "action": "rename", "label": "hole", "by": "Bo"}
        site.post("rolls/amend", station="left", roll="R-1", **word)
        assert (roll()["points"], roll()["undelivered"]) == (5, ["left"])
    with process, serving(broker.settings, tmp_path / "dashboard"):
        wait_until(lambda: not DecisionStore(tmp_path / "dashboard").unsent(), "the delivery")
    assert held(state) == [("dismiss", "Ada"), ("restore", "PLC"), ("rename", "Bo")]
    assert "5 points" in cli("report", "roll", state, "-o", tmp_path / "roll.html").stdout
    assert "renamed from slub to hole by Bo" in (tmp_path / "roll.html").read_text()
