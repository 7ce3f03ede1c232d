"""The mixture of the channels that best tells the taught parts from the belt's own variation.

It is Fisher's discriminant. On a coloured belt it cancels shadows, ribs and seams. fit/belt.py learns it.
"""

from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pickglass.io.pictures import Image
from pickglass.kernels.parts import background
from pickglass.tasks.parts.background import fit_background
from pickglass.tasks.parts.window import Planes

Plane = NDArray[np.float32]

RIB = 3  # thresholds of the fine band; the real ribbed belt stays under that in any light
_BELT_LEVEL = np.array([128], np.uint8)  # in a picture of the mixture

_Threshold = Annotated[float, Meta(ge=0.1, le=1e3)]


class MatchedFilter(Struct, frozen=True, forbid_unknown_fields=True):
    """What training learns of the belt and the parts."""

    weights: Annotated[tuple[Annotated[float, Meta(ge=-1, le=1)], ...], Meta(min_length=1, max_length=3)]  # by channel
    thresholds: tuple[_Threshold, _Threshold]  # of the fine and the coarse band of matched_filter.py
    # How far a patterned belt differs from its mean, in a mixture that cancels its shade. None: it is no such belt.
    pattern_level: _Threshold | None = None

    @property
    def rib_level(self) -> float:
        """What differs from a patterned belt by less may be a rib in another light."""
        return RIB * self.thresholds[0]

    def saliency(self, planes: Planes, belt: Image, colour: Image) -> Image:
        """Each pixel's distance in the mixture from the belt, which has about that colour within the mask `belt`."""
        offset = int(_BELT_LEVEL[0]) - float(channel_weights(self.weights, planes) @ colour)
        mixture = mixed(self.weights, planes)
        picture = np.asarray(cv2.addWeighted(mixture, 1, mixture, 0, offset, dtype=cv2.CV_8U), np.uint8)[None]
        return fit_background(picture, belt, _BELT_LEVEL).difference(picture, 0)


def mixed(weights: tuple[float, ...], planes: Planes) -> Plane:
    """The channels' weighted sum."""
    out = np.empty(planes.shape[1:], np.float32)
    background.mix(planes, channel_weights(weights, planes), out)
    return out


def channel_weights(weights: tuple[float, ...], planes: Planes) -> NDArray[np.float32]:
    """The weights for a picture that may be grey, and so has the same level in each channel."""
    return np.array(weights if len(weights) == len(planes) else [sum(weights)] * len(planes), np.float32)
