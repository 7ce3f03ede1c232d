"""A state folder that is deleted, replaced or made read-only under a running station."""

import os
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import msgspec
import pytest

from pickglass.devices.cameras import Frame
from pickglass.inspection import model_file
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.messages import ContextRequest, ContextResponse, TriggerRequest, TriggerResponse
from pickglass.reports.lot import lot_report
from pickglass.reports.sources import open_records
from pickglass.simulation.knit import draw_knit
from pickglass.station.inspection.triggers import Trigger
from pickglass.station.storage import folder_watch, originals, recorder
from pickglass.station.storage.disk import MOST_HELD_MODELS, Disk
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.originals import original_path
from tests.rigs.broker import PATIENCE_S, wait_until
from tests.rigs.line import journalled, running, station_file
from tests.rigs.swaps import variant

READY, PASS = 22, 23
TABLES = f'[trigger]\nkind = "request"\n[outputs]\nready_pin = {READY}\npass_pin = {PASS}\ntimeout_ms = 90000\n'
KEEP_ALL = "[journal]\nkeep_pass_every = 1"


@pytest.fixture
def bench(broker, pilling_model, tmp_path, pins, monkeypatch):
    """Starts a station that sees good cloth. Gives it, a caller and a way to trigger it."""
    monkeypatch.setattr(folder_watch, "_QUIET_S", 0.1)
    monkeypatch.setattr(recorder, "_MAINTENANCE_INTERVAL_S", 0.05)

    @contextmanager
    def start(more=KEEP_ALL):
        path = station_file(tmp_path, pilling_model, TABLES + more, broker.url, 'kind = "simulated"\ngrades = [4]')
        listener = broker.listen()
        with running(path) as station, StationClient(broker.settings, PATIENCE_S) as caller:
            wait_until(lambda: b"online" in listener.payloads["pickglass/line-1/available"])

            def trigger(transaction=None):
                return caller.call("line-1", "trigger", TriggerRequest(transaction=transaction), TriggerResponse).result

            yield station, caller, trigger

    return start


@contextmanager
def read_only(folder):
    """Root ignores the permission bits, so it gets a read-only mount."""
    if os.geteuid():
        do, undo = ["chmod", "a-w", folder], ["chmod", "u+w", folder]
    else:
        do, undo = ["mount", "--bind", "-o", "ro", folder, folder], ["umount", "--lazy", folder]
    if subprocess.run(do, check=False).returncode:
        pytest.skip("root may not mount here")
    try:
        yield
    finally:
        subprocess.run(undo, check=True)


@contextmanager
def deleted(folder):
    shutil.rmtree(folder)
    yield
    folder.mkdir()


@contextmanager
def moved(folder):
    away = folder.rename(folder.with_name("away"))
    yield
    away.rename(folder)


@contextmanager
def replaced(folder):
    copy = shutil.copytree(folder, folder.with_name("copy"))
    shutil.rmtree(folder)
    yield
    copy.rename(folder)


@pytest.mark.parametrize("mishap", [deleted, moved, replaced, read_only])
def test_nothing_passes_without_the_folder_and_nothing_is_lost(bench, pins, mishap):
    with bench() as (station, caller, trigger):
        state = station.settings.state_dir
        caller.call("line-1", "context", ContextRequest(context={"lot": "A7"}), ContextResponse)
        first = trigger()
        wait_until(original_path(state, first).exists)
        wait_until(lambda: state / "context.json" in station.recorder._disk._held)
        with mishap(state):
            with pytest.raises(Refused, match=r"the state folder .* so nothing passes"):
                trigger("again")
            wait_until(lambda: "state_folder" in station.alarms and not pins.pin(READY).state, "the alarm")
        wait_until(lambda: not station.recorder.storage_fault and not station.alarms.raised(), "recovery")
        second = trigger("again")
        assert (second.seq, second.verdict) == (2, "pass")
        assert journalled(station, 2) == [first, second]
        assert [path.stem for path in state.glob("models/*")] == [first.model]
    assert sum(bool(level) for _, level in pins.pin(PASS).states) == 2
    with bench() as (station, caller, trigger):
        third = trigger()
    assert (third.seq, third.journal, third.context) == (3, first.journal, {"lot": "A7"})


def test_a_slow_deletion_loses_no_vital_file_and_many_models_leave_room_to_open_others(tmp_path):
    state = tmp_path / "state"
    with closing(Disk(state, 0)) as disk:
        disk.models = [state / "models" / f"{number}.npz" for number in range(1200)]
        (state / "models").mkdir()
        for path in state / "context.json", *disk.models:
            path.write_text(path.name)
        disk.hold_files()
        shutil.rmtree(state / "models")
        (state / "context.json").unlink()
        disk.hold_files()  # the lock is still there
        shutil.rmtree(state)
        disk.restore()
    assert (state / "context.json").read_text() == "context.json"
    assert {path.read_text() for path in state.glob("models/*")} == {p.name for p in disk.models[-MOST_HELD_MODELS:]}


@pytest.mark.parametrize("emptied", [False, True], ids=["missing", "emptied"])
def test_a_free_run_stops_at_the_next_frame_and_a_stop_writes_the_journal_back(pilling_model, tmp_path, emptied):
    state, picture, taken = tmp_path / "state", draw_knit(700, 5), []

    def frame(after, timeout):
        if len(taken) == 2:
            wait_until(has_a_result)
            shutil.rmtree(state.rename(tmp_path / "doomed"))  # in one step, as the station may be writing in it
            if emptied:
                state.mkdir()
        taken.append(Frame(picture, time.monotonic(), "knit"))
        return taken[-1]

    def has_a_result():
        with Journal(state) as journal:
            return journal.last > 0

    camera = SimpleNamespace(live=False, fps=0, fault=None, frame=frame, close=lambda: None)
    path = station_file(tmp_path, pilling_model, "[journal]\ncommit_ms = 5000\nkeep_pass_every = 0")
    with running(path, camera) as station:
        wait_until(lambda: len(taken) >= 3 and not station.loop.ready, "the pause")
    with Journal(state) as journal:
        assert (journal.id, journal.events()[-1].kind) == (station.recorder.journal.id, "stop")
        assert [result.seq for result in journal.results()] == [1, 2, 3]
    assert len(taken) == 3


def test_a_picture_that_cannot_be_written_stops_the_passes_and_is_written_later(bench):
    with bench() as (station, caller, trigger):
        (pictures := station.settings.state_dir / "pictures").mkdir()
        with read_only(pictures):
            first = trigger()
            wait_until(lambda: "state_folder" in station.alarms, "the alarm")
            assert first.kept
            png = caller.picture("line-1", first.seq)
            with pytest.raises(Refused, match="cannot keep pictures"):
                trigger()
        wait_until(lambda: not station.recorder.storage_fault, "recovery")
        assert original_path(station.settings.state_dir, first).read_bytes() == png


def test_a_start_after_a_kill_corrects_the_results_whose_pictures_were_never_written(bench, monkeypatch):
    with bench() as (station, _, trigger):
        first = trigger()
        wait_until(lambda: station.originals.has(first))
        monkeypatch.setattr(station.originals, "_write_all", lambda paths: True)
        assert [trigger().kept, trigger().kept] == [True, True]
        monkeypatch.setattr(station.recorder.journal, "write", lambda *_: None)  # no `stop` reaches the disk
    with bench() as (station, _, _):
        assert [result.kept for result in journalled(station)] == [True, False, False]


def test_a_picture_is_written_before_its_result(bench, monkeypatch):
    monkeypatch.setattr(originals, "_WRITE_WAIT_S", PATIENCE_S)
    with bench() as (station, _, trigger):
        journal, found = station.recorder.journal, []

        def write(results=(), *more, write=journal.write):
            found.extend(original_path(station.settings.state_dir, result).exists() for result in results)
            write(results, *more)

        monkeypatch.setattr(journal, "write", write)
        assert [trigger().kept for _ in range(5)] == found == [True] * 5


@pytest.mark.parametrize(("ending", "is_doubted"), [("a kill", True), ("a kill at rest", False), ("a stop", False)])
def test_a_lot_is_incomplete_if_a_kill_may_have_cost_its_results(
    pilling_model, tmp_path, monkeypatch, ending, is_doubted
):
    monkeypatch.setattr(recorder, "_QUIET_S", 0.1 if ending == "a kill at rest" else PATIENCE_S)
    tables = '[trigger]\nkind = "request"\n[context]\nlot = "A7"'
    path = station_file(tmp_path, pilling_model, tables, camera='kind = "simulated"\ngrades = [5]')
    with running(path) as station:
        station.loop.submit(Trigger(at=time.monotonic(), source="gpio"))
        journalled(station, 1)
        wait_until(lambda: ending != "a kill at rest" or not station.recorder.journal.fact("busy"))
        if ending != "a stop":  # nothing more reaches the disk
            monkeypatch.setattr(station.recorder.journal, "write", lambda *_: None)
    with running(path):  # a start without a result does not use up the mark
        pass
    with running(path) as station:
        for _ in range(2):
            station.loop.submit(Trigger(at=time.monotonic(), source="gpio"))
        assert [result.interrupted for result in journalled(station, 3)] == [False, is_doubted, False]
    with open_records(path, None, None) as records:
        assert ("killed or lost its power" in lot_report(records, "lot", "A7").summary) == is_doubted


def test_a_picture_beyond_the_quota_is_not_called_kept(bench):
    with bench(KEEP_ALL + "\npictures_mb = 0.01") as (_, _, trigger):
        assert not trigger().kept


def test_a_trigger_that_is_sent_again_after_a_disk_fault_has_one_result(bench, monkeypatch):
    def fail(*_):
        raise OSError("the card has failed")

    with bench() as (station, _, trigger):
        with monkeypatch.context() as fault:
            fault.setattr(station.recorder.journal, "write", fail)
            for transaction, words in ("a", "result 1 will follow"), ("a", "result 1 will follow"), ("b", "card$"):
                with pytest.raises(Refused, match=words):
                    trigger(transaction)
        wait_until(lambda: not station.recorder.storage_fault, "recovery")
        answers = [trigger("a"), trigger("b")]
        assert [(result.seq, result.verdict) for result in answers] == [(1, "pass"), (2, "pass")]
        assert journalled(station, 2) == answers


def test_a_pass_on_which_a_candidate_differs_is_marked_as_kept(bench, pilling_model):
    content = pilling_model.read_bytes()
    labels = msgspec.structs.replace(model_file.unpack(content, "live").card.labels, limit=5)
    with bench("[journal]\nkeep_pass_every = 0") as (station, caller, trigger):
        assert not trigger().kept
        station.model_store.nominate(
            station.model_store.examine(variant(content, labels=labels), "strict"), "plant", "strict"
        )
        result = trigger()
        wait_until(lambda: station.shadow_run.report().differed)
        assert (result.verdict, result.kept, journalled(station, 2)[1]) == ("pass", True, result)
        assert caller.picture("line-1", result.seq).startswith(b"\x89PNG")
