"""A live roll, which reads only a part of the history, says what `pickglass report` says from all of it."""

import random
from contextlib import closing

from msgspec import structs

from pickglass.dashboard.live_rolls import LiveRolls
from pickglass.history import database
from pickglass.history.recorder import HistoryWriter
from pickglass.mqtt.messages import Status
from pickglass.reports.roll import find_roll
from pickglass.reports.sources import open_records
from tests.rigs.cloth import Flaw
from tests.rigs.wide_roll import frames, numbered


def test_results_that_come_late_and_reviews_are_counted_as_by_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr("pickglass.dashboard.live_rolls.LEAD_IN", 2)
    rng, results, outcomes = random.Random(0), [], set()
    for part, name in enumerate(["A", "B", "C", "b", "D", None, "E"]):
        fields = frames(1500, [Flaw(700, 100, 5, 5)], {None: 0}, view=1800, began=str(part))
        results += numbered(fields, first=len(results) + 1, roll=name)
    results[-9:] = [structs.replace(each, journal="new", seq=seq) for seq, each in enumerate(results[-9:], 1)]
    arrivals = sorted(results, key=lambda each: results.index(each) + 25 * (rng.random() < 0.1))
    with closing(HistoryWriter(tmp_path, 10**8)) as history:
        live = LiveRolls(history.path, lambda result: None)
        for start in range(0, len(arrivals), 7):
            history.add(arrivals[start : start + 7])
            entries = list(database.read_entries(tmp_path))
            last = entries[-1].result
            status = Status(station="line-1", state="stopped", time=last.time, journal=last.journal, seq=last.seq)
            history.add([], retained=[status])
            history.mark_reviewed(rng.choice(entries), rng.choice(["good", "hole"]))
            with open_records(tmp_path, None, None) as records:
                for name in {each.result.context["roll"] or "" for each in entries}:
                    with live.looking_at("line-1", name, None, fresh=True) as snapshot:
                        assert snapshot.roll == find_roll(records, name, None).roll_map()
                        outcomes.add(snapshot.roll.outcome)
    assert outcomes == {"accepted", "rejected", "incomplete"}
