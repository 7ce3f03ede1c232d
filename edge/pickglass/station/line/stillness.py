"""Tells from two frames whether the cloth stands still.

The method is phase correlation (Kuglin and Hines, 1975), evaluated at zero shift, on a grid of Hann-windowed patches.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey

PATCH_SIDE = 64  # px a side
GRID = 6  # patches each way, at most
FREQUENCIES = 12  # Fourier coefficients each way
# The lowest frequencies along the roll are left out: uneven light and stripes look still at any speed.
LOWEST_ALONG = 2
# These four were chosen on the simulated cloth of tests/station/line/test_stillness.py; no real line has set them.
STILL_CORRELATION = 0.5  # phase correlation
STILL_SHARE = 0.25  # of all patches; fewer are some fixed thing in the view
NOISE_MARGIN = 3.0  # a patch has moved if it changed by this many times the power of the quietest one
MOVED_SHARE = 0.15  # of the patches that show anything; less is taken for a hand on standing cloth


class Patches(NamedTuple):
    """The low-frequency Fourier coefficients of each patch of a frame."""

    shape: tuple[int, ...]  # of the frame
    spectra: NDArray[np.complex128]


def patches_of(pixels: Image, sideways: bool) -> Patches:
    """The spectra of a frame's patches. `sideways`: the cloth moves along the picture's rows."""
    side = min(PATCH_SIDE, *pixels.shape[:2])
    tops, lefts = (
        np.linspace(0, length - side, min(GRID, 2 * length // side - 1), dtype=int) for length in pixels.shape[:2]
    )
    column = np.concatenate([pixels[top : top + side, left : left + side] for top in tops for left in lefts])
    grey = as_grey(column).reshape(-1, side, side).astype(np.float32)
    grey = (grey.swapaxes(1, 2) if sideways else grey) - grey.mean(axis=(1, 2), keepdims=True)
    # So few coefficients are needed that two small matrix products are quicker than an FFT.
    basis = np.exp(-2j * np.pi * np.outer(np.arange(FREQUENCIES), np.arange(side)) / side) * np.hanning(side)
    across = np.concatenate([basis.real, basis.imag]).astype(np.float32) @ grey.swapaxes(1, 2)
    spectra = (across[:, :FREQUENCIES] + 1j * across[:, FREQUENCIES:]) @ basis[LOWEST_ALONG:].T
    return Patches(pixels.shape, spectra.reshape(len(grey), -1))


def is_still(before: Patches, after: Patches) -> bool:
    """Whether enough patches are unchanged, and few have moved.

    Unchanged patches alone prove nothing: a clamp in the view stands still while the cloth runs.
    """
    if before.shape != after.shape:
        return False
    # Normalising the cross-power spectrum keeps the weave's strong peaks, which repeat each thread, from dominating.
    cross = before.spectra.conj() * after.spectra
    still = (cross.real / (np.abs(cross) + 1e-9)).mean(axis=1) > STILL_CORRELATION
    if still.mean() < STILL_SHARE:
        return False
    change = np.median(np.abs(after.spectra - before.spectra) ** 2, axis=1)
    noise = change[still | (change > 0)].min()  # a patch that is clipped to white or black shows none
    moved = ~still & (change > NOISE_MARGIN * noise)
    return bool(moved.sum() < MOVED_SHARE * (moved.sum() + still.sum()))
