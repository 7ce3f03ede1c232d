"""The station beside a bare loop, its start, its journal's growth and its memory. Use a quiet machine."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import pickglass
from benchmarks.harness import duration, header, row
from benchmarks.speed_cli import IMPORTS
from benchmarks.speed_pilling import WIDE
from pickglass.io.pictures import as_grey, find_pictures, read_picture
from pickglass.labels import Grades
from pickglass.mqtt.messages import Result
from pickglass.simulation import belt, weave
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.station.storage.journal import Journal
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from tests.conftest import PICKGLASS
from tests.rigs.broker import Mosquitto, wait_until
from tests.rigs.station import StationProcess

SECONDS = 4
FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures" / "models-1"


def bare_rate(model, frames):
    model, files, count, start = pickglass.load(model), find_pictures(frames), 0, time.perf_counter()
    while time.perf_counter() < start + SECONDS:
        model.inspect(read_picture(files[count % len(files)]))
        count += 1
    return count / SECONDS


def acknowledged_rate(folder, model, frames, broker):
    with StationProcess(folder, model, broker.url, camera={"kind": "folder", "path": frames, "fps": 0}) as station:
        listener = broker.listen(station.topic("status"))
        first = station.status(listener, lambda status: status["state"] == "running" and 1 < status["uptime_s"] < 4)
        last = station.status(listener, lambda status: status["uptime_s"] > first["uptime_s"] + SECONDS - 0.5)
        assert station.stop() == 0
    return (last["seq"] - last["backlog"] - first["seq"] + first["backlog"]) / (last["uptime_s"] - first["uptime_s"])


def on_wide_frames(root, broker):
    """A defects station on one core, so that keeping the failed pictures counts in full."""
    rng, size = np.random.default_rng(0), (1920, 1080)
    root.mkdir()
    pickglass.train("defects", {"good": [weave.cloth(rng, 256, 256) for _ in range(24)]}).save(root / "cloth.npz")
    for name in "good", "failing":
        (root / name / "frames").mkdir(parents=True)
        for number in range(6):
            cloth = weave.cloth(rng, *size)
            frame = cloth if name == "good" else weave.plant(rng, cloth, "hole")[0]
            cv2.imwrite(str(root / name / "frames" / f"{number}.pgm"), frame)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        good, failing = (
            acknowledged_rate(root / name, root / "cloth.npz", root / name / "frames", broker)
            for name in ("good", "failing")
        )
        bare = bare_rate(root / "cloth.npz", root / "good" / "frames")
    finally:
        os.sched_setaffinity(0, cores)
    for path, ours, peer in (
        ("good frames, against decode + inspect", good, bare),
        ("failing, against good", failing, good),
    ):
        row(f"defects at 1920x1080 on one core: {path}", f"{ours:.1f}/s", f"{peer:.1f}/s", f"{ours / peer:.0%}", "85%")


def to_first_result(folder, model, frames, broker, name):
    station = StationProcess(folder, model, broker.url, name, camera={"kind": "folder", "path": frames})
    listener, arrived = broker.listen(station.topic("result")), []
    listener.client.on_message = lambda *_: arrived.append(time.perf_counter())
    start = time.perf_counter()
    with station:
        return wait_until(lambda: arrived)[0] - start


def to_import():
    start = time.perf_counter()
    with subprocess.Popen([*IMPORTS[:1], "-u", *IMPORTS[1:]], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        return time.perf_counter() - start


def journal_growth(folder):
    header("journal rows", "to add 500", "to open", "to read 500")
    folder.mkdir()
    with Journal(folder, writable=True) as journal:
        for rows in 100_000, 1_000_000:
            while journal.last < rows:
                seqs = range(journal.last + 1, journal.last + 501)
                batch = [Result(verdict="pass", id=f"i-{seq}", station="s", seq=seq, time="t") for seq in seqs]
                start = time.perf_counter()
                journal.write(batch)
            added = time.perf_counter()
            with Journal(folder) as reader:
                opened = time.perf_counter()
                reader.payloads(rows // 2, limit=500)
                row(f"{rows:,}", *map(duration, (added - start, opened - added, time.perf_counter() - opened)))


def memory(root, broker):
    header("station at 1920x1080, 10 frames a second", "grey", "colour", "target")
    models = {task: FIXTURES / f"{name}.npz" for task, name in (("defects", "defects-kinds"), ("parts", "parts"))}
    size, rng = (1920, 1080), np.random.default_rng(0)
    knits = [(grade, draw_knit(k, grade, WIDE, size=size)) for k, grade in enumerate([2, 5] * 3)]
    models["pilling"] = root / "wide.npz"
    models["pilling"].write_bytes(teach("pilling", read_dataset(write_knits(root / "wide", knits), Grades)).content)
    cloth = weave.cloth(rng, *size)
    pictures = {
        "pilling": [image for _, image in knits[:2]],
        "defects": [np.dstack([one, one, one - one // 20]) for one in (cloth, weave.plant(rng, cloth, "hole")[0])],
        "parts": [belt.photograph(part, seed=1, size=size) for part in list(belt.PARTS)[:5:4]],
    }
    for task, images in pictures.items():
        peaks = []
        for name, convert in ("grey", as_grey), ("colour", np.asarray):
            frames = root / task / name / "frames"
            frames.mkdir(parents=True)
            for number, image in enumerate(images):
                cv2.imwrite(str(frames / f"{number}.jpg"), convert(image))
            camera = {"kind": "folder", "path": frames, "fps": 10}
            with StationProcess(frames.parent, models[task], broker.url, camera=camera) as station:
                wait_until(lambda: station.last_seq() > 50)
                usage = station.usage()
                peaks.append(f"{usage['MB']:.0f} MB, peak {usage['peak MB']:.0f}")
        row(task, *peaks, "at most 100 MB")


def main():
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch) / "broker") as broker:
        root = Path(scratch)
        frames = write_knits(root / "png", ((k % 5 + 1, draw_knit(k, k % 5 + 1)) for k in range(30)))
        model = root / "model.npz"
        subprocess.run([PICKGLASS, "train", "pilling", frames, "-o", model], check=True, capture_output=True)
        (root / "jpeg").mkdir()
        for file in find_pictures(frames):
            cv2.imwrite(str(root / "jpeg" / f"{file.stem}.jpg"), as_grey(read_picture(file)))

        header("path", "ours", "peer", "ratio", "target")
        for name, folder in ("grey JPEG", root / "jpeg"), ("colour PNG", frames):
            ours, peer = acknowledged_rate(root / name, model, folder, broker), bare_rate(model, folder)
            path = f"results journalled and acknowledged, 288 px {name}, 60% kept, against decode + inspect"
            row(path, f"{ours:.0f}/s", f"{peer:.0f}/s", f"{ours / peer:.0%}", "85%")
        on_wide_frames(root / "wide-cloth", broker)
        laps = [(to_first_result(root / f"s{k}", model, frames, broker, f"s{k}"), to_import()) for k in range(9)]
        ours, peer = map(statistics.median, zip(*laps, strict=True))
        path = "station's start to its first result at a subscriber, against importing numpy, cv2 and paho"
        row(path, duration(ours), duration(peer), f"{ours / peer:.2f}x its time", "at most 2x")
        journal_growth(root / "journal")
        memory(root, broker)
