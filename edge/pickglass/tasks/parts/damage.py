"""Checks a part for damage, with the anomaly detector that the sound parts of its class taught."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct, structs
from numpy.typing import NDArray

from pickglass.finding import Finding, reviewed
from pickglass.inspection.anomaly.detector import Detector, Scene, open_detector
from pickglass.inspection.anomaly.evidence import Evidence, Test
from pickglass.inspection.anomaly.false_alarms import ExponentialTail, frame_score
from pickglass.inspection.anomaly.places import Upright
from pickglass.inspection.coverage import RULES
from pickglass.io.npz import Arrays, take, under
from pickglass.io.pictures import Image
from pickglass.tasks.parts.prediction import CUT, Prediction
from pickglass.tasks.parts.segmentation import Segment
from pickglass.tasks.parts.upright import Layout, Template, upright
from pickglass.vision.alignment import RINGS, TURNS
from pickglass.vision.boxes import Box, frame_of, region_of

MAX_CHECKED = 80  # classes, each of which adds about 0.3 MB to the model
MIN_CUT_OVERLAP = 0.7  # with the template; a part that the frame cuts to less cannot be checked. Set by trial
MAX_PLACES = 3  # that are outlined on one part
ECHO = 0.6  # of the highest z-score; what is lower is mostly the same damage, seen from the cells round it
DAMAGE = "damage"  # the label of their regions
# Set on chipped and on untaught simulated parts, and on the damaged bottles and biscuits.
MIN_MATCH = 0.25  # a novel part that matches its nearest class less is not checked
MAX_DAMAGED_SHARE = 0.5  # of its area that may stand out, for it to be called damaged
MIN_OVERLAP = 0.8  # of its silhouette with the template, likewise
PLAIN_EXCESS = 3  # of the z-score over its limit


class ClassSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """One class's share of the model file, besides its arrays."""

    layout: Layout
    scene: Scene
    tests: Annotated[tuple[Test, ...], Meta(min_length=1, max_length=64)]
    tail: ExponentialTail


class DamageSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The limit, and the classes that are checked."""

    false_alarms: Annotated[float, Meta(ge=1e-9, le=0.5)]  # the share of sound pictures that may fail
    classes: Annotated[dict[str, ClassSettings], Meta(max_length=MAX_CHECKED)]


class Damage(NamedTuple):
    """What is wrong with one part."""

    places: list[tuple[Box, float]]  # in the frame, each with its score
    explains_novelty: bool  # it is plain, and most of the part has the outline and the surface of its class


class ClassCheck(NamedTuple):
    """The check of one class."""

    settings: ClassSettings
    template: Template
    detector: Detector

    def evidence(self, image: Image, mask: Image) -> Evidence:
        """Of an upright picture."""
        return Evidence(
            self.detector.maps(image), self.settings.tests, self.detector.scene.pyramid, frame_of(image), mask
        )

    def score(self, z_score: float, parts_in_view: int = 1) -> float:
        """As a defect's: about 2 if one sound picture in 100 looks as bad, and 3 for one in 1,000."""
        return frame_score(self.settings.tail.neg_log_p(z_score), math.log(parts_in_view))


@dataclass(frozen=True)
class DamageCheck:
    """The checks of all the classes that have one."""

    false_alarms: float
    classes: Mapping[str, ClassCheck]

    @property
    def settings(self) -> DamageSettings:
        """For the model file."""
        return DamageSettings(self.false_alarms, {name: check.settings for name, check in self.classes.items()})

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For the model file."""
        return {
            f"{number}.{name}": array
            for number, check in enumerate(self.classes.values())
            for name, array in (
                check.detector.arrays() | {"polar": check.template.polar, "silhouette": check.template.silhouette}
            ).items()
        }

    def checked(
        self,
        image: Image,
        part: Segment,
        prediction: Prediction,
        finding: Finding,
        in_view: int,
        mm_per_px: float | None,
    ) -> Finding:
        """A part's finding, with any damage as further regions. `in_view` counts the parts that share the limit.

        A novel part is called damaged only if most of it is like its class. Otherwise it may be another part.
        """
        is_novel = finding.code == "unlike_taught" and prediction.match > MIN_MATCH
        if not (finding.verdict == "pass" or is_novel):
            return finding
        damage = self.damage(image, part, finding.label or "", in_view)
        if not damage or (is_novel and not damage.explains_novelty):
            return finding
        places = [region_of(box, score, DAMAGE, mm_per_px) for box, score in damage.places]
        finding = structs.replace(finding, regions=[*finding.regions, *places])
        # The detector takes a grey picture for a wrong colour, and a cut by the frame or between parts for a chip.
        if len(part.planes) < 3 and self.classes[finding.label or ""].detector.scene.pyramid.colour:
            return reviewed(finding, RULES["colour"].reason)
        if part.truncation:
            return reviewed(finding, CUT)
        if part.touches_another:
            return reviewed(finding, RULES["touching"].reason)
        return structs.replace(
            finding, verdict="fail", code="damaged", reason=f"damaged: unlike any sound {finding.label}"
        )

    def damage(self, image: Image, part: Segment, name: str, parts_in_view: int) -> Damage | None:
        """None if the part is sound, or its class is not checked. The parts in view share the false alarms."""
        if not (check := self.classes.get(name)):
            return None
        shown = upright(image, part, check.template)
        if part.truncation and shown.overlap < MIN_CUT_OVERLAP:
            return Damage([], explains_novelty=False)
        evidence = check.evidence(shown.image, shown.mask)
        z_limit = check.settings.tail.value_at(math.log(parts_in_view / self.false_alarms))
        if (highest := max(evidence.z_scores(evidence.area))) <= z_limit:
            return None
        spots = _separate_places(evidence, max(z_limit, ECHO * highest))
        places = [(shown.box_in_frame(box, frame_of(image)), check.score(z, parts_in_view)) for box, z in spots]
        z_map = cv2.resize(evidence.z_map(), shown.mask.shape[::-1])[shown.mask > 0]
        is_local = np.mean(z_map > highest / 2) <= MAX_DAMAGED_SHARE and shown.overlap >= MIN_OVERLAP
        return Damage(places[:MAX_PLACES], bool(is_local and highest > z_limit + PLAIN_EXCESS))


def _separate_places(evidence: Evidence, z_limit: float) -> list[tuple[Box, float]]:
    """The finest test that sees a place outlines it, and coarser ones only lend it their z-score."""
    places: dict[Box, float] = {}
    for spot, _ in evidence.spots(z_limit):
        box = max(filter(spot.box.overlaps, places), key=places.__getitem__, default=spot.box)
        places[box] = max(places.get(box, z_limit), spot.z_score)
    return sorted(places.items(), key=lambda place: -place[1])


def load_damage_check(settings: DamageSettings, arrays: Arrays, names: Sequence[str]) -> DamageCheck:
    """From a model file's contents. Raises ValueError if they do not fit together."""
    classes = {}
    for number, (name, own) in enumerate(settings.classes.items()):
        scene, stored = own.scene, under(f"{number}.", arrays)
        lacks_level = any(test.level >= scene.pyramid.levels for test in own.tests)
        if name not in names or lacks_level or scene.pyramid.shrink or not isinstance(scene.placement, Upright):
            raise ValueError("its damage check is out of range")
        silhouette = take(stored, "silhouette", np.uint8, (own.layout.height, own.layout.width))
        template = Template(own.layout, take(stored, "polar", np.int8, (RINGS, TURNS)), silhouette & 1)
        classes[name] = ClassCheck(own, template, open_detector(stored, scene))
    return DamageCheck(settings.false_alarms, classes)
