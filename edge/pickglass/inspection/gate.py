"""The picture gate: refuses a picture that cannot be judged, by limits learnt at training.

It is a no-reference quality check on a few patches: exposure, and the structure tensor of the gradients at three
scales. training/gate_limits.py learns the limits, and docs/picture-gate.md explains the readings.
"""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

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
RAMP = 0.85  # the sharpness of an edge that is blurred across a whole patch. What lies above it is the "excess"

# The constants below were set by trial on the training halves of the real sets and on simulated cloth, with the faults
# of simulation/faults.py. These decide whether a picture is refused. "Usual" is the median of the taught pictures.
LESS_DETAIL = 0.9  # of the usual medium detail; above it, a soft or bright place is a defect and not a bad picture
MUCH_LESS_DETAIL = 0.6  # likewise, for a picture that is merely streaky

# These only choose which cause is named.
ONLY_NOISE = 0.18  # the clarity of a picture that holds next to nothing else
WASHED_OUT = 0.15  # with this share clipped, a lack of detail is put down to glare
EVENLY_DARK = 0.6  # the darkest patch over the brightest; below it, the cause is a shadow
SMEARED_OUTLINE = 0.93  # the evenness of a moving part's outline is below this
BARE_COARSE, BARE_MEDIUM = 0.07, 0.1  # of the usual detail; with less of both, there is no cloth at all
CRISP = 0.7  # of the usual excess sharpness
IN_FOCUS = 0.8  # likewise; real cloth that is refused for blur reads up to 0.74
REFLECTION = 1.4  # times the usual brightness
RIBBED = 0.45  # cloth less even than this looks smeared whichever way it is blurred
SLIGHT_BLUR = 0.4  # of the usual medium detail. With more left, the cloth's own grain may pass for streaks
STREAKS_IF_SLIGHT, STREAKS_IF_HEAVY = (1.7, 2.5), (1.3, 1.6)  # from which the blur may be, and surely is, motion

_Amount = Annotated[float, Meta(ge=0, le=1e4)]


class MedianReadings(Struct, frozen=True, forbid_unknown_fields=True):
    """The taught pictures' median readings, which tell one cause from another."""

    brightness: _Amount = 0.0
    medium: _Amount = 0.0
    coarse: _Amount = 0.0
    sharpness: _Amount = 0.0
    evenness: _Amount = 0.0


class GateLimits(Struct, frozen=True, forbid_unknown_fields=True):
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
    usual: MedianReadings = MedianReadings()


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
    """The grey level that follows the lamp. Along a part's outline, that is the lighter side's."""
    return health["brightness" if textured else "brightest"]


def focus_of(health: Health, limits: GateLimits) -> float | None:
    """The reading that falls first as the focus slips, if the picture shows anything to tell by."""
    if limits.textured:
        return health["fine"]
    return max(0.0, health["sharpness"] - RAMP) if health["region"] == limits.region else None


def refusal(
    health: Health, limits: GateLimits, streaks: Streaks | None = None, *, is_flawed: bool = False
) -> Reason | None:
    """The cause and the remedy, if the picture cannot be judged. `streaks` only helps to name the kind of blur.

    `is_flawed`: a defect was found, so a place that is lighter than the rest may only be clear of a broad stain.
    """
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
        return MOTION if health["evenness"] < SMEARED_OUTLINE else DEFOCUS
    if health["darkest"] < limits.brightness:
        return DARK if health["darkest"] > EVENLY_DARK * health["brightest"] else SHADOW
    usual = limits.usual
    faint = health["fine"] < limits.fine or health["medium"] < limits.medium or health["coarse"] < limits.coarse
    if faint or health["clarity"] < limits.clarity:
        return _why_dull(health, limits, streaks)
    # A defect can also be soft, streaky or bright; but it adds detail, where blur and glare take it away.
    if health["medium"] < LESS_DETAIL * usual.medium:
        if health["hotspot"] > limits.hotspot and not (is_flawed and health["brightest"] <= usual.brightness):
            return GLARE
        if soft or (health["evenness"] < limits.evenness and health["medium"] < MUCH_LESS_DETAIL * usual.medium):
            return _why_dull(health, limits, streaks)
    return NO_CLOTH if health["region"] == NOTHING else None


def _why_dull(health: Health, limits: GateLimits, streaks: Streaks | None) -> Reason:
    usual = limits.usual
    if health["clipped"] > WASHED_OUT or health["hotspot"] > limits.hotspot:
        return GLARE
    if health["coarse"] < BARE_COARSE * usual.coarse and health["medium"] < BARE_MEDIUM * usual.medium:
        return NO_CLOTH
    # A reflection adds light and no texture, so the texture grows faint but stays sharp and as even as it was.
    crisp = health["sharpness"] - RAMP > CRISP * (usual.sharpness - RAMP) and health["evenness"] > limits.evenness
    if crisp and health["brightest"] > REFLECTION * usual.brightness:
        return GLARE
    if crisp and health["sharpness"] - RAMP > IN_FOCUS * (usual.sharpness - RAMP) and health["clarity"] > ONLY_NOISE:
        return OTHER_CLOTH
    return _which_blur(health, limits, streaks)


def _which_blur(health: Health, limits: GateLimits, streaks: Streaks | None) -> Reason:
    if health["evenness"] < limits.evenness and limits.usual.evenness > RIBBED:
        return MOTION
    found = streaks() if streaks else None
    if found is None:
        return EITHER_BLUR
    unsure, sure = STREAKS_IF_SLIGHT if health["medium"] > SLIGHT_BLUR * limits.usual.medium else STREAKS_IF_HEAVY
    return MOTION if found > sure else EITHER_BLUR if found > unsure else DEFOCUS


def most_outliers(count: int) -> int:
    """How many of so many taught pictures may be mistakes: two and one in fifty, but no more than a quarter."""
    return min(count // 4, 2 + count // 50)
