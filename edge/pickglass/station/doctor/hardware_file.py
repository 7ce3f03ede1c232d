"""The one file that `doctor --hardware` writes, for whoever is to help. It holds no picture and no password."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import msgspec

from pickglass import __version__
from pickglass.devices.cameras.stream import StreamSettings
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import timestamp
from pickglass.station.config.settings import read_station_file
from pickglass.station.doctor.diagnosis import Diagnosis, Figures

PACKAGES = ("numpy", "opencv-python-headless", "picamera2", "gpiozero", "lgpio", "pymodbus", "av", "paho-mqtt")
TABLES = ("camera", "light", "trigger", "outputs", "modbus", "roll")
BOARD = Path("/proc/device-tree/model")


def hardware_file(station_file: Path, diagnoses: Sequence[Diagnosis], figures: Figures) -> bytes:
    """Its content, which is JSON."""
    content = {
        "time": timestamp(),
        "computer": _computer(),
        "settings": _device_tables(station_file),
        "checks": [diagnosis._asdict() for diagnosis in diagnoses],
        "figures": figures,
    }
    return msgspec.json.format(msgspec.json.encode(content)) + b"\n"


def _computer() -> dict[str, str]:
    found = {"pickglass": __version__, "python": platform.python_version(), "system": platform.platform()}
    with suppress(OSError):
        found["release"] = platform.freedesktop_os_release()["PRETTY_NAME"]
    with suppress(OSError):
        found["board"] = BOARD.read_text(errors="replace").rstrip("\0")
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _device_tables(station_file: Path) -> dict[str, object]:
    try:
        settings = read_station_file(station_file)
    except PickglassError:  # a check has said why
        return {}
    tables = {name: msgspec.to_builtins(getattr(settings, name)) for name in TABLES}
    if isinstance(settings.camera, StreamSettings) and settings.camera.url:
        tables["camera"]["url"] = settings.camera.address
    return tables
