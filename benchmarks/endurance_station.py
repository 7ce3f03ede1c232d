"""A station under kills, outages, a full disk and a long run. tests/station/test_endurance.py runs short versions."""

import hashlib
import json
import random
import sqlite3
import subprocess
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

from benchmarks.harness import header, row
from pickglass.io.pictures import png_bytes
from pickglass.labels import Grades
from pickglass.mqtt import signing
from pickglass.mqtt.client import NoAnswer, Refused, StationClient
from pickglass.mqtt.deploy import ModelDeployer
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from tests.rigs.broker import Mosquitto, wait_until
from tests.rigs.station import SIMULATED, StationProcess
from tests.rigs.swaps import variant

FAST = SIMULATED | {"fps": 0, "width": 96, "height": 96, "grades": [5] * 11 + [2]}
LONG_S = 3600


@contextmanager
def archived(folder):
    """A broker that keeps its queues over a restart, and a subscriber with a lasting session."""
    with Mosquitto(folder / "broker", "persistence true", f"persistence_location {folder}/") as broker:
        yield broker, broker.listen("pickglass/+/result", client_id="archive", persistent=True)


def account(station, listener):
    """Compares what arrived with the journal, once the last result is in."""
    journal = {result.seq: result.id for result in station.journalled()}
    payloads = listener.payloads[station.topic("result")]
    wait_until(lambda: payloads and json.loads(payloads[-1])["seq"] >= max(journal), "the backlog", LONG_S)
    heard = [
        (result["seq"], result["id"]) for result in map(json.loads, list(payloads)) if result["seq"] <= max(journal)
    ]
    firsts = list(dict.fromkeys(seq for seq, _ in heard))
    return {
        "results": len(journal),
        "gaps": max(journal) - len(journal),
        "lost": len(journal.keys() - set(firsts)),
        "numbers reused": len({seq for seq, name in heard if journal.get(seq) != name}),
        "out of order": sum(after < before for before, after in pairwise(firsts)),
    }


def kills(folder, model, count):
    with archived(folder) as (broker, listener):
        rng = random.Random(0)
        with StationProcess(folder, model, broker.url, camera=FAST | {"fps": 300}) as station:
            for turn in range(count):
                if turn % 5 != 4:  # the fifth kill may fall in start-up
                    started = station.last_seq()
                    wait_until(lambda started=started: station.last_seq() > started)
                if turn % 4 == 1:
                    broker.freeze()
                time.sleep(rng.uniform(0, 0.4))
                if turn % 7 == 2:
                    broker.restart()
                    time.sleep(rng.uniform(0, 0.3))
                station.kill()
                broker.thaw()
                station.start()
            return account(station, listener)


def broker_away(folder, model, results):
    with archived(folder) as (broker, listener):
        broker.stop()
        with StationProcess(folder, model, broker.url, camera=FAST | {"frames": results}) as station:
            wait_until(lambda: station.last_seq() > results // 10, "warm-up", LONG_S)
            before = station.usage()
            wait_until(lambda: station.last_seq() == results, "the outage", LONG_S)
            growth = station.usage()["MB"] - before["MB"]
            broker.start()
            assert station.process.wait(LONG_S) == 0
            return account(station, listener) | {"MB grown": round(growth, 1)}


def soak(folder, model, frames):
    settings = {"camera": FAST, "journal": {"results_mb": 50, "pictures_mb": 20}}
    with Mosquitto(folder / "broker") as broker, StationProcess(folder, model, broker.url, **settings) as station:

        def usage_at(seq):
            while station.last_seq() < seq:
                assert station.process.poll() is None, station.log
                time.sleep(0.3)
            readings = [time.sleep(0.05) or station.usage() for _ in range(20)]
            return {name: min(reading[name] for reading in readings) for name in ("MB", "threads", "descriptors")}

        before, after = usage_at(frames // 10), usage_at(frames)
        return {f"{name} grown": round(after[name] - before[name], 1) for name in before}


@contextmanager
def small_disk(folder, megabytes):
    """Needs root."""
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "none", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def disk_full(folder, model):
    settings = {"camera": FAST | {"fps": 300}, "journal": {"reserve_mb": 1, "pictures_mb": 0.3}}
    with small_disk(folder / "state", 16) as state, Mosquitto(folder / "broker") as broker:
        listener = broker.listen()
        with StationProcess(folder, model, broker.url, **settings) as station:
            listener.json(station.topic("result"), 100)
            with suppress(OSError), (state / "filler").open("wb", 0) as filler:
                while filler.write(bytes(1 << 16)):
                    pass
            full_at = station.last_seq()
            station.alarm(listener, "disk")
            said = station.alarm(listener, "journal")
            spent_at = station.status(listener, lambda status: status["state"] == "fault")["seq"]
            answer = station.ask(listener, "trigger", {})
            (state / "filler").unlink()
            station.status(listener, lambda status: status["state"] == "running" and status["seq"] > spent_at + 300)
            assert station.stop() == 0
            with closing(sqlite3.connect(state / "journal.sqlite")) as journal:
                (integrity,) = journal.execute("PRAGMA integrity_check").fetchone()
            return account(station, listener) | {
                "results in the reserve": spent_at - full_at,
                "says it passes nothing": "nothing passes" in said,
                "a trigger passed meanwhile": answer["ok"] and answer["result"]["verdict"] == "pass",
                "journal": integrity,
            }


def swaps(folder, model, count):
    """Every fifth file is damaged, and one swap in 25 is hit by a kill."""
    rng, content, accepted, times = random.Random(0), model.read_bytes(), set(), []
    frames = model.with_name("frames")
    pictures = sorted(map(str, frames.iterdir()))
    signing.write_keys(folder / "plant.key", folder / "plant.pub")
    settings = {"camera": {"kind": "folder", "path": frames, "fps": 50}, "updates": {"trusted_keys": ["plant.pub"]}}
    good = {hashlib.sha256(content).hexdigest()}
    with archived(folder) as (broker, listener), StationClient(broker.settings, 3) as caller:
        changer, killed, bad_accepted = (
            ModelDeployer(caller, signing.read_secret_key(folder / "plant.key"), "line-1"),
            0,
            0,
        )
        with StationProcess(folder, model, broker.url, **settings) as station:
            station.logged("is connected")
            for turn in range(count):
                new, damaged, hit = variant(content, seed=turn + 1), turn % 5 == 3, turn % 25 == 6
                if damaged:
                    place = rng.randrange(len(new))
                    new = rng.choice([new[:place], new[:place] + bytes([new[place] ^ 1]) + new[place + 1 :]])
                else:
                    good.add(hashlib.sha256(new).hexdigest())
                killer = threading.Timer(rng.uniform(0, times[-1]) if hit else 0, station.kill if hit else int)
                killer.start()
                start = time.perf_counter()
                with suppress(Refused, NoAnswer):
                    accepted.add(changer.upload("deploy", new, "new.npz"))
                    times.append(time.perf_counter() - start)
                    bad_accepted += damaged
                killer.join()
                if hit:
                    killed += 1
                    station.start().logged("is connected", killed + 1)
                time.sleep(0.03)
            results, figures = station.journalled(), account(station, listener)
    # Within one run of the station, each result must show the picture after the last.
    runs = [(r.id.split("-")[0], pictures.index(r.source)) for r in results]
    skipped = sum(a == b and (j - i) % len(pictures) != 1 for (a, i), (b, j) in pairwise(runs))
    return figures | {
        "swaps accepted": len(accepted),
        "kills": killed,
        "frames lost": skipped + sum(result.verdict == "invalid" for result in results),
        "bad models run": bad_accepted + len({result.model for result in results} - good),
        "slowest swap, s": round(max(times), 3),
    }


def small_model(folder):
    """Taught on what FAST shows, with some such frames beside it."""

    data = write_knits(folder / "data", ((g, draw_knit(k, g, size=(96, 96))) for k, g in enumerate([1, 2, 5] * 10)))
    (folder / "model.npz").write_bytes(teach("pilling", read_dataset(data, Grades), bees=4).content)
    (folder / "frames").mkdir()
    for seed in range(7):
        (folder / "frames" / f"{seed}.png").write_bytes(png_bytes(draw_knit(seed, 5)))
    return folder / "model.npz"


TRIALS = {
    "200 kills": lambda folder, model: kills(folder, model, 200),
    "broker away for 100,000 results": lambda folder, model: broker_away(folder, model, 100_000),
    "disk full": disk_full,
    "500 swaps at 50 frames a second": lambda folder, model: swaps(folder, model, 500),
    "soak of 1,000,000 frames": lambda folder, model: soak(folder, model, 1_000_000),
}


def main(only=""):
    header("trial", "figures")
    with tempfile.TemporaryDirectory() as scratch:
        model = small_model(Path(scratch))
        for name, trial in TRIALS.items():
            if only in name:
                with tempfile.TemporaryDirectory() as folder:
                    row(name, ", ".join(f"{key}: {value}" for key, value in trial(Path(folder), model).items()))
