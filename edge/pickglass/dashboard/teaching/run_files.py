"""The files of one training run, through which the dashboard and its training process speak."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from pickglass.finding import Verdict
from pickglass.io.files import write_whole
from pickglass.mqtt.messages import MALFORMED

JOB, PROGRESS, RESULT, FAILURE = "job.json", "progress.json", "result.json", "failure.json"
DATA, LIKE, MODEL, REPORT, LOG = "data", "like.npz", "model.npz", "report.html", "log.txt"

Record = TypeVar("Record")


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """The options of `train` that the page has fields for. One that is left out is kept from the old model."""

    article: Annotated[str, Meta(max_length=1000)] | UnsetType | None = UNSET
    mm_per_px: float | UnsetType | None = UNSET
    pass_grade: float | UnsetType = UNSET
    false_alarms: float | UnsetType = UNSET
    expect: Annotated[str, Meta(max_length=10_000)] | UnsetType | None = UNSET
    speed_range: float | UnsetType = UNSET  # it has no field, but follows from the station's camera


class Job(Struct, frozen=True, kw_only=True):
    """What to train."""

    version: Literal[1] = 1
    task: str
    source: str  # the DATA folder, of which the run has a copy
    name: str  # for the model
    time: str
    rules: Rules
    like: str | None  # the hash of the model whose rules are kept
    revision: str  # of the labelled pictures
    pictures: dict[str, tuple[str, str]]  # the key and the name of each, by its path in DATA


class Stage(Struct, frozen=True):
    """How far training is."""

    name: str
    done: int
    total: int


class Miss(Struct, frozen=True, kw_only=True):
    """A picture that was judged wrongly while it was held out."""

    key: str
    name: str
    label: str
    answer: str
    verdict: Verdict
    reason: str | None


class Result(Struct, frozen=True, kw_only=True):
    """What the page says of a new model."""

    version: Literal[1] = 1
    model: str
    name: str
    time: str
    like: str | None
    revision: str
    rules: dict[str, Any]  # as `Rules`, all filled in
    rule: str  # in words
    fitness: str
    headline: str
    reasons: list[str]
    collect: list[str]
    basis: str
    figures: list[tuple[str, str, str]]  # a name, its value and a remark
    sensitivity: tuple[str, list[list[str]]] | None  # what it can see: the explanation and the table
    differences: list[str]  # from the model whose rules were kept
    notes: list[str]
    misses: list[Miss]
    miss_count: int


def miss_picture(run: Path, number: int) -> Path:
    """The overlay of one of `Result.misses`."""
    return run / f"miss-{number}.jpg"


def read(path: Path, kind: type[Record]) -> Record | None:
    """None if it is not there, or is of another version."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, *MALFORMED):
        return None


def write(path: Path, record: object) -> None:
    """A reader sees it whole or not at all."""
    write_whole(path, msgspec.json.encode(record))
