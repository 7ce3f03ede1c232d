"""A station's profile: its scale, and the corrections for its light and lens. docs/calibration.md has the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass import sealed
from pickglass.errors import PickglassError
from pickglass.pictures import Image

FORMAT = 1
UNIT_GAIN = 4096

_KIND = sealed.Kind("profile", FORMAT, 4 << 20, "copy it again, or make one with `pickglass calibrate`")
_Side = Annotated[int, Meta(ge=16, le=16384)]


class Card(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    width: _Side
    height: _Side
    mm_per_px: Annotated[float, Meta(ge=1e-4, le=1e3)] | None = None


@dataclass(frozen=True)
class Profile:
    card: Card
    gain: NDArray[np.uint16] | None = None

    @property
    def mm_per_px(self) -> float | None:
        """Of the corrected pictures; None until the target has been measured."""
        return self.card.mm_per_px

    def apply(self, image: Image) -> Image:
        """The corrected picture, of the same shape. PickglassError if the camera's size is not the calibrated one."""
        height, width = image.shape[:2]
        if (width, height) != (self.card.width, self.card.height):
            raise PickglassError(
                f"the profile is for pictures of {self.card.width}x{self.card.height} px, not {width}x{height}",
                "restore the camera's size, or calibrate again",
            )
        if self.gain is None:
            return image
        gain = cv2.resize(self.gain.astype(np.float32) / UNIT_GAIN, (width, height))
        return np.clip(image * (gain if image.ndim == 2 else gain[..., None]) + 0.5, 0, 255).astype(np.uint8)

    def pack(self) -> bytes:
        return sealed.pack(self.card, {} if self.gain is None else {"gain": self.gain})


def load_profile(path: Path) -> Profile:
    """Opens a profile and checks it whole. Raises PickglassError if anything is amiss."""
    try:
        with path.open("rb") as file:
            content = file.read(_KIND.max_bytes + 1)
    except OSError as error:
        raise PickglassError(
            f"cannot read the profile {path}: {error.strerror}", "check the path, or run `pickglass calibrate`"
        ) from error
    card, arrays = sealed.unpack(content, str(path), _KIND, Card)
    return Profile(card, arrays.get("gain"))
