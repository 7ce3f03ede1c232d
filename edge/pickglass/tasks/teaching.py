"""From a data set to a model file: what training does for every task."""

from importlib import import_module
from typing import Any, NamedTuple

import msgspec

from pickglass import coverage, gate, modelfile
from pickglass.coverage import magnification
from pickglass.labels import GOOD, Flaws
from pickglass.model import Model
from pickglass.tasks import load_bytes, open_judge
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Sample, Taught
from pickglass.training.screening import fingerprints

GATE_PICTURES = 1000  # more than these do not move the gate's limits


class Trained(NamedTuple):
    content: bytes  # the model file
    model: Model  # as loaded from it
    taught: Taught


def options_of(task: str) -> type[msgspec.Struct]:
    return import_module(f"pickglass.tasks.{task}.fitting").Options


def teach(
    task: str, dataset: Dataset, *, method: str = "default", seed: int = 0, article: str | None = None, **options: Any
) -> Trained:
    fitting = import_module(f"pickglass.tasks.{task}.fitting")
    taught: Taught = fitting.fit(dataset, method, seed, msgspec.convert(options, fitting.Options))
    settings = msgspec.json.decode(msgspec.json.encode(taught.settings))
    judge = open_judge(task, settings, taught.arrays, taught.labels)

    def readings(sample: Sample) -> tuple[gate.Health, coverage.Readings]:
        image = sample.read()
        _, region, judged = judge.judge(image, None)
        return gate.measure(image, region), coverage.read(image, region, judged, magnification.SIDES)

    spread = taught.used[:: len(taught.used) // GATE_PICTURES + 1]
    healths, coverages = zip(*each(readings, spread, "picture limits"), strict=True)
    # A taught hole must not explain a bare patch on cloth that passes.
    flaws = isinstance(taught.labels, Flaws)
    sound = [own for sample, own in zip(spread, coverages, strict=True) if not flaws or sample.label == GOOD]
    card = modelfile.Card(
        task=task,
        method=method,
        labels=taught.labels,
        article=article,
        mm_per_px=dataset.mm_per_px,
        pictures=len(taught.used),
        seed=seed,
        seen=fingerprints(taught.used),
        gate=gate.learn(healths, judge.checks),
        coverage=coverage.learn(sound),
        settings=settings,
        expected=judge.judge(taught.probe, None).finding,
    )
    content = modelfile.pack(modelfile.Contents(card, taught.probe, taught.arrays))
    return Trained(content, load_bytes(content, "the new model"), taught)
