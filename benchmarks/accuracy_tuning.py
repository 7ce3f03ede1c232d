"""What the limits for rolls, an added mask and an allowed kind do on the real test halves."""

import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from msgspec import structs

from benchmarks.harness import data_set, header, row
from pickglass.io.pictures import find_pictures, png_bytes, read_picture
from pickglass.labels import GOOD, Flaws
from pickglass.mqtt.messages import Cloth, Mark, Result
from pickglass.reports.roll_defects import detections_in, merge_detections
from pickglass.simulation.planted import Defect, plant
from pickglass.tasks.teaching import teach
from pickglass.tasks.tuning import Tuner, Tuning
from pickglass.training.data.datasets import read_dataset
from tests.tasks.defects.cloths import dataset_of

FABRICS = ("aitex-00", "aitex-02", "aitex-04")
MM_PER_PX, TILE = 0.25, 256
FRAMINGS = {"whole tiles": (256, 256), "overlap of 22%": (144, 112), "overlap of 50%": (128, 64)}  # rows, and the step
LIMITS = {
    "`--false-alarms 0.00001`": Tuning(false_alarms=1e-5),
    "`--false-alarms 0.01`": Tuning(),
    "`--per-100m 1`": Tuning(per_100m=1),
}
NOISE = 1.0  # grey levels, so that two frames of one place differ as a camera's do


def main():
    if root := data_set("defects"):
        tuners = rolls(root)
        masks(root, tuners | {name: taught(root / name) for name in ("gingham", "kolektor", "print-tulips")})
        kinds(root / "tilda")


def pictures(folder):
    return [read_picture(path) for path in find_pictures(folder)]


def taught(folder):
    return Tuner(teach("defects", read_dataset(folder / "train", Flaws)).content)


def rolls(root):
    """Each test tile is a short roll, which is judged frame by frame and merged as `report roll` does."""
    header(
        "frames, on rolls",
        "limit",
        "defects scored",
        "to be confirmed",
        "missed",
        "false defects scored in 100 m",
        "false ones to be confirmed",
    )
    whole = {}
    for framing, (rows, step) in FRAMINGS.items():
        found = {(limit, label): Counter() for limit in LIMITS for label in (GOOD, "defect")}
        for name in FABRICS:
            with tempfile.TemporaryDirectory() as folder:
                good = [tile[n % 2 * (TILE - rows) :][:rows] for n, tile in enumerate(pictures(root / name / "train"))]
                tuner = Tuner(teach("defects", dataset_of(Path(folder), {GOOD: good}, MM_PER_PX)).content)
            whole.setdefault(name, tuner)
            for (limit, label), counts in found.items():
                model, rng = tuner.tuned(LIMITS[limit]).model, np.random.default_rng(0)
                for tile in pictures(root / name / "test" / label):
                    seen = standings(model, tile, rows, step, rng)
                    gravest = next((one for one in ("defect", "unconfirmed") if one in seen), "missed")
                    counts.update(["tiles", *(seen if label == GOOD else [gravest])])
        for limit in LIMITS:
            real, false = found[limit, "defect"], found[limit, GOOD]
            metres = false["tiles"] * TILE * MM_PER_PX / 1000
            rates = (
                f"{100 * false[one] / metres:.0f} ({false[one]} in {metres:.0f} m)" for one in ("defect", "unconfirmed")
            )
            row(framing, limit, f"{real['defect']} of {real['tiles']}", real["unconfirmed"], real["missed"], *rates)
    return whole


def standings(model, tile, rows, step, rng):
    detections = []
    for top in range(0, TILE - rows + 1, step):
        frame = tile[top : top + rows]
        if rows < TILE:
            frame = np.clip(np.rint(frame + rng.normal(0, NOISE, frame.shape)), 0, 255).astype(np.uint8)
        finding = model.inspect(frame)
        marks = [
            Mark(*(MM_PER_PX * px for px in (top + one.y, one.x, one.height, one.width))) for one in finding.regions
        ]
        start, end, width = (MM_PER_PX * px for px in (top, top + rows, TILE))
        cloth = Cloth(began="", from_mm=start, to_mm=end, width_mm=width, view_mm=width, marks=marks)
        result = Result(**structs.asdict(finding), id=str(top), station="frame", seq=top, time="", cloth=cloth)
        detections += detections_in(result, cloth)
    return [one.standing for one in merge_detections(detections)]


def masks(root, tuners):
    """A glaring patch lies under each mask. A hole of 8 px is planted 12 px from the mask's edge."""
    header("set, with an added mask", "good stopped without it", "with it", "holes beside it that fail")
    rng = np.random.default_rng(0)
    for name, tuner in tuners.items():
        good = pictures(root / name / "test" / GOOD)
        good = [image for image in good if image.shape == good[0].shape]
        before, after, holes = (sum(tuner.model.inspect(image).verdict != "pass" for image in good), 0, 0)
        for mask in (shapes := mask_shapes(*good[0].shape[:2])):
            model = tuner.tuned(Tuning(ignore=png_bytes(mask))).model
            beside = np.argwhere(abs(cv2.distanceTransform(255 - mask, cv2.DIST_L2, 3) - 12) < 1)
            for image in map(np.copy, good):
                image[mask > 0] = 250
                after += model.inspect(image).verdict != "pass"
                plant(image, Defect("hole", 8, 1.0), tuple(rng.choice(beside)[::-1].tolist()), rng)
                holes += model.inspect(image).verdict == "fail"
        total = len(good) * len(shapes)
        row(name, *(f"{number} of {total}" for number in (before * len(shapes), after, holes)))


def mask_shapes(height, width):
    """A box, a disc, and a strip along one side."""
    box, disc, strip = np.zeros((3, height, width), np.uint8)
    box[height // 3 : height // 2, width // 3 : 2 * width // 3] = strip[:, : width // 4] = 255
    return box, cv2.circle(disc, (width // 2, height // 2), min(height, width) // 5, (255,), -1), strip


def kinds(folder):
    header(
        "tilda, with a kind allowed", "of that kind: stopped before", "now pass", "now review", "others that now pass"
    )
    tuner = taught(folder)
    stopped = {
        name: [image for image in pictures(folder / "test" / name) if tuner.model.inspect(image).verdict != "pass"]
        for name in tuner.model.card.labels.names
    }
    for name, own in stopped.items():
        model = tuner.tuned(Tuning(allow=(name,))).model
        verdicts = Counter(model.inspect(image).verdict for image in own)
        others = [model.inspect(image).verdict for other in stopped if other != name for image in stopped[other]]
        row(name, len(own), verdicts["pass"], verdicts["review"], f"{others.count('pass')} of {len(others)}")
