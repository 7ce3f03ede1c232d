"""For `pickglass teach`: a DATA folder that holds the rolls of one article."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.io.data_folders import Origin, add_view, file_name, origin_of
from pickglass.io.pictures import list_folder, shown
from pickglass.labels import GOOD, Flaws, name_key
from pickglass.tasks.api import checked_article
from pickglass.training.data.datasets import LABEL_FILES, UNGROUPED, half_of, list_dataset
from pickglass.training.records import Dataset, Sample
from pickglass.wording import count, some

_ANY_DIGEST = "0" * 16


class ArticleFolder:
    """It is made only when the first picture is added. Raises PickglassError if none could be."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if half_of(path, for_training=True) != path or any(os.path.exists(path / name) for name in LABEL_FILES):  # noqa: PTH110 - never raises
            raise PickglassError(
                f"{shown(path)} has a label file or halves, so new pictures would not be read",
                "give a folder of class folders, or a new one",
            )
        existing = next(folder for folder in (path / GOOD, path, *path.resolve().parents) if os.path.exists(folder))  # noqa: PTH110
        if not (existing.is_dir() and os.access(existing, os.W_OK)):
            raise PickglassError(f"cannot add pictures in {shown(existing)}", "give a folder that is writable")
        self._read()

    @property
    def good(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.label == GOOD]

    @property
    def digests(self) -> set[str]:
        return {sample.path.name[4:][: len(_ANY_DIGEST)] for sample in self.samples if origin_of(sample.path)}

    def checked_article(self, article: str | None) -> str:
        """That article, as the folder spells it; or the folder's own. Raises PickglassError if it holds another."""
        origins = filter(None, (origin_of(sample.path) for sample in self.samples))
        held = sorted({origin.article for origin in origins if origin.article})
        if not (article := checked_article(article or (held[0] if len(held) == 1 else None))):
            raise PickglassError("the article has no name", "give --article")
        if held == [_as_recorded(article)] or not held:
            return article
        if [name_key(name) for name in held] != [name_key(article)]:
            raise PickglassError(
                f"{shown(self.path)} holds the article {some([repr(name) for name in held])}, not {article!r}",
                "give each article a folder of its own",
            )
        return held[0]

    def add(self, samples: Sequence[Sample], article: str, mm_per_px: float | None) -> list[Sample]:
        """Copies the pictures in as good cloth, and gives the copies."""
        added = [
            replace(sample, path=path)
            for sample in samples
            for path in add_view(
                self.path, [sample.read()], GOOD, group=sample.group, mm_per_px=mm_per_px, article=article
            )
        ]
        self._read()
        return added

    def summary(self) -> str:
        rolls = {UNGROUPED if sample.group.startswith(UNGROUPED) else sample.group for sample in self.good}
        return f"{count(len(self.good), 'good picture')} of {count(len(rolls), 'roll')}"

    def _read(self) -> None:
        has_pictures = self.path.is_dir() and list_folder(self.path)[0]
        dataset = list_dataset(self.path, Flaws) if has_pictures else Dataset([])
        self.samples, self.mm_per_px = dataset.samples, dataset.mm_per_px


def _as_recorded(article: str) -> str | None:
    """A long name is hashed in a file's name."""
    origin = origin_of(Path(file_name(_ANY_DIGEST, Origin(None, None, article=article))))
    return origin and origin.article
