"""Trained models and their findings on pictures that they never saw, for the accuracy page and the accuracy floors."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import header, row
from pickglass.inspection import coverage
from pickglass.inspection.model import Model
from pickglass.tasks import TASKS
from pickglass.tasks.teaching import teach
from pickglass.training.data.datasets import list_dataset, read_dataset
from pickglass.training.evaluation import judged
from pickglass.training.metrics import measure, should_pass
from pickglass.training.records import Outcome


class Trial(NamedTuple):
    model: Model
    outcomes: list[Outcome]

    @property
    def figures(self):
        """What `pickglass evaluate` prints."""
        return measure(self.outcomes, self.model.card.labels)

    @property
    def good_stopped(self):
        """The findings of pictures that should pass, and got any other verdict."""
        labels = self.model.card.labels
        return [f for sample, f in self.outcomes if should_pass(sample, labels) and f.verdict != "pass"]

    @property
    def misnamed(self):
        """How many parts passed under a wrong name."""
        return sum(f.verdict == "pass" and f.label != sample.label for sample, f in self.outcomes)


def tested(model: Model, folder: Path) -> Trial:
    """The model on a folder of labelled pictures."""
    return Trial(model, judged(model, list_dataset(folder, TASKS[model.task].labels))[1])


def trial(task: str, folder: Path, **options) -> Trial:
    """The file trained on a set's training half, on its test half. A set without halves is cross-validated."""
    has_halves = (folder / "test").is_dir()
    trained = teach(task, read_dataset(folder / "train" if has_halves else folder, TASKS[task].labels), **options)
    if has_halves:
        return tested(trained.model, folder / "test")
    return Trial(trained.model, list(trained.validation.held_out))


def coverage_table(trials: dict[str, Trial]) -> None:
    """Prints how many good pictures the coverage rule stops."""
    header("set, for the coverage rule", "good pictures", "stopped for any reason", "of those, by coverage", "codes")
    for name, done in trials.items():
        stopped = done.good_stopped
        codes = Counter(finding.code for finding in stopped if finding.code in coverage.CODES)
        listed = ", ".join(f"`{code}` {number}" for code, number in codes.most_common())
        row(name, done.figures.should_pass, len(stopped), codes.total(), listed)
