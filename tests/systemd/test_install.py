"""The installer and the unit, on a new Debian machine whose PID 1 is systemd."""

import fcntl
import re
import shutil
import signal
from contextlib import suppress

import pytest

from tests.rigs.broker import Mosquitto, wait_until
from tests.rigs.debian import DEPENDENCIES, PROJECT, PYTHONS, need_packages, need_root, run, site, wheels
from tests.rigs.systemd import booted

pytestmark = pytest.mark.slow

STATION_FILE = "/etc/pickglass/station.toml"
PYTHON = "/opt/pickglass/bin/python"
PIP = "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/opt/wheels /opt/old-wheels"
EXTRAS = PROJECT["project"]["optional-dependencies"]


def install(machine, *environment, **options):
    return machine.run(*PIP, *environment, "/opt/source/systemd/install.sh", **options)


@pytest.fixture(scope="module", params=PYTHONS)
def machine(request, tmp_path_factory):
    """Debian 12 is given what Raspberry Pi OS 12 has: numpy 1.24, and picamera2's simplejpeg built against it."""
    need_root()
    need_packages("procps")
    suite, python = request.param, PYTHONS[request.param]
    wanted = *DEPENDENCIES, *EXTRAS["gpio"], *EXTRAS["modbus"], *PROJECT["build-system"]["requires"]
    binds = {
        "/opt/wheels": wheels(python, *wanted),
        "/opt/old-wheels": wheels(python, "--no-deps", "opencv-python-headless<4.12"),
    }
    if suite == "bookworm":
        binds["/usr/local/lib/python3.11/dist-packages"] = site(python, "x86_64", "--no-deps", "simplejpeg==1.7.2")
    with booted(suite, tmp_path_factory.mktemp(suite) / "root", binds) as machine:
        machine.suite = suite
        if suite == "bookworm":
            machine.run("apt-get", "update")
            machine.run("apt-get", "install", "-y", "--no-install-recommends", "python3-numpy")
        install(machine)
        machine.example = machine.path(STATION_FILE).read_text()
        yield machine


@pytest.fixture
def station(machine, pilling_model, need, tmp_path):
    """The example file, set up as the manual says, with a password. Gives a listener on its broker."""
    need("mosquitto", "mosquitto")
    run("mosquitto_passwd", "-c", "-b", tmp_path / "passwords", "line-1", "hunter2")
    with Mosquitto(tmp_path / "broker", f"password_file {tmp_path / 'passwords'}") as broker:
        text = re.sub(r"^# (station|username|password_file) =", r"\1 =", machine.example, flags=re.MULTILINE)
        text = text.replace("mqtt://127.0.0.1:1883", broker.url).replace('"picamera"', '"simulated"')
        machine.path(STATION_FILE).write_text(re.sub("(width|height) = .*", r"\1 = 288", text))
        shutil.copyfile(pilling_model, machine.path("/etc/pickglass/model.npz"))
        machine.run("sh", "-c", "umask 077; echo hunter2 > /etc/credstore/mqtt-password")
        yield broker.listen()
        machine.run("systemctl", "stop", "pickglass")


def results(station, more):
    topic = "pickglass/line-1/result"
    return station.json(topic, len(station.payloads[topic]) + more)


def leased(file):
    """Makes others' open() of the file block, for the kernel's 45 s at most."""
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the holder is told by a signal, and this one is ignored
    with suppress(BlockingIOError):
        return fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK) == 0


def doctor(machine):
    return machine.run("pickglass", "doctor", STATION_FILE, check=False)


def test_it_keeps_the_systems_numpy(machine):
    versions = machine.run(PYTHON, "-c", "import numpy, cv2; print(numpy.__version__, cv2.__version__)").stdout
    if machine.suite == "bookworm":
        assert versions.split() == ["1.24.2", "4.11.0"]
        machine.run(PYTHON, "-c", "import simplejpeg")
    else:
        assert versions.startswith("2.")


def test_the_unit_is_sound_enabled_and_confined(machine):
    assert machine.run("systemd-analyze", "verify", "--recursive-errors=no", "pickglass.service").stderr == ""
    assert machine.unit("UnitFileState") == "enabled"
    print(machine.run("systemd-analyze", "security", "--threshold=30", "pickglass").stdout.splitlines()[-1])


def test_the_example_has_no_default_name(machine):
    machine.path(STATION_FILE).write_text(machine.example)
    report = doctor(machine)
    assert report.returncode == 1
    assert "`station`" in report.stdout


def test_it_grades_without_root_and_stops_cleanly(machine, station):
    assert doctor(machine).returncode == 0, doctor(machine).stdout
    machine.run("systemctl", "start", "pickglass")
    assert {result["verdict"] for result in results(station, 8)} >= {"pass", "fail"}
    assert machine.run("stat", "--format=%U", f"/proc/{machine.unit('MainPID')}").stdout == "pickglass\n"
    wait_until(lambda: doctor(machine).returncode == 0, "the doctor to pass a running station")

    machine.run("systemctl", "stop", "pickglass")
    assert machine.unit("Result") == "success"
    wait_until(lambda: station.payloads["pickglass/line-1/available"][-1] == b"stopped", "its last word")
    assert "hunter2" not in machine.log()
    assert machine.run("find", "/var/lib/pickglass", "!", "-user", "pickglass").stdout == ""


def test_it_starts_without_a_credential(machine, station):
    text = machine.path(STATION_FILE).read_text()
    machine.path(STATION_FILE).write_text(re.sub("(username|password_file) = .*", "", text))
    machine.path("/etc/credstore/mqtt-password").unlink()
    machine.run("systemctl", "start", "pickglass")
    assert results(station, 1)


def test_the_watchdog_restarts_a_station_whose_loop_hangs(machine, station):
    """Only the loop hangs, as on a dead file server. A watchdog fed by a timer would not notice."""
    machine.run("mkdir", "-p", "/srv/frames", "/run/systemd/system/pickglass.service.d")
    draw = "import cv2; from pickglass.simulation.knit import *; cv2.imwrite('/srv/frames/a.png', draw_knit(500, 5))"
    machine.run(PYTHON, "-c", draw)
    text = machine.path(STATION_FILE).read_text().replace('"simulated"', '"folder"\npath = "/srv/frames"')
    machine.path(STATION_FILE).write_text(re.sub("(width|height) = .*", "", text))
    shorter = machine.path("/run/systemd/system/pickglass.service.d/short.conf")
    shorter.write_text("[Service]\nWatchdogSec=8\n")
    machine.run("systemctl", "daemon-reload")
    machine.run("systemctl", "start", "pickglass")
    results(station, 3)
    first = machine.unit("MainPID")

    with machine.path("/srv/frames/a.png").open("r+b") as picture:
        wait_until(lambda: leased(picture), "a lease")
        wait_until(lambda: "Watchdog timeout" in machine.log(), "the watchdog")
    wait_until(lambda: machine.unit("MainPID") not in ("0", first) and machine.unit("ActiveState") == "active")
    numbers = sorted({result["seq"] for result in results(station, 5)})
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert "loop.py" in machine.log()
    shorter.unlink()
    machine.run("systemctl", "daemon-reload")


def test_the_doctor_sees_what_the_service_sees(machine, station):
    """Root may open any camera. This node is /dev/null, with a camera's owners."""
    text = machine.path(STATION_FILE).read_text()
    machine.path(STATION_FILE).write_text(text.replace('"simulated"', '"v4l2"'))
    machine.run("sh", "-c", "mknod -m 660 /dev/video0 c 1 3 && chgrp video /dev/video0")
    assert "may not open" not in doctor(machine).stdout
    machine.run("gpasswd", "--delete", "pickglass", "video")
    assert "usermod -aG video pickglass" in doctor(machine).stdout
    machine.run("usermod", "-aG", "video", "pickglass")


def test_an_upgrade_that_fails_leaves_the_station_running(machine, station):
    machine.run("systemctl", "start", "pickglass")
    before = machine.unit("MainPID")
    assert install(machine, "PIP_FIND_LINKS=/nowhere", check=False).returncode != 0
    assert machine.unit("MainPID") == before
    machine.run("pickglass", "--version")


def test_running_it_again_restarts_the_station_and_keeps_its_files(machine, station):
    machine.run("systemctl", "start", "pickglass")
    text, before, last = machine.path(STATION_FILE).read_text(), machine.unit("MainPID"), results(station, 1)[-1]
    install(machine)
    assert machine.unit("MainPID") not in ("0", before)
    assert machine.path(STATION_FILE).read_text() == text
    assert results(station, 5)[-1]["seq"] > last["seq"]
    assert len(list(machine.path("/opt").glob("pickglass-*"))) == 1
