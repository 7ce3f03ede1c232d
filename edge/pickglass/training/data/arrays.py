"""DATA that a program holds in memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pickglass.calibration.profile import Profile
from pickglass.errors import PickglassError
from pickglass.inspection.model import checked_image
from pickglass.io.pictures import Image, grey_if_colourless
from pickglass.labels import Grades, Labels
from pickglass.training.data.datasets import dataset_of
from pickglass.training.data.label_files import Row
from pickglass.training.data.spelling import tidy
from pickglass.training.records import Dataset

NAME = "the given arrays"
_REMEDY = "give a folder, a label file, pairs of (picture, label), or a dict of each label's pictures"


class Example(NamedTuple):
    """A labelled picture. The fields mean what a label file's columns do."""

    picture: Image
    label: str | float
    group: str | int | None = None
    article: str | None = None
    reference: Image | None = None
    lamp: str | int | None = None


Examples = Iterable[Sequence[Any]] | Mapping[Any, Iterable[Image]]


def list_arrays(
    data: Examples, kind: type[Labels], mm_per_px: float | None = None, profile: Profile | None = None
) -> Dataset:
    """As `list_dataset`. Each picture is named by its place among the examples, from 0."""
    arrays: dict[Path, Image] = {}
    references: dict[int, Path] = {}  # by the array's identity, so that a shared piece is measured once

    def held(picture: object, path: Path) -> Path:
        try:
            arrays[path] = grey_if_colourless(checked_image(picture))
        except PickglassError as error:
            raise PickglassError(f"{path}: {error.cause}", error.remedy) from None
        return path

    rows = []
    for number, example in enumerate(_examples(data)):
        path = held(example.picture, Path(f"example {number:06}"))
        row = Row(str(path), path, _text(example.label), _text(example.group))
        if kind is Grades:
            piece = example.reference
            if piece is not None and id(piece) not in references:
                references[id(piece)] = held(piece, Path(f"the reference of {path}"))
            row = row._replace(
                article=_text(example.article), reference=references.get(id(piece)), lamp=_text(example.lamp)
            )
        rows.append(row)
    if not rows:
        raise PickglassError("there are no pictures", _REMEDY)
    dataset = dataset_of(rows, NAME, kind, [], mm_per_px, profile)
    return replace(dataset, samples=[replace(sample, arrays=arrays) for sample in dataset.samples])


def _examples(data: Examples) -> list[Example]:
    if isinstance(data, Mapping):
        data = [(picture, label) for label, pictures in data.items() for picture in pictures]
    items = list(data) if isinstance(data, Iterable) else [data]
    if not all(isinstance(item, tuple | list) and 2 <= len(item) <= len(Example._fields) for item in items):
        raise PickglassError("the data is not a collection of labelled pictures", _REMEDY)
    return [Example(*item) for item in items]


def _text(value: object) -> str:
    return "" if value is None else tidy(str(value))
