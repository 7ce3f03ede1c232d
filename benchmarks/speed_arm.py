"""Instructions per pixel in the compiled kernels on aarch64, counted under qemu-user. It says nothing of time."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness import header, row
from benchmarks.speed_pilling import WIDE
from pickglass.io.pictures import as_grey
from pickglass.labels import Grades
from pickglass.simulation import belt, weave
from pickglass.simulation.knit import draw_knit, write_knits
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import read_dataset
from tests.rigs import arm
from tests.tasks.defects.cloths import dataset_of, tiles

MARKED = Path(__file__).parents[1] / "tests" / "portability" / "marked.py"
MODELS = Path(__file__).parents[1] / "tests" / "fixtures" / "models-1"
# qemu lists a block's instructions when it translates them, just before its first run, and gives a line for each run.
COUNT = """
/^0x/ { listed++ }
/^Trace/ { if (listed) size[$3] = listed; listed = 0; total += size[$3] }
/^mark$/ { if (inside) print total; inside = !inside; total = 0 }
"""


def main():
    try:
        arm.need_arm()
    except pytest.skip.Exception as reason:
        return print(f"skipped: {reason}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, arguments = Path(scratch), []
        knits = [(grade, draw_knit(k, grade, WIDE, size=(1920, 1080))) for k, grade in enumerate([1, 3, 5] * 2)]
        wide = folder / "pilling.npz"
        wide.write_bytes(teach("pilling", read_dataset(write_knits(folder / "data", knits), Grades)).content)
        plain, tile = folder / "defects.npz", weave.cloth(np.random.default_rng(1), 256, 256)
        good = dataset_of(folder / "cloth", {"good": tiles(np.random.default_rng(0), 32)})
        plain.write_bytes(teach("defects", good).content)
        cases = [
            (wide, as_grey(knits[1][1])),
            (wide, knits[1][1]),
            (MODELS / "defects-good.npz", tile),  # windows of 128 px and long repeats: the most work a pixel
            (plain, tile),
            (MODELS / "parts.npz", belt.photograph("nut", seed=300, size=(640, 480))),
        ]
        for number, (model, picture) in enumerate(cases):
            np.save(folder / f"{number}.npy", picture)
            arguments += [model, folder / f"{number}.npy"]

        def command(*options):
            return [
                *arm.python(next(iter(arm.LINES)), folder / "edge", "-E", "PYTHONHASHSEED=0", *options),
                "-B",
                MARKED,
                *arguments,
            ]

        # qemu lays memory out the same way each time, so a quick run tells which addresses to trace.
        kernels = subprocess.run(command(), check=True, capture_output=True, text=True).stdout.strip()
        trace = command("-d", "in_asm,exec,nochain", "-dfilter", kernels)
        with subprocess.Popen(trace, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as traced:
            counts = subprocess.check_output(["awk", COUNT], stdin=traced.stderr).split()
            assert traced.stdout.read().strip() == kernels
    header("task", "picture", "aarch64 instructions per pixel, in the kernels")
    for (model, picture), count in zip(cases, counts, strict=True):
        height, width = picture.shape[:2]
        row(
            model.stem,
            f"{width}x{height} {'BGR' if picture.ndim == 3 else 'grey'}",
            f"{int(count) / width / height:.1f}",
        )
