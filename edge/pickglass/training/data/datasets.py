"""Reading DATA: a folder of class folders, or a label file. docs/data.md gives the rules."""

import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pickglass.calibration.profile import Profile
from pickglass.errors import PickglassError
from pickglass.inspection.model import SAME_SCALE
from pickglass.io.data_folders import UNRUBBED, label_of, origin_of, reference_path
from pickglass.io.file_formats import format_named
from pickglass.io.pictures import list_folder, shown
from pickglass.labels import GOOD, Flaws, Grades, Labels
from pickglass.training.data.label_files import MAX_GRADERS, Row, read_rows
from pickglass.training.data.lamp_views import joined_lamps
from pickglass.training.data.non_specimens import find_copied_folders, find_masks, original_name
from pickglass.training.data.screening import screened
from pickglass.training.data.spelling import MAX_LABEL_LENGTH, folded, means_good, parse_grade, tidy
from pickglass.training.records import Dataset, Sample
from pickglass.wording import count, some

LABEL_FILES = ("labels.csv", "labels.xlsx")  # in order of preference
UNGROUPED = "picture "  # and six digits: the group of a picture that was given none

_TRAINING_HALVES = ("train", "training")
_TEST_HALVES = ("test", "testing", "val", "valid", "validation")  # in order of preference


def half_of(data: Path, *, for_training: bool) -> Path:
    """Of a data set that comes in halves, as MVTec AD's do, the one to train or to evaluate on; or else DATA itself."""
    try:
        entries = {path.name.lower(): path for path in data.iterdir()}
    except OSError:  # a label file, or a fault that the reader names
        return data
    training, test = (
        [entries[name] for name in names if name in entries] for names in (_TRAINING_HALVES, _TEST_HALVES)
    )
    if not (training and test) or entries.keys() & set(LABEL_FILES):
        return data
    return (training if for_training else test)[0]


def read_dataset(
    data: Path, kind: type[Labels], mm_per_px: float | None = None, profile: Profile | None = None
) -> Dataset:
    """DATA, ready for training: every picture can be read, and near-copies share a group."""
    return screened(list_dataset(data, kind, mm_per_px, profile))


def list_dataset(
    data: Path,
    kind: type[Labels],
    mm_per_px: float | None = None,
    profile: Profile | None = None,
    *,
    confined: bool = False,
) -> Dataset:
    """DATA as it is written; only possible masks are opened. `mm_per_px` overrides the scale in the files' names.

    `confined` is for an upload, whose label file may name no file outside it.
    """
    notes: list[str] = []
    read = _folder_rows if os.path.isdir(data) else _file_rows  # noqa: PTH112 - never raises
    rows = read(data, kind, notes, confined)
    if not rows:
        raise PickglassError(
            f"{shown(data)} holds no pictures", "give a folder of class folders, or a CSV that lists some"
        )
    return dataset_of(rows, shown(data), kind, notes, mm_per_px, profile)


def dataset_of(
    rows: Sequence[Row],
    name: str,
    kind: type[Labels],
    notes: list[str],
    mm_per_px: float | None,
    profile: Profile | None,
) -> Dataset:
    """From the rows of DATA, whatever their source. `name` is for messages."""
    graders = list(dict.fromkeys(name for row in rows for name, _ in row.opinions))
    if len(graders) > MAX_GRADERS:
        raise PickglassError(f"{name} names more than {MAX_GRADERS} graders", "check the column grader")
    by_file = defaultdict(list)
    for row in rows if kind is Grades else _spelt_alike(rows, kind, notes):
        by_file[os.path.normpath(row.path)].append(row)
    if repeats := [shown(same[0].path) for same in by_file.values() if len(same) > 1 and not same[0].opinions]:
        notes.append(f"Counted once, though listed again: {some(repeats)}.")
    samples = [_sample(same, kind, graders) for same in by_file.values()]
    if kind is Grades:
        samples = joined_lamps(samples, [same[0] for same in by_file.values()], notes)
        samples = _with_articles(samples, notes)
    # The model must not depend on the order of the rows, on how a grade is spelt, or on where DATA lies.
    samples.sort(key=lambda sample: (sample.label, sample.path.stem, sample.path))
    samples = [replace(s, group=s.group or f"{UNGROUPED}{n + 1:06}", profile=profile) for n, s in enumerate(samples)]
    return Dataset(samples, mm_per_px or _scale(samples), notes, graders=graders)


def _with_articles(samples: list[Sample], notes: list[str]) -> list[Sample]:
    """Where only one article is named, the other pictures are of it too."""
    named = {sample.article for sample in samples} - {""}
    if len(named) == 1:
        return [replace(sample, article=min(named)) for sample in samples]
    if named and (unnamed := [sample.path.name for sample in samples if not sample.article]):
        notes.append(f"Taken as one more article, since theirs is blank: {some(unnamed)}.")
    return samples


def _file_rows(path: Path, kind: type[Labels], notes: list[str], confined: bool) -> list[Row]:
    rows = read_rows(path, notes, with_graders=kind is Grades, confined=confined)
    if 0 < len(lone := [row.path.name for row in rows if not row.group]) < len(rows):
        notes.append(f"Taken as a specimen each, since their group is blank: {some(lone)}.")
    return rows


def _folder_rows(folder: Path, kind: type[Labels], notes: list[str], confined: bool) -> list[Row]:
    pictures, clutter, others = list_folder(folder)
    parts = {path: path.relative_to(folder).parts for path in pictures}
    label_file = next(
        (p for name in LABEL_FILES for p in others if p.parent == folder and p.name.lower() == name), None
    )
    if skipped := [
        shown(path.relative_to(folder)) for path in clutter + others if path not in (label_file, folder / UNRUBBED)
    ]:
        notes.append(f"Skipped {count(len(skipped), 'file')} as clutter or not a picture: {some(skipped)}.")
    rows = []
    if label_file:
        notes.append(f"The labels come from {label_file.name}.")
        rows = _file_rows(label_file, kind, notes, confined)
        listed = {path.resolve() for row in rows for path in (row.path, row.reference) if path}
        pictures = [path for path in pictures if path.resolve() not in listed]
    else:
        pictures = _only_specimens(folder, pictures, kind, notes)
    classed = {path for path in pictures if len(parts[path]) > 1 and (not label_file or origin_of(path))}
    if pictures and not classed and not rows:
        _name_foreign_labels(others, kind)
        raise PickglassError(
            f"the pictures in {shown(folder)} have no labels",
            "put them in a folder for each label, such as good/ or 4/, or give a CSV",
        )
    if loose := [shown(path.relative_to(folder)) for path in pictures if path not in classed]:
        notes.append(f"Skipped {count(len(loose), 'picture')} without a label: {some(loose)}.")
    tops = {parts[path][0].lower() for path in classed}
    if tops & set(_TRAINING_HALVES) and (tops & set(_TEST_HALVES) or len(tops) == 1):
        raise PickglassError(
            f"{shown(folder)} holds the halves of a data set, not class folders",
            "give the train or test folder inside it",
        )
    by_article: dict[Path, list[Path]] = defaultdict(list)
    has_articles = kind is Grades and _are_article_folders([parts[path] for path in classed])
    for path in filter(classed.__contains__, pictures):
        by_article[folder / parts[path][0] if has_articles else folder].append(path)
    for own, paths in by_article.items():
        rows += _class_rows(own, paths, tidy(label_of(own.name)) if has_articles else "")
    return rows


def _are_article_folders(pictures: Sequence[Sequence[str]]) -> bool:
    """Whether the pictures, given by their parts below DATA, lie as ARTICLE/GRADE/, as the dashboard keeps them."""

    def is_grade(name: str) -> bool:
        try:
            return bool(parse_grade(tidy(label_of(name)), name))
        except PickglassError:
            return False

    if any(len(parts) < 3 for parts in pictures):
        return False
    tops, seconds = ({parts[depth] for parts in pictures} for depth in (0, 1))
    return not any(map(is_grade, tops)) and all(map(is_grade, seconds))


def _class_rows(folder: Path, pictures: Sequence[Path], article: str) -> list[Row]:
    parts = {path: path.relative_to(folder).parts for path in pictures}
    subfolders = Counter(top for top, _ in {own[:2] for own in parts.values()})
    rows = []
    for path, (top, second, *below) in parts.items():
        group = "/".join(filter(None, (article, shown(top), shown(second)))) if below and subfolders[top] > 1 else ""
        rows.append(Row(f"the folder {shown(folder / top)}", path, tidy(label_of(top)), group, article=article))
    return [row._replace(reference=_unrubbed_piece(folder, row.path)) for row in rows]


def _unrubbed_piece(folder: Path, picture: Path) -> Path | None:
    origin = origin_of(picture)
    return reference_path(folder, origin.reference) if origin and origin.reference else None


def _only_specimens(folder: Path, pictures: list[Path], kind: type[Labels], notes: list[str]) -> list[Path]:
    if masks := find_masks(folder, pictures, kind):
        notes.append(f"Skipped {count(len(masks), 'mask')}: {some(sorted(p.relative_to(folder) for p in masks))}.")
    pictures = [path for path in pictures if path not in masks]
    if copies := find_copied_folders(folder, pictures):
        notes.append(f"Skipped {count(len(copies), 'folder')} as a copy of another: {some(sorted(copies))}.")
    return [path for path in pictures if path.relative_to(folder).parts[0] not in copies]


def _name_foreign_labels(others: Sequence[Path], kind: type[Labels]) -> None:
    """Raises the reader's own refusal if the labels lie beside the pictures in a format that it does not read."""
    for path in others:
        if (known := format_named(path)) and not known.holds_pictures:
            read_rows(path, [], with_graders=kind is Grades, confined=True)


def _spelt_alike(rows: Sequence[Row], kind: type[Labels], notes: list[str]) -> list[Row]:
    """Gives each class its commonest spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        if not 0 < len(row.label) <= MAX_LABEL_LENGTH:
            raise PickglassError(f"{row.place}: the label is blank or too long", "give the picture a short label")
        # `good 2` is more good cloth, while `bolt 2` may well be another part.
        is_good = kind is Flaws and (means_good(row.label) or means_good(original_name(row.label)[0]))
        spellings[GOOD if is_good else folded(row.label)][row.label] += 1
    chosen: dict[str, str] = {}
    for key, seen in spellings.items():
        name = GOOD if kind is Flaws and key == GOOD else max(sorted(seen), key=seen.__getitem__)
        chosen |= dict.fromkeys(seen, name)
        if others := sorted(seen.keys() - {name}):
            notes.append(f"Read {some([repr(other) for other in others])} as {name!r}.")
    return [row._replace(label=chosen[row.label]) for row in rows]


def _sample(rows: Sequence[Row], kind: type[Labels], graders: Sequence[str]) -> Sample:
    """From the rows that name one file: more than one if it was listed again, or once for each grader."""
    first = rows[0]
    origin = origin_of(first.path)
    group = folded(first.group or (origin and origin.group) or "")
    said: dict[str, float | str] = {}  # by each grader, and by "": the label that was agreed
    for row in rows:
        agreed = [("", row.label)] if row.label or not row.opinions else []
        for grader, text in [*row.opinions, *agreed]:
            value = parse_grade(text, row.place) if kind is Grades else text
            if said.setdefault(grader, value) != value or _details(row) != _details(first):
                raise PickglassError(
                    f"{row.place}: {shown(row.path.name)} is listed again with another label or group", "keep one row"
                )
    if kind is not Grades:
        return Sample(first.path, first.label, group)
    opinions = tuple(float(said[name]) if name in said else None for name in graders)
    grade = float(said[""]) if "" in said else _consensus([float(value) for value in said.values()])
    article = folded(first.article or (origin and origin.article) or "")
    reference = (first.reference,) if first.reference else ()
    return Sample(first.path, f"{grade:g}", group, grade, opinions, article=article, reference=reference)


def _details(row: Row) -> tuple[object, ...]:
    return folded(row.group), folded(row.article), row.reference, folded(row.lamp)


def _consensus(grades: Sequence[float]) -> float:
    """The median, in half grades. Between two, the worse: a doubt must not pass a specimen."""
    return math.ceil(2 * statistics.median(grades) - 0.5) / 2


def _scale(samples: Sequence[Sample]) -> float | None:
    scales = {s.path: origin.mm_per_px for s in samples if (origin := origin_of(s.path)) and origin.mm_per_px}
    if not scales:
        return None
    usual = statistics.median_low(scales.values())
    if odd := [shown(path) for path, scale in scales.items() if not math.isclose(scale, usual, rel_tol=SAME_SCALE)]:
        raise PickglassError(
            f"most pictures were taken at {usual:.4g} mm per pixel, but not {some(odd)}",
            "move those out, or give --mm-per-px to take them all as one scale",
        )
    return usual
