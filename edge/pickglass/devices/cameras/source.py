"""What every kind of camera gives, and what it has to supply."""

from pathlib import Path
from typing import Annotated, NamedTuple, Protocol

from msgspec import Meta, Struct

from pickglass.errors import PickglassError
from pickglass.pictures import Image

Rate = Annotated[float, Meta(ge=0, le=100_000)]  # frames a second
Side = Annotated[int, Meta(ge=16, le=8000)]  # px


class Frame(NamedTuple):
    pixels: Image | None  # grey or BGR, and the receiver's to keep. None: there is a `problem`
    time: float  # when its exposure began, on the clock of time.monotonic()
    source: str  # the file, or the camera's name
    skipped: int = 0  # frames since the last one that a free-running station was too slow to take
    problem: str | None = None  # why it cannot be judged, as when a file is cut short: the result is `invalid`


class Ended(Exception):
    """A folder or a video file that does not loop has given its last frame."""


class Wedged(PickglassError):
    """The driver no longer returns from a call. Only a new process can have the camera again."""


class Source(Protocol):
    @property
    def live(self) -> bool:
        """Whether it looks at the world, so that two equal frames mean a fault."""

    @property
    def fps(self) -> float:
        """The pace to hold it to when it runs free. 0: it sets its own, or needs none."""

    def frame(self, after: float, timeout: float) -> Frame:
        """A new frame exposed after that moment, or PickglassError within `timeout` seconds, or Ended."""

    def close(self) -> None: ...


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """The [camera] table of a station file. Each kind adds its own keys."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def open(self, base: Path) -> Source:
        """Paths are relative to `base`. Heavy imports belong in here."""
        raise NotImplementedError
