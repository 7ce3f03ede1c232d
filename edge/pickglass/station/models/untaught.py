"""What a station runs until it is given its first model. It takes and keeps pictures, and passes none."""

from collections.abc import Sequence

from pickglass.codes import Reason
from pickglass.finding import Finding, invalid
from pickglass.inspection import gate
from pickglass.inspection.model import Judgement, Model
from pickglass.inspection.model_file import Card
from pickglass.io.pictures import Image
from pickglass.labels import Classes

NO_MODEL = Reason("no_model", "no model yet: teach one in the dashboard, or send one with `pickglass deploy`")


class _Refusing:
    checks = frozenset[gate.Check]()

    def judge(self, image: Image, mm_per_px: float | None) -> Judgement:
        return Judgement(invalid(NO_MODEL))

    def combine(self, findings: Sequence[Finding]) -> Finding:
        return invalid(NO_MODEL)

    def draw(self, image: Image, canvas: Image) -> None:
        pass


def untaught_model() -> Model:
    """Its task and its hash are empty."""
    card = Card(
        task="",
        method="",
        labels=Classes((), ()),
        article=None,
        mm_per_px=None,
        pictures=0,
        seed=0,
        gate=gate.GateLimits(),
        settings={},
        expected=invalid(NO_MODEL),
    )
    return Model(card, "", _Refusing(), None)


def is_untaught(model: Model) -> bool:
    """Whether it is that stand-in."""
    return not model.sha256
