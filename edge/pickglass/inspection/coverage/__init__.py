"""The coverage rule: a picture passes only if as much of it was judged as of the taught ones.

A judge reports what it judged and what it left out as named readings, and `read` adds those that any cloth gives.
Training stores each reading's tolerance interval in the model. A reading outside it sends the picture to review.
docs/picture-gate.md explains each one.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from statistics import median
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

from pickglass.codes import Reason
from pickglass.inspection.coverage import fine_detail, magnification, uniformity
from pickglass.inspection.coverage.magnification import Matcher, Spectrum
from pickglass.inspection.gate import most_outliers
from pickglass.io.pictures import Image
from pickglass.vision.block_texture import BlockTexture, block_texture

# `selvedge` has no rule: it is the part of `hidden` that the cloth's own edges explain, even if none was taught.
# Nor has `patterned`, with which a judge of prints or objects asks for the readings of fine detail.
Aspect = Literal[
    "colour",
    "hidden",
    "selvedge",
    "smooth",
    "soft",
    "patterned",
    "fine_gap",
    "medium_gap",
    "coarseness",
    "softness",
    "shade",
    "cloth",
    "scale",
    "area",
    "surplus",
    "cut",
    "faint",
    "small",
    "rail",
    "touching",
    "blurred",
    "patch",
    "cut_patch",
    "near_patch",
    "hole",
    "lobe",
    "speck",
    "cut_speck",
    "ghost",
    "smear",
]
Coverage = Mapping[Aspect, float]
_Bound = Annotated[float, Meta(ge=0, le=1e9)]
Interval = tuple[_Bound, _Bound]
_Spectrum = Annotated[
    tuple[Annotated[int, Meta(ge=0, le=10_000)], ...],
    Meta(min_length=magnification.BANDS, max_length=magnification.BANDS),
]

NO_LIMIT = 1e9
ODD_ONE_IN = 200  # the most extreme reading in every 200 taught pictures is dropped as an outlier
# These were set on the training halves of the real sets, to stop under 0.5% of held-out good pictures.
SLACK = 0.02  # the share of the view that may be missing, however alike the taught pictures were
# Of the frame. The real strips have up to 12% background; more than this may be a card with a rough edge.
MOST_BESIDE_SELVEDGE = 0.3
MOST_AREA_SLACK = 0.2
SMOOTH_FLOOR = 2.6  # good knit reads up to 2.0, or 2.4 when turned; a patch blurred by 3 px over 3
SOFT_FLOOR = 1.5  # even cloth reads up to 1.3
GAP_FLOOR = 3.2  # good prints of an even weave read up to 3.1, and nearly every covered spot of 12 px more
SHADE_FLOOR = 1.35  # good real cloth reads up to 1.26
SCALE_FLOOR = 1.5  # the taught scale reads about 0.5, and 0.85 times that scale about 2.5
CLOTH_FLOOR = 0.38  # pictures of a taught cloth read up to 0.31, and nine in ten of another cloth more than this
SMEAR_FLOOR = 2.9  # the real ribbed belt reads up to 2.25, and over 3.2 when a smeared screw looks like a bolt
CLUTTER_FLOOR = 1.0  # a judge scales what it left out so that an object on a clean belt reads above this
# An object that reads this many times more than all but a few taught pictures is no part of the belt.
OUTLIER_FACTOR = 2


class CoverageLimits(Struct, frozen=True, forbid_unknown_fields=True):
    """What a model knows of how much was judged in its taught pictures. A reading without an interval is free."""

    intervals: dict[Aspect, Interval] = {}
    patch: Annotated[int, Meta(ge=64, le=128, multiple_of=64)] = 128  # px a side, of the patches that gave `spectra`
    spectra: Annotated[tuple[_Spectrum, ...], Meta(max_length=magnification.MOST_EXEMPLARS)] = ()


class Rule(NamedTuple):
    """What is said when a reading is outside its interval, and how that interval is learnt."""

    reason: Reason
    interval: Callable[[Sequence[float]], Interval]  # from the taught pictures' readings, in rising order


def _margin(count: int) -> float:
    """The share by which a limit lies beyond the taught readings. Few pictures show less of their true range."""
    return 0.2 + 2 / count


def _highest(taught: Sequence[float]) -> float:
    return taught[-1 - len(taught) // ODD_ONE_IN]


def _ratio_interval(floor: float, taught: Sequence[float]) -> Interval:
    return 0.0, round(max(floor, _highest(taught) * (1 + _margin(len(taught)))), 3)


def _softness_interval(taught: Sequence[float]) -> Interval:
    """It is of the whole picture, and so steadier than a reading of the oddest place."""
    return 0.0, round(_highest(taught) * (1 + _margin(len(taught)) / 2), 3)


def _shade_interval(taught: Sequence[float]) -> Interval:
    """A print or an object is full of lighter and darker places, so there the reading says nothing."""
    return (0.0, NO_LIMIT) if median(taught) > SHADE_FLOOR else _ratio_interval(SHADE_FLOOR, taught)


def _hidden_interval(taught: Sequence[float]) -> Interval:
    most = _highest(taught)
    # An edge in view wanders, so it gets the slack twice.
    return 0.0, round(most + SLACK + min(SLACK, most) + 2 * _margin(len(taught)) * (most - median(taught)), 3)


def _area_interval(taught: Sequence[float]) -> Interval:
    least = taught[len(taught) // ODD_ONE_IN]
    scatter = 4 * _margin(len(taught)) * (1 - least / median(taught))
    return round(least * (1 - SLACK - min(scatter, MOST_AREA_SLACK)), 0), NO_LIMIT


def _clutter_interval(taught: Sequence[float]) -> Interval:
    """A belt's clutter is in many taught pictures. A stray part is in a few, and must not hide the next one."""
    few = most_outliers(len(taught))
    most = max(value for value in taught if value <= OUTLIER_FACTOR * max(CLUTTER_FLOOR, taught[-1 - few]))
    return 0.0, round(max(CLUTTER_FLOOR, most * (1 + _margin(len(taught)))), 3)


_SOFT = Reason("soft_patch", "soft patch: part of the cloth is blurred or covered; lay it flat, and clear the view")
_SOFTER = Reason("soft_patch", "soft: the texture is softer or coarser than taught; check the focus and the distance")
# In the order in which they are tried: the first that applies names the cause.
RULES: dict[Aspect, Rule] = {
    "colour": Rule(
        Reason("no_colour", "no colour: the model was taught in colour; set the camera to colour, or teach in grey"),
        lambda taught: (taught[len(taught) // ODD_ONE_IN], 1.0),
    ),
    "hidden": Rule(
        Reason(
            "hidden",
            "hidden: more of the view is covered, bare or badly blurred than in teaching; clear it and check "
            "the focus, or teach the background",
        ),
        _hidden_interval,
    ),
    "smooth": Rule(_SOFT, partial(_ratio_interval, SMOOTH_FLOOR)),
    "soft": Rule(_SOFT, partial(_ratio_interval, SOFT_FLOOR)),
    "fine_gap": Rule(_SOFT, partial(_ratio_interval, GAP_FLOOR)),
    "medium_gap": Rule(_SOFT, partial(_ratio_interval, GAP_FLOOR)),
    "coarseness": Rule(_SOFTER, _softness_interval),
    "softness": Rule(_SOFTER, _softness_interval),
    "shade": Rule(
        Reason("odd_patch", "odd patch: something lighter or darker lies on the cloth; clear the view"),
        _shade_interval,
    ),
    "cloth": Rule(
        Reason(
            "another_cloth", "another cloth: its weave is unlike the taught one; use this cloth's model, or teach one"
        ),
        partial(_ratio_interval, CLOTH_FLOOR),
    ),
    "scale": Rule(
        Reason(
            "magnification",
            "another magnification or cloth: the texture is finer or coarser than taught; put the camera back, "
            "calibrate it, or use this cloth's model",
        ),
        partial(_ratio_interval, SCALE_FLOOR),
    ),
    "area": Rule(
        Reason(
            "less_in_view",
            "less in view than in teaching: the picture or the specimen is smaller; show it as it was taught",
        ),
        _area_interval,
    ),
    "surplus": Rule(
        Reason(
            "surplus_object", "surplus object: something else in view was not named; take it away, or show fewer parts"
        ),
        _clutter_interval,
    ),
    "cut": Rule(
        Reason("cut_object", "cut object: the frame's edge cuts something beside the part; space the parts out"),
        _clutter_interval,
    ),
    "faint": Rule(
        Reason("faint_object", "faint object: something too faint to name is in view; take it away, or teach it"),
        _clutter_interval,
    ),
    "small": Rule(
        Reason("small_object", "small object: something too small to name is in view; take it away, or teach it"),
        _clutter_interval,
    ),
    "rail": Rule(
        Reason(
            "long_object", "long object: something that was not taught runs along the view; take it away, or teach it"
        ),
        _clutter_interval,
    ),
    "touching": Rule(
        Reason("touching_object", "touching object: something lies in or against the part; space the parts out"),
        _clutter_interval,
    ),
    "blurred": Rule(
        Reason(
            "blurred_part", "blurred part: its outline is softer than taught; focus the lens, and hold the part still"
        ),
        partial(_ratio_interval, CLUTTER_FLOOR),
    ),
}
# The parts task's matched filter and fine search find the same kinds of object, on scales of their own.
RULES |= {"patch": RULES["faint"], "cut_patch": RULES["cut"]}
RULES |= dict.fromkeys(("near_patch", "hole", "lobe"), RULES["touching"])
RULES |= {"speck": RULES["small"], "cut_speck": RULES["cut"], "ghost": RULES["faint"]}
RULES["smear"] = Rule(RULES["blurred"].reason, partial(_ratio_interval, SMEAR_FLOOR))
CODES = frozenset(rule.reason.code for rule in RULES.values())
# A stain reaches beyond its box, and a large hole looks like background, which a defects finding measures anyway.
EXPLAINED_BY_A_DEFECT = frozenset({"odd_patch", "hidden", "less_in_view"})


class CoverageReadings(NamedTuple):
    """All that the rule needs of one picture."""

    coverage: Coverage
    spectra: Mapping[int, Spectrum]  # by the side of the patch


def read(
    image: Image,
    region: Image | None,
    judged: Coverage,
    sides: Sequence[int],
    blocks: BlockTexture | None = None,
    details: Sequence[str] = fine_detail.ALL,
) -> CoverageReadings:
    """Adds what cloth shows of itself to a judge's readings. A judge of cloth is one that reports `hidden`."""
    if "hidden" not in judged:
        return CoverageReadings(judged, {})
    bare, smooth, soft, shade = uniformity.measure(blocks or block_texture(image), region)
    values: dict[Aspect, float] = {**judged, "smooth": smooth, "soft": soft, "shade": shade}
    values["hidden"] += bare
    if details and "patterned" in judged:
        values.update(fine_detail.readings(image, region, details).items())
    shorter = min(image.shape[:2])
    return CoverageReadings(
        values, {side: magnification.spectrum(image, region, side) for side in sides if side <= shorter}
    )


def learn(taught: Sequence[CoverageReadings], *, one_cloth: bool = False) -> CoverageLimits:
    """The tolerance interval of each reading that the taught pictures gave. `one_cloth`: no other is to pass."""
    values = {aspect: [own.coverage[aspect] for own in taught if aspect in own.coverage] for aspect in RULES}
    for aspect in fine_detail.useless({name: values[name] for name in fine_detail.ALL}):
        del values[aspect]
    patch = next((side for side in magnification.SIDES if all(side in own.spectra for own in taught)), None)
    spread = taught[:: -(-len(taught) // magnification.MOST_EXEMPLARS)]
    spectra = tuple(own.spectra[patch] for own in spread) if patch and len(spread) > 2 else ()
    if spectra:
        matcher = Matcher(spectra)
        values["scale"] = list(map(matcher.held_out_mismatch, spectra))
        values["cloth"] = [matcher.held_out_distance(own) for own in spectra if one_cloth]
    intervals = {aspect: RULES[aspect].interval(sorted(own)) for aspect, own in values.items() if own}
    return CoverageLimits(intervals, patch or magnification.SIDES[0], spectra)


class CoverageCheck:
    """A model's limits, ready to be applied."""

    def __init__(self, limits: CoverageLimits) -> None:
        self._limits = limits
        self._details = [name for name in fine_detail.ALL if name in limits.intervals]
        intervals = dict.fromkeys(get_args(Aspect), (0.0, NO_LIMIT)) | limits.intervals
        self._lows, self._highs = ({aspect: own[end] for aspect, own in intervals.items()} for end in (0, 1))

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self._limits.spectra)

    def shortfall(
        self, image: Image, region: Image | None, judged: Coverage, blocks: BlockTexture | None, beside: float = 0.0
    ) -> Reason | None:
        """Why the picture may not pass, if something was left out that the teaching does not explain.

        `beside` is the share that was left out where no cloth should be. It does not add to the taught limit, which
        may be of the same ground.
        """
        values, limits, lows, highs = dict(judged), self._limits, self._lows, self._highs
        if "smooth" in limits.intervals:
            readings = read(image, region, judged, [limits.patch] if limits.spectra else [], blocks, self._details)
            values |= readings.coverage
            for spectrum in readings.spectra.values():
                values["scale"], values["cloth"] = self._matcher.compare(spectrum)
        if beside and values["hidden"] <= beside + SLACK:
            values["hidden"] = 0.0
        elif 0 < values.get("selvedge", 0) <= MOST_BESIDE_SELVEDGE:
            values["hidden"] = max(values["hidden"] - values["selvedge"], 0.0)
        outside = [aspect for aspect, value in values.items() if not lows[aspect] <= value <= highs[aspect]]
        return next((rule.reason for aspect, rule in RULES.items() if aspect in outside), None) if outside else None


def colour_of(image: Image) -> float:
    """The reading `colour`: 1 if the picture has any, and 0 if it is grey, even in three equal channels."""
    # A sparse grid settles nearly every colour picture, so that only a grey one is read in full.
    sample = image[:: len(image) // 16, :: image.shape[1] // 16]
    return float(image.ndim == 3 and bool((sample != sample[..., :1]).any() or (image != image[..., :1]).any()))
