"""The [stop] and [seam] tables of a station file."""

from typing import Annotated

from msgspec import Meta, Struct

from pickglass.devices.pins import Pin

Length = Annotated[float, Meta(ge=0, le=1e6)]  # mm
Name = Annotated[str, Meta(min_length=1, max_length=100)]
Names = Annotated[tuple[Name, ...], Meta(max_length=100)]
Pitch = Annotated[float, Meta(ge=20, le=20_000)]  # mm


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
    """The [seam] table."""

    kinds: Names = ("seam", "seams")  # the labels that mean a seam
    # Any band across the cloth that is at least so long is a seam, whatever its label. A weft bar may be one too.
    any_band_mm: Annotated[float, Meta(gt=0, le=1000)] | None = None
    longest_mm: Annotated[float, Meta(ge=1, le=1000)] = 100  # along the roll, with its skew
    starts_roll: bool = False

    def __post_init__(self) -> None:
        if (self.any_band_mm or 0) > self.longest_mm:
            raise ValueError("`any_band_mm` must not be more than `longest_mm`")
