"""Checks that the frames of one view were each lit by another lamp."""

from collections.abc import Sequence

import cv2

from pickglass.codes import Reason
from pickglass.inspection.ratio_images import are_lit_alike
from pickglass.io.pictures import Image

DIMMEST = 0.4  # of the brightest frame. A rig's lamps are alike, so a frame below this has only the room's light

OTHER_SIZES = Reason("bad_picture", "the frames of one view differ in size; take them with one camera")
LAMP_OUT = Reason("dark", "dark: one frame has far less light than another; check each lamp and its wiring")
LIT_ALIKE = Reason(
    "wrong_lamps", "two frames show the same light; check that each lamp switches alone, and that no frame is repeated"
)


def wrong_count(given: int, lamps: int) -> Reason:
    """For frames that do not make whole views."""
    return Reason(
        "wrong_lamps", f"the model was taught under {lamps} lamps; give a frame under each, not {given} in all"
    )


def lamp_fault(frames: Sequence[Image]) -> Reason | None:
    """Why the frames show no true relief. One frame alone has no such fault."""
    if len(frames) == 1:
        return None
    if len({frame.shape for frame in frames}) > 1:
        return OTHER_SIZES
    light = [sum(cv2.sumElems(frame)) for frame in frames]
    if min(light) <= DIMMEST * max(light):
        return LAMP_OUT
    return LIT_ALIKE if are_lit_alike(frames) else None
