"""Defect speed beside scikit-image and, if PICKGLASS_PEER_PYTHON names a Python for them, networks.

That Python needs anomalib, transformers and openvino.
"""

import os
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from skimage.feature import graycomatrix, graycoprops

from benchmarks.harness import data_set, duration, header, one_core, race, row, versus
from pickglass.io.pictures import read_picture
from pickglass.simulation import weave
from pickglass.simulation.prints import printed
from pickglass.tasks.defects import arenas
from pickglass.tasks.defects.paper import judge
from pickglass.tasks.teaching import teach
from tests.tasks.defects.cloths import dataset_of, dyed, flawed, tiles

# Weights do not change the time, so none are fetched. The memories have the size that 64 tiles give.
# It prints the CPU seconds for each line that it reads: a network's name, and a picture's height and width.
PEER = """
import sys, time, openvino, torch
from anomalib.models.image.dfm.torch_model import DFMModel
from anomalib.models.image.padim.torch_model import PadimModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel
from transformers import Dinov2Config, Dinov2Model
torch.set_grad_enabled(False)
torch.set_num_threads(1)
torch.set_flush_denormal(True)
padim = PadimModel("resnet18", ["layer1", "layer2", "layer3"], pre_trained=False).eval()
padim.gaussian.mean = torch.rand(100, 64 * 64)
padim.gaussian.inv_covariance = torch.eye(100).repeat(64 * 64, 1, 1)
patchcore = PatchcoreModel(["layer2", "layer3"], "wide_resnet50_2", pre_trained=False).eval()
patchcore.memory_bank = torch.rand(64 * 32 * 32 // 10, 1536)
small = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).eval()
tokens = torch.rand(6000, 384)
def dinov2(picture):
    return torch.cdist(small(picture).last_hidden_state[0, 1:], tokens).amin(1)
class Exported(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dfm = DFMModel("resnet18", "layer3", pre_trained=False)
        self.dfm.memory_bank = [torch.rand(64, 4096)]
        self.dfm.fit()
    def forward(self, picture):
        found = self.dfm(picture)
        return found.pred_score, found.anomaly_map
graph = openvino.convert_model(Exported().eval(), example_input=torch.rand(1, 3, 256, 256), input=[1, 3, 256, 256])
dfm = openvino.compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": 1})
models = {"PaDiM-R18": padim, "PatchCore-WRN50": patchcore, "DINOv2-S": dinov2, "DFM-R18-OpenVINO": dfm}
for line in sys.stdin:
    name, *sides = line.split()
    model, size = models[name], (256, 256)
    if model is dinov2:  # the longer side at 392 px
        size = [14 * round(28 * int(side) / max(map(int, sides))) for side in sides]
    picture = torch.rand(1, 3, *size)
    start = time.process_time()
    model(picture)
    print(time.process_time() - start, flush=True)
"""


def main():
    rng = np.random.default_rng(0)
    good = tiles(rng, 64)
    kinds = {kind: [flawed(rng, kind)[0] for _ in range(8)] for kind in ("hole", "stain", "broken end")}
    header("teaching", "CPU time")
    model = taught("64 good tiles", {"good": good})
    taught("640 good tiles", {"good": good + tiles(rng, 576)})
    coloured = taught("64 good tiles in colour", {"good": [dyed(tile) for tile in good]})
    prints = taught("64 prints of 400 px", {"good": [printed(rng, 400, 400) for _ in range(64)]})
    others = {"a print of 400 px": (prints, printed(rng, 400, 400))}
    for name in ("print-flowers", "print-tulips", "bottle", "kolektor") if (root := data_set("defects")) else ():
        pictures = [read_picture(path) for path in sorted((root / name / "train" / "good").iterdir())[:65]]
        others[f"real {name}"] = taught(f"{len(pictures) - 1} of real {name}", {"good": pictures[1:]}), pictures[0]
    labelled = taught("64 good tiles and 24 defects", {"good": good, **kinds})
    papers = taught("the same, by the paper", {"good": good, **kinds}, "paper")

    tile, holed = weave.cloth(rng), flawed(rng, "hole")[0]
    header("path", "ours", "peer", "ratio", "target")
    for levels, grey in ((2, judge.segmented(tile)), (8, tile)):
        glcm(grey, levels)
    plain = {"a good tile": (model, tile), "a defective tile": (model, holed)}
    networks(plain, ("PaDiM-R18", "PatchCore-WRN50", "DFM-R18-OpenVINO"))
    networks(others, ("PatchCore-WRN50", "DINOv2-S", "DFM-R18-OpenVINO"))

    header("model.inspect", "time", "ns a pixel", "times a copy of the frame", "memory")
    for width, height in ((64, 64), (256, 256), (288, 288), (4096, 256), (1920, 1080), (4000, 3000)):
        alone(f"{width}x{height}", model, weave.cloth(rng, width, height))
    frame = weave.cloth(rng, 1920, 1080)
    alone("1920x1080 BGR, taught in grey", model, np.dstack([frame] * 3))
    alone("1920x1080 BGR, taught in colour", coloured, dyed(frame))
    alone("1920x1080 strided", model, np.repeat(frame, 2, axis=1)[:, ::2])
    alone("1920x1080 with selvedge", model, weave.with_selvedge(rng, frame))
    spotted = frame.copy()
    spotted[(np.arange(1080) % 100 < 6)[:, None] & (np.arange(1920) % 100 < 6)] = 30
    alone("1920x1080 with 220 holes", model, spotted)
    alone("1920x1080 noise", model, rng.integers(0, 256, frame.shape, np.uint8))
    alone("1920x1080 checkerboard", model, (np.indices(frame.shape).sum(axis=0) % 2 * 255).astype(np.uint8))
    alone("1920x1080 print", prints, printed(rng, 1920, 1080))
    for name, each in (("labelled", labelled), ("by the paper", papers)):
        alone(f"256x256 {name}", each, tile)
        alone(f"1920x1080 {name}", each, frame)


def taught(title, pictures, method="default"):
    with tempfile.TemporaryDirectory() as folder:
        dataset, start = dataset_of(Path(folder), pictures), time.process_time()
        model = teach("defects", dataset, method=method).model
    row(title, duration(time.process_time() - start))
    return model


def glcm(grey, levels):
    shades = (grey.astype(int) * levels >> 8).astype(np.uint8)

    def theirs():
        counts = graycomatrix(shades, [1], np.arange(4) * np.pi / 4, levels)
        return [graycoprops(counts, name) for name in ("contrast", "correlation", "ASM", "homogeneity")]

    title = f"GLCM features, 256x256, {levels} levels, against scikit-image"
    versus(title, lambda: judge.properties(judge.cooccurrences(grey, levels)), theirs, "10x")


def networks(cases, names):
    python = os.environ.get("PICKGLASS_PEER_PYTHON")
    if not python:
        row("skipped the networks: set PICKGLASS_PEER_PYTHON", "", "", "", "")
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with one_core(), subprocess.Popen([python, "-W", "ignore", "-c", PEER], **pipes) as peer:
        for (kind, (model, image)), name in product(cases.items(), names):
            laps = []
            for _ in range(6):
                print(name, *image.shape[:2], file=peer.stdin, flush=True)
                laps.append([float(peer.stdout.readline()), *race(partial(model.inspect, image), rounds=3)])
            theirs, ours = map(statistics.median, zip(*laps[1:], strict=True))  # the first warms the peer up
            target = "" if name.endswith("OpenVINO") else "100x"
            row(f"{kind} against {name}", duration(ours), duration(theirs), f"{theirs / ours:.3g}x", target)


def alone(title, model, image):
    """The memory is the most that a call adds, with the filter bank's work space."""
    arenas._free.clear()
    tracemalloc.start()
    with one_core():
        model.inspect(image)
    memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ours, copy = race(lambda: model.inspect(image), image.copy, rounds=5)
    pixels = image.shape[0] * image.shape[1]
    row(title, duration(ours), f"{1e9 * ours / pixels:.1f}", f"{ours / copy:.0f}", f"{memory / 1e6:.1f} MB")
