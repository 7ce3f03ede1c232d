"""Fits the patch mixture: principal components, k-means on them, and a shrunk covariance for each cluster."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pickglass.inspection.anomaly.levels import Level, Shorts
from pickglass.inspection.anomaly.mixture import Mixture
from pickglass.kernels.anomaly import scoring
from pickglass.kernels.anomaly.cells import Feature
from pickglass.kernels.anomaly.scoring import Bits, Size

Floats = NDArray[np.float32]

MAX_ROW_SUM = 60_000  # of a matrix's magnitudes; the kernel allows 65,535, which leaves room for rounding
MAX_WEIGHT = 32_767
# Set by trial.
PATCHES = 24_000
COMPONENTS, PATCHES_PER_COMPONENT, MIN_PATCHES = 48, 150, 30
SEEDING_PATCHES, ROUNDS = 3000, 4
PRIOR_PATCHES = 12  # each covariance is shrunk towards the pooled one, as if it had this many of its patches
NOISE = 2.0  # units of tone: the least standard deviation


def sample_patches(level: Level, count: int, rng: np.random.Generator) -> Shorts:
    """Rows of a patch and its cell's textures, from at most that many cells."""
    height, width, _ = level.features.shape
    chosen = rng.choice(height * width, min(count, height * width), replace=False).astype(np.int64)
    patches = np.zeros((len(chosen), Size.PATCH), np.int16)
    scoring.patches(level.context, level.chroma, height, width, chosen, patches)
    textures = level.features.reshape(height * width, -1)[chosen, Feature.ENERGY : Feature.ENERGY + Size.TEXTURES]
    return np.hstack([patches, textures])


def fit_mixture(samples: Sequence[Shorts], components: int, rng: np.random.Generator) -> Mixture:
    """From the `sample_patches` of several pictures."""
    rows = np.concatenate(samples).astype(np.float32)
    patches = rows[:, : Size.PATCH]
    centred = patches - patches.mean(axis=0)
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, ::-1][:, : Size.DIMENSIONS - Size.TEXTURES]
    basis = np.rint(axes.T * (1 << Bits.BASIS_BITS)).astype(np.float32)
    codes = np.hstack([np.floor(patches @ basis.T / (1 << Bits.BASIS_BITS)), rows[:, Size.PATCH :]])
    mean = codes.mean(axis=0)
    # Half whitened, so that the clusters follow shapes and textures as well as brightness.
    weights = 1 / np.sqrt(codes.std(axis=0) + NOISE)
    points = (codes - mean) * weights
    centres = _k_means(points, components, rng)
    nearest = _nearest(points, centres)
    groups = [codes[nearest == index].astype(np.float64) for index in np.unique(nearest)]
    centres = centres[np.unique(nearest)]
    means = np.array([group.mean(axis=0) for group in groups])
    scatters = np.array([(group - own).T @ (group - own) for group, own in zip(groups, means, strict=True)])
    sizes = np.array([len(group) for group in groups])[:, None, None]
    covariances = (scatters + PRIOR_PATCHES * scatters.sum(axis=0) / len(codes)) / (sizes + PRIOR_PATCHES)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances + NOISE**2 * np.eye(Size.DIMENSIONS)))
    whitening = np.rint(whitening * np.minimum(1 << Bits.WHITENING_BITS, room_in(whitening)))
    whitened = (whitening @ means[..., None])[..., 0] / (1 << Bits.WHITENING_BITS - Bits.DISTANCE_BITS)
    directions = (centres * weights).astype(np.float64)
    scale = float(room_in(directions).min()) / 2  # halved, to keep the offsets within 30 bits
    directions = np.rint(directions * scale)
    offsets = (directions @ mean + scale * (centres * centres).sum(axis=1) / 2) / 2
    repeated = np.arange(-(-len(groups) // Size.BLOCK) * Size.BLOCK) % len(groups)
    padding = (0, Size.CODE - Size.DIMENSIONS)
    return Mixture(
        np.pad(basis, ((0, Size.TEXTURES), (0, 0))).astype(np.int16, order="C"),
        np.pad(directions, ((0, 0), padding))[repeated].astype(np.int16),
        np.rint(offsets)[repeated].astype(np.int32),
        np.pad(whitening, ((0, 0), (0, 0), padding))[repeated].astype(np.int16),
        np.rint(whitened)[repeated].astype(np.int32),
    )


def room_in(matrix: NDArray[np.floating]) -> NDArray[np.float64]:
    """The largest factor by which each row may be scaled before it is rounded for the kernel."""
    magnitudes = abs(matrix).astype(np.float64) + 1e-9
    return np.minimum(MAX_ROW_SUM / magnitudes.sum(-1, keepdims=True), MAX_WEIGHT / magnitudes.max(-1, keepdims=True))


def _nearest(points: Floats, centres: Floats) -> NDArray[np.intp]:
    return (points @ centres.T - (centres * centres).sum(axis=1) / 2).argmax(axis=1)


def _k_means(points: Floats, most: int, rng: np.random.Generator) -> Floats:
    """Lloyd's rounds from k-means++ seeds, so that a rare motif gets a cluster. Tiny clusters are dropped."""
    some = points[rng.choice(len(points), min(SEEDING_PATCHES, len(points)), replace=False)]
    norms, squares, seeds = (some * some).sum(axis=1), np.full(len(some), np.inf), [0]
    while len(seeds) < min(most, len(points) // PATCHES_PER_COMPONENT):
        squares = np.minimum(squares, np.maximum(norms + norms[seeds[-1]] - 2 * some @ some[seeds[-1]], 1e-6))
        seeds.append(int(np.searchsorted(cumulative := squares.cumsum(), rng.random() * cumulative[-1])))
    centres = some[seeds]
    for _ in range(ROUNDS):
        members = np.eye(len(centres), dtype=np.float32)[_nearest(points, centres)]
        counts = members.sum(axis=0)
        kept = counts >= min(MIN_PATCHES, counts.max())
        centres = (members.T @ points)[kept] / counts[kept, None]
    return centres
