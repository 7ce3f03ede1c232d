import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pickglass.dashboard.monitor import StationMonitor
from pickglass.errors import PickglassError
from pickglass.history import database, repair
from pickglass.history.recorder import HistoryWriter, MissingRange
from pickglass.mqtt.messages import Change, Result, Status, timestamp
from tests.rigs.broker import wait_until

ROOMY = 10**9


def result(seq, journal="a", station="line-1", **fields):
    usual = {"id": f"{journal}-{seq}", "verdict": "pass", "time": timestamp(seq)}
    return Result(station=station, seq=seq, journal=journal, **usual | fields)


def status(**fields):
    return Status(station="line-1", state="running", time=timestamp(), journal="a", **fields)


@pytest.fixture
def recorder(tmp_path):
    with closing(HistoryWriter(tmp_path, ROOMY)) as recorder:
        yield recorder


@settings(max_examples=25)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 30)), max_size=40))
def test_gaps_are_exactly_what_is_missing_in_any_order_of_arrival(events):
    with tempfile.TemporaryDirectory() as folder, closing(HistoryWriter(Path(folder), ROOMY)) as recorder:
        held = set()
        for is_result, seq in events:
            new = recorder.add([result(seq)]) if is_result else recorder.add([], [status(seq=seq + 3, backlog=3)])
            assert len(new) == (is_result and seq not in held)
            held |= {seq} if is_result else set()
        with database.reading(recorder.path) as connection:
            gaps = connection.execute("SELECT first, last FROM gaps ORDER BY first").fetchall()
        missing = sorted(set(range(1, max((seq for _, seq in events), default=0) + 1)) - held)
        assert [seq for first, last in gaps for seq in range(first, last + 1)] == missing
        assert [each.seq for each in database.read_results(recorder.path)] == sorted(held)


def test_a_number_that_is_used_again_is_no_duplicate(recorder):
    """A wiped state folder starts a new journal; one restored from a backup repeats numbers of the old one."""
    results = [result(1), result(1, id="restored"), result(1, journal="b"), result(1, station="line-2")]
    assert recorder.add(results + results) == results
    assert list(database.read_results(recorder.path)) == results
    assert database.read_stations(recorder.path) == ["line-1", "line-2"]


def test_results_are_read_in_order_of_seq_whatever_the_clock_did(recorder):
    recorder.add([result(seq, time=timestamp(10_000 - seq)) for seq in range(1, 4501)])
    found = database.read_results(recorder.path.parent, "line-1", timestamp(5600), timestamp(9990))
    assert [each.seq for each in found] == list(range(11, 4401))
    assert not list(database.read_results(recorder.path, "line-2"))


def test_the_oldest_results_give_way_to_the_quota(tmp_path):
    with closing(HistoryWriter(tmp_path, 500_000)) as recorder:
        for start in range(100, 6100, 200):
            recorder.add([result(seq) for seq in range(start, start + 200)])
        assert recorder.gaps() == []  # neither what was dropped, nor what came before the first
    assert 300_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 500_000
    held = [each.seq for each in database.read_results(tmp_path)]
    assert held == list(range(held[0], 6100))


def test_only_what_went_missing_since_the_first_result_counts_as_lost(recorder):
    recorder.add([result(5), result(9)])
    assert recorder.gaps() == [MissingRange("line-1", "a", 1, 8)]
    recorder.give_up(recorder.gaps()[0])
    with database.reading(recorder.path) as connection:
        assert connection.execute("SELECT lost FROM runs").fetchall() == [(3,)]
    assert recorder.gaps() == []


def test_the_change_log_outgrows_what_one_status_carries(recorder):
    changes = [
        Change(time=timestamp(n), verb="deploy", model=str(n), name="m", previous=None, key="plant") for n in range(5)
    ]
    recorder.add([], [status(changes=changes[:3]), status(changes=changes[:3]), status(changes=changes[2:])])
    assert database.read_changes(recorder.path, "line-1") == changes


def test_two_dashboards_cannot_share_a_history(recorder):
    with pytest.raises(PickglassError, match="another dashboard uses"):
        HistoryWriter(recorder.path.parent, ROOMY)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [("user_version = 3", "format version 3, not 2; upgrade"), ("application_id = 7", "is not a dashboard")],
)
def test_a_file_of_another_format_is_left_alone(tmp_path, spoil, cause):
    HistoryWriter(tmp_path, ROOMY).close()
    path = tmp_path / database.FILE_NAME
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA {spoil}")
    before = path.read_bytes()
    for opening in lambda: HistoryWriter(tmp_path, ROOMY), lambda: database.read_stations(tmp_path):
        with pytest.raises(PickglassError, match=cause):
            opening()
    assert path.read_bytes() == before


def layout(path):
    with closing(sqlite3.connect(path)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_schema ORDER BY name").fetchall()
        columns = [connection.execute(f"PRAGMA table_info({name})").fetchall() for (name,) in tables]
        return tables, columns, connection.execute("PRAGMA user_version").fetchone()


@pytest.mark.parametrize("by_repair", [False, True])
def test_format_1_is_read_as_it_is_and_upgraded_whole(recorder, tmp_path, by_repair):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "history-1", tmp_path / "old")
    path = folder / database.FILE_NAME
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE results SET urgency = -1 WHERE reviewed_at IS NOT NULL")  # it was yet to be sent
    stored, entries = path.read_bytes(), list(database.read_entries(path))
    assert path.read_bytes() == stored and [each.reviewed_as for each in entries if each.reviewed_at] == ["1.5"]
    if by_repair:
        repair.rebuild(path, path := tmp_path / "rebuilt.sqlite")
    else:
        HistoryWriter(folder, ROOMY).close()
    assert (list(database.read_entries(path)), layout(path)) == (entries, layout(recorder.path))
    with database.reading(path) as connection:
        assert [each.reviewed_as for each in database.unsent_reviews(connection)] == ["1.5"]


def test_an_upgrade_that_fails_leaves_format_1(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "history-1", tmp_path / "old")
    before = layout(folder / database.FILE_NAME)
    full_disk = "PRAGMA max_page_count = 1; INSERT INTO models VALUES ('', zeroblob(99999));"
    monkeypatch.setattr(database, "UPGRADE", database.UPGRADE + full_disk)
    with pytest.raises(PickglassError, match="cannot open the history"):
        HistoryWriter(folder, ROOMY)
    assert layout(folder / database.FILE_NAME) == before


def test_any_damaged_page_costs_only_its_own_results_and_those_are_asked_for_again(tmp_path):
    results = [result(seq) for seq in range(1, 61)]
    with closing(HistoryWriter(tmp_path, ROOMY)) as recorder:
        recorder.add(results)
        recorder.mark_reviewed(next(database.read_entries(tmp_path)), "2", "QA", ["pg1-0"])
    sound = (tmp_path / database.FILE_NAME).read_bytes()
    for start in range(0, len(sound), 4096):
        page, path = sound[start : start + 4096], tmp_path / str(start) / database.FILE_NAME
        path.parent.mkdir()
        path.write_bytes(damaged := sound[:start] + random.Random(start).randbytes(4096) + sound[start + 4096 :])
        with closing(HistoryWriter(path.parent, ROOMY)) as recorder:
            recorder.check_and_repair()
            entries = list(database.read_entries(path))
            lost = [each for each in results if msgspec.json.encode(each)[:-1] in page]
            assert [entry.result for entry in entries] == [each for each in results if each not in lost]
            assert entries[0][3:] == ("2", "QA", ("pg1-0",)) or results[0] in lost
            assert recorder.gaps() == ([MissingRange("line-1", "a", lost[0].seq, lost[-1].seq)] if lost else [])
            assert recorder.add(results) == lost
            assert "was damaged" in str(recorder.unacknowledged_damage())
        assert [kept.read_bytes() for kept in path.parent.glob(f"damaged-*/{database.FILE_NAME}")] == [damaged]


def test_a_result_with_a_changed_digit_is_asked_for_again(tmp_path):
    with closing(HistoryWriter(tmp_path, ROOMY)) as recorder:
        recorder.add([result(seq) for seq in (1, 2, 3)])
    path = tmp_path / database.FILE_NAME
    path.write_bytes(path.read_bytes().replace(b'"id":"a-2"', b'"id":"a-7"'))
    with pytest.raises(PickglassError, match="checksum; run the dashboard"):
        list(database.read_entries(path))
    with closing(HistoryWriter(tmp_path, ROOMY)) as recorder:
        recorder.check_and_repair()
        assert recorder.gaps() == [MissingRange("line-1", "a", 2, 2)]


def test_the_writer_outlives_any_exception(recorder, broker, monkeypatch):
    monitor, sender = StationMonitor(broker.settings, recorder), broker.listen()
    monitor.start()
    try:
        wait_until(lambda: monitor.connected)
        with monkeypatch.context() as broken:
            broken.setattr(recorder, "add", lambda *_: 1 / 0)
            sender.publish("pickglass/line-1/result", msgspec.json.encode(result(1)))
            wait_until(lambda: "history" in monitor.problems, "the problem")
        sender.publish("pickglass/line-1/result", msgspec.json.encode(result(2)))
        wait_until(
            lambda: recorder.gaps() == [MissingRange("line-1", "a", 1, 1)] and not monitor.problems, "the next result"
        )
    finally:
        monitor.stop()
