"""Finds the place that is least like the rest of the cloth: where something covers it, or where it is out of focus."""

from typing import NamedTuple

from pickglass.io.pictures import Image
from pickglass.kernels.uniformity import extremes
from pickglass.vision.block_texture import BlockTexture

# These were set by trial on the training halves of the real sets.
BARE = 0.2  # of the textured blocks' roughness
PARTS = 4  # a large part is a quarter of the width by a quarter of the height
SURROUNDINGS = 4  # blocks each way; wide enough for a label, narrow enough to follow the slope of the light
LEVEL_OFFSET = 16  # grey levels, which keep the noise of black cloth from counting as a change of shade


class Uniformity(NamedTuple):
    """How unlike the rest the oddest place is. A place is 2x2 blocks, since one is read from too few pixels."""

    bare: float  # the share of the picture that has next to no texture
    smooth: float  # the mean roughness over that of the smoothest place
    soft: float  # and over that of the smoothest large part
    shade: float  # the greatest ratio, either way, of a place's grey level to that of its surroundings


def measure(blocks: BlockTexture, region: Image | None) -> Uniformity:
    """Within `region`, a mask of any size that is stretched over the picture. None stands for all of it."""
    return Uniformity._make(extremes(blocks.grey, blocks.roughness, region, BARE, PARTS, SURROUNDINGS, LEVEL_OFFSET))
