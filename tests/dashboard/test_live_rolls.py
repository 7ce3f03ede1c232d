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
from tests.rigs.wide_roll import frames, numbered, one_after_another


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


def test_only_the_neighbourhood_of_a_roll_is_read_though_its_cameras_lag(tmp_path, monkeypatch):
    results = one_after_another((str(name), frames(5000, began=str(name))) for name in range(10))
    status = Status(station="line-1", state="stopped", time=results[-1].time, seq=len(results))
    with closing(HistoryWriter(tmp_path, 10**8)) as history:
        history.add(results[3:400] + results[401:], retained=[status])
        live, read = LiveRolls(history.path, lambda result: None), []
        with open_records(tmp_path, None, None) as records:
            expected = [find_roll(records, str(name), None).roll_map() for name in range(10)]
        assert {roll.outcome for roll in expected} == {"accepted", "incomplete"}
        decode = database.decode_result
        monkeypatch.setattr(database, "decode_result", lambda body: read.append(body) or decode(body))
        for name, roll in enumerate(expected):
            read.clear()
            for _ in range(2):
                with live.looking_at("line-1", str(name), None, fresh=True) as snapshot:
                    assert snapshot.roll == roll
            assert 80 < len(read) < len(results) / 2.5
