"""What every kind of camera gives, and what it has to supply."""

import os
import pwd
from pathlib import Path
from typing import Annotated, NamedTuple, Protocol

from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.io.pictures import Image

Rate = Annotated[float, Meta(ge=0, le=100_000)]  # frames a second
SensorRate = Annotated[float, Meta(ge=1, le=1000)]
Offset = Annotated[float, Meta(ge=-100_000, le=100_000)]  # mm
Side = Annotated[int, Meta(ge=16, le=8000)]  # px


class Frame(NamedTuple):
    """One picture from a camera, or the reason why it cannot be judged."""

    pixels: Image | None  # grey or BGR, and the receiver's to keep. None: there is a `problem`
    time: float  # no part of it was exposed before this moment of time.monotonic()
    source: str  # the file, or the camera's name
    skipped: int = 0  # frames since the last one that a free-running station was too slow to take
    problem: str | None = None  # why it cannot be judged, as when a file is cut short: the result is `invalid`
    last: bool = False  # no frame follows, so a triggered station need not wait for a trigger to learn of it
    span: float = 0.0  # s after `time` by which its exposure had ended, whatever the camera's delay
    lost: int = 0  # frames since the last one that came damaged or not at all, with this one if it did
    advance: float = 1.0  # by how many frames' travel it follows the one before, not counting those `skipped`
    other_lamps: tuple["Frame", ...] = ()  # the same view under each further lamp

    @property
    def each_lamp(self) -> tuple["Frame", ...]:
        """This frame, and those under the other lamps."""
        return self, *self.other_lamps

    @property
    def latest(self) -> float:
        """No part of it was exposed after this moment."""
        return self.time + self.span


class EndOfFrames(Exception):
    """A folder or a video file that does not loop has given its last frame."""


class DriverHung(PickglassError):
    """The driver no longer returns from a call. Only a new process can have the camera again."""


class Source(Protocol):
    """What each kind of camera implements. `Camera` adds the pace and the lamp."""

    @property
    def live(self) -> bool:
        """Whether its frames carry sensor noise, so that two equal frames mean a fault."""

    @property
    def fps(self) -> float:
        """The pace to hold it to when it runs free. 0: it sets its own, or needs none."""

    @property
    def fault(self) -> PickglassError | None:
        """What is wrong with it now."""

    def frame(self, after: float, timeout: float) -> Frame | None:
        """A new frame exposed after that moment, or PickglassError within `timeout` seconds, or EndOfFrames.

        In a free run `after` is -inf, and None then says that nothing is wrong, but that no frame has come.
        """

    def close(self) -> None:
        """Releases the device. Any thread may call it."""


class SourceSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """The [camera] table of a station file. Each kind adds its own keys."""

    name: Annotated[str, Meta(min_length=1, max_length=64)] | None = None  # on a station with several
    offset_mm: Offset = 0.0  # from the roll's edge to the picture's
    along_mm: Offset = 0.0  # how much further along the roll its picture lies than the first camera's
    calibration: str | None = None  # its own profile, in place of the station's

    @property
    def kind(self) -> str:
        """The value of `kind` in the station file."""
        return str(self.__struct_config__.tag)

    def open(self, base: Path) -> Source:
        """Opens the source. Paths are relative to `base`. Slow imports belong in here."""
        raise NotImplementedError


class SensorSettings(SourceSettings, frozen=True, kw_only=True):
    """The keys of a camera whose sensor the station sets up."""

    colour: bool = True
    exposure_ms: Annotated[float, Meta(ge=0.001, le=1000)] | None = None

    def check_exposure(self, fps: float | None) -> None:
        """Raises ValueError if the exposure is longer than a frame."""
        if self.exposure_ms and fps and self.exposure_ms * fps > 1000:
            raise ValueError(f"at `fps` = {fps:g}, `exposure_ms` is at most {1000 / fps:.4g}")


class VideoSettings(SensorSettings, frozen=True, kw_only=True):
    """The keys of a camera that scales its picture to the size that is asked for."""

    width: Side = 1280
    height: Side = 720
    fps: SensorRate = 30
    external_trigger: bool = False  # a wire starts each frame

    def __post_init__(self) -> None:
        self.check_exposure(self.fps)

    def confirm_size(self, name: str, width: int, height: int) -> None:
        """Drivers put a size of their own in place of one that they lack, which would change the scale."""
        if (width, height) != (self.width, self.height):
            raise PickglassError(
                f"{name} cannot give {self.width}x{self.height} px, and offers {width}x{height}",
                "change `width` and `height` under [camera]",
            )


def permission_error(node: Path) -> PickglassError:
    """The fault of a device node that this user may not open."""
    user = user_name()
    return PickglassError(f"the user {user} may not open {node}", f"run sudo usermod -aG video {user}, and start again")


def user_name() -> str:
    """The name of this process's user, or its number if it has none."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())
