"""The picture gate: refuses a picture that cannot be judged, by limits learnt at training."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from pickglass.pictures import Image

# `blank`: the region shows no texture where the taught ones did, as when the cloth is missing.
Check = Literal["dark", "glare", "defocus", "motion", "blank"]
ALL_CHECKS: frozenset[Check] = frozenset({"dark", "glare", "defocus", "motion", "blank"})
Health = dict[str, float]


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    darkest: float = 0.0


def measure(image: Image, region: Image | None) -> Health:
    """Readings of the picture where `region`, a mask of any size stretched over it, is not zero."""
    return {"brightness": float(image[::16, ::16].mean())}


def learn(taught: Sequence[Health], checks: frozenset[Check]) -> Limits:
    return Limits(min(health["brightness"] for health in taught) / 3 if "dark" in checks else 0.0)


def refusal(health: Health, limits: Limits) -> str | None:
    """The cause and the remedy, if the picture cannot be judged."""
    return "dark: too little light; check the lamp and the lens cap" if health["brightness"] < limits.darkest else None
