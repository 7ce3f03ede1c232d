"""`pickglass run`."""

import gc
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pickglass.station.memory import limit_malloc_arenas

if TYPE_CHECKING:
    from pickglass.station.config.settings import StationFile

_SWITCH_S = 0.0005  # how long another thread may keep the interpreter from a finished inspection


@click.command()
@click.argument("station_file", metavar="STATION.toml", type=click.Path(path_type=Path))
def run(station_file: Path) -> None:
    """Run a station until SIGTERM or Ctrl-C."""
    run_station(station_file)


def run_station(
    station_file: Path, adjust: Callable[["StationFile"], "StationFile"] = lambda settings: settings
) -> None:
    """As this process's only work. `adjust` changes what the file says."""
    _on_stop(sys.exit)
    limit_malloc_arenas()
    gc.disable()  # start-up makes many objects and no garbage
    from pickglass.station.service import Station

    station = Station(station_file, adjust)
    _on_stop(station.stop)
    gc.freeze()
    gc.enable()
    sys.setswitchinterval(_SWITCH_S)
    station.run()


def _on_stop(action: Callable[[], object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())
