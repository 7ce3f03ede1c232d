"""The picture gate and the coverage rule on pilling specimens of a cloth that was not taught.

Their limits describe the taught cloth. A sharp picture of another is no fault of the lens, and its unrubbed piece
gives it limits of its own.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from pickglass.codes import Reason
from pickglass.finding import Finding, reviewed
from pickglass.inspection import gate
from pickglass.inspection.coverage import NO_LIMIT, Aspect, Coverage, CoverageLimits, magnification
from pickglass.inspection.coverage.magnification import Spectrum
from pickglass.inspection.gate import RAMP, WASHED_OUT, GateLimits, Health, MedianReadings
from pickglass.io.pictures import Image

# The constants were set on the training halves of the articles and the knits, with the faults of simulation/faults.py.
# 19 in 20 sharp pictures of any cloth have this much `fine` detail, and this much for their `medium`; next to no
# picture that is blurred by 3 px has both.
SHARP_FINE, SHARP_RATIO = 2.5, 0.97
# The smoothest sharp cloth has this much `fine` detail and `sharpness`. Next to no picture blurred by 6 px has both.
SOFT_FINE, SOFT_SHARPNESS = 1.0, 1.8
EVEN_LIGHT = 0.2  # 19 in 20 good pictures of any cloth read less `hotspot`
DARKEST = 15.0  # grey levels; with less, noise hides a pill's shadow on any cloth
REFERENCE_SHARE = 0.45  # of its unrubbed piece's light and detail, which a specimen has at least
CLARITY_SHARE = 0.2  # likewise; a fine weave counts as noise, so this reading is less steady
REFERENCE_MARGIN = 1.4  # times the unrubbed piece's unevenness, which a specimen has at most
SAME_WEAVE = 0.42  # RMS log power. Two pieces of one cloth seldom differ by more; half of all other cloths do

_OF_TEXTURE = frozenset({"defocus", "motion_blur", "blur", "another_cloth"})
_OF_PATTERN: tuple[Aspect, ...] = "smooth", "soft", "shade", "scale"

SHARP = Reason(
    "another_cloth",
    "another cloth: the picture is sharp, but its texture is not the taught one; use this cloth's model, or teach one",
)
OTHER_REFERENCE = Reason(
    "bad_reference", "the unrubbed piece has another texture than the specimen; check that both are of one cloth"
)
SOFT = Reason(
    "another_cloth",
    "another cloth, or a slight blur: the texture is softer than taught; check the focus, and give the unrubbed piece",
)


def is_sharp(refusal: Reason, health: Health) -> bool:
    """Whether a picture that the gate refuses for its texture is as sharp as any cloth is."""
    is_crisp = health["fine"] >= max(SHARP_FINE, SHARP_RATIO * health["medium"])
    is_even = health["hotspot"] < EVEN_LIGHT and health["clipped"] < WASHED_OUT
    is_of_texture = refusal.code in _OF_TEXTURE or (refusal == gate.GLARE and is_even)
    return refusal == gate.OTHER_CLOTH or (is_of_texture and is_crisp)


def may_be_sharp(refusal: Reason, health: Health) -> bool:
    """Whether it could be a sharp picture of a smooth cloth."""
    has_detail = health["fine"] >= (SOFT_FINE if health["sharpness"] >= SOFT_SHARPNESS else SHARP_FINE)
    return is_sharp(refusal, health) or (refusal.code in _OF_TEXTURE and has_detail)


def of_all_frames(judged: Finding, gated: Sequence[Finding]) -> Finding:
    """What the gate leaves of a finding, from what it made of each lamp's frame.

    A lamp along the ribs shows little texture, so blur is named only if most frames have it.
    """
    refused = [finding for finding in gated if finding.verdict == "invalid"]
    if faults := [finding for finding in refused if finding.code not in _OF_TEXTURE or 2 * len(refused) > len(gated)]:
        return faults[0]
    return reviewed(judged, SOFT) if refused else next((finding for finding in gated if finding != judged), judged)


def for_any_pattern(limits: GateLimits) -> GateLimits:
    """The limits, without those that take a pattern's light and dark places for glare and shadow."""
    return structs.replace(limits, brightness=min(limits.brightness, DARKEST), hotspot=GateLimits().hotspot)


def coverage_for_any_pattern(limits: CoverageLimits) -> CoverageLimits:
    """Likewise, without the one that takes them for something on the cloth."""
    return structs.replace(limits, intervals={name: own for name, own in limits.intervals.items() if name != "shade"})


def gate_like(reference: Health, limits: GateLimits) -> GateLimits:
    """The limits for specimens of an unrubbed piece with these readings."""
    return structs.replace(
        limits,
        brightness=min(limits.brightness, max(DARKEST / 2, REFERENCE_SHARE * reference["darkest"])),
        hotspot=max(limits.hotspot, EVEN_LIGHT + REFERENCE_MARGIN * reference["hotspot"]),
        clarity=min(limits.clarity, CLARITY_SHARE * reference["clarity"]),
        sharpness=RAMP + REFERENCE_SHARE * (reference["sharpness"] - RAMP),
        usual=MedianReadings(*(reference[name] for name in MedianReadings.__struct_fields__)),
        **{name: REFERENCE_SHARE * reference[name] for name in ("fine", "medium", "coarse", "evenness")},
    )


def weave_of(image: Image, region: Image | None) -> Spectrum | None:
    """The spectrum by which a specimen is matched to its unrubbed piece, if the picture is large enough."""
    side = magnification.SIDES[0]
    if min(image.shape[:2]) < side:
        return None
    # Neighbouring bands are averaged, since two pieces of a knit are stretched differently.
    bands = np.pad(magnification.spectrum(image, region, side), 2, "edge")
    return tuple((np.convolve(bands, (1, 2, 2, 2, 1), "valid") // 8).tolist())


def is_same_weave(own: Spectrum | None, reference: Spectrum | None) -> bool:
    """For a specimen with few pills, since many change its spectrum."""
    return not (own and reference) or magnification.Matcher([reference]).compare(own)[1] <= SAME_WEAVE


def coverage_like(reference: Coverage, limits: CoverageLimits) -> CoverageLimits:
    """The limits, widened to the pattern of an unrubbed piece with these readings."""
    intervals = dict(limits.intervals)
    for aspect in intervals.keys() & reference.keys() & set(_OF_PATTERN):
        low, high = intervals[aspect]
        intervals[aspect] = low, min(max(high, REFERENCE_MARGIN * reference[aspect]), NO_LIMIT)
    return structs.replace(limits, intervals=intervals)
