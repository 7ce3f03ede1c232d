"""The task table, and loading a model of any task."""

import hashlib
import math
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection import model_file
from pickglass.inspection.model import MIN_SIDE, Judge, Model
from pickglass.labels import Classes, Flaws, Grades, Labels
from pickglass.tasks.migration import migrated

MAX_PROBE_PIXELS = 1 << 20


class Task(NamedTuple):
    """The folder of that name holds `judge.open_judge`, and `open_learner` and `Options` in `fit.learner`."""

    summary: str
    labels: type[Labels]


TASKS = {
    "pilling": Task("Grade pilling from 1 (worst) to 5 (none).", Grades),
    "defects": Task("Find fabric defects, from labelled examples or from good cloth alone.", Flaws),
    "parts": Task("Identify parts.", Classes),
}


def load(path: str | PathLike[str], *, savable: bool = True) -> Model:
    """Opens a model file, checks it whole and runs its self-test. Raises PickglassError if anything is amiss.

    A `savable` model keeps the file's bytes in memory, for `Model.save`.
    """
    return load_bytes(model_file.read_bytes(Path(path)), str(path), savable=savable)


def load_bytes(content: bytes, name: str = "the model", *, savable: bool = False) -> Model:
    """As `load`, from a file's bytes. `name` is for messages."""
    card, probe, arrays = model_file.unpack(content, name)
    if card.task not in TASKS:
        raise PickglassError(f"{name} is for the unknown task {card.task!r}", "upgrade Pickglass")
    try:
        if not isinstance(card.labels, TASKS[card.task].labels):
            raise ValueError("its labels are another task's")
        if card.lamps > 1 and not isinstance(card.labels, Grades):
            raise ValueError("its task takes one lamp")
        is_picture = probe.dtype == "uint8" and probe.ndim >= 2 and probe.shape[2:] in ((), (3,))
        if not is_picture or min(probe.shape[:2]) < MIN_SIDE or math.prod(probe.shape[:2]) > MAX_PROBE_PIXELS:
            raise ValueError("its self-test picture has the wrong type or size")
        card = migrated(card, probe)
        judge = open_judge(card.task, card.settings, arrays, card.labels)
        if not _agree(judge.judge(probe, None).finding, card.expected):
            raise ValueError("it fails its self-test")
    except (ValueError, ArithmeticError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise model_file.damaged(name, error) from error
    return Model(card, hashlib.sha256(content).hexdigest(), judge, card.mm_per_px, content=content if savable else None)


def open_judge(task: str, settings: dict[str, Any], arrays: model_file.Arrays, labels: Labels) -> Judge:
    """Raises ValueError or msgspec.ValidationError for settings or arrays that the task cannot run."""
    return import_module(f"{__name__}.{task}.judge").open_judge(settings, arrays, labels)


def _agree(found: Finding, expected: Finding) -> bool:
    # A `review` may come from a rule that has since moved from the judge to the model.
    if (found.grade, found.label) != (expected.grade, expected.label) or expected.verdict not in (
        found.verdict,
        "review",
    ):
        return False
    pairs = [(found.score or 0.0, expected.score or 0.0)]
    pairs += [(found.measures.get(name, math.nan), value) for name, value in expected.measures.items()]
    # Float features may differ in their last digits between builds of numpy.
    return found.verdict != "invalid" and all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-3) for a, b in pairs)
