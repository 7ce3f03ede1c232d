"""Checks each thing that a station needs, and says how to mend it. It never disturbs a station that is running."""

import os
import pwd
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from pickglass.devices.cameras.source import user_name
from pickglass.errors import PickglassError
from pickglass.station.config.settings import StationFile, read_cameras, read_station_file
from pickglass.station.config.several_cameras import check_offsets
from pickglass.station.doctor.camera_trial import CameraTrial
from pickglass.station.doctor.checks import Checks
from pickglass.station.doctor.diagnosis import Diagnosis, Figures, checked
from pickglass.station.doctor.wiring import Wiring

__all__ = ["Diagnosis", "Figures", "run_checks"]


def run_checks(
    path: Path, hardware: Figures | None = None, ask: Callable[[str], None] = lambda request: None
) -> Iterator[Diagnosis]:
    """Runs every check on a station file. With `hardware` it also measures the devices, and adds its figures there.

    `ask` is told what a person should do meanwhile. Run by root, it becomes the owner of the state folder for the
    rest of the process, since root can open what the station cannot.
    """
    path = path.absolute()
    try:
        settings, *others = read_cameras(path)
        check_offsets([settings, *others])
    except PickglassError as error:
        yield Diagnosis("station file", "fault", str(error))
        return
    checks = Checks(path, settings)
    with closing(Wiring(settings)) as wiring:
        # As root, who alone may read a credential and, outside the unit, listen on Modbus's own port.
        yield from checked(checks.broker, *([] if checks.running else [wiring.modbus]))
        user = _become_owner(settings.state_dir)
        yield from checked(
            lambda: ("ok", f"{read_station_file(path).station}, checked as {user}"), subject="station file"
        )
        yield from checked(checks.disk, checks.journal, checks.clock)
        yield from _named(settings, checked(checks.calibration))
        yield from checked(checks.model, checks.keys)
        if checks.running:
            yield from checked(checks.station)
            if hardware is not None:
                yield Diagnosis("hardware", "fault", "the station is running and holds it; stop it, and check again")
            return
        yield from checked(wiring.pins, checks.light)
        yield from _named(settings, _camera_checks(checks, settings, path, hardware, ask))
        for other in others:
            own, figures = Checks(path, other), None if hardware is None else Figures()
            own.lamp = checks.lamp
            yield from _named(other, checked(own.calibration, own.model))
            yield from _named(other, _camera_checks(own, other, path, figures, ask))
            if hardware is not None:
                hardware[f"camera {other.camera.name}"] = figures
        if hardware is None:
            return
        wiring.watch(ask, hardware)
        yield from checked(wiring.sensor, wiring.encoder, wiring.plc)


def _camera_checks(
    checks: Checks, settings: StationFile, path: Path, hardware: Figures | None, ask: Callable[[str], None]
) -> Iterator[Diagnosis]:
    yield from checked(checks.camera, checks.picture)
    if hardware is not None and checks.has_live_camera:
        ask("Keep a specimen still in view. The lamp may flash.")
        trial = CameraTrial(settings, path.parent, checks.lamp, hardware)
        yield from checked(trial.frames, trial.brightness, trial.tone, trial.delay)


def _named(settings: StationFile, diagnoses: Iterator[Diagnosis]) -> Iterator[Diagnosis]:
    name = settings.camera.name
    return (each._replace(text=f"{name}: {each.text}") if name else each for each in diagnoses)


def _become_owner(state_dir: Path) -> str:
    if os.geteuid() == 0 and state_dir.is_dir() and state_dir.stat().st_uid != 0:
        try:
            owner = pwd.getpwuid(state_dir.stat().st_uid)
        except KeyError:  # a folder copied from another machine
            return "root"
        os.initgroups(owner.pw_name, owner.pw_gid)
        os.setgid(owner.pw_gid)
        os.setuid(owner.pw_uid)
        os.chdir(state_dir)  # as the unit does
    return user_name()
