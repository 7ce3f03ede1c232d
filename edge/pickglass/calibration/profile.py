"""A station's profile: its scale, and the corrections for its light and lens. docs/calibration.md has the format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, structs
from numpy.typing import NDArray

from pickglass.errors import PickglassError
from pickglass.io import npz
from pickglass.io.files import read_capped
from pickglass.io.pictures import MAX_PIXELS, Image, shown
from pickglass.kernels import corrections
from pickglass.kernels.corrections import MESH_MARGIN, MESH_STEP

FORMAT = 1
LINE_FORMAT = 2  # of a line-scan camera's profile, whose `height` is 1
LEVEL = 16  # the unit of `dark` and `white` is 1/16 of a grey level
SUBPIXEL = 256  # the unit of `across` and `down` is 1/256 px
MAX_HOT = 4096
MAX_SIDE = 16384  # px
MAX_RISE = 8  # px, between neighbouring nodes of `down`
_UNIT_GAIN = 1024
_MAX_GAIN = 4  # the kernel's arithmetic would overflow beyond it
_LUMA = np.array([[29], [150], [77]], np.int32)  # the weights of B, G and R in ITU-R BT.601, in 1/256

_KIND = npz.Kind("profile", LINE_FORMAT, "width", 8 << 20, "copy it again, or make one with `pickglass calibrate`")
_LEAST_SIDE = 16
_Side = Annotated[int, Meta(ge=_LEAST_SIDE, le=MAX_SIDE)]
_Rows = NDArray[np.uint16]


class ProfileCard(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The JSON part of a profile. The size is the camera's, in px."""

    format: int = FORMAT
    width: _Side
    height: Annotated[int, Meta(ge=1, le=MAX_SIDE)]
    mm_per_px: Annotated[float, Meta(ge=1e-4, le=1e3)] | None = None

    @property
    def is_line(self) -> bool:
        """Whether it is of a line-scan camera, and so fits pictures of any height."""
        return self.format == LINE_FORMAT

    @property
    def nodes(self) -> tuple[int, int]:
        """The rows and columns of a mesh. The last of each lies at or beyond the picture's edge."""
        return -(-self.height // MESH_STEP) + 1, -(-self.width // MESH_STEP) + 1


@dataclass(frozen=True, eq=False)
class Profile:
    """A camera's scale and corrections. Thread-safe. Raises ValueError for arrays that could not be applied safely."""

    card: ProfileCard
    arrays: npz.Arrays = field(default_factory=dict)
    _gains: dict[int, tuple[_Rows, _Rows]] = field(default_factory=dict, init=False, repr=False)  # by channels

    def __post_init__(self) -> None:
        _check(self.card, self.arrays)

    @property
    def mm_per_px(self) -> float | None:
        """Of the corrected pictures; None until the target has been measured."""
        return self.card.mm_per_px

    def with_arrays(self, **arrays: NDArray[Any] | None) -> "Profile":
        """None drops an array."""
        return Profile(self.card, {k: v for k, v in {**self.arrays, **arrays}.items() if v is not None})

    def with_scale(self, mm_per_px: float) -> "Profile":
        """A copy with that scale."""
        return Profile(structs.replace(self.card, mm_per_px=mm_per_px), self.arrays)

    def check_size(self, image: NDArray[Any]) -> None:
        """Raises PickglassError unless the picture has the calibrated size."""
        height, width = image.shape[:2]
        if (width, 1 if self.card.is_line else height) != (self.card.width, self.card.height):
            raise PickglassError(
                f"the profile is for pictures of {self.card.width}x{self.card.height} px, not {width}x{height}",
                "restore the camera's size, or delete the profile and calibrate again",
            )

    def apply(self, image: Image) -> Image:
        """The corrected picture, of the same shape. PickglassError if the camera's size is not the calibrated one."""
        self.check_size(image)
        if image.dtype != np.uint8 or image.shape[2:] not in ((), (1,), (3,)):
            raise PickglassError(f"the picture is {image.dtype} of shape {image.shape}", "give a grey or BGR picture")
        rows = np.ascontiguousarray(image).reshape(len(image), -1)
        channels = rows.shape[1] // self.card.width
        if self.arrays.keys() & {"dark", "white", "dark_line", "white_line"}:
            rows = self._flat_fielded(rows, channels)
        if "across" in self.arrays:
            lines = np.zeros((4, rows.shape[1] + 3 * MESH_MARGIN * channels), np.uint8)
            distorted, rows = rows, np.empty_like(rows)
            corrections.remap(distorted, channels, self.arrays["across"], self.arrays["down"], lines, rows)
        return rows.reshape(image.shape)

    def pack(self) -> bytes:
        """The bytes of its file."""
        return npz.pack(self.card, self.arrays)

    def _flat_fielded(self, rows: Image, channels: int) -> Image:
        if channels not in self._gains:
            self._gains[channels] = _dark_and_gain(self.card, self.arrays, channels)
        out = np.empty_like(rows)
        dark, gain = self._gains[channels]
        if self.card.is_line:
            dark, gain = (line.repeat(len(rows) // MESH_STEP + 2, axis=0) for line in (dark, gain))
        corrections.flat_field(rows, dark, gain, out)
        if "hot" in self.arrays:  # each takes the mean of the pixels two to its left and two to its right
            pixels, (y, x) = out.reshape(len(out), -1, channels), self.arrays["hot"].T
            left, right = np.abs(x - 2), np.where(x + 2 < self.card.width, x + 2, x - 2)
            pixels[y, x] = (pixels[y, left].astype(np.uint16) + pixels[y, right] + 1) >> 1
        return out


def load_profile(path: Path) -> Profile:
    """Opens a profile and checks it whole. Raises PickglassError if anything is amiss."""
    remedy = "check the path, or run `pickglass calibrate`"
    content = read_capped(path, _KIND.max_bytes, f"the profile {shown(path)}", remedy)
    try:
        return Profile(*npz.unpack(content, shown(path), _KIND, ProfileCard))
    except ValueError as error:
        raise _KIND.damaged(shown(path), error) from error


def _check(card: ProfileCard, arrays: npz.Arrays) -> None:
    def within(name: str, values: NDArray[Any], low: int, high: int) -> None:
        if values.size and not low <= values.min() <= values.max() <= high:
            raise ValueError(f"its array {name} is out of range")

    if card.width * card.height > MAX_PIXELS or max(card.width, card.height) > MAX_SIDE:
        raise ValueError("its pictures are too large")
    if card.height != 1 if card.is_line else card.height < _LEAST_SIDE:
        raise ValueError("its height is too small, or is not that of one line")
    known = {"dark_line", "white_line"} if card.is_line else {"dark", "white", "hot", "across", "down"}
    if unknown := set(arrays) - known:
        raise ValueError(f"it holds the unknown array {min(unknown)!r}")
    for name in sorted({"dark", "white", "dark_line", "white_line"} & set(arrays)):
        levels = npz.take(arrays, name, np.uint16, (card.width, None) if card.is_line else (*card.nodes, None))
        within(name, levels, 0, 255 * LEVEL)
        if levels.shape[-1] not in (1, 3):
            raise ValueError(f"its array {name} is neither grey nor BGR")
    if "hot" in arrays:
        hot = npz.take(arrays, "hot", np.int32, (None, 2))
        if len(hot) > MAX_HOT or "dark" not in arrays:
            raise ValueError("its hot pixels are too many, or lack their dark field")
        within("hot", hot[:, 0], 0, card.height - 1)
        within("hot", hot[:, 1], 0, card.width - 1)
    if "across" in arrays or "down" in arrays:
        for name, side in ("across", card.width), ("down", card.height):
            mesh = npz.take(arrays, name, np.int32, card.nodes)
            within(name, mesh, -MESH_MARGIN * SUBPIXEL, (side + MESH_MARGIN) * SUBPIXEL)
        within("down", np.diff(arrays["down"]), -MAX_RISE * SUBPIXEL, MAX_RISE * SUBPIXEL)


def _dark_and_gain(card: ProfileCard, arrays: npz.Arrays, channels: int) -> tuple[_Rows, _Rows]:
    """The dark level and gain for `flat_field`. Integers throughout, so that every machine gets the same."""
    shape = (1, card.width, channels) if card.is_line else (*card.nodes, channels)
    arrays = {name.removesuffix("_line"): array for name, array in arrays.items()}

    def mesh(name: str) -> NDArray[np.int32]:
        levels = arrays[name].astype(np.int32)
        if levels.shape[-1] > channels:
            levels = (levels @ _LUMA + 128) >> 8
        return np.broadcast_to(levels, shape)

    def rows(nodes: NDArray[np.int32]) -> _Rows:
        if card.is_line:
            return nodes.astype(np.uint16, order="C").reshape(1, -1)
        node, part = np.divmod(np.arange(card.width, dtype=np.int32), MESH_STEP)
        total = nodes[:, node] * (MESH_STEP - part)[:, None] + nodes[:, node + 1] * part[:, None]
        return ((total + MESH_STEP // 2) // MESH_STEP).astype(np.uint16, order="C").reshape(len(nodes), -1)

    dark = mesh("dark") if "dark" in arrays else np.zeros(shape, np.int32)
    light = np.maximum(mesh("white") - dark, 1) if "white" in arrays else np.ones_like(dark)
    # Each channel keeps its own middle level, so that brightness and colour stay as they were.
    middle = np.sort(light.reshape(-1, channels), axis=0)[light.size // channels // 2]
    return rows(dark), rows(np.minimum((_UNIT_GAIN * middle + light // 2) // light, _MAX_GAIN * _UNIT_GAIN - 1))
