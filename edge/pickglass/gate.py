"""The picture gate: refuses a picture that cannot be judged, by limits learnt at training.

docs/picture-gate.md explains the readings and the limits.
"""

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from pickglass.kernels import health as kernel
from pickglass.pictures import Image

# `blank`: the region is textured all over, as cloth is, so a place without texture is missing, blurred or glaring.
# Without it, focus is judged only along an outline, and only by how wide its edge is.
Check = Literal["dark", "glare", "defocus", "motion", "blank"]
ALL_CHECKS: frozenset[Check] = frozenset({"dark", "glare", "defocus", "motion", "blank"})
Health = dict[str, float]

DARK = "dark: too little light; check the lamp, the lens cap and the exposure"
SHADOW = "dark: part of the cloth is in shadow; check the lamps, and move what shades it or covers the lens"
GLARE = "glare: the light washes out the detail; shorten the exposure, or shield or move the lamp"
DEFOCUS = "defocus: the picture is less sharp than the taught ones; focus and clean the lens, and lay the piece flat"
MOTION = "motion blur: the picture is smeared; hold the piece and the camera still, or shorten the exposure"
NO_CLOTH = "no cloth: the texture is missing from all or part of the view; put the cloth in place, and in focus"

NOTHING, OUTLINE, AREA = 0.0, 1.0, 2.0  # the reading `region`
DETAILS = ("fine", "medium", "coarse")
RAMP = 0.85  # the sharpness of an edge that is blurred across a whole patch
PLAIN_EDGE = 1.08  # the sharpness of a smooth part's edge, in fair focus
BLACK = 5.0  # grey levels
FLAT = 0.1  # per cent of coarse detail; the smoothest cloth has several times more
ODD_GAP = math.log(2)  # a few taught pictures that lie this far below all the others are bad ones

_Amount = Annotated[float, Meta(ge=0, le=1e4)]


class Usual(Struct, frozen=True, forbid_unknown_fields=True):
    """The taught pictures' median readings, which tell one cause from another."""

    brightness: _Amount = 0.0
    medium: _Amount = 0.0
    coarse: _Amount = 0.0
    sharpness: _Amount = 0.0
    streak: _Amount = 0.0


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The least of each reading, but the most of `clipped`. The defaults refuse nothing."""

    textured: bool = False
    brightness: _Amount = 0.0
    clipped: _Amount = 1.0
    fine: _Amount = 0.0
    medium: _Amount = 0.0
    coarse: _Amount = 0.0
    sharpness: _Amount = 0.0
    usual: Usual = Usual()


def measure(image: Image, region: Image | None) -> Health:
    """Readings of the picture where `region`, a mask of any size stretched over it, is not zero."""
    height, width = image.shape[:2]
    if height < kernel.PATCH_SIDE or width < kernel.PATCH_SIDE:
        padding = [(0, max(0, kernel.PATCH_SIDE - side)) for side in (height, width)] + [(0, 0)] * (image.ndim - 2)
        image = np.pad(image, padding, "reflect")
    if region is not None and (region.dtype != np.uint8 or not region.size):
        region = (region != 0).view(np.uint8) if region.size else np.zeros((1, 1), np.uint8)
    return kernel.measure(np.ascontiguousarray(image).reshape(len(image), -1), image.ndim == 3, region)


def refusal(health: Health, limits: Limits) -> str | None:
    """The cause and the remedy, if the picture cannot be judged."""
    if health["brightest"] < limits.brightness:
        return DARK
    if health["clipped"] > limits.clipped:
        return GLARE
    soft = health["sharpness"] < limits.sharpness
    if not limits.textured:
        return _blur(health, limits.usual) if soft and health["region"] == OUTLINE else None
    if health["darkest"] < limits.brightness:
        return DARK if health["darkest"] > 0.6 * health["brightest"] else SHADOW
    dull = health["fine"] < limits.fine or health["medium"] < limits.medium or health["coarse"] < limits.coarse
    # A defect's broad edges also lower the sharpness, but they add detail, which blur never does.
    if dull or (soft and health["medium"] < limits.usual.medium):
        return _why_dull(health, limits.usual)
    return NO_CLOTH if health["region"] == NOTHING else None


def _why_dull(health: Health, usual: Usual) -> str:
    if health["clipped"] > 0.15:
        return GLARE
    if health["coarse"] < 0.07 * usual.coarse:
        return NO_CLOTH
    # A reflection adds light and no texture, so the texture grows faint but stays sharp.
    crisp = health["sharpness"] - RAMP > 0.7 * (usual.sharpness - RAMP)
    if crisp and health["brightest"] > 1.25 * usual.brightness and not _smeared(health, usual):
        return GLARE
    return _blur(health, usual)


def _blur(health: Health, usual: Usual) -> str:
    return MOTION if _smeared(health, usual) else DEFOCUS


def _smeared(health: Health, usual: Usual) -> bool:
    return health["streak"] > 0.52


def learn(taught: Sequence[Health], checks: frozenset[Check]) -> Limits:
    """Limits that admit pictures like the taught ones, under 0.7 to 1.2 times the light and at any angle."""
    textured = "blank" in checks
    lit = "darkest" if textured else "brightest"
    good = _without_odd(taught, lit, textured)
    brightness = max(BLACK, (0.45 if textured else 0.3) * min(health[lit] for health in good))
    clipped = max(health["bright"] for health in good) + (0.12 if textured else 0.3)
    sharp = [health["sharpness"] for health in good if textured or health["region"] == OUTLINE]
    sharpness = RAMP + 0.6 * (min(sharp) - RAMP) if sharp and checks & {"defocus", "motion"} else 0.0
    details = [_least([health[name] for health in good]) if textured else 0.0 for name in DETAILS]
    return Limits(
        textured=textured,
        brightness=round(brightness, 3) if "dark" in checks else 0.0,
        clipped=round(clipped, 3) if "glare" in checks else 1.0,
        fine=round(0.9 * details[0], 3),  # turning a picture softens its finest detail most
        medium=round(details[1], 3),
        coarse=round(max(FLAT if textured else 0.0, 0.85 * details[2]), 3),  # read from few pixels, so less steady
        sharpness=round(sharpness if textured else min(sharpness, PLAIN_EDGE), 3),
        usual=Usual(*(round(median(health[name] for health in good), 3) for name in Usual.__struct_fields__)),
    )


def _least(values: Sequence[float]) -> float:
    """A bound below the lowest value, and further below the fewer and the more scattered the values are."""
    logs = [math.log(value + 1e-3) for value in values]
    middle = median(logs)
    spread = max(0.06, 1.4826 * median(abs(value - middle) for value in logs))
    reach = min(2.6 + 20 / len(logs), 6.0)  # about Student's bound for one picture in 1,000
    lowest = min(logs)
    return 0.74 * math.exp(max(min(lowest, middle - reach * spread), lowest - 0.6))


def _without_odd(taught: Sequence[Health], lit: str, textured: bool) -> Sequence[Health]:
    """The taught pictures but for the hopeless ones, and the few that are far worse than all the others."""
    hopeful = [h for h in taught if h[lit] >= BLACK and (h["coarse"] >= FLAT or not textured)] or taught
    merits: list[Callable[[Health], float]] = [lambda h: h[lit], lambda h: 1 / (h["clipped"] + 0.1)]
    if textured:
        merits += [lambda h: h["fine"], lambda h: h["medium"], lambda h: h["sharpness"] - RAMP]
    else:
        merits += [lambda h: min(h["sharpness"], 1.2) - RAMP if h["region"] == OUTLINE else 1.2 - RAMP]
    few = min(len(hopeful) // 4, 2 + len(hopeful) // 50)
    good = hopeful
    for merit in merits:
        ranked = sorted(good, key=merit)
        logs = [math.log(max(merit(health), 1e-3)) for health in ranked[: few + 1]]
        good = ranked[max((n for n in range(1, len(logs)) if logs[n] - logs[n - 1] > ODD_GAP), default=0) :]
    return good
