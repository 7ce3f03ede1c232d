"""Calibrates a line-scan camera: the dark and the flat field of its one line, pixel by pixel, and its two scales."""

import cv2
import numpy as np

from pickglass.calibration import fields
from pickglass.calibration.fields import Mean
from pickglass.calibration.profile import Profile
from pickglass.calibration.target import Points
from pickglass.errors import PickglassError
from pickglass.kernels.corrections import MESH_STEP

MOST_SKEW_PX = 2.0  # root mean square, of the target's corners from an even scale. It is a choice


def with_dark(profile: Profile, mean: Mean) -> Profile:
    """The profile with each pixel's black level. `mean` is of pictures taken with the lens capped."""
    profile.check_size(mean)
    line = mean.mean(axis=0)
    fields.check_dark(float(np.quantile(line, 1 - fields.MOST_CLIPPED)))
    return profile.with_arrays(dark_line=fields.fixed_point(line))


def with_white(profile: Profile, mean: Mean) -> Profile:
    """The profile with each pixel's response. `mean` is of a plain sheet that moves, so that its grain averages out."""
    profile.check_size(mean)
    line = mean.mean(axis=0)
    grey = np.asarray(line.mean(axis=1)[None], np.float32)
    grain = float(np.std(grey / (cv2.blur(grey, (MESH_STEP, 1)) + 1)))
    fields.check_white(mean, float(np.median(line, axis=0).max()), grey, grain > fields.MOST_GRAIN)
    return profile.with_arrays(white_line=fields.fixed_point(line))


def scales(on_target: Points, in_picture: Points) -> tuple[float, float]:
    """The millimetres from one column to the next, and from one row to the next, by a least-squares affine fit."""
    pixels = np.column_stack([in_picture, np.ones(len(in_picture))])
    affine = np.linalg.lstsq(pixels, on_target, rcond=None)[0]
    across, along = np.linalg.norm(affine[:2], axis=1)
    error = np.sqrt(np.mean(np.sum((pixels @ affine - on_target) ** 2, axis=1))) / max(across, along)
    if error > MOST_SKEW_PX:
        raise PickglassError(
            f"the target's corners lie {error:.1f} px from an even scale",
            "lay it flat, and move it at a steady speed or let the encoder trigger the lines",
        )
    return float(across), float(along)
