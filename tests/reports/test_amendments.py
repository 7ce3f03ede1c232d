"""A person dismisses, renames or restores a defect, and the score follows."""

import pytest
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.history.decisions import FILE_NAME, DecisionStore
from pickglass.reports.amendments import amendments_for
from pickglass.reports.roll import find_roll, roll_report
from pickglass.reports.sources import open_records
from tests.reports.test_accounting import history, outcome
from tests.reports.test_wide_roll import SHARED, items, station
from tests.rigs.cloth import Flaw, records
from tests.rigs.wide_roll import frame, frames, numbered

STAIN = Flaw(1000, 100, 100, 60, "stain")


class Roll:
    def __init__(self, *flaws, **options):
        self.results, self.amendments = numbered(frames(3000, flaws, **options)), []

    @property
    def records(self):
        return records(self.results)._replace(amendments=self.amendments)

    @property
    def map(self):
        return find_roll(self.records, None, None).roll_map()

    @property
    def standings(self):
        return [(each.defect.label, each.standing, each.counted) for each in self.map.defects]

    def amend(self, number, action, label=None, by="Ada"):
        roll = self.map
        made = amendments_for("R-1", roll.defects[number - 1].detections, action, label, by, roll.changes)
        self.amendments += [each.request for each in made]
        return self

    def wind_back(self, *flaws, start=950.0):
        self.results += numbered([frame("a", -20, start, flaws)], first=len(self.results) + 1)
        return self


def test_the_score_follows_and_the_sheet_says_who():
    roll = Roll(STAIN, Flaw(2000, 440, 6, 6))
    assert roll.amend(1, "dismiss").standings == [("stain", "dismissed", 0), ("slub", "defect", 1)]
    assert roll.amend(2, "rename", " Hole ", "=Bo").standings == [("stain", "dismissed", 0), ("Hole", "defect", 4)]
    made = roll_report(roll.records, None, {"limit": 80}, None)
    assert (outcome(made), "4 points, 1 defect, " in made.summary, "1 dismissed" in made.summary) == (
        "accepted",
        True,
        True,
    )
    said = ["dismissed by Ada", "renamed from slub to Hole by =Bo"]
    assert [row["why"] for row in items(made, "amendment")] == said
    assert [row["by"] for row in items(made, "dismissed") + items(made, "defect")] == ["Ada", "=Bo"]
    assert all(text.encode() in made.page() for text in said)
    assert roll.amend(1, "restore").amend(2, "restore").standings == [("stain", "defect", 2), ("slub", "defect", 1)]
    assert [change.effect for change in roll.map.changes] == ["replaced", "replaced", "holds", "holds"]


@pytest.mark.parametrize(
    ("later", "start", "standing"),
    [
        ([STAIN], 950.0, "dismissed"),
        ([STAIN._replace(along=1002, across=98)], 950.0, "dismissed"),
        ([STAIN], 1060.0, "dismissed"),  # the frame cuts it off
        ([STAIN._replace(length=180)], 950.0, "defect"),
        ([STAIN._replace(label="hole")], 950.0, "defect"),
        ([Flaw(1040, 120, 8, 8, "stain")], 950.0, "defect"),
        ([STAIN, Flaw(1105, 120, 4, 4, "stain")], 950.0, "defect"),
    ],
)
def test_a_dismissal_holds_only_for_what_the_person_saw(later, start, standing):
    roll = Roll(STAIN).amend(1, "dismiss").wind_back(*later, start=start)
    assert [each[1] for each in roll.standings] == [standing]
    assert ("no longer counts" in roll.map.changes[0].text) == (standing == "defect")


def test_nor_for_results_that_the_history_lacked_then():
    roll = Roll(Flaw(1000, 100, 700, 3))
    whole, roll.results = roll.results, [each for each in roll.results if each.cloth.from_mm > 1200]
    roll.amend(1, "dismiss").results = whole
    assert roll.standings == [("slub", "defect", 4)]


def test_nor_for_a_separate_defect_within_its_box():
    roll = Roll(Flaw(1000, 100, 200, 3), Flaw(1000, 100, 3, 200), Flaw(1100, 200, 6, 6, "hole"))
    assert roll.amend(1, "dismiss").standings == [("slub", "dismissed", 0), ("hole", "defect", 4)]


def test_nor_for_another_inspection():
    roll = Roll(STAIN).amend(1, "dismiss")
    roll.results += numbered(frames(3000, [STAIN], began="later"), first=len(roll.results) + 1, inspection=2)
    assert (roll.standings, roll.map.changes) == ([("stain", "defect", 2)], [])


def test_a_hole_that_grows_is_still_a_hole_but_a_milder_name_lapses():
    small, large = Flaw(1000, 100, 8, 8, "defect"), Flaw(1000, 100, 30, 30, "defect")
    assert Roll(small).amend(1, "rename", "hole").wind_back(large).standings == [("hole", "defect", 4)]
    holes = [flaw._replace(label="hole") for flaw in (small, large)]
    assert Roll(holes[0]).amend(1, "rename", "slub").standings == [("slub", "defect", 1)]
    assert Roll(holes[0]).amend(1, "rename", "slub").wind_back(holes[1]).standings == [("hole", "defect", 4)]


@pytest.mark.parametrize("options", [{"allowed": ["slub"]}, {"unsure": ["slub"]}])
def test_a_name_from_a_person_makes_any_defect_count(options):
    roll = Roll(Flaw(100, 100, 6, 6), **options)
    assert (roll.map.points, roll.amend(1, "rename", "hole").map.points) == (0, 4)


def test_the_last_word_counts_though_an_earlier_one_had_a_clock_that_was_ahead():
    roll = Roll(STAIN).amend(1, "dismiss")
    roll.amendments[0] = structs.replace(roll.amendments[0], time="2999-01-01T00:00:00.000Z")
    roll.amend(1, "restore").amendments.reverse()
    assert roll.standings == [("stain", "defect", 2)]


@pytest.mark.parametrize("label", [" ", "Good"])
def test_a_name_that_is_none_is_refused(label):
    with pytest.raises(PickglassError, match="name"):
        Roll(STAIN).amend(1, "rename", label)


def test_a_defect_that_two_stations_saw_is_dismissed_at_each_in_its_own_positions(tmp_path):
    parts = {"left": station("left", 0, SHARED), "right": station("right", 870, SHARED, 2500)}
    with history(tmp_path, **parts) as source:
        roll = find_roll(source, None, None).roll_map()
    made = amendments_for("R-1", roll.defects[1].detections, "dismiss", None, "Ada", [])
    assert sorted((each.station, each.request.place.along_mm) for each in made) == [("left", 3000), ("right", 5500)]
    store = DecisionStore(tmp_path)
    for sent in False, True, False:
        store.add_amendments(made, sent=sent)
    assert (store.unsent(), len(store.amendments("right"))) == ([], 1)
    with open_records(tmp_path, "right", None) as source:
        roll = find_roll(source, None, None).roll_map()
        assert (roll.points, len(roll.changes)) == (3, 1)
        assert find_roll(source._replace(elsewhere=lambda *_: {}), None, None).roll_map().points == 3
    file = tmp_path / FILE_NAME
    file.write_bytes(file.read_bytes().replace(b"dismiss", b"restore"))
    with pytest.raises(PickglassError, match="move it away"), open_records(tmp_path, "right", None):
        pass
