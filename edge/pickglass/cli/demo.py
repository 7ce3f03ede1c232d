"""`pickglass demo`."""

import logging
import os
import signal
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

import click
import msgspec

from pickglass.dashboard.server import ServerSettings, serving
from pickglass.demo.embedded_broker import embedded_broker
from pickglass.demo.mill import check_alive, running_stations, train_model
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import Result

SCREENFUL = 20  # results, after which the address would have scrolled away

log = logging.getLogger(__name__)


@click.command()
@click.option("--frames", type=click.IntRange(1), metavar="N", help="Stop after this many results.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The dashboard's; by default any free one.")
def demo(frames: int | None, port: int) -> None:
    """Train on simulated cloth, then run a broker, three stations and the dashboard.

    Prints a line for each result that comes back from the broker. After a while, line-3 loses its focus.
    """
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: stop.set())
    arrived = SimpleQueue[Result]()
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="pickglass-demo-")))
        log.info("Training on simulated cloth.")
        train_model(folder)
        broker = running.enter_context(embedded_broker())
        running.enter_context(StationClient(broker)).subscribe(
            topics.topic(topics.ANY, topics.RESULT),
            lambda message: arrived.put(msgspec.json.decode(message.payload, type=Result)),
        )
        url = running.enter_context(serving(broker, folder / "dashboard", ServerSettings(port=port)))
        stations = running.enter_context(running_stations(folder, broker))
        where = f"Dashboard: {url}   Broker: {broker.url}   Ctrl-C stops the demo."
        log.info("%s", where)
        # Without a screen, a text browser would take over the terminal.
        if frames is None and {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        printed = 0
        while printed != frames and not stop.is_set():
            check_alive(stations)
            try:
                result = arrived.get(timeout=0.2)
            except Empty:
                continue
            grade = "no grade" if result.grade is None else f"grade {result.grade:g}"
            click.echo(
                f"{result.station}  #{result.seq:<4} {result.verdict:7}  {grade}  {result.reason or ''}".rstrip()
            )
            printed += 1
            if printed % SCREENFUL == 0:
                log.info("%s", where)
