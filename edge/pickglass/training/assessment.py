"""What training and evaluation give back: the plain conclusion, the figures and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from threadpoolctl import threadpool_limits

from pickglass.inspection.model import Model
from pickglass.io.files import write_whole
from pickglass.training.evaluation import optimistic_bias, trained_on
from pickglass.training.metrics import Metrics, measure
from pickglass.training.records import Dataset, Outcome, Validation
from pickglass.training.report.conclusion import Conclusion, conclude, division_caveat


@dataclass(frozen=True, repr=False)
class Training:
    """How a new model did on specimens that were held out of its training."""

    model: Model
    source: Path
    dataset: Dataset
    validation: Validation

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return self.validation.held_out

    @property
    def notes(self) -> list[str]:
        return [*self.dataset.notes, *self.validation.notes]

    @cached_property
    def conclusion(self) -> Conclusion:
        caveats = division_caveat(self.outcomes, self.validation.divided)
        return conclude(self.outcomes, self.model.card.labels, caveats)

    @cached_property
    def figures(self) -> Metrics | None:
        """None if there were too few specimens to hold any out."""
        return measure(self.outcomes, self.model.card.labels) if self.outcomes else None

    def save_report(self, path: str | PathLike[str]) -> None:
        """Writes the printable page. Its learning curve trains again, so this takes a while."""
        from pickglass.training.report.page import training_report

        with threadpool_limits(1):
            write_whole(Path(path), training_report(self.model, self.source, self.dataset, self.validation))


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How a model did on labelled pictures."""

    model: Model
    source: Path
    dataset: Dataset
    outcomes: Sequence[Outcome]

    @property
    def notes(self) -> list[str]:
        return list(self.dataset.notes)

    @cached_property
    def trained_on(self) -> int:
        """How many of the pictures the model was trained on. They flatter it."""
        return trained_on(self.model, self.dataset)

    @cached_property
    def conclusion(self) -> Conclusion:
        caveats = [optimistic_bias(self.trained_on)] if self.trained_on else []
        return conclude(self.outcomes, self.model.card.labels, caveats)

    @cached_property
    def figures(self) -> Metrics:
        return measure(self.outcomes, self.model.card.labels)

    def as_dict(self) -> dict[str, Any]:
        """What `pickglass evaluate --json` prints."""
        about = {"task": self.model.task, "model": self.model.sha256, "trained_on": self.trained_on}
        whole = about | msgspec.structs.asdict(self.figures) | {"notes": self.notes}
        return msgspec.json.decode(msgspec.json.encode(whole))

    def save_report(self, path: str | PathLike[str]) -> None:
        """Writes the printable page."""
        from pickglass.training.report.page import evaluation_report

        write_whole(Path(path), evaluation_report(self.model, self.source, self.dataset, self.outcomes))
