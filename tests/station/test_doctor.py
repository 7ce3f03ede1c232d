import re
import shutil
import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from pickglass.station import doctor
from pickglass.station.health import clock
from tests.conftest import PICKGLASS
from tests.rigs import line, tap
from tests.rigs.broker import free_port, wait_until


@pytest.fixture
def station_file(tmp_path, broker, pilling_model):
    def write(camera='kind = "simulated"', more="", url=broker.url, model=pilling_model, top=""):
        return line.station_file(tmp_path, model, more, url, camera, f'state_dir = "state"\n{top}')

    return write


def examined(path):
    return {found.subject: f"{found.level}: {found.text}" for found in doctor.run_checks(path)}


def test_a_sound_station_passes_and_nothing_is_written(cli, station_file, tmp_path):
    lines = cli("doctor", station_file()).stdout.splitlines()
    passed = {re.split(r"\s\s+", line)[1] for line in lines if line.startswith("ok")}
    assert passed >= {"station file", "broker", "model", "camera", "picture"}
    assert not (tmp_path / "state").exists()


def test_every_fault_is_named_in_one_run(cli, station_file):
    camera, more = 'kind = "v4l2"\ndevice = "no-camera"', '[updates]\ntrusted_keys = ["lost.pub"]'
    path = station_file(camera, more, f"mqtt://127.0.0.1:{free_port()}", "lost.npz", 'calibration = "lost.profile"')
    done = cli("doctor", path, status=1)
    assert done.stderr.splitlines()[-1].startswith("Error: at fault: broker, calibration, model, keys, camera;")
    for words in ("that the broker is running", "lost.npz", "lost.pub", "lost.profile", "plug it in"):
        assert words in done.stdout


def test_a_stop_for_a_kind_that_the_model_cannot_name_is_a_warning(station_file):
    roll = '[roll]\nwidth_mm = 99\ndirection = "up"\nmm_per_px = 1\nmm_per_frame = 50\n'
    found = examined(station_file(more=f'{roll}[stop]\nkinds = ["hole"]\n[seam]\nlength_mm = [10, 40]'))
    assert found["model"].startswith("warning: it cannot name 'hole' under [stop] or a seam")


def test_a_misspelt_key_is_named(station_file):
    assert re.match("fault: .*fsp.*fps", examined(station_file('kind = "simulated"\nfsp = 3'))["station file"])


def test_a_dark_picture_is_a_fault(station_file):
    found = examined(station_file('kind = "simulated"\nfault = "lamp-off"'))
    assert found["camera"].startswith("ok")
    assert found["picture"].startswith("fault: dark")


def test_the_lamp_is_tried_and_left_off(station_file, pins):
    assert examined(station_file(more="[light]\npin = 18"))["light"] == "ok: GPIO18 can be driven"
    assert [state for _, state in pins.pin(18).states][-2:] == [1, 0]


def test_a_lamp_that_fails_does_not_hide_the_camera(station_file, pins):
    found = examined(station_file(more="[light]\npin = 53"))
    assert found["light"].startswith("fault: cannot use GPIO53")
    assert found["camera"].startswith("ok")


@pytest.mark.parametrize(("free", "words"), [(1e6, "fault: the disk"), (5e8, "warning: 500 MB free"), (9e9, "ok")])
def test_the_disk_is_held_against_the_quotas(station_file, monkeypatch, free, words):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert examined(station_file())["disk"].startswith(words)


@pytest.mark.parametrize(("synchronised", "words"), [(True, "ok"), (False, "warning: not synchronised")])
def test_the_clock(station_file, monkeypatch, synchronised, words):
    monkeypatch.setattr(clock, "is_synchronised", lambda: synchronised)
    assert examined(station_file())["clock"].startswith(words)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("lack", ["retain_available false", "max_qos 0"])
def test_a_broker_without_retain_or_qos_1_is_a_fault(station_file, broker, lack, version):
    broker.restart(lack)
    found = next(doctor.run_checks(station_file(more=f'version = "{version}"')))
    assert (found.level, "use a broker that allows retained messages and QoS 1" in found.text) == ("fault", True)


def test_a_refused_subscription_is_a_fault(station_file, broker):
    with closing(tap.Tap(broker, tap.refusing_subscriptions)) as strict:
        assert "refuses the subscription" in next(doctor.run_checks(station_file(url=strict.url))).text


def test_pins_and_modbus_are_tried_and_no_output_is_raised(station_file, pins):
    port = free_port()
    more = f'[outputs]\npass_pin = 23\nreject_pin = 18\n[modbus]\nhost = "127.0.0.1"\nport = {port}'
    found = examined(station_file(more=more))
    assert (found["pins"], found["modbus"]) == ("ok: GPIO23, GPIO18 can be used", f"ok: can listen on 127.0.0.1:{port}")
    assert not any(state for number in (18, 23) for _, state in pins.pin(number).states)
    with socket.create_server(("127.0.0.1", port)):
        found = examined(station_file(more=f"{more}\n[light]\npin = 18"))
    assert found["modbus"].startswith("fault: cannot listen")
    assert "names it twice" in found["light"]


def test_a_running_station_is_asked_and_not_disturbed(station_file, broker):
    listener = broker.listen()
    path = station_file('kind = "simulated"\nfault = "unplugged"')
    with subprocess.Popen([PICKGLASS, "run", path]) as station:
        try:
            wait_until(lambda: "simulated camera is unplugged" in examined_once_online(path, listener), "its alarm")
            assert set(listener.payloads["pickglass/line-1/available"]) == {b"online"}
        finally:
            station.terminate()


def examined_once_online(path, listener):
    return examined(path).get("station", "") if listener.payloads["pickglass/line-1/available"] else ""
