"""The DATA folders of reviewed pictures: `reviewed/STATION/TASK ARTICLE/LABEL/`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pickglass.errors import PickglassError
from pickglass.inspection import MAX_LAMPS
from pickglass.io.data_folders import add_view, folder_name, label_of
from pickglass.io.pictures import Image, is_clutter
from pickglass.labels import name_key
from pickglass.mqtt.messages import BELT, Result

FOLDER_NAME = "reviewed"
_PILLING = "pilling"
_LONGEST_ARTICLE = 60  # letters of a context's article, in a folder's name


def why_not_taught(result: Result) -> str | None:
    """One name must not be given to a picture of several parts."""
    if result.trigger == BELT:
        return "a picture from a belt may show other parts too"
    return "the picture shows several parts" if sum(result.counts.values()) > 1 else None


def group_of(result: Result) -> str:
    """Pictures of one piece of cloth share a group, and are held out together. A lot has many pieces."""
    named = {key: name_key(value) for key, value in result.context.items() if value not in (None, "")}
    if "specimen" in named:  # Each lot numbers its specimens from 1.
        return " ".join(f"{key} {named[key]}" for key in ("article", "lot", "roll", "specimen") if key in named)
    if "roll" in named and result.task != _PILLING:  # Its frames overlap.
        return f"roll {named['roll']}"
    return result.id


def data_folder(state_dir: Path, result: Result, taught_for: str | None) -> Path:
    """A folder for each thing that is taught, so that `train` never meets another model's labels.

    `taught_for` is the model's article. One pilling model may grade several, which its files' names tell apart.
    """
    article = taught_for or ("" if result.task == _PILLING else _article(result)[:_LONGEST_ARTICLE])
    station = state_dir.absolute() / FOLDER_NAME / result.station
    name = folder_name(" ".join(filter(None, (result.task, article))) or "pictures")
    spelt_alike = sorted(path for path in station.glob("*/") if name_key(path.name) == name_key(name))
    return station / name if station / name in spelt_alike or not spelt_alike else spelt_alike[0]


def labels_in(data: Path) -> list[str]:
    """Those that have a picture."""
    folders = (path for path in data.glob("*/") if not is_clutter(path.name) and any(path.glob("*.png")))
    return sorted((label_of(path.name) for path in folders), key=str.casefold)


def file_pictures(data: Path, result: Result, images: Sequence[Image], label: str) -> list[str]:
    """Saves all of a result's views under the label, and returns how their names begin."""
    lamps = result.lamps if 1 < result.lamps <= MAX_LAMPS else 1
    group, article = group_of(result), _article(result) if result.task == _PILLING else None
    paths = [
        path
        for view in zip(*[iter(images)] * lamps, strict=False)
        for path in add_view(data, view, label, group=group, mm_per_px=result.mm_per_px, article=article)
    ]
    return [path.stem.partition("@")[0] for path in paths]


def remove_pictures(data: Path, filed: Iterable[str]) -> None:
    """Deletes what `file_pictures` saved, under whichever label it now lies."""
    try:
        for path in [path for start in filed for path in data.glob(f"*/{start}*.png")]:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # Other pictures have that label.
                path.parent.rmdir()
    except OSError as error:
        raise PickglassError(f"cannot delete from {data}: {error.strerror}", "check that it is writable") from error


def _article(result: Result) -> str:
    article = result.context.get("article")
    return "" if article is None else str(article).strip()
