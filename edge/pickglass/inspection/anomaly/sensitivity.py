"""What a model can see: the record of the defects that training planted, as the model file keeps it."""

import math
from typing import Annotated

from msgspec import Meta, Struct

MAX_SIZES = 16


class Sensitivity(Struct, frozen=True, forbid_unknown_fields=True):
    """The trials of one kind of planted defect, at one contrast."""

    kind: Annotated[str, Meta(max_length=40)]
    contrast: Annotated[float, Meta(ge=0, le=1)]
    sizes: Annotated[tuple[int, ...], Meta(max_length=MAX_SIZES)]  # px, rising
    scores: Annotated[tuple[float, ...], Meta(max_length=MAX_SIZES)]  # that nine in ten of each size reached
    smallest: int | None = None  # `smallest_above` the model's limit
    part: str | None = None  # the class that it was planted in

    def smallest_above(self, limit: float, min_size: float = 0) -> int | None:
        """The least size from which nine in ten fail, at every larger size too. None if the largest do not.

        It is at least `min_size` px, since what is shorter is allowed.
        """
        smallest = None
        for size, score in reversed(list(zip(self.sizes, self.scores, strict=False))):
            if score <= limit:
                break
            smallest = size
        return smallest and max(smallest, math.ceil(min_size))
