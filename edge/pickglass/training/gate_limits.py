"""Sets the picture gate's limits from the readings of the taught pictures, as one-sided prediction bounds."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, median

from msgspec import structs

from pickglass.inspection.gate import (
    AREA,
    ONLY_NOISE,
    OUTLINE,
    RAMP,
    Check,
    GateLimits,
    Health,
    MedianReadings,
    light_of,
    most_outliers,
)

# The constants were set by trial on the training halves of the real sets and on simulated cloth, so that pictures like
# the taught ones are admitted under 0.7 to 1.2 times the light and at any angle.
BLACK = 5.0  # grey levels
FLAT = 0.2  # per cent; less detail than this is lost in a camera's noise
LEAST_EXCESS = 0.05  # a sharpness limit nearer to RAMP than this has nothing to tell by
CLOTH_DARKEST, PART_DARKEST = 0.45, 0.3  # of the least taught light
CLOTH_CLIPPING, PART_CLIPPING = 0.12, 0.3  # the share that may clip, beyond what 1.25 times the light would
HOTSPOT_FACTOR, HOTSPOT_OFFSET = 1.2, 0.08  # on the greatest taught reading
CLARITY_SHARE, EVENNESS_SHARE = 0.6, 0.7  # of the least taught reading
# For each reading: the share of its lower bound that is the limit, and the bound's floor (see `_lower_bound`).
FINE = 0.85, 0.2  # turning a picture softens its finest detail most
MEDIUM = 1.0, 0.22
COARSE = 0.8, 0.36  # it is read from few pixels, and so less steady
EXCESS = 0.95, 0.3
PART_EXCESS = 0.7  # of the softest taught part's excess sharpness
PLAIN_EDGE, PLAIN_SURFACE = 1.06, 1.3  # the sharpness of a smooth part's edge, and of a smooth surface, in fair focus
MARGIN = 0.8  # a lower bound is at most this share of the least taught reading
DRIFT_QUANTILE = 0.05  # the share of the drifted copies that may lie below a limit
LEAST_LOG_SPREAD = 0.05
FADING, SLIPPING = 0.8, 0.85  # of the least taught light and fine detail, for the station's drift alarms
PART_SLIPPING = 1.2  # times the limit's excess sharpness, likewise
HOPELESS_DETAIL = 5  # times less than the median
OUTLIER_GAP = math.log(2)  # a few taught pictures that lie this far below all the others are bad ones
CLIPPING_OFFSET = 0.1  # keeps a ratio of tiny clipped shares from counting as a gap

_CHECKED_BY = (
    (["brightness", "fading"], {"dark"}),
    (["clipped", "hotspot"], {"glare"}),
    (["sharpness", "slipping"], {"defocus", "motion"}),
    (["evenness"], {"motion"}),
)


def fit_gate(taught: Sequence[Health], checks: frozenset[Check], drifted: Sequence[Health] = ()) -> GateLimits:
    """The limits that admit pictures like the taught ones. Those of a check that does not apply refuse nothing.

    `drifted`: the readings of copies of the cloth as it may look on another day, which are admitted too.
    """
    textured = "blank" in checks
    region = OUTLINE if not textured and any(health["region"] == OUTLINE for health in taught) else AREA
    good = _without_outliers(taught, textured, region)

    def readings(name: str) -> list[float]:
        return [health[name] for health in good]

    usual = MedianReadings(*(median(readings(name)) for name in MedianReadings.__struct_fields__))
    if textured:
        limits = GateLimits(
            textured=True,
            brightness=CLOTH_DARKEST * min(readings("darkest")),
            clipped=max(readings("bright")) + CLOTH_CLIPPING,
            hotspot=HOTSPOT_FACTOR * max(readings("hotspot")) + HOTSPOT_OFFSET,
            fine=_lower_bound(readings("fine"), *FINE),
            medium=_lower_bound(readings("medium"), *MEDIUM),
            coarse=_lower_bound(readings("coarse"), *COARSE),
            sharpness=RAMP + _lower_bound([sharpness - RAMP for sharpness in readings("sharpness")], *EXCESS, 0),
            clarity=min(ONLY_NOISE, CLARITY_SHARE * min(readings("clarity"))),
            evenness=EVENNESS_SHARE * min(readings("evenness")),
            usual=usual,
        )
        if drifted:
            limits = _admitting(drifted, limits)
        if not limits.medium or usual.coarse < FLAT:  # a weave too fine for the camera has no shape to measure
            limits = structs.replace(limits, sharpness=0.0, clarity=0.0, evenness=0.0)
    else:
        softest = min((health["sharpness"] for health in good if health["region"] == region), default=0.0)
        limits = GateLimits(
            region=region,
            usual=usual,
            brightness=PART_DARKEST * min(readings("brightest")),
            clipped=max(readings("bright")) + PART_CLIPPING,
            sharpness=min(PLAIN_EDGE if region == OUTLINE else PLAIN_SURFACE, RAMP + PART_EXCESS * (softest - RAMP)),
        )
    limits = structs.replace(
        limits,
        brightness=max(BLACK, limits.brightness),
        sharpness=limits.sharpness if limits.sharpness > RAMP + LEAST_EXCESS else 0.0,
        fading=FADING * min(light_of(health, textured) for health in good),
        slipping=SLIPPING * min(readings("fine")) if textured else max(0.0, PART_SLIPPING * (limits.sharpness - RAMP)),
    )
    unchecked = {name: getattr(GateLimits(), name) for names, by in _CHECKED_BY if not by & checks for name in names}
    return structs.replace(limits, **unchecked)


def _admitting(drifted: Sequence[Health], limits: GateLimits) -> GateLimits:
    """With the limits on detail lowered as far as nearly all those copies need."""
    names = "fine", "medium", "coarse", "sharpness", "evenness"
    needed = {name: sorted(own[name] for own in drifted)[int(DRIFT_QUANTILE * len(drifted))] for name in names}
    return structs.replace(limits, **{name: min(getattr(limits, name), needed[name]) for name in names})


def _lower_bound(values: Sequence[float], share: float, floor: float, least_gap: float = FLAT) -> float:
    """That share of a log-normal prediction bound, which lies further below the values if they are few and scattered.

    The bound is at least `least_gap` below the lowest value. Scatter alone never takes it under `floor` times their
    upper quartile.
    """
    if min(values) < FLAT:
        return 0.0
    logs = sorted(map(math.log, values))
    middle, lower = median(logs), logs[: (len(logs) + 1) // 2]
    spread = max(LEAST_LOG_SPREAD, math.sqrt(fmean((value - middle) ** 2 for value in lower)))
    t_quantile = min(2.6 + 24 / len(logs), 7.0)  # approximates Student's, for one picture in 1,000
    predicted = max(MARGIN * math.exp(middle - t_quantile * spread), floor * math.exp(logs[3 * len(logs) // 4]))
    return share * min(MARGIN * min(values), min(values) - least_gap, predicted)


def _without_outliers(taught: Sequence[Health], textured: bool, region: float) -> Sequence[Health]:
    """The taught pictures but for the hopeless ones, and the few that are far worse than all the others."""
    lit = "darkest" if textured else "brightest"
    faintest = median(health["medium"] for health in taught) / HOPELESS_DETAIL - FLAT / 2 if textured else 0.0
    good = [health for health in taught if health[lit] >= BLACK and health["medium"] >= faintest] or taught
    qualities: list[Callable[[Health], float]] = [lambda h: h[lit], lambda h: 1 / (h["clipped"] + CLIPPING_OFFSET)]
    if textured:
        qualities += [lambda h: h["fine"] + 2 * FLAT, lambda h: h["medium"] + 2 * FLAT, lambda h: h["sharpness"] - RAMP]
    else:
        qualities += [lambda h: min(h["sharpness"] if h["region"] == region else math.inf, PLAIN_SURFACE) - RAMP]
    few = most_outliers(len(good))
    for quality in qualities:
        ranked = sorted(good, key=quality)
        logs = [math.log(max(quality(health), 1e-3)) for health in ranked[: few + 1]]
        good = ranked[max((n for n in range(1, len(logs)) if logs[n] - logs[n - 1] > OUTLIER_GAP), default=0) :]
    return good
