"""A simulated camera of known scale, distortion, tilt, vignetting, black level and hot pixels.

`python -m tests.rigs.lens PROFILE` calibrates it, which is how calibration/example-profile.npz was made.
"""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from pickglass.calibration import fields, lens
from pickglass.calibration.profile import Profile, ProfileCard
from pickglass.calibration.target import CELLS, TARGETS, find_target


@dataclass(frozen=True)
class Optics:
    size: tuple[int, int] = (640, 480)
    mm_per_px: float = 0.08  # in the middle
    barrel: float = 0.08  # of the division model, which is not the one that is fitted. Negative: pincushion
    tilt: float = 0.02
    turn: float = 7.0  # degrees
    vignetting: float = 0.35  # the share of the light that the corners lose
    black: float = 6.0
    hot: tuple[tuple[int, int], ...] = ((100, 200), (0, 0))  # y, x

    @cached_property
    def _offsets(self):
        """Of each pixel from the lens's axis, which is a little off the middle, in half diagonals."""
        y, x = np.indices(self.size[::-1])
        return ((x - 0.51 * self.size[0]) + 1j * (y - 0.49 * self.size[1])) / (math.hypot(*self.size) / 2)

    @cached_property
    def on_stage(self):
        """Where each pixel looks, in mm, as x + iy."""
        ray = self._offsets / (1 - self.barrel * abs(self._offsets) ** 2)
        flat = ray / (1 + self.tilt * ray.imag) * np.exp(1j * math.radians(self.turn))
        return flat * self.mm_per_px * math.hypot(*self.size) / 2

    def expose(self, scene, seed=0):
        """`scene` is the light that reaches each pixel of a faultless camera."""
        light = 1 - self.vignetting * abs(self._offsets) ** 2 + 0.3 * self.vignetting * self._offsets.real
        picture = scene * light + self.black + np.random.default_rng(seed).normal(0, 1.2, light.shape)
        for place in self.hot:
            picture[place] += 90
        return np.clip(picture + 0.5, 0, 255).astype(np.uint8)

    def photograph(self, sheet, sheet_mm_per_px, seed=0):
        """A grey picture that lies on the stage, centred."""
        if (shrink := 2 * sheet_mm_per_px / self.mm_per_px) < 1:
            sheet = cv2.GaussianBlur(sheet, (0, 0), 0.6 / shrink)
        x, y = (
            (along / sheet_mm_per_px + (side - 1) / 2).astype(np.float32)
            for along, side in zip((self.on_stage.real, self.on_stage.imag), sheet.shape[::-1], strict=True)
        )
        return self.expose(cv2.remap(sheet, x, y, cv2.INTER_CUBIC, borderValue=200).astype(float), seed)

    def target(self, sheet=TARGETS[0], printed=1.0):
        pattern = cv2.convertScaleAbs(sheet.cells(), alpha=170 / 255, beta=30).repeat(12, 0).repeat(12, 1)
        return self.photograph(pattern, printed * sheet.square_mm / CELLS / 12)

    def calibrated(self, sheet=TARGETS[0]):
        profile = Profile(ProfileCard(width=self.size[0], height=self.size[1]))
        profile = fields.with_dark(profile, fields.mean_of(self.expose(0.0, seed) for seed in range(3)))
        profile = fields.with_white(profile, fields.mean_of(self.expose(180.0, seed) for seed in range(3)))
        return lens.with_lens(profile, *find_target(self.target(sheet))[1:]).profile


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(Optics().calibrated().pack())
