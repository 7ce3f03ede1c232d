"""The feature families that the default method chooses from, and their extraction from a segmented part."""

from collections.abc import Collection
from typing import NamedTuple

import cv2

from pickglass.tasks.parts import shape_features as shape
from pickglass.tasks.parts import surface_features as surface
from pickglass.tasks.parts.appearance import Gallery, relief_of
from pickglass.tasks.parts.segmentation import Segment, morphology
from pickglass.tasks.parts.window import Floats, grey_of


class FeatureFamily(NamedTuple):
    """A group of features that shares one kernel."""

    description: str  # for the report
    length: int | None  # None: it has one feature for each part of the gallery
    needs_contour: bool = True


# A model file stores the key.
FAMILIES = {
    "proportions": FeatureFamily("solidity, holes, moments and the convex hull", 23),
    "bends": FeatureFamily("how the outline bends, at five spans", 209),
    "echoes": FeatureFamily("how bends at different spans go together", 55),
    "chords": FeatureFamily("lengths and slants of all chords across the outline", 440),
    "bulk": FeatureFamily("the chords of the outline with its slits closed", 440),
    "handedness": FeatureFamily("what tells an outline from its mirror image", 240),
    "size": FeatureFamily("area, length and width", 3),
    "colour": FeatureFamily("hue, and brightness against the belt", 20, needs_contour=False),
    "patterns": FeatureFamily("local binary patterns at four scales", 120, needs_contour=False),
    "grain": FeatureFamily("the same patterns in finer kinds, for surfaces only", 459, needs_contour=False),
    "roughness": FeatureFamily("the contrast of fine detail at four scales", 36, needs_contour=False),
    "streaks": FeatureFamily("long thin marks, for surfaces only", 36, needs_contour=False),
    "relief": FeatureFamily("slopes and shades in rings about the centre", 312),
    "thread": FeatureFamily("the pitch of ridges along the long axis, against the width", 12),
    "appearance": FeatureFamily("how its stamping and relief match the taught parts', at any turn", None),
}
# A part may lie at any angle, and `grain` and `streaks` are invariant only to quarter turns.
PART_FAMILIES = [name for name in FAMILIES if name not in ("grain", "streaks", "appearance")]
SHAPE_FAMILIES = ("proportions", "bends", "echoes", "chords", "bulk")  # blind to mirroring and to size
SURFACE_FAMILIES = [name for name, family in FAMILIES.items() if not family.needs_contour]


def extract_features(part: Segment, names: Collection[str], gallery: Gallery | None = None) -> dict[str, Floats]:
    """The feature vector of each of those families. Families that share work are computed together."""
    wanted, found = set(names), {}
    if wanted & {"bends", "echoes", "chords", "handedness"}:
        contour = shape.normalise(part.contour)
        if wanted & {"bends", "echoes"}:
            found["bends"], found["echoes"] = shape.shape_signatures(contour)
        if wanted & {"chords", "handedness"}:
            found["chords"], found["handedness"] = shape.chord_histograms(contour)
    if "bulk" in wanted:
        found["bulk"], _ = shape.chord_histograms(shape.normalise(part.filled_contour))
    if "proportions" in wanted:
        found["proportions"] = shape.proportions(part)
    if "size" in wanted:
        found["size"] = shape.size(part)
    if wanted & {"colour", "patterns", "grain", "roughness", "relief", "thread"}:
        grey = grey_of(part.planes)
        interior = morphology(part.filled, cv2.MORPH_ERODE)
        if "colour" in wanted:
            found["colour"] = surface.colour(part, grey, interior)
        if wanted & {"patterns", "grain", "roughness"}:
            counts, found["roughness"] = surface.texture_pyramid(grey, interior)
            found["patterns"] = surface.uniform_patterns(counts)
            if "grain" in wanted:
                found["grain"] = surface.dihedral_patterns(counts)
        if "relief" in wanted:
            found["relief"] = surface.polar_spectra(part, grey)
        if "thread" in wanted:
            found["thread"] = surface.axial_spectrum(part, grey)
    if "streaks" in wanted:
        found["streaks"] = surface.streaks(grey_of(part.planes))
    if "appearance" in wanted and gallery:
        found["appearance"] = gallery.matches(relief_of(part))
    return {name: found[name] for name in names}
