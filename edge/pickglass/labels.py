"""What a model's answers mean, so that evaluation, reports and the dashboard need not know the task."""

import unicodedata
from typing import Annotated, Literal

from msgspec import Meta, Struct

GOOD = "good"  # the label of cloth without a defect
DEFECT = "defect"  # the label of a defect of no taught kind
DEFAULT_REVIEWS = 0.1  # of `train defects --reviews`
MAX_LIMIT_MM = 100_000
MAX_MIN_SIZE_MM = 1000
MAX_PER_100M = 10_000
NONE = "none"  # as the value of an option, it takes that setting off

Dimension = Literal["length", "width", "hole"]
_Limit = Annotated[float, Meta(ge=0, le=MAX_LIMIT_MM)] | None
Limits = tuple[_Limit, _Limit]  # mm: the least and the most. None: no limit on that side
Tolerances = dict[str, dict[Dimension, Limits]]  # by class


class Grades(Struct, frozen=True, tag="grades", tag_field="kind"):
    """`grade` is one of `steps`, and passes from `limit` up."""

    steps: tuple[float, ...]
    limit: float


class Flaws(Struct, frozen=True, tag="flaws", tag_field="kind", omit_defaults=True):
    """`label` is GOOD, DEFECT or one of `names`; a `score` above `limit` fails. A lower one may go to review."""

    names: tuple[str, ...]
    limit: float
    reviews: float | None = None  # the share of good frames that training was allowed to send to review
    # The false defects in 100 m of a roll that may fail. A score between `limit` and what that asks for is `review`.
    per_100m: Annotated[float, Meta(gt=0, le=MAX_PER_100M)] | None = None
    # A defect that is shorter than this, or of one of these kinds, is reported but does not fail.
    min_size_mm: Annotated[float, Meta(gt=0, le=MAX_MIN_SIZE_MM)] | None = None
    allowed: tuple[str, ...] = ()

    def min_size_px(self, mm_per_px: float | None) -> float:
        """0 without a least size or without a scale."""
        return round(self.min_size_mm / mm_per_px, 6) if self.min_size_mm and mm_per_px else 0


class Classes(Struct, frozen=True, tag="classes", tag_field="kind", omit_defaults=True):
    """`label` is one of `names`, and passes if it is one of `passing`. With a `kit`, `counts` must equal it too."""

    names: tuple[str, ...]
    passing: tuple[str, ...]
    kit: dict[str, int] = {}  # how many of each passing part
    tolerances: Tolerances = {}  # a part beyond those of its class fails


Labels = Grades | Flaws | Classes


def name_key(name: object) -> str:
    """What two spellings of one lot, roll, specimen or article share: letter case and spacing do not count."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
