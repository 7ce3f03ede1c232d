"""The picture gate: refuses a picture that cannot be judged, by limits learnt at training.

docs/picture-gate.md explains the readings and the limits.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, structs

from pickglass.codes import Reason
from pickglass.io.pictures import Image
from pickglass.kernels import gate_readings as kernel

# `blank`: the region is textured all over, as cloth is, so a place without texture is missing, blurred or glaring.
# Without it, focus is judged only by how wide the edges are: along an outline, if the task gives one.
Check = Literal["dark", "glare", "defocus", "motion", "blank"]
ALL_CHECKS: frozenset[Check] = frozenset({"dark", "glare", "defocus", "motion", "blank"})
Health = dict[str, float]
Streaks = Callable[[], float | None]  # gives the picture's `streaks.streakiness`

DARK = Reason("dark", "dark: too little light; check the lamp, the lens cap and the exposure")
SHADOW = Reason(
    "dark", "dark: part of the cloth is in shadow; check the lamps, and move what shades it or covers the lens"
)
GLARE = Reason("glare", "glare: the light washes out the detail; shorten the exposure, or shield or move the lamp")
DEFOCUS = Reason(
    "defocus",
    "defocus: the picture is less sharp than the taught ones; focus and clean the lens, and lay the piece flat. "
    "If it is sharp, it shows something other than was taught",
)
MOTION = Reason(
    "motion_blur", "motion blur: the picture is smeared; hold the piece and the camera still, or shorten the exposure"
)
EITHER_BLUR = Reason("blur", "defocus or motion blur: the picture is blurred; focus the lens, and hold the piece still")
OTHER_CLOTH = Reason(
    "another_cloth",
    "another cloth: the picture is sharp, but its texture is fainter than taught; use this cloth's model",
)
NO_CLOTH = Reason(
    "no_cloth", "no cloth: the texture is missing from all or part of the view; put the cloth in place, and in focus"
)

NOTHING, OUTLINE, AREA = 0.0, 1.0, 2.0  # the reading `region`
RAMP = 0.85  # the sharpness of an edge that is blurred across a whole patch
PLAIN_EDGE = 1.06  # the sharpness of a smooth part's edge, in fair focus
PLAIN_SURFACE = 1.3  # and of a smooth surface
IN_FOCUS = 0.8  # of the usual sharpness; real cloth that is refused for blur reads up to 0.74
RIBBED = 0.45  # cloth less even than this looks smeared whichever way it is blurred
ONLY_NOISE = 0.18  # the clarity of a picture that holds next to nothing else
WASHED_OUT = 0.15  # with this share clipped, a lack of detail is put down to glare
BLACK = 5.0  # grey levels
FLAT = 0.2  # per cent; less detail than this is lost in a camera's noise
ODD_GAP = math.log(2)  # a few taught pictures that lie this far below all the others are bad ones

_CHECKED_BY = (
    (["brightness", "fading"], {"dark"}),
    (["clipped", "hotspot"], {"glare"}),
    (["sharpness", "slipping"], {"defocus", "motion"}),
    (["evenness"], {"motion"}),
)
_Amount = Annotated[float, Meta(ge=0, le=1e4)]


class Usual(Struct, frozen=True, forbid_unknown_fields=True):
    """The taught pictures' median readings, which tell one cause from another."""

    brightness: _Amount = 0.0
    medium: _Amount = 0.0
    coarse: _Amount = 0.0
    sharpness: _Amount = 0.0
    evenness: _Amount = 0.0


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The least of each reading, but the most of `clipped` and `hotspot`. The defaults refuse nothing."""

    textured: bool = False
    region: _Amount = AREA  # without texture, focus is judged only in this kind of region
    brightness: _Amount = 0.0
    clipped: _Amount = 1.0
    hotspot: _Amount = 1e4
    fine: _Amount = 0.0
    medium: _Amount = 0.0
    coarse: _Amount = 0.0
    clarity: _Amount = 0.0
    sharpness: _Amount = 0.0
    evenness: _Amount = 0.0
    fading: _Amount = 0.0  # of `light_of`, for the station's alarm
    slipping: _Amount = 0.0  # of `focus_of`, likewise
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


def light_of(health: Health, textured: bool) -> float:
    """Round a part's outline, the lighter side says most about the lamp."""
    return health["brightness" if textured else "brightest"]


def focus_of(health: Health, limits: Limits) -> float | None:
    """The reading that falls first as the focus slips, if the picture shows anything to tell by."""
    if limits.textured:
        return health["fine"]
    return max(0.0, health["sharpness"] - RAMP) if health["region"] == limits.region else None


def refusal(health: Health, limits: Limits, streaks: Streaks | None = None) -> Reason | None:
    """The cause and the remedy, if the picture cannot be judged. `streaks` only helps to name the kind of blur."""
    if health["brightest"] < limits.brightness:
        return DARK
    if health["clipped"] > limits.clipped:
        return GLARE
    soft = health["sharpness"] < limits.sharpness
    if not limits.textured:
        if not soft or health["region"] != limits.region:
            return None
        if limits.region == AREA:
            return GLARE if health["clipped"] > WASHED_OUT else _which_blur(health, limits, streaks)
        return MOTION if health["evenness"] < 0.93 else DEFOCUS
    if health["darkest"] < limits.brightness:
        return DARK if health["darkest"] > 0.6 * health["brightest"] else SHADOW
    usual = limits.usual
    faint = health["fine"] < limits.fine or health["medium"] < limits.medium or health["coarse"] < limits.coarse
    if faint or health["clarity"] < limits.clarity:
        return _why_dull(health, limits, streaks)
    # A defect can also be soft, streaky or bright; but it adds detail, where blur and glare take it away.
    if health["medium"] < 0.9 * usual.medium:
        if health["hotspot"] > limits.hotspot:
            return GLARE
        if soft or (health["evenness"] < limits.evenness and health["medium"] < 0.6 * usual.medium):
            return _why_dull(health, limits, streaks)
    return NO_CLOTH if health["region"] == NOTHING else None


def _why_dull(health: Health, limits: Limits, streaks: Streaks | None) -> Reason:
    usual = limits.usual
    if health["clipped"] > WASHED_OUT or health["hotspot"] > limits.hotspot:
        return GLARE
    if health["coarse"] < 0.07 * usual.coarse and health["medium"] < 0.1 * usual.medium:
        return NO_CLOTH
    # A reflection adds light and no texture, so the texture grows faint but stays sharp and as even as it was.
    crisp = health["sharpness"] - RAMP > 0.7 * (usual.sharpness - RAMP) and health["evenness"] > limits.evenness
    if crisp and health["brightest"] > 1.4 * usual.brightness:
        return GLARE
    if crisp and health["sharpness"] - RAMP > IN_FOCUS * (usual.sharpness - RAMP) and health["clarity"] > ONLY_NOISE:
        return OTHER_CLOTH
    return _which_blur(health, limits, streaks)


def _which_blur(health: Health, limits: Limits, streaks: Streaks | None) -> Reason:
    if health["evenness"] < limits.evenness and limits.usual.evenness > RIBBED:
        return MOTION
    found = streaks() if streaks else None
    if found is None:
        return EITHER_BLUR
    # Under slight blur the cloth's own grain still shows, and may pass for streaks.
    unsure, sure = (1.7, 2.5) if health["medium"] > 0.4 * limits.usual.medium else (1.3, 1.6)
    return MOTION if found > sure else EITHER_BLUR if found > unsure else DEFOCUS


def learn(taught: Sequence[Health], checks: frozenset[Check]) -> Limits:
    """Limits that admit pictures like the taught ones, under 0.7 to 1.2 times the light and at any angle."""
    textured = "blank" in checks
    region = OUTLINE if not textured and any(health["region"] == OUTLINE for health in taught) else AREA
    good = _without_odd(taught, textured, region)

    def readings(name: str) -> list[float]:
        return [health[name] for health in good]

    usual = Usual(*(median(readings(name)) for name in Usual.__struct_fields__))
    if textured:
        limits = Limits(
            textured=True,
            brightness=0.45 * min(readings("darkest")),
            clipped=max(readings("bright")) + 0.12,
            hotspot=1.2 * max(readings("hotspot")) + 0.08,
            fine=0.85 * _least(readings("fine"), 0.2),  # turning a picture softens its finest detail most
            medium=_least(readings("medium"), 0.22),
            coarse=0.8 * _least(readings("coarse"), 0.36),  # read from few pixels, so less steady
            sharpness=RAMP + 0.95 * _least([sharpness - RAMP for sharpness in readings("sharpness")], 0.3, 0),
            clarity=min(ONLY_NOISE, 0.6 * min(readings("clarity"))),
            evenness=0.7 * min(readings("evenness")),
            usual=usual,
        )
        if not limits.medium or usual.coarse < FLAT:  # a weave too fine for the camera has no shape to measure
            limits = structs.replace(limits, sharpness=0.0, clarity=0.0, evenness=0.0)
    else:
        softest = min((health["sharpness"] for health in good if health["region"] == region), default=0.0)
        limits = Limits(
            region=region,
            usual=usual,
            brightness=0.3 * min(readings("brightest")),
            clipped=max(readings("bright")) + 0.3,
            sharpness=min(PLAIN_EDGE if region == OUTLINE else PLAIN_SURFACE, RAMP + 0.7 * (softest - RAMP)),
        )
    limits = structs.replace(
        limits,
        brightness=max(BLACK, limits.brightness),
        sharpness=limits.sharpness if limits.sharpness > RAMP + 0.05 else 0.0,  # else there was nothing to tell by
        fading=0.8 * min(light_of(health, textured) for health in good),
        slipping=0.85 * min(readings("fine")) if textured else max(0.0, 1.2 * (limits.sharpness - RAMP)),
    )
    unchecked = {name: getattr(Limits(), name) for names, by in _CHECKED_BY if not by & checks for name in names}
    return structs.replace(limits, **unchecked)


def _least(values: Sequence[float], floor: float, doubt: float = FLAT) -> float:
    """A bound at least `doubt` below the lowest value, and further below when the values are few and scattered.

    Scatter alone never takes it under the share `floor` of their upper quartile.
    """
    if min(values) < FLAT:
        return 0.0
    logs = sorted(map(math.log, values))
    middle, lower = median(logs), logs[: (len(logs) + 1) // 2]
    spread = max(0.05, math.sqrt(fmean((value - middle) ** 2 for value in lower)))
    reach = min(2.6 + 24 / len(logs), 7.0)  # about Student's bound for one picture in 1,000
    expected = max(0.8 * math.exp(middle - reach * spread), floor * math.exp(logs[3 * len(logs) // 4]))
    return min(0.8 * min(values), min(values) - doubt, expected)


def _without_odd(taught: Sequence[Health], textured: bool, region: float) -> Sequence[Health]:
    """The taught pictures but for the hopeless ones, and the few that are far worse than all the others."""
    lit = "darkest" if textured else "brightest"
    faintest = median(health["medium"] for health in taught) / 5 - FLAT / 2 if textured else 0.0
    hopeful = [health for health in taught if health[lit] >= BLACK and health["medium"] >= faintest] or taught
    merits: list[Callable[[Health], float]] = [lambda h: h[lit], lambda h: 1 / (h["clipped"] + 0.1)]
    if textured:
        merits += [lambda h: h["fine"] + 2 * FLAT, lambda h: h["medium"] + 2 * FLAT, lambda h: h["sharpness"] - RAMP]
    else:
        merits += [lambda h: min(h["sharpness"] if h["region"] == region else math.inf, PLAIN_SURFACE) - RAMP]
    few = min(len(hopeful) // 4, 2 + len(hopeful) // 50)
    good = hopeful
    for merit in merits:
        ranked = sorted(good, key=merit)
        logs = [math.log(max(merit(health), 1e-3)) for health in ranked[: few + 1]]
        good = ranked[max((n for n in range(1, len(logs)) if logs[n] - logs[n - 1] > ODD_GAP), default=0) :]
    return good
