"""Measures the dark frame and the flat field for flat-field correction, each on a coarse mesh."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.calibration.profile import LEVEL, MAX_HOT, Profile, ProfileCard
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image
from pickglass.kernels.corrections import CLIPPED_LEVEL, MESH_STEP

Mean = NDArray[np.float32]  # (height, width, channels)

# These limits are choices, checked only on simulated cameras.
MOST_CLIPPED = 0.002  # of the sheet's pixels
MOST_DARK = 40  # grey levels
HOT = 16  # grey levels above the dark field
LEAST_WHITE = 60  # grey levels
LEAST_LIGHT = 0.27  # of the middle level: the gain cannot exceed 4
MOST_GRAIN = 0.05  # fine texture, as a share of the level; paper has a fifth of this, cloth more
MOST_BLOTCH = 0.1  # a node's departure from the median around it, as a share

_PLAIN_SHEET = "fill the view with a clean, plain sheet of white or grey paper"


def mean_of(pictures: Iterable[Image]) -> Mean:
    """The mean of each pixel over pictures of one size, in grey levels."""
    total: Mean | None = None
    count = 0
    for picture in pictures:
        picture = picture.reshape(*picture.shape[:2], -1)
        if total is None:
            total = np.zeros(picture.shape, np.float32)
        elif picture.shape[2] > total.shape[2]:  # a colourless picture is read as grey
            total = total.repeat(3, axis=2)
        if picture.shape[:2] != total.shape[:2]:
            raise PickglassError("the pictures differ in size", "give pictures from one camera")
        total += picture
        count += 1
    if total is None:
        raise PickglassError("there are no pictures to measure", "check the camera or the folder")
    total /= count
    return total


def with_dark(profile: Profile, mean: Mean) -> Profile:
    """The profile with its dark frame and hot pixels. `mean` is of pictures taken with the lens capped."""
    profile.check_size(mean)
    nodes = _sample_mesh(mean, profile.card)
    check_dark(float(nodes.max()))
    peak = np.asarray(mean.max(axis=2), np.float32)
    hot = np.argwhere(peak > cv2.medianBlur(peak, 5) + HOT).astype(np.int32, order="C")
    if len(hot) > MAX_HOT:
        raise PickglassError(f"{len(hot)} pixels glow in the dark", "cap the lens, and lower the gain or the exposure")
    return profile.with_arrays(dark=fixed_point(nodes), hot=hot if len(hot) else None)


def with_white(profile: Profile, mean: Mean) -> Profile:
    """The profile with its flat field. `mean` is of pictures of a plain sheet."""
    profile.check_size(mean)
    nodes = _sample_mesh(mean, profile.card)
    grey, middle = np.asarray(nodes.mean(axis=2), np.float32), np.median(nodes, axis=(0, 1))
    # Blurring first leaves the sensor's noise out of it.
    fine = cv2.blur(np.asarray(mean.mean(axis=2), np.float32), (2, 2))
    grain = float(np.std(fine / (cv2.blur(fine, (MESH_STEP, MESH_STEP)) + 1)))
    blotch = np.abs(grey / (cv2.medianBlur(grey, 5) + 1e-3) - 1)[1:-1, 1:-1]
    check_white(mean, float(middle.max()), grey, grain > MOST_GRAIN or blotch.max(initial=0) > MOST_BLOTCH)
    return profile.with_arrays(white=fixed_point(nodes))


def check_dark(level: float) -> None:
    """Raises PickglassError if that grey level is too high for a capped lens."""
    if level > MOST_DARK:
        raise PickglassError(f"the picture is not dark: parts are at level {level:.0f}", "cap the lens")


def check_white(mean: Mean, level: float, grey: Mean, is_marked: bool) -> None:
    """Raises PickglassError for a sheet that gives no flat field. `grey` is that field, and `level` its middle."""
    if np.mean(mean.max(axis=2) >= CLIPPED_LEVEL) > MOST_CLIPPED:
        raise PickglassError("the sheet is overexposed", "use grey paper, or shorten the exposure for this step")
    if level < LEAST_WHITE:
        raise PickglassError(f"the sheet is too dark: level {level:.0f}", "uncap the lens and light the lamp")
    if is_marked:
        raise PickglassError("the view shows texture, a mark or an edge", f"{_PLAIN_SHEET}, and clean the lens")
    if grey.min() < LEAST_LIGHT * np.median(grey):
        raise PickglassError(
            f"the darkest place gets only {grey.min() / np.median(grey):.0%} of the usual light",
            f"move the lamp further away or add a second one, and {_PLAIN_SHEET}",
        )


def _sample_mesh(mean: Mean, card: ProfileCard) -> Mean:
    """The local mean at each node. Near the edge, where a mean would lean inwards, the slope is continued."""
    half = min(MESH_STEP // 2, (min(card.width, card.height) - 2) // 4)
    nodes = np.asarray(cv2.blur(mean, (2 * half + 1, 2 * half + 1)), np.float32).reshape(mean.shape)
    for count, side in zip(card.nodes, mean.shape, strict=False):
        wanted = np.arange(count) * MESH_STEP
        nearest = np.clip(wanted, half, side - 1 - half)
        inner = nearest - np.sign(wanted - nearest) * min(MESH_STEP, side - 1 - 2 * half)
        beyond = (np.abs(wanted - nearest) / np.maximum(np.abs(nearest - inner), 1))[:, None, None]
        nodes = (nodes[nearest] + beyond * (nodes[nearest] - nodes[inner])).swapaxes(0, 1)
    return nodes.astype(np.float32)


def fixed_point(nodes: Mean) -> NDArray[np.uint16]:
    """Grey levels as a profile stores them."""
    return np.clip(np.rint(nodes * LEVEL), 0, 255 * LEVEL).astype(np.uint16, order="C")
