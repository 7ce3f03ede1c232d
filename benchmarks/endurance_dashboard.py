"""200 simulated stations at 5 results a second each, through one Mosquitto with its default queue, to a browser.

Each has its own connection, and also sends a status every 2 s and a snapshot every second. None answers requests,
so a dropped result cannot be made good by a refill.
"""

import itertools
import multiprocessing
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import msgspec
import numpy as np

from benchmarks.harness import header, row
from pickglass.history import database
from pickglass.mqtt import topics
from pickglass.mqtt.connection import make_client
from pickglass.mqtt.messages import Result, Status, timestamp
from pickglass.mqtt.snapshot_tag import tagged
from pickglass.simulation.knit import draw_knit
from tests.conftest import PICKGLASS
from tests.rigs.broker import Mosquitto
from tests.rigs.dashboard import Site, chromium
from tests.rigs.pretend import GRADES

RATE = 5  # results a second, of each station
# Just after each paint: how long ago was the first result due that some tile does not show yet?
WATCH = """([start, stations, rate, results]) => {
  window.lags = [];
  const look = () => {
    const shown = new Map([...document.querySelectorAll(".tile")].map((tile) =>
      [tile.dataset.station, +tile.querySelector(".figures div:last-child dd").textContent.replace(/\\D/g, "")]));
    const due = Array.from({ length: stations }, (_, n) => [n, shown.get(`line-${n}`) ?? 0])
      .filter(([, seq]) => seq < results).map(([n, seq]) => start + (seq + n / stations) / rate);
    window.finished = !due.length;
    if (due.length && Date.now() / 1000 > start) lags.push(Date.now() / 1000 - Math.min(...due));
    setTimeout(() => requestAnimationFrame(() => setTimeout(look)), 70);
  };
  look();
}"""


def publish(settings, stations, results, start, lateness):
    snapshot = cv2.imencode(".jpg", draw_knit(0, 4))[1].tobytes()
    health = dict.fromkeys(["brightness", "glare", "sharpness", "motion", "texture"], 0.4321)
    measures = dict.fromkeys(["pills", "pills_per_cm2", "pill_size_mm"], 12.34)
    clients = [make_client(settings) for _ in range(stations)]
    for client in clients:
        client.reconnect()
        while not client.is_connected():
            client.loop()
    for tick, (seq, number) in enumerate(itertools.product(range(1, results + 1), range(stations))):
        early = start + tick / stations / RATE - time.time()
        lateness.value = max(lateness.value, -early)
        time.sleep(max(0, early))
        client, name = clients[number], f"line-{number}"
        common = {
            "station": name,
            "seq": seq,
            "time": timestamp(),
            "task": "pilling",
            "model": "0" * 64,
            "health": health,
        }
        verdict, grade = ("fail", 3.0) if (seq + number) % 25 == 0 else ("pass", 4.0)
        result = Result(id=f"{name}-{seq}", verdict=verdict, grade=grade, score=grade, measures=measures, **common)
        client.publish(topics.topic(name, topics.RESULT), msgspec.json.encode(result), qos=1)
        if (seq + number) % RATE == 0:
            client.publish(topics.topic(name, topics.SNAPSHOT), tagged(snapshot, result.id))
        if (seq + number) % (2 * RATE) == 0:
            status = Status(state="running", rate=RATE, labels=GRADES, **common)
            client.publish(topics.topic(name, topics.STATUS), msgspec.json.encode(status), qos=1, retain=True)
        client.loop_read()
    for client in clients * 50:  # what is still in flight
        client.loop(timeout=0)


def measure(stations, seconds, browser_program):
    """Results sent and stored; the page's lags and the senders' worst, in seconds; the resources used."""
    results = seconds * RATE
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(Path(name, "broker"), "max_queued_messages 1000") as broker,
        chromium(browser_program) as browser,
    ):
        command = [PICKGLASS, "dashboard", "--broker", broker.url, "--port", "0", "--state-dir", name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as dashboard:
            try:
                page = browser.new_page(viewport={"width": 1920, "height": 1080})
                page.goto(Site(dashboard.stdout.readline().strip()).listening().url)
                start = time.time() + 8
                processes = multiprocessing.get_context("spawn")
                lateness = processes.RawValue("d")
                arguments = broker.settings, stations, results, start, lateness
                sender = processes.Process(target=publish, args=arguments, daemon=True)
                sender.start()
                page.evaluate(WATCH, [start, stations, RATE, results])
                sender.join()
                page.wait_for_function("() => window.finished", timeout=120_000)
                lags = page.evaluate("window.lags")
            finally:
                dashboard.terminate()
                usage = os.wait4(dashboard.pid, 0)[2]
        stored = sum(1 for _ in database.read_results(Path(name)))
        return stations * results, stored, lags, lateness.value, usage, Path(name, database.FILE_NAME).stat().st_size


def main(stations=200, seconds=60):
    sent, stored, lags, lateness, usage, size = measure(stations, seconds, shutil.which("chromium"))
    header(f"{stations} stations at {RATE} results a second, for {seconds} s", "measured", "target")
    row("results dropped", f"{sent - stored} of {sent}", "none")
    median, high, worst = np.percentile(lags, [50, 99, 100])
    row("the stalest tile is behind by", f"{median:.2f} s (99%: {high:.2f}, worst: {worst:.2f})", "under 1 s")
    row("of which the senders' own lateness, at worst", f"{lateness:.2f} s", "")
    row("the dashboard's share of one core", f"{(usage.ru_utime + usage.ru_stime) / seconds:.0%}", "")
    row("its memory", f"{usage.ru_maxrss / 1000:.0f} MB", "")
    row("history for a result", f"{size / stored:.0f} bytes", "")
