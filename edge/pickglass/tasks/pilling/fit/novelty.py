"""The feature ranges outside which a picture is unlike those taught. Values are in units of 1 / OCTAVE."""

from collections.abc import Sequence

import numpy as np

from pickglass.tasks.pilling.classifier import Ints
from pickglass.tasks.pilling.detectors import OCTAVE
from pickglass.tasks.pilling.fit.training_set import Floats
from pickglass.tasks.pilling.settings import MAX_ARTICLES, Range, TaughtGrade, TextureRanges

# Margins beyond the training range, in octaves. They were set by trial on simulated cloth and the training halves.
TEXTURE_MARGINS = np.array([0.8, 0.55, 0.5, 0.3])  # the shade, which must allow 0.7 times the light; then the textures
ANY_CLOTH_MARGINS = np.array([1.5, 1.5, 1.5, 1.0])  # likewise, for the network once it was taught several cloths
ARTICLE_MARGINS = np.array([0.8, 0.1, 0.1, 0.05])  # likewise, within which cloth counts as a taught article
MIN_FEATURE_MARGIN = 0.7
RANGE_PER_MARGIN = 3  # a pilling feature's range is widened by a third on each side, if that is more than the least
PICTURES_PER_OUTLIER = 100  # one picture in so many is trimmed from each end of a range


def texture_ranges(textures: Ints, margins: Floats = TEXTURE_MARGINS) -> TextureRanges:
    """The accepted range of each row of (feature, picture) texture features."""
    shade, yarn, stitch, ratio = _trimmed_ranges(textures, margins)
    return shade, yarn, stitch, ratio


def article_textures(textures: Ints, articles: Sequence[str]) -> tuple[TextureRanges, ...]:
    """The close ranges by which each article is known again, if there are several."""
    names = sorted(set(articles))[:MAX_ARTICLES]
    ranges = (texture_ranges(textures[:, np.array(articles) == name], ARTICLE_MARGINS) for name in names)
    return tuple(ranges) if len(names) > 1 else ()


def feature_ranges(features: Ints) -> tuple[Range, ...]:
    """The accepted range of each row of one member's (feature, picture) pilling features."""
    margins = np.maximum(MIN_FEATURE_MARGIN, np.ptp(features, axis=1) / (RANGE_PER_MARGIN * OCTAVE))
    return _trimmed_ranges(features, margins)


def taught_grades(features: Ints, grades: Floats) -> tuple[TaughtGrade, ...]:
    """For each grade, the range of the sums of its pictures' (member, feature, picture) features."""
    sums = features.sum((0, 1))
    return tuple(
        TaughtGrade(grade, int(sums[grades == grade].min()), int(sums[grades == grade].max()))
        for grade in np.unique(grades).tolist()
    )


def _trimmed_ranges(values: Ints, margins: Floats) -> tuple[Range, ...]:
    ranked, outliers = np.sort(values, 1), values.shape[1] // PICTURES_PER_OUTLIER
    lows, highs = ranked[:, outliers] - OCTAVE * margins, ranked[:, -1 - outliers] + OCTAVE * margins
    return tuple((int(low), int(high)) for low, high in zip(lows, highs, strict=True))
