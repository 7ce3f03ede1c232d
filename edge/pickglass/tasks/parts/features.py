"""The feature families that the default method chooses from."""

from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from pickglass.tasks.parts import outline, surface
from pickglass.tasks.parts.close_up import Floats, grey_of
from pickglass.tasks.parts.segmentation import Part


class Family(NamedTuple):
    meaning: str
    length: int
    needs_outline: bool = True


FAMILIES = {
    "proportions": Family("solidity, holes, moments and the convex hull", 23),
    "bends": Family("how the outline bends, at five spans", 209),
    "echoes": Family("how bends at different spans go together", 55),
    "chords": Family("lengths and slants of all chords across the outline", 440),
    "bulk": Family("the chords of the outline with its slits closed", 440),
    "handedness": Family("what tells an outline from its mirror image", 240),
    "size": Family("area, length and width", 3),
    "colour": Family("hue, and brightness against the belt", 20, needs_outline=False),
    "patterns": Family("local binary patterns at four scales", 120, needs_outline=False),
    "grain": Family("the same patterns in finer kinds, for surfaces only", 459, needs_outline=False),
    "roughness": Family("the contrast of fine detail at four scales", 36, needs_outline=False),
    "streaks": Family("long thin marks, for surfaces only", 36, needs_outline=False),
    "relief": Family("slopes and shades in rings about the centre", 312),
}
PART_FAMILIES = [name for name in FAMILIES if name not in ("grain", "streaks")]  # those survive quarter turns only
SURFACE_FAMILIES = [name for name, family in FAMILIES.items() if not family.needs_outline]


def describe(part: Part, names: Collection[str]) -> dict[str, Floats]:
    wanted, found = set(names), {}
    if wanted & {"bends", "echoes", "chords", "handedness"}:
        trace = outline.trace(part.chain)
        if wanted & {"bends", "echoes"}:
            found["bends"], found["echoes"] = outline.bends(trace)
        if wanted & {"chords", "handedness"}:
            found["chords"], found["handedness"] = outline.chords(trace)
    if "bulk" in wanted:
        found["bulk"], _ = outline.chords(outline.trace(part.body_chain))
    if "proportions" in wanted:
        found["proportions"] = outline.proportions(part)
    if "size" in wanted:
        found["size"] = outline.size(part)
    if wanted & {"colour", "patterns", "grain", "roughness", "relief"}:
        grey = grey_of(part.planes)
        core = np.asarray(cv2.erode(part.body, np.ones((3, 3), np.uint8)), np.uint8)
        if "colour" in wanted:
            found["colour"] = surface.colour(part, grey, core)
        if wanted & {"patterns", "grain", "roughness"}:
            found["patterns"], found["grain"], found["roughness"] = surface.textures(grey, core)
        if "relief" in wanted:
            found["relief"] = surface.relief(part, grey)
    if "streaks" in wanted:
        found["streaks"] = surface.streaks(grey_of(part.planes))
    return {name: found[name] for name in names}
