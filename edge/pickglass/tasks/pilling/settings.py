"""The pilling task's settings in a model file."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field

from pickglass.kernels.pilling.matched_filter import SIDE
from pickglass.kernels.pilling.t2fcmac import MAX_MEMBERS
from pickglass.tasks.pilling.detectors import MAX_FEATURE, PillDetector

MAX_HALF_WIDTH = 4.0  # grades: a band this wide holds the whole scale
MAX_ARTICLES = 1000  # whose textures a model remembers

Range = tuple[int, int]
TextureRanges = tuple[Range, Range, Range, Range]  # of `ClothPyramid.texture`
Threshold = Annotated[int, Meta(ge=1, le=4095)]
HalfWidth = Annotated[float, Meta(ge=0, le=MAX_HALF_WIDTH)]
Template = Annotated[tuple[Annotated[int, Meta(ge=-1024, le=1023)], ...], Meta(min_length=SIDE**2, max_length=SIDE**2)]


class TaughtGrade(NamedTuple):
    """A grade, and the least and the greatest sum of all features among its taught pictures."""

    grade: Annotated[float, Meta(ge=1, le=5)]
    low: Annotated[int, Meta(ge=-(2**31), le=2**31)]
    high: Annotated[int, Meta(ge=-(2**31), le=2**31)]


class EnsembleMember(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Where the inputs of one T2FCMAC come from, and the range of each outside which a picture is novel."""

    detector: PillDetector = field(name="sight")
    threshold: Threshold = field(name="level")
    feature_ranges: tuple[Range, ...] = field(name="familiar")
    # What the taught cloth reads without pills. An unrubbed piece that reads more has the difference taken off.
    clean: tuple[Annotated[int, Meta(ge=0, le=MAX_FEATURE)], ...] = ()


class PillingSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """All but the arrays of the classifier."""

    members: Annotated[tuple[EnsembleMember, ...], Meta(min_length=1, max_length=MAX_MEMBERS)]
    # The first member's pills are counted and drawn for the user at this threshold.
    counting_threshold: Threshold = field(name="shown")
    # Cloth outside these is novel.
    texture_ranges: TextureRanges = field(name="texture")
    # Whether the cloth filled the frame in most training pictures.
    fills_frame: bool
    # The conformal half-width of the band, in grades.
    half_width: HalfWidth = field(name="reach")
    # If a grade beside the pass grade was not taught: the range in which the sum of all its features may lie.
    untaught_range: Range | None = field(name="untaught", default=None)
    # From which tuning finds that range for another pass grade. Format 1 has none.
    taught_grades: tuple[TaughtGrade, ...] = ()
    # The mean taught pill, for the matched filter: its contrast at each tap, in reading order.
    template: Template | None = None
    # The cloth is not segmented, since the light squares of a check would pass for background.
    is_unsegmented: bool = False
    # If several articles were taught: each one's textures, and the half-width for cloth outside them all.
    article_textures: Annotated[tuple[TextureRanges, ...], Meta(max_length=MAX_ARTICLES)] = ()
    unseen_half_width: HalfWidth = 0.0
    # If unrubbed pieces were taught: the half-width for a specimen that comes without one.
    bare_half_width: HalfWidth = 0.0
