"""The [stop] and [seam] tables of a station file."""

from typing import Annotated

from msgspec import Meta, Struct

from pickglass.devices.pins import Pin

Length = Annotated[float, Meta(ge=0, le=1e6)]  # mm
Name = Annotated[str, Meta(min_length=1, max_length=100)]
Names = Annotated[tuple[Name, ...], Meta(max_length=100)]
Pitch = Annotated[float, Meta(ge=20, le=20_000)]  # mm
SeamLength = Annotated[float, Meta(ge=1, le=500)]  # mm

SEAM_KINDS = ("seam", "seams")


class StopSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [stop] table. A rule whose number is 0 is off."""

    running_mm: Length = 500
    repeats: Annotated[int, Meta(ge=0, le=20)] = 3  # times that a fault comes back
    longest_pitch_mm: Pitch = 3000
    pitches_mm: Annotated[dict[Name, Pitch], Meta(max_length=100)] = {}  # of the machine's rollers and feeders
    points: Annotated[int, Meta(ge=0, le=400)] = 0  # more than these within `points_within_mm`
    points_within_mm: Annotated[float, Meta(ge=100, le=1e5)] = 10_000
    kinds: Names = ()
    unjudged_mm: Length = 0
    grace_mm: Length = 5000  # after an acknowledgement, for which the same fault is let through
    acknowledge_pin: Pin | None = None
    acknowledge_active_high: bool = True

    def __post_init__(self) -> None:
        if self.repeats == 1:
            raise ValueError("any two marks have a pitch, so `repeats` must be 2 or more, or 0 for no such rule")


class SeamSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [seam] table. A model may call any band a seam, so none is one until the mill says how long its seams are."""

    length_mm: tuple[SeamLength, SeamLength] | None = None  # the least and the most along the roll, with its skew
    kinds: Names = SEAM_KINDS  # the labels that mean a seam
    any_band: bool = False  # a band of that length is a seam whatever its label
    apart_mm: Length = 5000  # a band nearer to a seam than this is a defect
    starts_roll: bool = False

    def __post_init__(self) -> None:
        if self.length_mm is None and (self.any_band or self.starts_roll or self.kinds != SEAM_KINDS):
            raise ValueError("give the least and the most length of a seam, as in `length_mm = [10, 40]`")
        if self.length_mm and self.length_mm[0] > self.length_mm[1]:
            raise ValueError("`length_mm` is the least length, then the most")
