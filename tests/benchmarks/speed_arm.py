"""Instructions per pixel of a whole `model.inspect` on aarch64, counted under qemu-user. It says nothing of time."""

import subprocess
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from pickglass.devices import belt, weave
from pickglass.devices.knit import draw_knit
from pickglass.pictures import as_grey
from tests.benchmarks.harness import header, row
from tests.portability.cases import write_cases
from tests.rigs import arm

MARKED = Path(__file__).parents[1] / "portability/marked.py"
# Every instruction is a line of the trace. Debian's Python lies below this address, and tracing it would take an hour.
LIBRARIES = "0x10000000..0xffffffffffff"
COUNT = "/^mark$/ { if (inside) print lines; inside = !inside; lines = 0; next } inside { lines++ }"


def main():
    try:
        arm.need_arm()
    except pytest.skip.Exception as reason:
        return print(f"skipped: {reason}")
    knit = cv2.copyMakeBorder(draw_knit(200, 3, size=(640, 540)), 0, 540, 0, 1280, cv2.BORDER_REFLECT)
    cases = [
        ("pilling default", as_grey(knit)),
        ("pilling default", knit),
        ("defects from good cloth", weave.cloth(np.random.default_rng(1), 1920, 1080)),
        ("parts default", belt.photograph("nut", seed=300, size=(240, 180))),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder, arguments = write_cases(Path(scratch), ["default"]), []
        for number, (model, picture) in enumerate(cases):
            np.save(folder / f"{number}.npy", picture)
            arguments += [folder / f"{model}.npz", folder / f"{number}.npy"]
        trace = "-singlestep", "-d", "exec,nochain", "-dfilter", LIBRARIES
        command = [*arm.python(next(iter(arm.LINES)), folder / "edge", *trace), MARKED, *arguments]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as traced:
            counts = subprocess.check_output(["awk", COUNT], stdin=traced.stderr).split()
        assert traced.returncode == 0
    header("model", "picture", "aarch64 instructions per pixel, outside the interpreter")
    for (model, picture), count in zip(cases, counts, strict=True):
        height, width = picture.shape[:2]
        row(model, f"{width}x{height} {'BGR' if picture.ndim == 3 else 'grey'}", f"{int(count) / width / height:.1f}")
