"""A model of every task and method, taught on simulated pictures, and other pictures to judge."""

import cv2
import numpy as np

from benchmarks import pilling_sets
from pickglass.io.pictures import as_grey
from pickglass.simulation import belt, specimens, weave
from pickglass.simulation.faults import spoil
from pickglass.simulation.knit import FABRICS, draw_knit, write_knits
from pickglass.simulation.prints import printed
from pickglass.tasks import TASKS
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from tests.tasks.defects.cloths import dataset_of

PARTS = "nut", "washer", *list(belt.TOKENS)[:2]


def write_cases(folder, methods=("default", "paper")):
    """MODEL.npz and TASK-PICTURE.npy, as probe.py reads them."""
    knits = ((grade, draw_knit(seed, grade)) for seed, grade in enumerate([1, 2, 3, 4, 5] * 3))
    sets = {
        "pilling": write_knits(folder / "knit", knits),
        "defects": _write_weaves(folder / "weave", {"good": 24, "hole": 8, "broken end": 8}),
        "parts": belt.write_set(folder / "belt", PARTS, 6, size=(240, 180)),
    }
    assert sets.keys() == TASKS.keys()
    lessons = {f"{task} {method}": (task, data, method) for task, data in sets.items() for method in methods}
    lessons["defects from good cloth"] = "defects", _write_weaves(folder / "good", {"good": 24}), "default"
    articles = pilling_sets.write_set(folder / "articles", range(15), pilling_sets.drawn(["jersey", "rib", "twill"]))
    lessons["pilling of articles"] = "pilling", articles, "default"
    lessons["pilling under lamps"] = "pilling", pilling_sets.write_set(folder / "lamps", range(10), _lit), "default"
    prints = {"good": [printed(np.random.default_rng(seed), 160, 160) for seed in range(12)]}
    brackets = {"good": [belt.photograph("spanner", seed=seed, size=(200, 200)) for seed in range(30)]}
    for name, pictures in (("print", prints), ("object", brackets)):
        dataset_of(folder / name, pictures)
        lessons[f"defects of a {name}"] = "defects", folder / name, "default"
    for name, (task, data, method) in lessons.items():
        trained = teach(task, read_dataset(data, TASKS[task].labels), method=method)
        (folder / f"{name}.npz").write_bytes(trained.content)

    rng = np.random.default_rng(1)
    pictures = {f"pilling-{grade}": draw_knit(200 + grade, grade) for grade in range(1, 6)}
    pictures["pilling-grey-disc"] = as_grey(draw_knit(210, 2, size=(517, 403), disc=True))
    pictures |= {f"lamps-{grade}": np.array(_lit(rng, 0, grade)[0]) for grade in (2, 4)}
    pictures["pilling-unfamiliar"] = draw_knit(211, 3, FABRICS["melange"])
    pictures |= {f"defects-{label}": _woven(rng, label) for label in ("good", *weave.DEFECTS)}
    pictures["defects-print"] = printed(rng, 203, 171)
    pictures["defects-object"] = belt.photograph("spanner", seed=300, size=(200, 200))
    pictures["defects-selvedge"] = weave.with_selvedge(rng, weave.cloth(rng, 701, 263))
    pictures |= {f"parts-{part}": belt.photograph(part, seed=300, size=(240, 180)) for part in (*PARTS, "small nut")}
    pictures["parts-two"] = belt.photograph(*PARTS[:2], seed=301, size=(240, 180))
    for name in ("pilling-3", "defects-good", "parts-nut"):
        pictures |= {f"{name}-{fault}": spoil(pictures[name], fault, 0.5) for fault in ("defocus", "glare")}
    for name, picture in pictures.items():
        np.save(folder / f"{name}.npy", picture)
    return folder


def _lit(rng, _, grade):
    cloth = specimens.drawn_cloth(rng, FABRICS["melange"], (203, 171))
    return specimens.under_lamps(rng, pilling_sets.pilled(rng, cloth, grade), (0, 120, 240)), "", []


def _woven(rng, label):
    cloth = weave.cloth(rng)
    return cloth if label == "good" else weave.plant(rng, cloth, label)[0]


def _write_weaves(folder, counts):
    rng = np.random.default_rng(0)
    for label, count in counts.items():
        (folder / label).mkdir(parents=True)
        for number in range(count):
            cv2.imwrite(str(folder / label / f"{number}.png"), _woven(rng, label))
    return folder
