"""Adding a labelled picture to a DATA folder, and reading back what its names say.

The folder's name is the label. The file's name carries the specimen and the scale, so they follow the picture when
someone moves it to another label, and several programs can add pictures at once.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, is_clutter, png_bytes, shown

MAX_NAME_BYTES = 255
MAX_GROUP_BYTES, MAX_ARTICLE_BYTES = 160, 32
_LONGEST_DETAILS = MAX_NAME_BYTES - len("pg1-0123456789abcdef.png")

# Also what Windows refuses in a name: DATA often lies on a share or a memory stick.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|%(?=[0-9A-Fa-f]{2})|^ |[ .]\Z|\.(?=overlay)')
_NAME = re.compile(
    r"pg1-[0-9a-f]{16}(?:@mm_per_px=(\d+(?:\.\d+)?(?:e[-+]\d+)?))?"
    r"(?:@view=([0-9a-f]{8})@lamp=(\d))?(?:@article=([^@]+))?(?:@group=(.+))?\.png"
)


class Origin(NamedTuple):
    """The specimen and the scale that a picture's file name records."""

    group: str | None
    mm_per_px: float | None
    view: str | None = None  # the same for the frames that several lamps gave of one view
    lamp: str | None = None
    article: str | None = None


def add_picture(
    data: Path, image: Image, label: str, *, group: str | None = None, mm_per_px: float | None = None
) -> Path:
    """Saves the picture without loss, and gives its path. Adding the same picture again replaces its label."""
    return add_view(data, [image], label, group=group, mm_per_px=mm_per_px)[0]


def add_view(
    data: Path,
    frames: Sequence[Image],
    label: str,
    *,
    group: str | None = None,
    mm_per_px: float | None = None,
    article: str | None = None,
) -> list[Path]:
    """Likewise for a frame under each lamp, in the lamps' order."""
    digests = [hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:16] for image in frames]
    scale = f"@mm_per_px={mm_per_px:.6g}" if mm_per_px else ""
    specimen = f"@group={_shortened(_escaped(group))}" if group else ""
    if article:
        name = _escaped(article).replace("@", "%40")
        specimen = f"@article={name if len(name.encode()) <= MAX_ARTICLE_BYTES else _digest(name)}{specimen}"
    lamps = [f"@view={digests[0][:8]}@lamp={n + 1}" for n in range(len(frames))] if len(frames) > 1 else [""]
    if group and len((scale + lamps[0] + specimen).encode()) > _LONGEST_DETAILS:
        specimen = f"{specimen.partition('@group=')[0]}@group={_digest(group)}"
    return [
        _add(data, folder_name(label), f"pg1-{digest}", scale + lamp + specimen, image)
        for image, digest, lamp in zip(frames, digests, lamps, strict=True)
    ]


def _add(data: Path, class_folder: str, stem: str, details: str, image: Image) -> Path:
    folder = data / class_folder
    path = folder / f"{stem}{details}.png"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, png_bytes(image))
        for earlier in list(data.glob(f"*/{stem}*.png")):
            if not earlier.samefile(path):
                earlier.unlink()
    except OSError as error:
        raise PickglassError(
            f"cannot add a picture to {shown(folder)}: {error.strerror}", "check that the folder is writable"
        ) from error
    return path


def folder_name(label: str) -> str:
    """Raises PickglassError for a label that is blank or too long."""
    name = _escaped(label.strip())
    if is_clutter(name):
        name = _percent_encoded(name[0]) + name[1:]
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise PickglassError(f"the label {label[:40]!r} is blank or too long", "give one of 1 to 60 letters")
    return name


def label_of(folder: str) -> str:
    """Undoes `folder_name`. A name that it would not have written, such as `80%acrylic`, stands as it is."""
    label = unquote(folder)
    return label if label.strip() and label != folder and folder_name(label) == folder else shown(folder)


def origin_of(path: Path) -> Origin | None:
    """None unless `add_picture` named the file."""
    match = _NAME.fullmatch(path.name)
    if not match:
        return None
    scale, view, lamp, article, group = match.groups()
    return Origin(group and unquote(group), float(scale or 0) or None, view, lamp, article and unquote(article))


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: _percent_encoded(match[0]), text.encode(errors="replace").decode())


def _percent_encoded(letter: str) -> str:
    return "".join(f"%{byte:02X}" for byte in letter.encode())


def _shortened(group: str) -> str:
    fits = len(group.encode()) <= MAX_GROUP_BYTES
    return group if fits else f"{group[:32]}-{_digest(group)}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
