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

UNRUBBED = ".unrubbed"  # the folder in DATA for unrubbed pieces. It is hidden, so that it is no class
MAX_NAME_BYTES = 255
MAX_GROUP_BYTES, MAX_ARTICLE_BYTES = 160, 32

# Also what Windows refuses in a name: DATA often lies on a share or a memory stick.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|%(?=[0-9A-Fa-f]{2})|^ |[ .]\Z|\.(?=overlay)')
_NAME = re.compile(
    r"pg1-[0-9a-f]{16}(?:@mm_per_px=(\d+(?:\.\d+)?(?:e[-+]\d+)?))?"
    r"(?:@view=([0-9a-f]{8})@lamp=(\d))?(?:@reference=([0-9a-f]{16}))?"
    r"(?:@article=([^@]+))?(?:@group=(.+))?\.[a-z]{3,4}"
)


class Origin(NamedTuple):
    """The specimen and the scale that a picture's file name records."""

    group: str | None
    mm_per_px: float | None
    view: str | None = None  # the same for the frames that several lamps gave of one view
    lamp: str | None = None
    article: str | None = None
    reference: str | None = None  # the `picture_digest` of its unrubbed piece, which lies at `reference_path`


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
    digests = list(map(picture_digest, frames))
    origins = view_origins(digests, Origin(group, mm_per_px, article=article))
    return [
        _add(data / folder_name(label) / file_name(digest, origin), f"pg1-{digest}", image)
        for image, digest, origin in zip(frames, digests, origins, strict=True)
    ]


def picture_digest(image: Image) -> str:
    """What names a picture's file: the start of a hash of its pixels."""
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:16]


def view_origins(digests: Sequence[str], origin: Origin) -> list[Origin]:
    """For each frame of one view, in the lamps' order."""
    if len(digests) == 1:
        return [origin]
    return [origin._replace(view=digests[0][:8], lamp=str(n + 1)) for n in range(len(digests))]


def file_name(digest: str, origin: Origin, suffix: str = ".png") -> str:
    """The name that `origin_of` reads. A group or an article that is too long for it is replaced by a hash."""
    name = f"pg1-{digest}"
    if origin.mm_per_px:
        name += f"@mm_per_px={origin.mm_per_px:.6g}"
    if origin.view:
        name += f"@view={origin.view}@lamp={origin.lamp}"
    if origin.reference:
        name += f"@reference={origin.reference}"
    if origin.article:
        article = _escaped(origin.article).replace("@", "%40")
        name += f"@article={article if len(article.encode()) <= MAX_ARTICLE_BYTES else _digest(article)}"
    if not origin.group:
        return name + suffix
    whole = f"{name}@group={_shortened(_escaped(origin.group))}{suffix}"
    return whole if len(whole.encode()) <= MAX_NAME_BYTES else f"{name}@group={_digest(origin.group)}{suffix}"


def reference_path(data: Path, digest: str) -> Path:
    """Where DATA keeps the unrubbed piece that a file's name refers to."""
    return data / UNRUBBED / f"{digest}.png"


def _add(path: Path, stem: str, image: Image) -> Path:
    folder, data = path.parents[0], path.parents[1]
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
    scale, view, lamp, reference, article, group = match.groups()
    return Origin(
        group and unquote(group), float(scale or 0) or None, view, lamp, article and unquote(article), reference
    )


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: _percent_encoded(match[0]), text.encode(errors="replace").decode())


def _percent_encoded(letter: str) -> str:
    return "".join(f"%{byte:02X}" for byte in letter.encode())


def _shortened(group: str) -> str:
    fits = len(group.encode()) <= MAX_GROUP_BYTES
    return group if fits else f"{group[:32]}-{_digest(group)}"


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
