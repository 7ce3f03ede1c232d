"""One data set. Its DATA folder is the only record of the labels, and every edit is a rename.

A picture's id is a hash of its path, so an edit that names a picture which someone else has changed finds nothing.
"""

import hashlib
import os
import secrets
import shutil
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from pickglass.dashboard.teaching.sources import Sources
from pickglass.errors import PickglassError
from pickglass.inspection.model import MIN_SIDE
from pickglass.io.data_folders import (
    UNRUBBED,
    Origin,
    file_name,
    folder_name,
    label_of,
    origin_of,
    picture_digest,
    reference_path,
    view_origins,
)
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, find_pictures, jpeg_bytes, png_bytes, read_picture, shown
from pickglass.labels import GOOD, Flaws, Grades
from pickglass.tasks import TASKS
from pickglass.training.data.spelling import folded, means_good, parse_grade, tidy
from pickglass.wording import count

# These are choices.
MAX_PICTURES = 5000
MAX_TEXT_LENGTH = 60  # of a label
SPARE_BYTES = 200_000_000  # of the disk, which the history needs more
UNDO_STEPS = 50
DELETED_DAYS = 30
THUMBNAIL_SIDE, THUMBNAIL_QUALITY = 320, 80

Move = tuple[Path, Path]


class NoRoom(PickglassError):
    """The set or its disk can take no more, whatever the picture."""


class NewPicture(NamedTuple):
    """A view to add."""

    frames: Sequence[Image]  # one under each lamp
    label: str = ""  # empty: it is still to be labelled
    group: str | None = None
    article: str | None = None
    reference: Sequence[Image] = ()
    mm_per_px: float | None = None
    source: str = ""  # the name under which the user knows it
    jpeg: bytes = b""  # the file that the one frame was decoded from, which is far smaller than its PNG


class Added(NamedTuple):
    """What came of adding a picture."""

    key: str
    label: str
    is_changed: bool  # false: it was here already, and stays as it was


class Picture(NamedTuple):
    """A view in the set."""

    id: str  # changes with every edit
    key: str  # names its pixels
    label: str
    origin: Origin
    source: str
    paths: list[Path]  # a frame under each lamp


class Edit(Struct, frozen=True, kw_only=True):
    """What to do to some pictures. None leaves a field as it is, and empty text clears it."""

    label: str | None = None
    group: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | None = None
    article: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | None = None
    delete: bool = False


class Step(NamedTuple):
    """An edit that can be undone."""

    token: str
    text: str
    moves: list[Move]


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Turns an OSError into words."""
    try:
        yield
    except OSError as error:
        cause = f"cannot change {shown(folder)}: {error.strerror}"
        raise NoRoom(cause, "check that it is writable, and that the disk has space") from error


def check_disk(folder: Path) -> None:
    """Raises PickglassError if its disk has no room for more pictures."""
    if shutil.disk_usage(folder).free < SPARE_BYTES:
        raise NoRoom("the dashboard's disk is nearly full", "make room on it, then add the picture again")


def revision_of(pictures: Iterable[Picture]) -> str:
    """Changes whenever one of them does."""
    return hashlib.sha256("".join(picture.id for picture in pictures).encode()).hexdigest()[:16]


class DataSet:
    """Thread-safe. Pictures without a label lie loose in DATA, where training passes them over."""

    def __init__(self, folder: Path, name: str, task: str) -> None:
        self.folder, self.name, self.task = folder, name, task
        self.data = folder / "data"
        self.sources = Sources(folder / "sources.jsonl")
        self._steps: deque[Step] = deque(maxlen=UNDO_STEPS)
        self._lock = threading.RLock()
        self._listed: tuple[object, list[Picture]] = (None, [])

    @property
    def last_step(self) -> Step | None:
        return next(reversed(self._steps), None)

    def pictures(self) -> list[Picture]:
        """In the order in which they came. Files that were copied into DATA by hand are among them."""
        with self._lock:
            if (state := self._state()) != self._listed[0]:
                self._listed = state, self._list()
            return self._listed[1]

    def spelt(self, label: str) -> str:
        """A label as this set spells it. Raises PickglassError if the task has no such label."""
        label, kind = tidy(label), TASKS[self.task].labels
        if not label:
            return ""
        if kind is Grades:
            return f"{parse_grade(label, 'the label'):g}"
        if len(label) > MAX_TEXT_LENGTH or not label.isprintable():
            raise PickglassError("the label cannot be used", f"give 1 to {MAX_TEXT_LENGTH} printable letters")
        if kind is Flaws and means_good(label):
            return GOOD
        return next((own for own in {p.label for p in self.pictures()} if folded(own) == folded(label)), label)

    def add(self, new: NewPicture, *, replace: bool = False) -> Added:
        """Pixels that are already here keep what is said of them, unless they have no label or `replace` is set."""
        if min(new.frames[0].shape[:2]) < MIN_SIDE:
            raise PickglassError(f"{new.source or 'the picture'} is too small", f"give at least {MIN_SIDE} px a side")
        if new.reference and len(new.reference) != len(new.frames):
            raise PickglassError("the unrubbed piece was taken under other lamps", "take it again")
        digests, pieces = (list(map(picture_digest, frames)) for frames in (new.frames, new.reference))
        origins = view_origins(digests, Origin(new.group, new.mm_per_px, article=new.article))
        origins = [origin._replace(reference=pieces[n] if pieces else None) for n, origin in enumerate(origins)]
        contents = [new.jpeg] if new.jpeg else list(map(png_bytes, new.frames))
        with self._lock, disk_errors(self.data):
            label = self.spelt(new.label)
            old = next((picture for picture in self.pictures() if picture.key == digests[0]), None)
            if old and not (replace or (label and not old.label)):
                return Added(old.key, old.label, False)
            self._check_room(is_new=old is None)
            for digest, piece in zip(pieces, new.reference, strict=True):
                if not (path := reference_path(self.data, digest)).exists():
                    _write(path, png_bytes(piece))
            suffix = ".jpg" if new.jpeg else ".png"
            paths = [self._place(label, file_name(*pair, suffix)) for pair in zip(digests, origins, strict=True)]
            self.sources.add(digests[0], new.source)
            for path, content in zip(paths, contents, strict=True):
                _write(path, content)
            for path in set(old.paths if old else ()) - set(paths):
                path.unlink()
            # Listing the folder anew for each picture would make a large upload quadratic.
            pictures = [*(one for one in self._listed[1] if one is not old), self._picture(paths)]
            self._listed = self._state(), sorted(pictures, key=lambda picture: self.sources.place(picture.key))
        with suppress(PickglassError, OSError):  # it is made again when it is asked for
            _write(self._thumbnail_path(digests[0]), _thumbnail(new.frames[0]))
        return Added(digests[0], label, True)

    def remove(self, key: str) -> None:
        """Deletes the picture with that key, if it is here. It may come again as a new one."""
        with self._lock, disk_errors(self.folder):
            if ids := [picture.id for picture in self.pictures() if picture.key == key]:
                self.edit(ids, Edit(delete=True))
                self._steps.pop()  # it is not the gallery's to undo
                self.sources.forget(key)

    def edit(self, ids: Sequence[str], edit: Edit) -> None:
        """All or nothing."""
        with self._lock, disk_errors(self.data):
            by_id = {picture.id: picture for picture in self.pictures()}
            if lost := set(ids) - by_id.keys():
                raise PickglassError(
                    f"{count(len(lost), 'picture')} of these changed meanwhile, so nothing was done",
                    "look at them again, then repeat it",
                )
            label = None if edit.label is None else self.spelt(edit.label)
            chosen, token = [by_id[one] for one in dict.fromkeys(ids)], secrets.token_hex(8)
            if edit.delete:
                self._empty_old_bins()
                paths = [path for picture in chosen for path in picture.paths]
                moves = [(path, self.folder / "deleted" / token / path.relative_to(self.data)) for path in paths]
            else:
                moves = [move for picture in chosen for move in self._renames(picture, label, edit)]
            if moves := [(source, target) for source, target in moves if source != target]:
                self._move(moves, "one of these is a copy of another picture here", "delete the copy")
                self._steps.append(Step(token, _in_words(edit, label, len(chosen)), moves))

    def undo(self, token: str) -> None:
        """Takes back the last edit, which must be the one with that token."""
        with self._lock, disk_errors(self.data):
            if not (step := self.last_step) or step.token != token:
                raise PickglassError("there has been another edit since, so nothing was undone", "look again")
            self._steps.pop()  # even if it fails, so that it does not block those before it
            moves = [(target, source) for source, target in step.moves]
            present = {picture.key for picture in self.pictures()}
            moves = [move for move in moves if self.data in move[0].parents or key_of(move[1]) not in present]
            self._move(moves, "these pictures have changed since, so nothing was undone", "edit them by hand")

    def thumbnail(self, key: str) -> bytes:
        """A small JPEG."""
        picture = self.picture(key)
        with suppress(OSError):
            return self._thumbnail_path(picture.key).read_bytes()
        content = _thumbnail(read_picture(picture.paths[0]))
        if origin_of(picture.paths[0]):  # any other file may be replaced under its name
            with suppress(PickglassError, OSError):
                _write(self._thumbnail_path(picture.key), content)
        return content

    def picture(self, key: str) -> Picture:
        """Raises PickglassError if it is not here."""
        if found := next((picture for picture in self.pictures() if picture.key == key), None):
            return found
        raise PickglassError("that picture is no longer in the set", "load the page again")

    def copy_to(self, folder: Path) -> list[Picture]:
        """A copy of DATA that later edits leave alone, by hard links where the disk has them. Gives its pictures."""
        with self._lock, disk_errors(folder):
            pictures = [picture for picture in self.pictures() if picture.label]
            for path in [*(path for one in pictures for path in one.paths), *(self.data / UNRUBBED).glob("*.png")]:
                target = folder / path.relative_to(self.data)
                target.parent.mkdir(parents=True, exist_ok=True)
                try:
                    target.hardlink_to(path.resolve())
                except OSError:
                    shutil.copyfile(path, target)
            return pictures

    def _state(self) -> object:
        """Changes whenever a file comes or goes."""
        with suppress(OSError):
            return [(folder, Path(folder).stat().st_mtime_ns) for folder, _, _ in os.walk(self.data)]
        return object()

    def _list(self) -> list[Picture]:
        views = defaultdict(list)
        for path in find_pictures(self.data) if self.data.is_dir() else []:
            origin = origin_of(path)
            views[(path.parent, origin.view) if origin and origin.view else path].append(path)
        pictures = [self._picture(sorted(paths, key=_lamp_of)) for paths in views.values()]
        return sorted(pictures, key=lambda picture: self.sources.place(picture.key))

    def _picture(self, paths: list[Path]) -> Picture:
        path, key = paths[0], key_of(paths[0])
        *folders, name = path.parts[len(self.data.parts) :]
        origin = origin_of(path) or Origin(shown(folders[1]) if folders[1:] else None, None)
        source = self.sources.name(key) if origin_of(path) else shown(name)
        return Picture(_digest(path), key, label_of(folders[0]) if folders else "", origin, source, paths)

    def _renames(self, picture: Picture, label: str | None, edit: Edit) -> Iterator[Move]:
        given = {"group": edit.group, "article": edit.article}
        changes = {name: tidy(value) or None for name, value in given.items() if value is not None}
        for path in picture.paths:
            if origin := origin_of(path):
                digest = key_of(path)
            else:  # it needs a name that can hold its group
                origin, digest = picture.origin, picture_digest(read_picture(path))
                self.sources.add(digest, picture.source)
            name = file_name(digest, origin._replace(**changes), path.suffix.lower())  # type: ignore[arg-type]
            yield path, self._place(picture.label if label is None else label, name)

    def _place(self, label: str, name: str) -> Path:
        return self.data / folder_name(label) / name if label else self.data / name

    def _move(self, moves: Sequence[Move], cause: str, remedy: str) -> None:
        targets = {target for _, target in moves}
        if len(targets) < len(moves) or any(not source.exists() or target.exists() for source, target in moves):
            raise PickglassError(cause, remedy)
        done = []
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                done.append((source.rename(target), source))
        except OSError:
            for target, source in done:
                target.rename(source)
            raise
        finally:
            self._listed = (None, [])  # a folder's time is too coarse to tell two quick edits apart
        for folder in {source.parent for source, _ in moves} - {self.data}:
            with suppress(OSError):  # unless it is empty
                folder.rmdir()

    def _check_room(self, *, is_new: bool) -> None:
        if is_new and len(self.pictures()) >= MAX_PICTURES:
            raise NoRoom(f"{self.name!r} holds {MAX_PICTURES:,} pictures", "delete some, or begin another set")
        check_disk(self.folder)

    def _empty_old_bins(self) -> None:
        for folder in self.folder.glob("deleted/*"):
            if time.time() - folder.stat().st_mtime > DELETED_DAYS * 86400:
                shutil.rmtree(folder, ignore_errors=True)

    def _thumbnail_path(self, key: str) -> Path:
        return self.folder / "thumbnails" / f"{key}.jpg"


def key_of(path: Path) -> str:
    """The hash of its pixels, if its name has that; or else of its path."""
    return path.name[len("pg1-") :][:16] if origin_of(path) else _digest(path)


def _digest(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _lamp_of(path: Path) -> str:
    return ((origin := origin_of(path)) and origin.lamp) or ""


def _thumbnail(image: Image) -> bytes:
    return jpeg_bytes(image, THUMBNAIL_SIDE, THUMBNAIL_QUALITY)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)


def _in_words(edit: Edit, label: str | None, number: int) -> str:
    pictures = count(number, "picture")
    if edit.delete:
        return f"Deleted {pictures}"
    if label is not None:
        return f"Labelled {pictures} as {label}" if label else f"Took the label from {pictures}"
    return f"Changed the {'article' if edit.group is None else 'specimen'} of {pictures}"
