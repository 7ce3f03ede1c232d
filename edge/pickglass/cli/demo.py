"""`pickglass demo`."""

import logging
import signal
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

import click
import msgspec

from pickglass.cli.browser import open_in_browser
from pickglass.dashboard.server import ServerSettings, serving
from pickglass.demo.mill import Mill
from pickglass.mqtt import topics
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.messages import Result
from pickglass.standalone.embedded_broker import embedded_broker
from pickglass.standalone.home import Home, public_key_file

SCREENFUL = 20  # results, after which the address would have scrolled away

log = logging.getLogger(__name__)


@click.command()
@click.option("--frames", type=click.IntRange(1), metavar="N", help="Stop after this many results.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The dashboard's; by default any free one.")
def demo(frames: int | None, port: int) -> None:
    """Run a broker, the dashboard and three stations on simulated cloth and parts: pilling, defects and parts.

    Prints a line for each result that comes back from the broker. After a while, line-3 loses its focus.
    """
    stop = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: stop.set())
    arrived = SimpleQueue[Result]()
    with ExitStack() as running:
        folder = Path(running.enter_context(TemporaryDirectory(prefix="pickglass-demo-")))
        key = running.enter_context(closing(Home(folder))).secret_key()
        broker = running.enter_context(embedded_broker())
        running.enter_context(StationClient(broker)).subscribe(
            topics.topic(topics.ANY, topics.RESULT),
            lambda message: arrived.put(msgspec.json.decode(message.payload, type=Result)),
        )
        url = running.enter_context(serving(broker, folder / "dashboard", ServerSettings(port=port, secret_key=key)))
        mill = running.enter_context(closing(Mill(folder, public_key_file(folder))))
        log.info("Training on simulated cloth and parts. Each station starts when its model is ready.")
        mill.teach()
        where = f"Dashboard: {url}   Broker: {broker.url}   Ctrl-C stops the demo."
        log.info("%s", where)
        printed = 0
        while printed != frames and not stop.is_set():
            mill.poll(broker)
            try:
                result = arrived.get(timeout=0.1)
            except Empty:
                continue
            if frames is None and not printed:
                open_in_browser(url)
            answer = result.label or "no answer" if result.grade is None else f"grade {result.grade:g}"
            click.echo(
                f"{result.station}  #{result.seq:<4} {result.verdict:7}  {answer}  {result.reason or ''}".rstrip()
            )
            printed += 1
            if printed % SCREENFUL == 0:
                log.info("%s", where)
