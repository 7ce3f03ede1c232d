"""Four cameras over cloth 1.8 m wide at 40 m a minute, and 200 articles, through a real station and broker.

The web is quilted from real tiles, and the defects are real ones, deepened until they are plain: the figures test
speed, placing and counting. The cameras and the line are simulated.
"""

import csv
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np

import pickglass
from benchmarks.harness import data_set, header, row
from pickglass.io.data_folders import add_picture
from pickglass.mqtt import signing
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.deploy import ModelDeployer
from pickglass.mqtt.messages import ContextRequest, ContextResponse
from tests.rigs.broker import Mosquitto, wait_until
from tests.rigs.station import StationProcess
from tests.rigs.swaps import variant
from tests.rigs.web import Patch, Web, levelled, quilt

MM_PER_PX, SHAPE, MM_PER_S = 0.25, (1080, 1920), 40_000 / 60
FPS = MM_PER_S / (0.75 * SHAPE[0] * MM_PER_PX)  # so that frames overlap by a quarter
WIDTH_MM, OFFSETS_MM = 1800, (0, 440, 880, 1320)
SHARP_COLUMNS = 1500, 2400
BAND_ROWS = 8  # of tiles
SMALL_PX = 120  # a defect within this size fits into an overlap
CLEAR_CHANGE, PLAIN_CHANGE = 40, 160  # grey levels: a real defect of the first depth is deepened to the second
FALSE_ALARMS = 1e-5  # the web repeats every 0.4 m, and so would a false alarm at one of its joins


def tiles_of(strips):
    """From the sharp middle of whole strips."""
    pictures = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in strips]
    return [picture[:, left : left + len(picture)] for picture in pictures for left in range(*SHARP_COLUMNS, 64)]


def web_of(tiles, seed, patches=()):
    band = quilt(np.random.default_rng(seed), tiles, round(WIDTH_MM / MM_PER_PX), BAND_ROWS)
    return Web(band, list(patches), SHAPE, MM_PER_PX, MM_PER_S, FPS)


def taught(tiles, folder):
    """A model's bytes, from twelve frames of a web of these tiles."""
    rng = np.random.default_rng(0)
    for seed in range(3):
        web = web_of(tiles, seed)
        for offset in OFFSETS_MM:
            add_picture(folder / "cloth", web.picture(rng, 0, round(offset / MM_PER_PX)), "good")
    pickglass.train("defects", folder / "cloth", mm_per_px=MM_PER_PX, false_alarms=FALSE_ALARMS).save(
        folder / "cloth.npz"
    )
    return (folder / "cloth.npz").read_bytes()


def small_defects(data):
    """What each small defect of the test tiles adds to its cloth, within its mask, deepened."""
    changes = []
    for path in sorted((data / "test" / "defect").glob("*.png")):
        mask = cv2.dilate(cv2.imread(str(data / "masks" / path.name), cv2.IMREAD_GRAYSCALE), np.ones((5, 5))) > 0
        x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
        change = cv2.GaussianBlur(levelled(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)), (0, 0), 1.5) * mask
        if max(width, height) <= SMALL_PX and np.abs(change).max() >= CLEAR_CHANGE:
            change *= PLAIN_CHANGE / np.abs(change).max()
            changes.append(change[y : y + height, x : x + width].round().astype(np.int16))
    return changes


def scattered(rng, changes, count, metres):
    """Evenly along the web, after its first 5 m. Every third lies where two cameras overlap."""
    patches = []
    for number in range(count):
        along = 5000 + (1000 * metres - 8000) * (number + rng.uniform(0, 0.5)) / count
        middle = OFFSETS_MM[1 + number // 3 % 3] + 20 if number % 3 == 0 else rng.uniform(30, WIDTH_MM - 30)
        change = changes[number % len(changes)]
        patches.append(Patch(round(along / MM_PER_PX), round(middle / MM_PER_PX) - change.shape[1] // 2, change))
    return patches


class WebStation(StationProcess):
    """A station process over a web."""

    def __init__(self, folder, model, url, web, tables=None):
        roll = {"width_mm": WIDTH_MM, "direction": "up", "speed_m_per_min": 60 * MM_PER_S / 1000}
        settings = {"roll": roll, "context": {"roll": "R1"}, "updates": {"trusted_keys": ["plant.pub"]}}
        cameras = [{"kind": "v4l2", "name": str(n + 1), "offset_mm": mm} for n, mm in enumerate(OFFSETS_MM)]
        super().__init__(folder, "model.npz", url, camera=cameras, **settings | (tables or {}))
        signing.write_keys(folder / "plant.key", folder / "plant.pub")
        (folder / "model.npz").write_bytes(model)
        (folder / "web.pickle").write_bytes(pickle.dumps(tuple(web._replace(patches=list(map(tuple, web.patches))))))

    def start(self):
        with (self.folder / "station.log").open("a") as log:
            command = [sys.executable, "-m", "tests.rigs.web", self.file]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        return self

    def origin_mm(self, first):
        """The place on the web of the roll's start, from its first result."""
        seconds = datetime.fromisoformat(first.time).timestamp() - float((self.folder / "began").read_text())
        return seconds * MM_PER_S - first.cloth.from_mm

    def cpu_s(self):
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def run(folder, model, web, seconds):
    """The station's figures over that time, the rows of its roll report, and where on the web the roll began."""
    with Mosquitto(folder / "broker") as broker, WebStation(folder, model, broker.url, web) as station:
        listener = broker.listen(station.topic("status"))
        station.logged("is running")
        began, cpu = time.monotonic(), station.cpu_s()
        time.sleep(seconds)
        load, usage = (station.cpu_s() - cpu) / (time.monotonic() - began), station.usage()
        counters = json.loads(listener.payloads[station.topic("status")][-1])["counters"]
        assert station.stop() == 0
    results = station.journalled()
    command = ["pickglass", "report", "roll", station.file, "-o", folder / "roll.csv", "-o", folder / "roll.html"]
    subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
    with (folder / "roll.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    judged = [result for result in results if result.verdict != "invalid"]
    figures = {
        "frames": len(judged),
        "failing": sum(result.verdict == "fail" for result in judged),
        "lost": counters["frames_skipped"] + counters["frames_lost"],
        "uninspected places": sum(item["item"] == "uninspected" and item["what"] != "stopping" for item in rows),
        "megapixels a second": round(len(judged) * SHAPE[0] * SHAPE[1] / seconds / 1e6, 1),
        "cores": round(load, 2),
        "peak MB": round(usage["peak MB"]),
    }
    return figures, rows, station.origin_mm(results[0])


def matched(patches, rows, origin_mm):
    """For each planted defect, the distance in mm of each reported one within 5 cm; and how many others there are."""
    defects = [item for item in rows if item["item"] == "defect"]
    found = np.array(
        [
            (
                500 * (float(each["from_m"]) + float(each["to_m"])),
                float(each["across_mm"]) + float(each["width_mm"]) / 2,
            )
            for each in defects
        ]
    ).reshape(-1, 2) + np.array([origin_mm, 0])
    known = [MM_PER_PX * (np.array(patch[:2]) + np.array(patch.change.shape) / 2) for patch in patches]
    distances = [np.hypot(*(found - middle).T) for middle in known]
    near = [each[each < 50] for each in distances]
    return near, len(defects) - sum(map(len, near))


def changes_of_article(folder, model, web, articles, changes):
    """The seconds from naming each article to its first result, and the frames that another's model judged."""
    with (
        Mosquitto(folder / "broker") as broker,
        WebStation(folder, model, broker.url, web) as station,
        StationClient(broker.settings, 60) as client,
    ):
        station.online(broker.listen(station.topic("available")))
        deployer = ModelDeployer(client, signing.read_secret_key(folder / "plant.key"), station.name)
        names = [f"Article {number}" for number in range(articles)]
        hashes = {name: deployer.upload("deploy", variant(model, article=name), name) for name in names}
        heard, delays = broker.listen(station.topic("status")).payloads[station.topic("status")], []
        for name in np.random.default_rng(0).permutation(names[:-1])[:changes].tolist():
            client.call(station.name, "context", ContextRequest(context={"article": name}), ContextResponse)
            named = time.time()
            wait_until(lambda: heard and json.loads(heard[-1])["article"] == name, "the change")  # noqa: B023
            delays.append(datetime.fromisoformat(json.loads(heard[-1])["changes"][-1]["time"]).timestamp() - named)
            time.sleep(2 / FPS)
        skipped = json.loads(heard[-1])["counters"]["frames_skipped"]
        assert station.stop() == 0
    named = [result for result in station.journalled() if "article" in result.context and result.views]
    return delays, len(named), sum(result.model != hashes[result.context["article"]] for result in named), skipped


def main(seconds=600, failing_seconds=600):
    if (data := data_set("defects/aitex-02")) is None:
        return
    with tempfile.TemporaryDirectory() as scratch:

        def fresh():
            return Path(tempfile.mkdtemp(dir=scratch))

        strips = sorted((data.parent / "strips" / "good").glob("*.png"))  # two to teach on, and two to run
        model, rng, changes = taught(tiles_of(strips[:2]), fresh()), np.random.default_rng(1), small_defects(data)
        web = web_of(tiles_of(strips[2:]), 100)
        patches = scattered(rng, changes, 60, seconds * MM_PER_S / 1000)
        figures, rows, origin = run(fresh(), model, web._replace(patches=patches), seconds)
        header("run", *figures)
        row(f"60 defects, {seconds} s", *figures.values())
        spoilt = web.band.copy()
        for top in range(100, len(spoilt) - 40, 448):
            for left in range(300, spoilt.shape[1], 900):
                spoilt[top : top + 24, left : left + 24] //= 4
        row(
            f"every frame fails, {failing_seconds} s",
            *run(fresh(), model, web._replace(band=spoilt), failing_seconds)[0].values(),
        )
        near, others = matched(patches, rows, origin)
        header("real defects used", "planted", "found once", "of them in overlaps", "worst place, mm", "other defects")
        once = [len(each) == 1 for each in near]
        worst = max(each.max() for each in near if len(each))
        row(len(changes), len(patches), sum(once), sum(once[::3]), f"{worst:.1f}", others)
        delays, frames, wrong, skipped = changes_of_article(fresh(), model, web, 200, 100)
        header("articles", "changes", "median, s", "slowest, s", "frames", "by the wrong model", "skipped")
        row(200, len(delays), f"{np.median(delays):.3f}", f"{max(delays):.3f}", frames, wrong, skipped)
