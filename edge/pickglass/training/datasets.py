"""Reading DATA: a folder of class folders, or a CSV."""

import csv
from pathlib import Path

from pickglass.labels import Grades, Labels
from pickglass.pictures import find_pictures
from pickglass.training.records import Dataset, Sample


def read_dataset(data: Path, kind: type[Labels]) -> Dataset:
    if data.is_dir():
        rows = [(path, path.relative_to(data).parts[0], str(path)) for path in find_pictures(data)]
    else:
        with data.open(newline="", encoding="utf-8-sig") as file:
            rows = [(data.parent / r["file"], r["label"], r.get("group") or r["file"]) for r in csv.DictReader(file)]
    return Dataset(
        [Sample(path, label, group, float(label) if kind is Grades else None) for path, label, group in rows]
    )
