"""Sorts pictures that nobody has looked at, such as the first metres of a roll, into good cloth and the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pickglass.inspection import gate
from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image
from pickglass.labels import Flaws
from pickglass.tasks.defects.fit.learner import DefectLearner, Options
from pickglass.tasks.defects.fit.survey import PROBE_LIMIT
from pickglass.training.gate_limits import BLACK, FLAT, fit_gate
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Sample

MAX_FLAWED_SHARE = 0.4  # of the pictures: good cloth must be the clear majority, since it is known by nothing else
# A bare stage shows only noise. Simulated ones read a clarity of up to 0.10 and a medium detail of up to 0.3; of
# 60 real cloths, the smoothest reads 0.17 and 0.44.
NOISE_CLARITY, NOISE_DETAIL = 0.12, 1.0
PARTS = 3  # each way. A print's bare ground may fill some of them


class Reject(NamedTuple):
    """A picture that is no good cloth."""

    sample: Sample
    cause: str


def why_no_cloth(image: Image) -> str | None:
    """`too dark` or `no cloth`, if no part of the picture shows any. This needs no other picture to compare with."""
    rows, columns = (max(1, min(PARTS, side // (4 * MIN_SIDE))) for side in image.shape[:2])
    parts = [part for band in np.array_split(image, rows) for part in np.array_split(band, columns, axis=1)]
    lit = [health for health in (gate.measure(part, None) for part in parts) if health["brightest"] >= BLACK]
    return None if not all(map(_is_bare, lit)) else "no cloth" if lit else "too dark"


def vet(samples: Sequence[Sample], ignore: str | None = None) -> list[Reject]:
    """The pictures, all from one camera, that a provisional model of their majority does not pass.

    They are a dozen or more, and all labelled good.
    """
    with threadpool_limits(1):
        learner = DefectLearner(Dataset(samples), Flaws((), PROBE_LIMIT), Options(ignore=ignore), 0, MAX_FLAWED_SHARE)
        fitted = learner.fit(np.arange(len(samples)))
    judges = dict(zip(fitted.used.tolist(), fitted.held_out, strict=True))

    def look(row: int) -> tuple[bool, gate.Health]:
        image = samples[row].read()
        finding, region, *_ = judges.get(row, fitted.held_out[0]).judge(image, None)
        # On a print, a picture that is unlike the others all over is more often a new part of the repeat than a flaw.
        is_flawed = row not in judges or (finding.verdict == "fail" and fitted.settings.bank_is_main)
        return is_flawed, gate.measure(image, region)

    flaws, healths = zip(*each(look, range(len(samples)), "looking for defects"), strict=True)
    limits = fit_gate([healths[row] for row in judges], gate.ALL_CHECKS)
    causes = (
        "a bad picture" if gate.refusal(health, limits, is_flawed=is_flawed) else "a defect" if is_flawed else None
        for is_flawed, health in zip(flaws, healths, strict=True)
    )
    return [Reject(sample, cause) for sample, cause in zip(samples, causes, strict=True) if cause]


def _is_bare(health: gate.Health) -> bool:
    return health["medium"] < FLAT or (health["clarity"] < NOISE_CLARITY and health["medium"] < NOISE_DETAIL)
