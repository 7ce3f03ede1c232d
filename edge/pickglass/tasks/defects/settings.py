"""What a model file's card stores for the default method. `field(name=...)` gives a key's stored name."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from pickglass.tasks.defects.false_alarms import ExponentialTail
from pickglass.tasks.defects.segmentation import WindowLayout

_Distance = Annotated[float, Meta(ge=1e-3, le=1e6)]


class FeatureConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """How pictures are measured. Training fixes this first."""

    layout: WindowLayout
    max_shift: Literal[16, 32] = field(name="reach")  # px: the longest repeat of the weave that is looked for
    colour: bool


class KindLimits(Struct, frozen=True, forbid_unknown_fields=True):
    """How the network that names the kinds enters the verdict."""

    tail: ExponentialTail  # of its defect logit on good windows
    # The network's share of the false alarms. The z-score has the rest, and finds the kinds never taught.
    alarm_share: Annotated[float, Meta(ge=0.001, le=0.999)] = field(name="share")
    review_limit: Annotated[float, Meta(ge=0, le=100)]  # a score above this, up to the limit, is `review`


class DefectSettings(Struct, frozen=True, forbid_unknown_fields=True, tag="default", tag_field="method"):
    """All that training chose, apart from the arrays."""

    config: FeatureConfig = field(name="optics")
    window_area: Annotated[int, Meta(ge=256, le=1 << 18)]  # px, of the windows that the tails were fitted to
    tail: ExponentialTail  # of the good windows' z-scores
    # The largest Mahalanobis distance of the taught article, for each of SIGNATURE_PARTS.
    distance_limits: tuple[_Distance, _Distance, _Distance, _Distance] = field(name="unlike_limits")
    kinds: KindLimits | None = None  # None if it was taught from good cloth alone
