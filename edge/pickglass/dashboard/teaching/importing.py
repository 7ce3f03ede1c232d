"""Copying other folders into a data set: uploaded ones, and those of reviewed pictures. Both are read as DATA is."""

import re
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import Struct

from pickglass.dashboard.teaching.data_set import DataSet, NewPicture, NoRoom, key_of
from pickglass.dashboard.teaching.sources import MAX_NAME_LENGTH
from pickglass.errors import PickglassError
from pickglass.io.data_folders import origin_of
from pickglass.io.picture_headers import JPEG_START
from pickglass.io.pictures import Listing, find_pictures, is_clutter, list_folder, shown
from pickglass.labels import Grades
from pickglass.tasks import TASKS
from pickglass.training.data.datasets import LABEL_FILES, UNGROUPED, half_of, list_dataset
from pickglass.training.data.spelling import means_good
from pickglass.training.records import Sample

STEP_S = 1.0  # of work for one request, so that the page can show progress
MAX_NOTES = 20
_LABEL_SUFFIXES = (".csv", ".xlsx")


class ImportState(Struct):
    """How far an import is, and what has come of it."""

    total: int
    left: int
    added: dict[str, int]  # by label
    known: int  # were in the set already
    refused: int
    removed: int
    notes: list[str]


@dataclass
class Import:
    """Pictures on their way into a data set. One thread at a time may use it."""

    data_set: DataSet
    root: Path  # pictures are named by their paths from here
    samples: Sequence[Sample]
    notes: list[str]
    replaces: bool = False
    withdrawn: Sequence[str] = ()  # the keys of pictures to take out
    _added: Counter[str] = field(default_factory=Counter)
    _known: int = 0
    _refusals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._waiting = deque(self.samples)

    def step(self) -> ImportState:
        """Adds the next few. A picture that cannot be read is noted, and does not stop the others."""
        deadline = time.monotonic() + STEP_S
        for key in self.withdrawn:
            self.data_set.remove(key)
        while self._waiting and time.monotonic() < deadline:
            try:
                self._add(self._waiting[0])
            except NoRoom:
                raise
            except PickglassError as error:
                self._refusals.append(f"{error}.")
            self._waiting.popleft()
        notes = [without_folder(note, self.root) for note in [*self._refusals[:MAX_NOTES], *self.notes]]
        return ImportState(
            len(self.samples),
            len(self._waiting),
            self._added,
            self._known,
            len(self._refusals),
            len(self.withdrawn),
            notes,
        )

    def _add(self, sample: Sample) -> None:
        frames, origin = sample.read_frames(), origin_of(sample.path)
        content = b"" if sample.other_lamps else sample.path.read_bytes()
        new = NewPicture(
            frames=frames,
            label=sample.label,
            group=None if re.fullmatch(rf"{UNGROUPED}\d{{6}}", sample.group) else sample.group,
            article=sample.article,
            reference=sample.read_reference(),
            mm_per_px=origin.mm_per_px if origin else None,
            source=sample.name or shown(sample.path.name),
            jpeg=content if content.startswith(JPEG_START) else b"",
        )
        added = self.data_set.add(new, replace=self.replaces)
        if added.is_changed:
            self._added[added.label] += 1
        else:
            self._known += 1


def without_folder(text: str, folder: Path) -> str:
    """A message as the user should read it, who does not know that folder."""
    return text.replace(f"{shown(folder)}/", "").replace(shown(folder), "the folder")


def import_upload(data_set: DataSet, upload: Path, label: str, group: str) -> Import:
    """A folder's name or a label file labels its pictures. Those that lie loose get `label` and `group`."""
    whole, notes = _data_root(data_set, upload), []
    if (root := half_of(whole, for_training=True)) != whole:
        notes.append(f"Took only the folder {shown(root.name)}, so that the other half can still test the model.")
    listing, kind = list_folder(root), TASKS[data_set.task].labels
    label_file = _label_file(root, listing)
    loose = [path for path in listing.pictures if path.parent == root and not label_file]
    samples = [Sample(path, label, group) for path in loose]
    if label_file or len(loose) < len(listing.pictures):
        try:
            dataset = list_dataset(label_file or root, kind, confined=True)
            samples += dataset.samples
            notes += [note for note in dataset.notes if label_file or "without a label" not in note]
        except PickglassError as error:
            if label_file:
                raise PickglassError(without_folder(error.cause, root), error.remedy) from None
            notes.append(f"Check the labels, since {error.cause}.")
            samples += _by_folder(data_set, root, [p for p in listing.pictures if p.parent != root], label, group)
    if label_file:
        listed = {path for one in samples for path in (one.path, *one.other_lamps, *one.reference)}
        samples += [Sample(path, "", "") for path in listing.pictures if path not in listed]
    if not samples:
        raise PickglassError("there is no picture among these files", "give PNG, JPEG, WebP, BMP or TIFF files")
    return Import(data_set, root, samples, notes)


def import_reviewed(data_set: DataSet, folder: Path) -> Import:
    """Those that the set has never held, and those whose review was changed or withdrawn after they came."""
    name = shown(f"Reviewed at {folder.parent.name}, {folder.name}")[-MAX_NAME_LENGTH:]
    present = {picture.key: picture for picture in data_set.pictures()}

    def is_due(sample: Sample) -> bool:
        key = key_of(sample.path)
        if key not in present:
            return key not in data_set.sources
        with suppress(OSError):
            is_newer = sample.path.stat().st_mtime_ns > present[key].paths[0].stat().st_mtime_ns
            return is_newer and data_set.spelt(sample.label) != present[key].label
        return False

    # Any scale will do here: each picture keeps its own.
    samples = list_dataset(folder, TASKS[data_set.task].labels, 1.0).samples if find_pictures(folder) else []
    due = [replace(sample, name=name) for sample in samples if is_due(sample)]
    standing = {key_of(sample.path) for sample in samples}
    withdrawn = [key for key, picture in present.items() if picture.source == name and key not in standing]
    return Import(data_set, folder, due, [], replaces=True, withdrawn=withdrawn)


def _data_root(data_set: DataSet, upload: Path) -> Path:
    """Goes down through single folders, until one is named for a label or holds pictures."""
    root, labels = upload, {picture.label for picture in data_set.pictures()}
    while len(entries := [e for e in root.iterdir() if not is_clutter(e.name)]) == 1 and entries[0].is_dir():
        inner = list(entries[0].iterdir())
        is_label = False
        with suppress(PickglassError):
            spelt = data_set.spelt(entries[0].name)
            is_label = TASKS[data_set.task].labels is Grades or spelt in labels or means_good(spelt)
        has_label_file = any(path.suffix.lower() in _LABEL_SUFFIXES for path in inner)
        if not has_label_file and (is_label or not any(path.is_dir() for path in inner)):
            break
        root = entries[0]
    return root


def _by_folder(data_set: DataSet, root: Path, pictures: Sequence[Path], label: str, group: str) -> list[Sample]:
    """For folders that are not DATA. Those whose names are labels keep them; a lone other one counts as loose files."""
    labels = {}
    for name in (names := {path.relative_to(root).parts[0] for path in pictures}):
        with suppress(PickglassError):
            labels[name] = data_set.spelt(name)
    if len(names) == 1 and not labels and len({path.parent for path in pictures}) == 1:
        return [Sample(path, label, group) for path in pictures]
    samples = []
    for path in pictures:
        top, *below, _ = path.relative_to(root).parts
        samples.append(Sample(path, labels.get(top, ""), shown(f"{top}/{below[0]}") if below and top in labels else ""))
    return samples


def _label_file(root: Path, listing: Listing) -> Path | None:
    """As in DATA; or a spreadsheet of any name, where no two folders could be labels instead."""
    tables = [path for path in listing.others if path.parent == root and path.suffix.lower() in _LABEL_SUFFIXES]
    named = [path for name in LABEL_FILES for path in tables if path.name.lower() == name]
    if not named and len({path.relative_to(root).parts[0] for path in listing.pictures if path.parent != root}) > 1:
        return None
    if len(tables) > 1 and not named:
        raise PickglassError("there are several spreadsheets among these files", "name the label file labels.csv")
    return next(iter(named or tables), None)
