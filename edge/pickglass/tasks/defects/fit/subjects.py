"""Good pictures, each with a judge that never saw it, for the trials with planted defects."""

from collections.abc import Sequence

import numpy as np

from pickglass.inspection.anomaly.places import OnObject
from pickglass.io.pictures import Image
from pickglass.tasks.defects.judge import DefectJudge
from pickglass.tasks.defects.view import View
from pickglass.training.anomaly.scene import object_mask
from pickglass.training.anomaly.trials import Subject
from pickglass.training.parallel import each
from pickglass.training.records import Sample

SUBJECTS = 24
MIN_CLOTH_SHARE = 0.5  # of the frame: where the windows cover less, they have taken a print or a part for background


def subjects_of(good: Sequence[Sample], judges: Sequence[DefectJudge]) -> list[Subject]:
    """Evenly spaced pictures. `judges` has one for each picture."""

    def subject(index: int) -> Subject:
        image, judge = good[index].read(), judges[index]
        view, learned = judge.view(image), judge.settings.learned
        judged = np.ones(image.shape[:2], np.uint8) if view.judged is None else view.judged
        if judge.settings.bank_is_main and (learned or cloth_mask(view).mean() >= MIN_CLOTH_SHARE):
            judged = judged & cloth_mask(view)
        is_object = learned and isinstance(learned.scene.placement, OnObject)
        preferred = judged & object_mask(view.image) if is_object else judged
        return Subject(image, judged, preferred if preferred[1::3, 1::3].any() else judged, judge.scores_near)

    return each(subject, range(0, len(good), -(-len(good) // SUBJECTS)), "reading the cloth")


def cloth_mask(view: View) -> Image:
    """1 under the windows that cover the cloth."""
    mask = np.zeros(view.image.shape[:2], np.uint8)
    for box in view.cloth:
        box.of(mask)[:] = 1
    return mask
