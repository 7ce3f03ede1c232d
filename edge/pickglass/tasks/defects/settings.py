"""What a model file's card stores for the default method. `field(name=...)` gives a key's stored name."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from pickglass.inspection.anomaly.detector import Scene
from pickglass.inspection.anomaly.evidence import Test
from pickglass.inspection.anomaly.false_alarms import ExponentialTail
from pickglass.tasks.defects.segmentation import WindowLayout
from pickglass.tasks.defects.view import Exclusions

_Distance = Annotated[float, Meta(ge=1e-3, le=1e6)]


class FeatureConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """How pictures are measured. Training fixes this first."""

    layout: WindowLayout
    max_shift: Literal[16, 32] = field(name="reach")  # px: the longest repeat of the weave that is looked for
    colour: bool
    cells: bool = False  # whether the network of kinds also gets the learned detector's features
    exclusions: Exclusions | None = None
    # Training allowed for the web running so many times faster or slower past a line camera. None in format 1.
    speed_range: Annotated[float, Meta(ge=1, le=8)] | None = None


class KindLimits(Struct, frozen=True, forbid_unknown_fields=True):
    """How the network that names the kinds enters the verdict."""

    tail: ExponentialTail  # of its defect logit on good windows
    # The network's share of the false alarms. The z-score has the rest, and finds the kinds never taught.
    alarm_share: Annotated[float, Meta(ge=0.001, le=0.999)] = field(name="share")
    review_limit: Annotated[float, Meta(ge=0, le=100)]  # a score above this, up to the limit, is `review`


class LearnedSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """How the learned detector enters the verdict."""

    scene: Scene
    is_broad: bool  # the cloth is plain, so it looks only for broad stains, in a small copy of the picture
    tests: Annotated[tuple[Test, ...], Meta(min_length=1, max_length=32)]
    block_area: Annotated[int, Meta(ge=1, le=1 << 20)]  # px, of the blocks that the tail was fitted to
    tail: ExponentialTail  # of the good blocks' z-scores
    share: Annotated[float, Meta(ge=0.001, le=1)]  # of the false alarms. The filter bank has the rest, or is not used


class DefectSettings(Struct, frozen=True, forbid_unknown_fields=True, tag="default", tag_field="method"):
    """All that training chose, apart from the arrays."""

    config: FeatureConfig = field(name="optics")
    window_area: Annotated[int, Meta(ge=256, le=1 << 18)]  # px, of the windows that the tails were fitted to
    tail: ExponentialTail  # of the good windows' z-scores
    # The largest Mahalanobis distance of the taught article, for each of SIGNATURE_PARTS.
    distance_limits: tuple[_Distance, _Distance, _Distance, _Distance] = field(name="unlike_limits")
    kinds: KindLimits | None = None  # None if it was taught from good cloth alone
    learned: LearnedSettings | None = None  # None in format 1

    @property
    def bank_share(self) -> float:
        """The filter bank's share of the false alarms."""
        return 1 - self.learned.share if self.learned else 1.0

    @property
    def bank_is_main(self) -> bool:
        """Whether the filter bank, and not the learned detector, gives the network of kinds its places."""
        return not self.learned or self.learned.is_broad
