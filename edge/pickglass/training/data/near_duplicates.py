"""Finding near-copies: a picture saved again, resized, brightened, mirrored, turned or taken twice in a burst.

It is a perceptual hash: pictures are compared by their band-passed thumbnails, in which two pieces of the same plain
cloth have nothing in common. Sorting by the signs of that detail brings likely pairs together in n log n time. Each is
then checked tile by tile, so that one pill, one hole or one part's own scratches keep two pictures apart.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pickglass.io.pictures import Image, as_grey

# These were set by trial.
SIDE = 48  # cells of a thumbnail
MARGIN = 2  # cells left out round it, where a shifted copy differs
TILE = 8  # cells
MAX_SIGNS_APART = 0.2
MAX_TILE_MISFIT = 0.25  # of the tile's own detail
MAX_TRIES = 3  # misfits for a picture; on a fixed background every pair is likely
ANTIALIAS_SIGMA = 2.7  # px of the copy that is three times as fine
SHADING_SIGMA = 1.4  # cells
FLAT = 0.02  # grey levels: less detail than this is rounding

Detail = NDArray[np.float16]

_POSES = 8  # four turns, mirrored or not
_WORDS = SIDE * SIDE // 64
_SHUFFLE = np.random.default_rng(0).permutation(SIDE * SIDE)
_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


def detail(image: Image) -> Detail:
    """A thumbnail without the picture's shading."""
    side = SIDE + 2 * MARGIN
    fine = cv2.resize(as_grey(image).astype(np.float32), (3 * side, 3 * side), interpolation=cv2.INTER_AREA)
    # Blurred before it is thinned, or the weave would alias, and the least shift would change it wholly.
    small = cv2.GaussianBlur(fine, (0, 0), ANTIALIAS_SIGMA)[1::3, 1::3].copy()
    return np.asarray(
        (small - cv2.GaussianBlur(small, (0, 0), SHADING_SIGMA))[MARGIN:-MARGIN, MARGIN:-MARGIN], np.float16
    )


def near_copies(details: Sequence[Detail]) -> Iterator[tuple[int, int]]:
    """Pairs of indices; enough of them to link each set of near-copies."""
    tries: Counter[int] = Counter()
    for one, other, pose in likely_pairs(details):
        if min(tries[one], tries[other]) < MAX_TRIES:
            if misfit(details[one], details[other], pose) <= MAX_TILE_MISFIT:
                yield one, other
            else:
                tries.update((one, other))


def likely_pairs(details: Sequence[Detail]) -> Iterator[tuple[int, int, int]]:
    """(one, other, the other's pose) for pictures whose detail mostly has the same signs, the likeliest first."""
    signs = np.array([_signs(one) for one in details], np.uint8).reshape(-1, _WORDS * 8)
    found = set()
    for word in signs.view(">u8").T:
        order = np.argsort(word, kind="stable")
        pairs = np.sort(np.c_[order[:-1], order[1:]], axis=1)
        # Each match shows up in all eight poses; one is enough.
        pairs = pairs[(pairs[:, 0] % _POSES == 0) & (pairs[:, 1] >= pairs[:, 0] + _POSES)]
        apart = _BITS_SET[signs[pairs[:, 0]] ^ signs[pairs[:, 1]]].sum(axis=1, dtype=np.intp)
        found |= set(map(tuple, np.c_[apart, pairs][apart <= MAX_SIGNS_APART * SIDE * SIDE].tolist()))
    for _, one, other in sorted(found):
        yield one // _POSES, *divmod(other, _POSES)


def misfit(one: Detail, other: Detail, pose: int) -> float:
    """What a change of contrast and a slight shift leave unexplained in the worst tile, as a share of its detail."""
    first, second = one.astype(np.float64), _posed(other, pose).astype(np.float64)
    if min(first.std(), second.std()) < FLAT:
        return np.inf
    second *= first.std() / second.std()
    mean = (first + second) / 2
    terms = np.stack([term.ravel() for term in (mean, *np.gradient(mean))])
    change = (first - second).ravel()
    rest = change - np.linalg.lstsq(terms @ terms.T, terms @ change, rcond=None)[0] @ terms
    # Against the detail nearby, or a part's strong edges would hide its scratches. Plain background has none to
    # speak of, so the whole picture's counts too.
    shares = rest.reshape(SIDE, SIDE) / (np.sqrt(cv2.blur(mean**2, (3, 3)).clip(0)) + mean.std() / 10)
    return float(np.sqrt(np.square(shares).reshape(SIDE // TILE, TILE, -1, TILE).mean(axis=(1, 3)).max()))


def _posed(cells: NDArray[Any], pose: int) -> NDArray[Any]:
    return (cells.T if pose & 4 else cells)[:: -1 if pose & 2 else 1, :: -1 if pose & 1 else 1]


def _signs(cells: Detail) -> NDArray[np.uint8]:
    """A row of bits for each pose."""
    bright = cells > FLAT / 4
    return np.packbits([_posed(bright, pose).ravel()[_SHUFFLE] for pose in range(_POSES)], axis=1)
