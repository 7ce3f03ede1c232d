"""The tables of a station file that join it to the line."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from pickglass.devices.pins import Pin
from pickglass.mqtt.messages import MAX_VIEWS, FourPoint, RollWidth

Positive = Annotated[float, Meta(gt=0, le=100_000)]
Direction = Literal["up", "down", "left", "right"]


class TriggerSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [trigger] table: what starts an inspection."""

    kind: Literal["free", "request", "gpio", "modbus"] = "free"
    views: Annotated[int, Meta(ge=1, le=MAX_VIEWS)] = 1  # frames of one specimen that give one result
    view_gap_ms: Annotated[float, Meta(ge=0, le=10_000)] = 0  # for a turntable or the next lamp
    window_ms: Positive | None = None  # how long after its trigger a part is still in view
    pin: Pin | None = None
    active_high: bool = True
    debounce_ms: Annotated[float, Meta(ge=0, le=10_000)] = 10

    def __post_init__(self) -> None:
        if (self.kind == "gpio") != (self.pin is not None):
            raise ValueError('kind = "gpio" and `pin` go together')


class ModbusSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [modbus] table: where the server listens."""

    host: Annotated[str, Meta(min_length=1, max_length=253)]  # no default: Modbus has no login
    port: Annotated[int, Meta(ge=1, le=65535)] = 502


class BeltSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [belt] table: with it, a free run gives one result for each part, and not for each frame."""

    direction: Direction  # in which the parts move through the picture


class RollSettings(FourPoint, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The [roll] table: the cloth's geometry, how its position is measured, and the four-point terms."""

    width_mm: RollWidth
    direction: Direction  # in which the cloth moves through the picture
    guide: Literal["edge", "centre"] = "edge"  # what stays in place when a roll of another width runs
    mm_per_px: Annotated[float, Meta(ge=1e-4, le=100)] | None = None  # None: that of the profile, or of the model
    encoder_pin: Pin | None = None
    encoder_pin_b: Pin | None = None
    mm_per_pulse: Positive | None = None
    speed_m_per_min: Positive | None = None
    mm_per_frame: Positive | None = None  # for a camera that the encoder itself triggers, or a recording

    def __post_init__(self) -> None:
        if [self.encoder_pin, self.speed_m_per_min, self.mm_per_frame].count(None) != 2:
            raise ValueError("give one of `encoder_pin`, `speed_m_per_min` and `mm_per_frame`")
        if (self.encoder_pin is None) != (self.mm_per_pulse is None):
            raise ValueError("`encoder_pin` and `mm_per_pulse` go together")
        if self.encoder_pin is None and self.encoder_pin_b is not None:
            raise ValueError("`encoder_pin_b` needs `encoder_pin`")

    @property
    def is_sideways(self) -> bool:
        """Whether the cloth moves along the picture's rows."""
        return self.direction in ("left", "right")
