"""The settings that a parts model file stores. `field(name=...)` gives a stored name where it differs."""

from typing import Annotated

from msgspec import Meta, Struct, field

from pickglass.io.pictures import Image
from pickglass.tasks.parts.belt_pattern import BeltPattern
from pickglass.tasks.parts.classifier import Hyperparameters
from pickglass.tasks.parts.damage import DamageSettings
from pickglass.tasks.parts.mixture import MatchedFilter
from pickglass.tasks.parts.paper.classifier import PaperHyperparameters
from pickglass.tasks.parts.segmentation import Segment, segment
from pickglass.tasks.parts.verifier import VerifierSettings

MAX_CLASSES = 250
MAX_PARTS = 300  # in one picture; each adds about the time of the first
MIN_CONTRAST_SHARE = 0.3  # set by trial; what has less than this of the faintest taught part's contrast is not named


class Scene(Struct, frozen=True, forbid_unknown_fields=True):
    """How parts are segmented, and what the taught ones were like."""

    segmenter: str = field(name="finder")  # a key of SEGMENTERS
    colour: bool  # false: a picture is turned to grey
    frame: tuple[int, int] | None  # the `frame_size` for which sizes in pixels hold. None: any
    max_truncation: Annotated[float, Meta(ge=0, le=1)] = field(name="most_cut")  # as `Segment.truncation`
    min_contrast: Annotated[float, Meta(ge=0, le=255)] = field(name="least_contrast")  # grey levels
    # The least side of a second part's close-up, over the frame's longer side.
    min_span: Annotated[float, Meta(ge=0, le=10)] = field(name="least_span")
    # A model of format 1 has none of these.
    step: Annotated[float, Meta(ge=1, le=1e4)] | None = None  # of the taught pictures' thumbnails
    max_side: Annotated[float, Meta(ge=0, le=1e6)] = 0.0  # px, of the largest taught part's close-up
    one_scale: bool = False  # the taught pictures were calibrated, or of one size
    pattern: BeltPattern | None = None  # None: the belt is plain
    matched_filter: MatchedFilter | None = None

    def segment(self, image: Image) -> Segment | None:
        """The most salient part in view."""
        return segment(image, self.segmenter, self.colour, self.pattern, self.matched_filter)


class PartsSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """All of a parts model but its arrays and labels."""

    scene: Scene
    classifier: Hyperparameters | PaperHyperparameters = field(name="recipe")
    truncated_classifier: Hyperparameters | None = field(default=None, name="piece_recipe")
    verifier: VerifierSettings | None = None
    band_verifier: VerifierSettings | None = None
    damage: DamageSettings | None = None  # None: it looks for no damage
    damage_is_off: bool = False  # by the user's choice, which `train --like` keeps


def frame_size(image: Image) -> tuple[int, int]:
    """The shorter and the longer side, in pixels."""
    shorter, longer = sorted(image.shape[:2])
    return shorter, longer
