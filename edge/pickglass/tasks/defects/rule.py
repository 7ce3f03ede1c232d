"""The options that say which defects fail. `train` and `tune` both put them into a model's labels here."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, structs

from pickglass.errors import PickglassError
from pickglass.inspection.anomaly.sensitivity import Sensitivity
from pickglass.labels import MAX_MIN_SIZE_MM, MAX_PER_100M, NONE, Flaws, name_key
from pickglass.wording import some

Per100m = Annotated[
    float,
    Meta(
        ge=0,
        le=MAX_PER_100M,
        description="For rolls: the false defects in 100 m that may fail. Fainter ones go to review. 0 is off.",
    ),
]
MinSize = Annotated[
    float, Meta(ge=0, le=MAX_MIN_SIZE_MM, description="In mm: a shorter defect is reported, but passes. 0 is off.")
]
Allow = Annotated[
    tuple[str, ...], Meta(description=f"A taught kind that is reported, but passes; repeat it. `{NONE}` is off.")
]


def with_rule(labels: Flaws, per_100m: float, min_size: float, allow: Sequence[str], mm_per_px: float | None) -> Flaws:
    """Raises PickglassError if a kind is not among the labels, or if millimetres are needed and there is no scale."""
    if (per_100m or min_size) and not mm_per_px:
        flag = "--min-size" if min_size else "--per-100m"
        raise PickglassError(f"{flag} needs the pictures' scale, which is unknown", "give --mm-per-px")
    is_off = list(allow) == [NONE] and NONE not in labels.names
    allowed = () if is_off else tuple(sorted({_kind_named(typed, labels.names) for typed in allow}))
    return structs.replace(labels, per_100m=per_100m or None, min_size_mm=min_size or None, allowed=allowed)


def restated(sensitivity: Sequence[Sensitivity], labels: Flaws, mm_per_px: float | None) -> list[Sensitivity]:
    """With the smallest sizes that do not pass under these labels."""
    min_size = labels.min_size_px(mm_per_px)
    return [structs.replace(own, smallest=own.smallest_above(labels.limit, min_size)) for own in sensitivity]


def _kind_named(typed: str, names: Sequence[str]) -> str:
    alike = [typed] if typed in names else [name for name in names if name_key(name) == name_key(typed)]
    if not names:
        raise PickglassError(
            f"the model cannot allow {typed!r}, since it was taught no kind of defect",
            f"train it with a folder of pictures of that kind; or give --min-size, or --allow {NONE}",
        )
    if len(alike) != 1:
        remedy = f"choose among {some(names, 20)}, or give --allow {NONE}"
        raise PickglassError(f"--allow names {typed!r}, which is not a taught kind", remedy)
    return alike[0]
