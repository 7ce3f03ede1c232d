"""A journal that is damaged costs only the results in the damaged place."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import Result, timestamp
from pickglass.station.storage.journal import FILE_NAME, Journal
from pickglass.station.storage.journal_format import Event
from pickglass.station.storage.reviews import read_reviews, reviews_lost_at
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.station import ON_REQUEST, StationProcess

PAGE = 4096
COUNT = 40
MODELS = '{"history": []}'


def result(seq, journal):
    """One in sixteen spills into overflow pages."""
    reason = f"<{seq}>" * 2000 if seq % 16 == 0 else None
    names = {"id": f"run-{seq}", "station": "line-1", "journal": journal, "context": {"lot": "A7", "specimen": seq}}
    return Result(seq=seq, time=timestamp(seq), verdict="pass", grade=5, task="pilling", reason=reason, **names)


def fill(journal):
    results = [result(seq, journal.id) for seq in range(1, COUNT + 1)]
    journal.write(events=[Event(timestamp(0), "start")], facts={"sent": 2, "models": MODELS})
    for start in range(0, COUNT, 4):
        journal.write(results[start : start + 4])
    return results


@pytest.fixture
def stopped(tmp_path):
    (state := tmp_path / "state").mkdir()
    with Journal(state, writable=True) as journal:
        return state, fill(journal)


def spoil(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def owners(content, results):
    """The results that have a part of themselves in these bytes."""
    return {each.seq for each in results if f'"{each.id}"'.encode() in content or b"<%d>" % each.seq in content}


def survive(state, results):
    """Which results are lost, after checking that a reader and a writer agree and that all the rest is whole."""
    damaged = (state / FILE_NAME).read_bytes()
    with Journal(state) as reader:
        reader.check()
        read = list(reader.results())
    with Journal(state, writable=True) as journal:
        journal.check()
        assert list(journal.results()) == read == [each for each in results if each in read]
        lost = {each.seq for each in results if each not in read}
        assert {seq for first, last in journal.lost for seq in range(first, last + 1)} == lost
        assert (journal.id, journal.oldest, journal.last) == (results[0].journal, 1, COUNT)
        assert (journal.fact("sent"), journal.fact("models")) == (2, MODELS)
        assert [path.read_bytes() for path in state.glob(f"damaged-*/{FILE_NAME}")] == [damaged] * len(journal.losses)
        journal.write([result(COUNT + 1, journal.id)])
    with closing(sqlite3.connect(state / FILE_NAME)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return lost


@pytest.mark.parametrize("noise", [bytes, random.Random(1).randbytes], ids=["zeros", "garbage"])
def test_any_damaged_page_costs_only_its_own_results(stopped, tmp_path, noise):
    state, results = stopped
    sound = (state / FILE_NAME).read_bytes()
    for start in range(0, len(sound), PAGE):
        copy = shutil.copytree(state, tmp_path / str(start))
        spoil(copy / FILE_NAME, start, noise(PAGE))
        assert survive(copy, results) <= owners(sound[start : start + PAGE], results), start
        assert list(copy.glob("damaged-*")), start


def test_a_row_of_damaged_json_costs_that_row(stopped):
    state, results = stopped
    spoil(state / FILE_NAME, (state / FILE_NAME).read_bytes().rindex(b'"run-21"'), b"\xff\0")
    assert survive(state, results) == {21}


@pytest.mark.parametrize(("was", "now"), [(b'"grade":5', b'"grade":4'), (b'"lot":"A7"', b'"lot":"A6"')])
def test_damage_that_leaves_a_valid_result_costs_that_row(stopped, was, now):
    state, results = stopped
    content = (state / FILE_NAME).read_bytes()
    spoil(state / FILE_NAME, content.index(was, content.rindex(b'{"verdict"', 0, content.rindex(b'"run-21"'))), now)
    assert survive(state, results) == {21}


def test_a_damaged_time_column_costs_nothing(stopped):
    state, results = stopped
    spoil(state / FILE_NAME, (state / FILE_NAME).read_bytes().rindex(timestamp(21).encode() + b"{"), b"2")
    assert survive(state, results) == set()
    with Journal(state) as journal:
        assert len(list(journal.results(until="1971"))) == COUNT + 1


@pytest.mark.parametrize(("was", "now"), [(b'"label":"2"', b'"label":"5"'), (b"review{", b"rdview{")])
def test_a_changed_review_is_lost_and_not_believed(stopped, was, now):
    state, _ = stopped
    with Journal(state, writable=True) as journal:
        journal.write(events=[Event(timestamp(), "review", b'{"id":"run-3","seq":3,"label":"2"}')])
        assert (read_reviews(journal), reviews_lost_at(journal)) == ({"run-3": "2"}, "")
    spoil(state / FILE_NAME, (state / FILE_NAME).read_bytes().index(was), now)
    with Journal(state) as journal:
        assert (read_reviews(journal), bool(reviews_lost_at(journal))) == ({}, True)


@pytest.mark.parametrize("size", [0, 50, 5 * PAGE + 2000, 9 * PAGE])
def test_a_file_that_is_cut_short_keeps_its_start_and_its_count(stopped, size):
    state, results = stopped
    sound = (state / FILE_NAME).read_bytes()
    (state / FILE_NAME).write_bytes(sound[:size])
    assert COUNT in (lost := survive(state, results))
    assert lost <= owners(sound[size // PAGE * PAGE :], results)


def test_without_its_head_file_a_cut_journal_skips_the_numbers_that_it_may_have_used(stopped):
    state, results = stopped
    (state / f"{FILE_NAME}-head").unlink()
    (state / FILE_NAME).write_bytes((state / FILE_NAME).read_bytes()[: 7 * PAGE])
    with Journal(state, writable=True) as journal:
        assert (journal.id, journal.result(1), journal.last >= COUNT) == (results[0].journal, results[0], True)


def test_damage_anywhere_in_the_write_ahead_log_takes_no_number_back(tmp_path):
    (state := tmp_path / "state").mkdir()
    with Journal(state, writable=True) as journal:
        results = fill(journal)
        killed = shutil.copytree(state, tmp_path / "killed")
    log = (killed / f"{FILE_NAME}-wal").read_bytes()
    for start in [*range(0, len(log), 5 * PAGE), len(log) - PAGE]:
        copy = shutil.copytree(killed, tmp_path / str(start))
        spoil(copy / f"{FILE_NAME}-wal", start, bytes(min(PAGE, len(log) - start)))
        assert survive(copy, results) <= owners(log[max(0, start - 2 * PAGE) : start + 2 * PAGE], results) | {16, 32}


def test_results_that_were_dropped_for_the_quota_are_not_called_lost(stopped):
    state, results = stopped
    with Journal(state, writable=True) as journal:
        journal.forget(20)
    spoil(state / FILE_NAME, 0, bytes(PAGE))
    with Journal(state, writable=True) as journal:
        assert (list(journal.results()), journal.oldest, journal.lost) == (results[19:], 20, [])


def test_a_station_delivers_the_rest_of_its_backlog_and_names_the_loss(stopped, broker, pilling_model, cli, tmp_path):
    state, results = stopped
    sound, listener = (state / FILE_NAME).read_bytes(), broker.listen()
    start = sound.rindex(b'"run-22"') // PAGE * PAGE
    lost = sorted(owners(sound[start : start + PAGE], results))
    spoil(state / FILE_NAME, start, bytes(PAGE))
    station = StationProcess(tmp_path, pilling_model, broker.url, trigger=ON_REQUEST)
    named = f"(seq {lost[0]} to {lost[-1]})"
    assert named in cli("doctor", station.file, status=1).stdout
    with station, StationClient(broker.settings, PATIENCE_S) as caller:
        alarm = station.alarm(listener, "journal damage")
        assert named in alarm
        assert FILE_NAME in alarm
        assert station.ask(listener, "trigger", {})["result"]["seq"] == COUNT + 1
        survivors = [seq for seq in range(1, COUNT + 2) if seq not in lost]
        station.status(listener, lambda status: (status["seq"], status["backlog"]) == (COUNT + 1, 0))
        assert [json.loads(each)["seq"] for each in listener.payloads[station.topic("result")]] == survivors[2:]
        assert [each.seq for each in caller.results("line-1")] == survivors
        next(state.glob("damaged-*")).rename(tmp_path / "evidence")
        wait_until(lambda: "alarm journal damage has cleared" in station.log)
    assert "alarm broker" not in station.log
