"""The pictures of one specimen, and what the station's word on them is worth to a grader."""

from msgspec import Struct

from pickglass.mqtt.messages import Result
from pickglass.reports.bench_grades import Suggestion, nearest_half
from pickglass.reports.common import grade_text

BENCH_TASKS = ("pilling", "")  # the last is that of a station with no model
# These `invalid` results find no fault with the picture, so the grader grades it by eye.
_UNGRADED = {
    "no_model": "The station has no model yet.",
    "wrong_article": "The station's model is for another article.",
    "another_cloth": "The station's model does not know this cloth.",
}
_NO_PILLING_MODEL = "The station's model is for another task."


class Photograph(Struct, frozen=True, kw_only=True):
    """Every view of a specimen, each with a frame under every lamp."""

    id: str
    station: str
    frames: int  # that are stored
    lamps: int = 1
    mm_per_px: float | None = None
    result: Result | None = None  # None: the station was not asked to judge
    file_digests: tuple[str, ...] = ()  # of the files that were handed in
    loss: str | None = None  # why the frames could not be had

    @property
    def ungraded(self) -> str | None:
        """Why the station gave no grade, if the picture is not the cause."""
        if self.result is None or self.result.task not in BENCH_TASKS:
            return _NO_PILLING_MODEL
        return _UNGRADED.get(self.result.code or "") if self.result.grade is None else None

    @property
    def refusal(self) -> str | None:
        """Why it should be taken again."""
        if self.result is None or self.result.grade is not None or self.ungraded:
            return None
        return self.result.reason or "the station gave no grade"

    def suggestion(self, required: float | None) -> Suggestion | None:
        """`required` is the grade that the job asks for at this stage, which need not be the model's pass grade."""
        result = self.result
        if result is None or result.grade is None or result.verdict == "invalid":
            return None
        grade = nearest_half(result.grade)
        low, high = result.band or (grade, grade)
        # Rounded as grades are, so that the band holds every half grade that a grade within it would be given as.
        band = min(nearest_half(low), grade), max(nearest_half(high), grade)
        doubt = None
        if required and band[0] < required <= band[1]:
            doubt = f"the band reaches both sides of the required {grade_text(required)}"
        if result.verdict == "review" and result.code == "between_grades":
            doubt = doubt or "the band reaches both sides of the model's pass grade"
        elif result.verdict == "review":
            doubt = result.reason or "the station asks for a grader"
        return Suggestion(grade, band, doubt)
