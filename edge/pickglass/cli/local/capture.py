"""`pickglass capture`."""

import itertools
import secrets
import string
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

import click

from pickglass.cli.options.broker import broker_options, broker_was_named
from pickglass.errors import PickglassError
from pickglass.io.data_folders import add_view, folder_name, label_of
from pickglass.io.pictures import is_clutter
from pickglass.mqtt import topics
from pickglass.mqtt.capture import PATIENCE_S, Shot
from pickglass.mqtt.capture import capture as capture_remotely
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.connection import BrokerSettings
from pickglass.station.config.settings import read_cameras, read_station_file
from pickglass.station.inspection.capture import open_for_capture

Take = Callable[[], Shot]

AGAIN, UNDO, QUIT = " ", "-\x7f\b", "q\x1b"
_KEYS = "123456789" + string.ascii_lowercase.replace("q", "") + "0"
_RETAINED_S = 2.0  # the wait for a retained message that may not exist


@click.command()
@click.argument("station")
@click.argument("data", type=click.Path(file_okay=False, path_type=Path))
@click.option("--label", "labels", multiple=True, metavar="[KEY=]LABEL", help="Repeat it. Default: DATA's folders.")
@click.option("--group", help="The specimen or roll of all these pictures. Default: each key press is a new one.")
@click.option("--count", type=click.IntRange(1), help="Take so many pictures of one --label, without keys.")
@click.option("--every", type=click.IntRange(0, 3_600_000), default=500, show_default=True, help="With --count: ms.")
@click.option("--camera", metavar="NAME", help="Which of a station's several cameras. Default: each in turn.")
@broker_options
def capture(
    station: str,
    data: Path,
    labels: list[str],
    group: str | None,
    count: int | None,
    every: int,
    camera: str | None,
    broker: BrokerSettings,
) -> None:
    """Gather labelled pictures from a station's camera into the folder DATA, a key for each label.

    STATION is a station file, or the name of a running station. A running station takes the pictures between its
    inspections; otherwise its camera is opened here. Keys may also be piped in.
    """
    if count and len(labels) != 1:
        raise click.UsageError("--count needs exactly one --label")
    keys = _keys(labels or _folders(data))
    with ExitStack() as stack:
        take = _camera(stack, station, camera, broker)
        if not count:
            _by_keys(take, data, keys, group)
        for number in range(count or 0):
            time.sleep(every / 1000 if number else 0)
            frames, scale, *_ = take()
            for path in add_view(data, frames, next(iter(keys.values())), group=group, mm_per_px=scale):
                click.echo(path)


def _folders(data: Path) -> list[str]:
    return [label_of(folder.name) for folder in sorted(data.glob("*/")) if not is_clutter(folder.name)]


def _keys(labels: list[str]) -> dict[str, str]:
    """A label has the key that is given, or else its first letter, or else one that is free."""
    if not 0 < len(labels) <= len(_KEYS):
        raise click.UsageError(f"name 1 to {len(_KEYS)} labels, as in --label good --label hole")
    keys = {label[0].lower(): label[2:] for label in labels if label[1:2] == "="}
    plain = list(dict.fromkeys(label.strip() for label in labels if label[1:2] != "="))
    if len(keys) != sum(label[1:2] == "=" for label in labels) or not set(keys) <= set(_KEYS):
        raise click.UsageError("give each label its own key: a digit, or a letter other than q")
    for label in sorted(plain, key=len):  # so that grade 3 has its own key before 3-4 does
        # A digit that is not the grade would mislead.
        keys[next(key for key in label[:1].lower() + _KEYS[9:] + _KEYS if key in _KEYS and key not in keys)] = label
    for label in keys.values():
        folder_name(label)
    return dict(sorted(keys.items(), key=lambda pair: pair[1]))


def _camera(stack: ExitStack, station: str, name: str | None, broker: BrokerSettings) -> Take:
    if not station.lower().endswith(".toml"):
        client = stack.enter_context(StationClient(broker))
        return partial(capture_remotely, client, topics.checked_name(station), name)
    path = Path(station)
    each = [read_station_file(path, name)] if name else read_cameras(path)
    settings = each[0]
    with suppress(PickglassError, Empty):
        client = stack.enter_context(StationClient(broker if broker_was_named() else settings.mqtt, _RETAINED_S))
        states: SimpleQueue[bytes] = SimpleQueue()
        client.subscribe(
            topics.topic(settings.station, topics.AVAILABLE), lambda message: states.put(bytes(message.payload))
        )
        if states.get(timeout=_RETAINED_S) == topics.ONLINE:
            click.echo(f"{settings.station} is running, and will take the pictures.", err=True)
            client.timeout = PATIENCE_S
            return partial(capture_remotely, client, settings.station, name)
    turns = itertools.cycle(open_for_capture(stack, each, path.parent))
    return lambda: next(turns)()


def _by_keys(take: Take, data: Path, keys: dict[str, str], group: str | None) -> None:
    click.echo("   ".join(f"[{key}] {label}" for key, label in keys.items()), err=True)
    click.echo("[space] the same specimen again   [backspace] undo   [q] quit", err=True)
    saved: list[tuple[list[Path], str, str]] = []  # with the label and the group
    for key in _presses():
        if key in UNDO and saved:
            for path in saved.pop()[0]:
                path.unlink(missing_ok=True)
                click.echo(f"removed {path}", err=True)
        elif key in keys or (key == AGAIN and saved):
            label, specimen = saved[-1][1:] if key == AGAIN else (keys[key], group or secrets.token_hex(4))
            try:
                frames, scale, *_ = take()
            except PickglassError as error:
                if not sys.stdin.isatty():  # the keys that follow would label the wrong pictures
                    raise
                click.echo(f"Not saved: {error}", err=True)
                continue
            saved.append((add_view(data, frames, label, group=specimen, mm_per_px=scale), label, specimen))
            click.echo("\n".join(map(str, saved[-1][0])))
        elif key.strip() and key not in UNDO:
            click.echo(f"no label has the key {key!r}", err=True)
    counts = Counter(label for paths, label, _ in saved if paths[0].exists())
    click.echo("Saved " + (", ".join(f"{count} of {label}" for label, count in counts.items()) or "nothing"), err=True)


def _presses() -> Iterator[str]:
    with suppress(KeyboardInterrupt, EOFError):
        while (key := (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower()) not in QUIT:
            yield key
